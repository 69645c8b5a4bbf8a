#include "analysis/variables.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "ir/traverse.h"

namespace opwright {

Exprs variables_in(const Loops& loops, const Exprs& expressions) {
  Exprs variables = variables_of(loops);
  std::erase_if(variables, [&](const Expr& variable) {
    return std::ranges::none_of(expressions, [&](const Expr& e) { return uses(e, variable); });
  });
  return variables;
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
  std::erase_if(loops, [&](const Loop& loop) { return contains(variables, loop.variable); });
  return loops;
}

Loops loops_behind(const Loops& loops, Exprs users) {
  Loops needed;
  for (const Loop& loop : std::views::reverse(loops)) {
    if (std::ranges::none_of(users, [&](const Expr& e) { return uses(e, loop.variable); }))
      continue;
    needed.insert(needed.begin(), loop);
    users.insert(users.end(), {loop.begin, loop.end});
  }
  return needed;
}

Loops joined(std::initializer_list<Loops> nests) {
  Loops all;
  for (const Loops& nest : nests) all.insert(all.end(), nest.begin(), nest.end());
  return all;
}

Exprs extents_of(const Loops& loops) {
  Exprs extents;
  for (const Loop& loop : loops) extents.push_back(loop.end);
  return extents;
}

Expr product_of(std::span<const Expr> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Expr(1), std::multiplies<>());
}

Exprs without(Exprs list, const Exprs& removed) {
  std::erase_if(list, [&](const Expr& e) { return contains(removed, e); });
  return list;
}

Exprs common(const Exprs& a, const Exprs& b) {
  return without(a, without(a, b));
}

Exprs joined(std::initializer_list<Exprs> lists) {
  Exprs all;
  for (const Exprs& list : lists) all.insert(all.end(), list.begin(), list.end());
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
  std::vector<std::int64_t> positions;
  for (const Expr& e : some) positions.push_back(std::ranges::find(all, e) - all.begin());
  return positions;
}

}  // namespace opwright
