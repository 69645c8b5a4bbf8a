#pragma once

#include <vector>

#include "gpu/schedule/nest.h"

namespace opwright::gpu {

/// `later`, with its loops renamed to those of `earlier` wherever that makes two of their accesses
/// the same: first a load and the write that it reads, and then two loads.
///
///     m[i] max= x[i, j];  s[p] += exp(x[p, q] - m[p])   ->   s[i] += exp(x[i, j] - m[i])
///
/// Only loops with the same bounds get one variable, so each nest means what it did.
std::vector<Nest> unified(const Program& program, const std::vector<Nest>& earlier,
                          std::vector<Nest> later);

}  // namespace opwright::gpu
