#include "elaborate/rolling.h"

#include <algorithm>
#include <span>

#include "ir/sites.h"

namespace opwright::elaboration {
namespace {

/// `items[position - first]`, as a balanced tree of choices.
Expr chosen(std::span<const Expr> items, const Expr& position, std::int64_t first = 0) {
  if (items.size() == 1) return items.front();
  const std::int64_t half = std::ssize(items) / 2;
  return select(lt(position, first + half), chosen(items.first(half), position, first),
                chosen(items.subspan(half), position, first + half));
}

}  // namespace

Expr rolled_sum(const Context& context, const Exprs& guards, const Exprs& terms) {
  const Sites* sites = context.program.sites.get();
  const auto is_product = [](const Expr& e) {
    return e->op == Op::Mul && e[0]->reads_memory && e[1]->reads_memory;
  };
  if (sites == nullptr || !sites->interest.products || terms.size() < 2 ||
      !std::ranges::all_of(terms, is_product)) {
    return {};
  }
  Exprs left;
  Exprs right;
  for (const Expr& term : terms) {
    left.push_back(term[0]);
    right.push_back(term[1]);
  }
  const Expr position = variable("k");
  return reduce(Reduction::Sum, position, 0, std::ssize(terms), chosen(guards, position),
                chosen(left, position) * chosen(right, position));
}

}  // namespace opwright::elaboration
