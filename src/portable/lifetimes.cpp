#include "portable/lifetimes.h"

#include <algorithm>
#include <set>
#include <span>
#include <unordered_map>

#include "analysis/variables.h"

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
  Analysis(const Region& region, bool owns_states) {
    for (std::size_t i = 1; owns_states && i < region.arguments.size(); ++i)
      storage_[region.arguments[i].id] = {{region.arguments[i].id}};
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

  /// The values that an instruction is the last to use.
  Values last_uses(const Instruction& instruction, std::size_t position) {
    Values values;
    for (const Value& input : inputs_of(instruction)) {
      if (last_use_[input.id] == position && !contains(values, input.id, &Value::id))
        values.push_back(input);
    }
    return values;
  }

  /// Whether nothing reads the memory of `value` after `position`, and it may be written.
  bool is_free(const Value& value, std::size_t position) {
    const Storage& storage = storage_of(value);
    const auto is_read_later = [&](int owner) { return last_read_[owner] > position; };
    return storage.is_writable && !storage.is_borrowed &&
           std::ranges::none_of(storage.owners, is_read_later);
  }

  std::optional<Value> donated_operand(const Instruction& instruction, std::size_t position) {
    const bool updates = instruction.primitive == Scatter || instruction.primitive == AddToSlice;
    if (!updates && !is_elementwise(instruction.primitive)) return std::nullopt;
    for (const Value& operand :
         std::span(instruction.operands).first(updates ? 1 : instruction.operands.size())) {
      const auto overlaps = [&](const Value& other) {
        return &other != &operand && (updates || other.id != operand.id) &&
               storage_of(operand).overlaps(storage_of(other));
      };
      if (is_free(operand, position) && operand.dtype == instruction.result.dtype &&
          operand.shape == instruction.result.shape &&
          std::ranges::none_of(instruction.operands, overlaps))
        return operand;
    }
    return std::nullopt;
  }

  std::vector<bool> borrowed_states(const Instruction& loop, std::size_t position) {
    const Values inputs = inputs_of(loop);
    std::vector<bool> is_borrowed;
    for (const Value& state : std::span(loop.operands).subspan(1)) {
      const auto overlaps = [&](const Value& other) {
        return storage_of(state).overlaps(storage_of(other));
      };
      is_borrowed.push_back(!is_free(state, position) ||
                            std::ranges::count_if(inputs, overlaps) > 1);
    }
    return is_borrowed;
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
    for (const Region& region : instruction.regions) {
      if (instruction.primitive != Branch) break;
      for (const Instruction& inner : region.instructions) follow(inner);
      storage.merge(storage_of(region.results[0]));
    }
    storage_[instruction.result.id] = std::move(storage);
  }

  std::unordered_map<int, Storage> storage_;
  std::unordered_map<int, std::size_t> last_use_;
  /// By owner: the last use of any view.
  std::unordered_map<int, std::size_t> last_read_;
};

/// Keeps the memory of large values that have just died, for the next result of the same size. An
/// allocator would give it back to the system, and then pay for fresh pages. Whatever else is large
/// empties this, so the peak does not rise.
class Spares {
 public:
  explicit Spares(std::vector<Lifetime>& lifetimes) : lifetimes_(lifetimes) {}

  void add(const Value& value) {
    if (count_of(value) >= kLarge) spares_.emplace_back(value, lifetimes_.size() - 1);
  }

  /// For the latest instruction, which has no donor.
  void serve(const Instruction& instruction) {
    const Value& result = instruction.result;
    if (is_view(instruction.primitive) || count_of(result) < kLarge) return;
    const auto spare = std::ranges::find_if(spares_, [&](const auto& each) {
      return each.first.dtype == result.dtype && count_of(each.first) == count_of(result);
    });
    const bool takes_memory =
        instruction.primitive == Gather ||
        (is_elementwise(instruction.primitive) && instruction.primitive != Convert);
    if (spare != spares_.end() && takes_memory) {
      std::erase(lifetimes_[spare->second].last_uses, spare->first.id);
      lifetimes_.back().last_uses.push_back(spare->first.id);
      lifetimes_.back().donor = spare->first.id;
      spares_.erase(spare);
    } else {
      std::erase_if(spares_,
                    [&](const auto& each) { return count_of(each.first) <= 8 * count_of(result); });
    }
  }

 private:
  static constexpr std::int64_t kLarge = 1 << 16;

  static std::int64_t count_of(const Value& value) {
    return as_integer(product_of(value.shape)).value_or(0);
  }

  std::vector<Lifetime>& lifetimes_;
  /// Each with the position of its last use.
  std::vector<std::pair<Value, std::size_t>> spares_;
};

}  // namespace

Lifetimes lifetimes_in(const Region& region, bool owns_states) {
  Analysis analysis(region, owns_states);
  Lifetimes lifetimes;
  Spares spares(lifetimes.of_instructions);
  for (std::size_t i = 0; i < region.instructions.size(); ++i) {
    const Instruction& instruction = region.instructions[i];
    Lifetime& lifetime = lifetimes.of_instructions.emplace_back();
    const std::optional<Value> donor = analysis.donated_operand(instruction, i);
    if (donor) {
      lifetime.donor = donor->id;
    } else {
      spares.serve(instruction);
    }
    // Memory that two of the operands view is offered once.
    Storage taken = analysis.storage_of(donor.value_or(instruction.result));
    if (instruction.primitive == Primitive::Iterate) {
      lifetime.is_borrowed = analysis.borrowed_states(instruction, i);
      for (const Value& state : instruction.operands) taken.merge(analysis.storage_of(state));
    }
    for (const Value& value : analysis.last_uses(instruction, i)) {
      lifetime.last_uses.push_back(value.id);
      if (!analysis.is_free(value, i) || taken.overlaps(analysis.storage_of(value))) continue;
      taken.merge(analysis.storage_of(value));
      spares.add(value);
    }
  }
  Storage given;
  for (const Value& result : region.results) {
    const Storage& storage = analysis.storage_of(result);
    lifetimes.is_shared.push_back(storage.is_borrowed || !storage.is_writable ||
                                  storage.overlaps(given));
    given.merge(storage);
  }
  return lifetimes;
}

}  // namespace opwright::portable
