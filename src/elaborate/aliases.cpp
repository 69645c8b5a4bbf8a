#include "elaborate/aliases.h"
#include "elaborate/scratch_arrays.h"

namespace opwright::elaboration {
namespace {

constexpr const char* kInList =
    "a list that grows at run time holds it, by value. Append a `.copy()`";

}  // namespace

Buffers with_aliases(const std::shared_ptr<Buffer>& buffer) {
  Buffers all = {buffer};
  for (const std::weak_ptr<Buffer>& other : buffer->possible_aliases) {
    if (std::shared_ptr<Buffer> alias = other.lock()) all.insert(std::move(alias));
  }
  return all;
}

void note_aliases(const std::shared_ptr<Buffer>& a, const std::shared_ptr<Buffer>& b) {
  if (with_aliases(a).contains(b)) return;
  a->possible_aliases.push_back(b);
  b->possible_aliases.push_back(a);
}

void note_items(const std::shared_ptr<Buffer>& items, const std::shared_ptr<Buffer>& list) {
  for (const std::shared_ptr<Buffer>& alias : with_aliases(list)) {
    if (alias != list) note_aliases(items, alias);
  }
}

void hold_in_list(Builder& builder, const std::shared_ptr<Buffer>& array) {
  for (const std::shared_ptr<Buffer>& buffer : with_aliases(array)) {
    const std::size_t depth = buffer->loops.size();
    const auto comes_again = [&](const Access& access) {
      return access.combine && std::min(access.loops.size(), builder.loops.size()) > depth &&
             access.loops[depth].variable == builder.loops[depth].variable;
    };
    if (buffer->is_carried || is_private(builder, buffer) ||
        std::ranges::any_of(buffer->accesses, comes_again))
      builder.refuse(std::string("this loop stores to an array, and ") + kInList);
    if (buffer->read_only.empty()) buffer->read_only = kInList;
  }
}

bool is_in_list(const std::shared_ptr<Buffer>& array) {
  return array->read_only == kInList;
}

void note_choice(const std::shared_ptr<Buffer>& chosen, const std::shared_ptr<Buffer>& source) {
  // A store that may reach a parallel loop's stand-in makes the loop sequential instead.
  if (chosen->read_only.empty() && !source->stands_in_for) chosen->read_only = source->read_only;
  if (source->is_constant) return;
  for (const std::shared_ptr<Buffer>& alias : with_aliases(source)) note_aliases(chosen, alias);
}

}  // namespace opwright::elaboration
