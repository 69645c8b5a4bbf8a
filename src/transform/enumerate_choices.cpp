#include "transform/enumerate_choices.h"

#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

constexpr std::int64_t kMostChoices = 9;

/// The one choice through which an index depends on data, or null.
Expr sole_choice(const Exprs& index) {
  Exprs choices;
  const auto enter = [&](const Expr& e) {
    const bool is_arithmetic = e->op > Op::Select && e->type == DType::Int64;
    if (e->reads_memory && !is_arithmetic && !contains(choices, e)) choices.push_back(e);
    return e->reads_memory && is_arithmetic;
  };
  nodes_of(index, enter);
  return choices.size() == 1 && choices[0]->op != Op::Load ? choices[0] : Expr();
}

}  // namespace

Program enumerate_choices(Program program) {
  const Facts facts(program);
  bool changed = false;
  Rewriter enumerate([&](const Expr& e) {
    const Expr choice = e->op == Op::Load ? sole_choice(e->args) : Expr();
    const Range range = choice ? facts.range_of(choice) : Range{};
    if (range.low < -kMostChoices || range.low > kMostChoices ||
        range.high >= range.low + kMostChoices)
      return e;
    changed = true;
    Expr value = substitute(e, choice, range.low);
    for (std::int64_t k = range.low + 1; k <= range.high; ++k)
      value = select(eq(choice, k), substitute(e, choice, k), value);
    return value;
  });
  for (Compute& stage : computes_of(program))
    stage = map_expressions(std::move(stage), std::ref(enumerate));
  return changed ? simplify(std::move(program)) : program;
}

}  // namespace opwright
