#pragma once

#include "xla/ffi.h"

namespace opwright::xla {

/// The one XLA custom call, for the CPU. Its string attribute `op` is a `BoundOp`'s text, and its
/// buffers are row-major. It works on XLA's threads.
Failure* handle(CallFrame* frame) noexcept;

}  // namespace opwright::xla
