#pragma once

#include <set>

#include "elaborate/arrays.h"

/// Arrays that may be one and the same in Python, where the compiler has a copy for each.
namespace opwright::elaboration {

using Buffers = std::set<std::shared_ptr<Buffer>>;

/// The buffer, and those that it may be.
Buffers with_aliases(const std::shared_ptr<Buffer>& buffer);
void note_aliases(const std::shared_ptr<Buffer>& a, const std::shared_ptr<Buffer>& b);
/// Notes that `chosen` may be `source`, or whatever that may be. It takes no stores if that does
/// not.
void note_choice(const std::shared_ptr<Buffer>& chosen, const std::shared_ptr<Buffer>& source);

/// For an item or a slice of a list of run-time length, which may be the arrays that were put in
/// it.
void note_items(const std::shared_ptr<Buffer>& items, const std::shared_ptr<Buffer>& list);

/// Refuses any store to the array that a list which holds it would see in Python.
void hold_in_list(Builder& builder, const std::shared_ptr<Buffer>& array);
bool is_in_list(const std::shared_ptr<Buffer>& array);

}  // namespace opwright::elaboration
