#pragma once

#include <initializer_list>
#include <span>

#include "ir/program.h"

/// Lists of loop variables, as sets that keep their order: the order of a tensor's axes.
namespace opwright {

/// Those of the loops' variables that any of `expressions` uses.
Exprs variables_in(const Loops& loops, const Exprs& expressions);
/// The loops of these variables, in this order.
Loops loops_of(const Loops& loops, const Exprs& variables);
Loops loops_without(Loops loops, const Exprs& variables);
/// The loops that `users` need, with those that their bounds need.
Loops loops_behind(const Loops& loops, Exprs users);
Loops joined(std::initializer_list<Loops> nests);
Exprs extents_of(const Loops& loops);
Expr product_of(std::span<const Expr> sizes);

Exprs common(const Exprs& a, const Exprs& b);
Exprs joined(std::initializer_list<Exprs> lists);
/// `a`, with each of `b` that it lacks placed after its predecessor in `b`.
Exprs united(Exprs a, const Exprs& b);
bool is_subset(const Exprs& some, const Exprs& all);
/// Where each of `some` stands in `all`.
std::vector<std::int64_t> positions_of(const Exprs& some, const Exprs& all);

}  // namespace opwright
