#pragma once

#include <functional>

#include "portable/nest.h"

/// The updates on a scan's chains, in forms that cost what they touch. The tensor goes through one
/// dynamic update of a slice, or one scatter of rows, and is never padded, transposed or converted.
namespace opwright::portable {

/// Whether a rectangular stage of a scan's body changes a small part of the tensor that it starts
/// from, in a way that `write_in_place` can.
bool is_partial_update(const Program& program, const Compute& stage);

/// `write_whole` writes an ordinary stage, such as the sums that are to be added.
Value write_in_place(Emission& emission, Program& program, const Compute& stage,
                     const std::function<Value(const Compute&)>& write_whole);

}  // namespace opwright::portable
