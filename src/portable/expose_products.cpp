#include "portable/expose_products.h"

#include <algorithm>
#include <utility>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/simplify.h"
#include "analysis/term.h"
#include "ir/traverse.h"
#include "portable/nest.h"
#include "transform/materialise.h"
#include "transform/split_quotients.h"

namespace opwright::portable {
namespace {

/// Whether any loop was split.
bool split_loops(const Program& program, Compute& stage, const Exprs& sizes) {
  return split_quotients(program, stage, [&](const Loop& loop, const Expr&, const Expr& size) {
    if (!is_size(size, sizes)) return Expr();
    Simplifier simplify{Facts(program)};
    const Expr count = simplify(loop.end / size);
    const bool tiles = simplify.facts().proves_equal(simplify(count * size), simplify(loop.end));
    return tiles && count != 1 ? count : Expr();
  });
}

/// The indices that come from data, each with the size of its axis.
std::vector<std::pair<Expr, Expr>> choices_in(const Program& program, const Compute& stage) {
  std::vector<std::pair<Expr, Expr>> choices;
  const auto add = [&](TensorId tensor, const Exprs& index) {
    for (std::size_t k = 0; k < index.size(); ++k) {
      if (index[k]->reads_memory) choices.emplace_back(index[k], program.tensors[tensor].shape[k]);
    }
  };
  add(stage.result, stage.updates[0].index);
  for (const Factor& factor : Term::of(stage.updates[0], variables_of(stage.loops)).factors) {
    if (factor.value->op == Op::Load) add(factor.value->tensor, factor.value->args);
  }
  return choices;
}

/// Whether the result and each factor ignore some loop, so that no tensor need span the whole nest.
bool has_small_tensors(const Loops& loops, const Update& update) {
  const Exprs all = variables_of(loops);
  const auto ignores_one = [&](const Exprs& expressions) {
    return variables_in(loops, expressions).size() < all.size();
  };
  return ignores_one(update.index) &&
         std::ranges::all_of(Term::of(update, all).factors,
                             [&](const Factor& factor) { return ignores_one({factor.value}); });
}

/// What `update` adds where its choice is outside an axis of `count`: zeros, times other factors.
Update unchosen(const Program& program, const Update& update, const Expr& choice,
                const Expr& count) {
  Rewriter zeroed([&](const Expr& e) {
    for (std::size_t k = 0; e->op == Op::Load && k < e->args.size(); ++k) {
      if (e[k] == choice && program.tensors[e->tensor].shape[k] == count) return number(e->type, 0);
    }
    return e;
  });
  return {update.index, zeroed(update.value), update.guard & ~inside(choice, count)};
}

void enumerate(Program& program, Compute& stage, const Expr& choice, const Expr& count) {
  const Loop loop{variable("choice"), 0, count, stage.span};
  Update update = stage.updates[0];
  Substitution at(choice, loop.variable);
  update.index = at(update.index);
  update.value = at(update.value);
  if (!as_integer(count) || count == 0 || !has_small_tensors(stage.loops, update)) return;

  // The choice's loops are now the rows, and its axis multiplies the narrower operand.
  const Exprs rows = variables_in(stage.loops, {choice});
  double narrowest = estimate(stage.loops);
  for (const Factor& factor : Term::of(update, variables_of(stage.loops)).factors) {
    const Loops own = loops_used(stage.loops, factor.value);
    if (is_subset(rows, variables_of(own)) && own.size() > rows.size())
      narrowest = std::min(narrowest, estimate(own));
  }
  if (narrowest * static_cast<double>(*as_integer(count)) >= estimate(stage.loops)) return;

  const Update rest = unchosen(program, stage.updates[0], choice, count);
  Facts is_stored = Facts(program).within(stage.loops);
  is_stored.assume(inside_all(rest.index, program.tensors[stage.result].shape));
  is_stored.assume(update.guard);
  if (!is_stored.proves(inside(choice, count))) update_first(program, stage, stage.loops, rest);
  update.guard = update.guard & eq(loop.variable, choice);
  stage.loops.push_back(loop);
  stage.updates = {update};
}

}  // namespace

Program split_even_blocks(Program program, const Exprs& sizes) {
  for (Compute& stage : computes_of(program)) {
    if (!stage.is_pointwise() && stage.combine == Combine::Assign) continue;
    Compute split = stage;
    if (stage.is_pointwise()) {
      // Only loops can be split, and the maximum of one value is that value.
      split.axes = axis_variables(stage.axes.size());
      split.init = identity_of(Reduction::Max, stage.init->type);
      split.combine = Combine::Max;
      split.loops = axis_loops(program, stage);
      split.updates = {{stage.axes, stage.init}};
    }
    if (split_loops(program, split, sizes)) stage = std::move(split);
  }
  return program;
}

Program mask_choices(Program program) {
  rewrite_each<Compute>(program, [&](Compute& stage) {
    if (stage.updates.size() != 1 || stage.combine != Combine::Add || !is_float(stage.init->type))
      return;
    for (const auto& [choice, count] : choices_in(program, stage)) {
      if (!has_small_tensors(stage.loops, stage.updates[0]))
        enumerate(program, stage, choice, count);
    }
  });
  return prune(std::move(program));
}

}  // namespace opwright::portable
