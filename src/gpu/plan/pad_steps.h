#pragma once

#include "ir/program.h"

namespace opwright::gpu {

/// A kernel cannot allocate, so this gives each tensor within a scan its greatest size in any step.
/// The padding holds zeros, as a load beyond a tensor gives.
///
///     t: [step + 1];  t[i] = f(i)   ->   t: [count];  t[i] = f(i) if i < step + 1 else 0
///
/// Where only running the scan can tell that size, a copy of it runs first, without the tensor. It
/// refuses a scan that needs the tensor to find its size.
Program pad_steps(Program program);

}  // namespace opwright::gpu
