#include "portable/graph.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>
#include <utility>

namespace opwright::portable {

Axes first_axes(std::size_t count) {
  return iota<std::int64_t>(count);
}

bool is_fixed(const Exprs& sizes) {
  return std::ranges::all_of(sizes, [](const Expr& size) { return as_integer(size).has_value(); });
}

Exprs as_sizes(const Axes& integers) {
  return {integers.begin(), integers.end()};
}

Axes as_integers(const Exprs& sizes) {
  expect(is_fixed(sizes), "a size is not constant");
  return mapped(sizes, [](const Expr& size) { return size->value.integer; });
}

const Property* Instruction::find(std::string_view name) const {
  const auto found = std::ranges::find(properties, name, &Property::name);
  return found == properties.end() ? nullptr : &*found;
}

std::optional<Reduction> Instruction::kind() const {
  return find("kind") != nullptr ? std::optional(get<Reduction>("kind")) : std::nullopt;
}

Values captures_of(const Instruction& instruction) {
  Values captures;
  std::unordered_set<int> seen;
  const auto use = [&](const Values& values) {
    for (const Value& value : values) {
      if (seen.insert(value.id).second) captures.push_back(value);
    }
  };
  for (const Region& region : instruction.regions) {
    for (const Value& argument : region.arguments) seen.insert(argument.id);
    for (const Instruction& inner : region.instructions) {
      use(inner.operands);
      use(captures_of(inner));
      seen.insert(inner.result.id);
    }
    use(region.results);
  }
  return captures;
}

void prune(Region& region) {
  std::unordered_set<int> needed;
  const auto need = [&](const Values& values) {
    for (const Value& value : values) needed.insert(value.id);
  };
  need(region.results);
  for (Instruction& instruction : std::views::reverse(region.instructions)) {
    if (!needed.contains(instruction.result.id)) continue;
    for (Region& inner : instruction.regions) prune(inner);
    need(instruction.operands);
    need(captures_of(instruction));
  }
  std::erase_if(region.instructions,
                [&](const Instruction& each) { return !needed.contains(each.result.id); });
}

void hoist_invariants(Region& region) {
  for (Instruction& instruction : std::exchange(region.instructions, {})) {
    for (Region& inner : instruction.regions) {
      hoist_invariants(inner);
      if (instruction.primitive != Primitive::Iterate) continue;
      std::unordered_set<int> varying;
      for (const Value& argument : inner.arguments) varying.insert(argument.id);
      const auto varies = [&](const Value& value) { return varying.contains(value.id); };
      for (Instruction& each : std::exchange(inner.instructions, {})) {
        const bool stays = !each.regions.empty() || std::ranges::any_of(each.operands, varies);
        if (stays) varying.insert(each.result.id);
        (stays ? inner : region).instructions.push_back(std::move(each));
      }
    }
    region.instructions.push_back(std::move(instruction));
  }
}

}  // namespace opwright::portable
