#pragma once

#include "xla/ffi.h"

namespace opwright::xla {

/// The one XLA custom call, for the CPU. Its string attribute `op` is a `BoundOp`'s text, and its
/// buffers are row-major. It works on XLA's threads.
///
/// An int64 result may be given an int32 buffer, and must then fit. The string attribute `remark`,
/// if there is one, is added to the message of a failed check.
///
/// A device that fails alone leaves the others waiting at their next collective. So a call on one
/// shard may have the string attribute `failure`:
///
/// - "report": its last result is a *report* of bytes, and it does not fail. A report is zeros, or
///   an error's code and then its message.
/// - "raise": it has no op, and fails if its last operand is a report of an error. Its results are
///   its other operands, in place, so that nothing reads them sooner.
Failure* handle(CallFrame* frame) noexcept;

}  // namespace opwright::xla
