#pragma once

#include "support/array.h"

/// Arrays whose elements will never change, which a pullback may borrow.
namespace opwright {

/// The same view, with that promise. It must have an owner.
Array immutable(Array array);
bool is_immutable(const Array& array);

/// A private copy of an array that is dense in some order of its axes, with the same strides.
Array immutable_copy(const Array& array);

/// What such an array takes in memory, where a broadcast axis counts once.
std::int64_t stored_bytes(const Array& array);

}  // namespace opwright
