#include "analysis/variables.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace opwright {

Exprs variables_in(const Loops& loops, const Exprs& expressions) {
  return filtered(variables_of(loops), [&](const Expr& variable) {
    return std::ranges::any_of(expressions, [&](const Expr& e) { return uses(e, variable); });
  });
}

Loops loops_of(const Loops& loops, const Exprs& variables) {
  Loops chosen;
  for (const Expr& variable : variables) {
    const auto loop = std::ranges::find(loops, variable, &Loop::variable);
    expect(loop != loops.end(), "a variable is outside its nest");
    chosen.push_back(*loop);
  }
  return chosen;
}

Loops loops_without(Loops loops, const Exprs& variables) {
  return filtered(std::move(loops),
                  [&](auto& loop) { return !contains(variables, loop.variable); });
}

Loops loops_behind(const Loops& loops, Exprs users) {
  Loops needed;
  for (const Loop& loop : std::views::reverse(loops)) {
    if (std::ranges::none_of(users, [&](const Expr& e) { return uses(e, loop.variable); }))
      continue;
    needed.insert(needed.begin(), loop);
    append(users, {loop.begin, loop.end});
  }
  return needed;
}

Loops joined(std::initializer_list<Loops> nests) {
  Loops all;
  for (const Loops& nest : nests) append(all, nest);
  return all;
}

Exprs extents_of(const Loops& loops) {
  return mapped(loops, &Loop::end);
}

Expr product_of(std::span<const Expr> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Expr(1), std::multiplies<>());
}

Exprs common(const Exprs& a, const Exprs& b) {
  return filtered(a, [&](const Expr& e) { return contains(b, e); });
}

Exprs joined(std::initializer_list<Exprs> lists) {
  Exprs all;
  for (const Exprs& list : lists) append(all, list);
  return all;
}

Exprs united(Exprs a, const Exprs& b) {
  auto place = a.begin();
  for (const Expr& variable : b) {
    const auto found = std::ranges::find(a, variable);
    place = (found != a.end() ? found : a.insert(place, variable)) + 1;
  }
  return a;
}

bool is_subset(const Exprs& some, const Exprs& all) {
  return without(some, all).empty();
}

std::vector<std::int64_t> positions_of(const Exprs& some, const Exprs& all) {
  return mapped(some, [&](const Expr& e) { return index_of(all, e); });
}

}  // namespace opwright
