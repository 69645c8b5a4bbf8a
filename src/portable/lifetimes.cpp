#include "portable/lifetimes.h"

#include <algorithm>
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
  /// The values that were computed into it.
  std::vector<int> owners;
  bool is_writable = false;
};

class Analysis {
 public:
  explicit Analysis(const Region& region) {
    for (std::size_t i = 0; i < region.instructions.size(); ++i) {
      const Instruction& instruction = region.instructions[i];
      for (const Value& input : inputs_of(instruction)) use(input, i);
      storage_[instruction.result.id] = storage_of(instruction);
    }
    for (const Value& result : region.results) use(result, region.instructions.size());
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
    for (const int owner : storage_[value.id].owners) last_read_[owner] = position;
  }

  Storage storage_of(const Instruction& instruction) {
    if (is_view(instruction.primitive)) {
      Storage storage = storage_[instruction.operands[0].id];
      storage.is_writable &= instruction.primitive != Broadcast;
      return storage;
    }
    if (instruction.regions.empty())
      return {{instruction.result.id}, !instruction.operands.empty()};
    // A region may give back any value that it sees, or a broadcast.
    Storage storage;
    for (const Value& input : inputs_of(instruction))
      std::ranges::copy(storage_[input.id].owners, std::back_inserter(storage.owners));
    std::ranges::sort(storage.owners);
    storage.owners.erase(std::ranges::unique(storage.owners).begin(), storage.owners.end());
    return storage;
  }

  bool may_donate(const Instruction& instruction, const Value& operand, std::size_t position) {
    const Storage& storage = storage_[operand.id];
    if (!storage.is_writable || last_read_[storage.owners[0]] != position ||
        operand.dtype != instruction.result.dtype || operand.shape != instruction.result.shape)
      return false;
    return std::ranges::none_of(instruction.operands, [&](const Value& other) {
      const bool is_same = other.id == operand.id && instruction.primitive != Scatter;
      return &other != &operand && !is_same &&
             std::ranges::count(storage_[other.id].owners, storage.owners[0]) > 0;
    });
  }

  std::unordered_map<int, Storage> storage_;
  std::unordered_map<int, std::size_t> last_use_;
  /// By owner: the last use of any view.
  std::unordered_map<int, std::size_t> last_read_;
};

}  // namespace

std::vector<Lifetime> lifetimes_in(const Region& region) {
  Analysis analysis(region);
  std::vector<Lifetime> lifetimes;
  for (const Instruction& instruction : region.instructions)
    lifetimes.push_back(analysis.at(instruction, lifetimes.size()));
  return lifetimes;
}

}  // namespace opwright::portable
