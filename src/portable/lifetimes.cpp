#include "portable/lifetimes.h"

#include <algorithm>
#include <set>
#include <unordered_map>

namespace opwright::portable {
namespace {

using enum Primitive;

bool is_view(Primitive primitive) {
  return primitive == Reshape || primitive == Broadcast || primitive == Transpose ||
         primitive == Slice;
}

Values inputs_of(const Instruction& instruction) {
  Values inputs = captures_of(instruction);
  inputs.insert(inputs.begin(), instruction.operands.begin(), instruction.operands.end());
  return inputs;
}

/// The memory that a value may be a view of.
struct Storage {
  /// The values that were given or computed in it.
  std::set<int> owners;
  bool is_writable = true;
  bool is_borrowed = false;

  void merge(const Storage& other) {
    owners.insert(other.owners.begin(), other.owners.end());
    is_writable &= other.is_writable;
    is_borrowed |= other.is_borrowed;
  }

  bool overlaps(const Storage& other) const {
    return std::ranges::any_of(owners, [&](int owner) { return other.owners.contains(owner); });
  }
};

class Analysis {
 public:
  explicit Analysis(const Region& region) {
    for (std::size_t i = 0; i < region.instructions.size(); ++i) {
      const Instruction& instruction = region.instructions[i];
      for (const Value& input : inputs_of(instruction)) use(input, i);
      follow(instruction);
    }
    for (const Value& result : region.results) use(result, region.instructions.size());
  }

  /// A value that was not computed here is someone else's.
  const Storage& storage_of(const Value& value) {
    return storage_.try_emplace(value.id, Storage{{value.id}, false, true}).first->second;
  }

  Lifetime at(const Instruction& instruction, std::size_t position) {
    Lifetime lifetime;
    for (const Value& input : inputs_of(instruction)) {
      if (last_use_[input.id] == position && std::ranges::count(lifetime.last_uses, input.id) == 0)
        lifetime.last_uses.push_back(input.id);
    }
    const std::size_t candidates = is_elementwise(instruction.primitive)
                                       ? instruction.operands.size()
                                   : instruction.primitive == Scatter ? 1
                                                                      : 0;
    for (std::size_t k = 0; k < candidates && !lifetime.donor; ++k) {
      if (may_donate(instruction, instruction.operands[k], position))
        lifetime.donor = static_cast<int>(k);
    }
    return lifetime;
  }

 private:
  void use(const Value& value, std::size_t position) {
    last_use_[value.id] = position;
    for (const int owner : storage_of(value).owners) last_read_[owner] = position;
  }

  void follow(const Instruction& instruction) {
    Storage storage{{instruction.result.id}};
    if (is_view(instruction.primitive)) {
      storage = storage_of(instruction.operands[0]);
      storage.is_writable &= instruction.primitive != Broadcast;
      const auto is_offset = [](const Expr& start) { return start != 0; };
      storage.is_borrowed |= instruction.primitive == Slice &&
                             std::ranges::any_of(instruction.sizes("starts"), is_offset);
    }
    if (instruction.primitive == Primitive::Loop)
      storage.merge(storage_of(instruction.operands[1]));
    for (const Region& region : instruction.regions) {
      for (const Value& argument : region.arguments) storage_[argument.id] = storage;
      for (const Instruction& inner : region.instructions) follow(inner);
      storage.merge(storage_of(region.results[0]));
    }
    storage_[instruction.result.id] = std::move(storage);
  }

  bool may_donate(const Instruction& instruction, const Value& operand, std::size_t position) {
    const Storage& storage = storage_of(operand);
    const auto is_read_later = [&](int owner) { return last_read_[owner] > position; };
    if (!storage.is_writable || std::ranges::any_of(storage.owners, is_read_later) ||
        operand.dtype != instruction.result.dtype || operand.shape != instruction.result.shape)
      return false;
    return std::ranges::none_of(instruction.operands, [&](const Value& other) {
      const bool is_same = other.id == operand.id && instruction.primitive != Scatter;
      return &other != &operand && !is_same && storage.overlaps(storage_of(other));
    });
  }

  std::unordered_map<int, Storage> storage_;
  std::unordered_map<int, std::size_t> last_use_;
  /// By owner: the last use of any view.
  std::unordered_map<int, std::size_t> last_read_;
};

}  // namespace

Lifetimes lifetimes_in(const Region& region) {
  Analysis analysis(region);
  Lifetimes lifetimes;
  for (std::size_t i = 0; i < region.instructions.size(); ++i)
    lifetimes.of_instructions.push_back(analysis.at(region.instructions[i], i));
  Storage given;
  for (const Value& result : region.results) {
    const Storage& storage = analysis.storage_of(result);
    lifetimes.is_shared.push_back(storage.is_borrowed || storage.overlaps(given));
    given.merge(storage);
  }
  return lifetimes;
}

}  // namespace opwright::portable
