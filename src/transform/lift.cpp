#include "transform/lift.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/fallback.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "ir/operation.h"
#include "ir/traverse.h"
#include "transform/flatten_ragged.h"
#include "transform/inline_stages.h"
#include "transform/make_pointwise.h"
#include "transform/materialise.h"
#include "transform/share_stages.h"

namespace opwright {
namespace {

/// A reduction of so few terms is cheaper written out than stored.
constexpr double kMostUnrolled = 4;
/// The cost from which an operation is worth a store and a load, and the repetition that it takes.
constexpr int kHeavyCost = 8;
constexpr double kLeastRepetition = 8;

std::optional<Combine> combine_of(const Expr& e) {
  if (e->op != Op::Reduce) return std::nullopt;
  switch (e->reduction) {
    case Reduction::Sum: return Combine::Add;
    case Reduction::Max: return Combine::Max;
    case Reduction::Min: return Combine::Min;
    default: return std::nullopt;
  }
}

/// Turns the reductions that head `update`'s value into loops, as long as they match `combine`.
void peel(Combine combine, Loops& loops, Update& update, const Span& span) {
  while (combine_of(update.value) == combine) {
    const Expr reduction = update.value;
    loops.push_back({variable(reduction[0]->name), reduction[1], reduction[2], span});
    Substitution rename(reduction[0], loops.back().variable);
    update.guard = update.guard & rename(reduction[3]);
    update.value = rename(reduction[4]);
  }
}

bool has_heavy_operation(const Expr& e) {
  return std::ranges::any_of(
      nodes_of(e, [](const Expr& node) { return is_float(node->type) && node->op != Op::Load; }),
      [](const Expr& node) {
        return node->op >= Op::Select && operation_of(node->op).cost >= kHeavyCost;
      });
}

/// What all the lifting in one program shares.
struct Lifted {
  Program& program;
  std::map<Fingerprint, Expr> loads;
  /// If set, ragged loops have a shape too.
  std::optional<RaggedFlattening> flattening;
};

/// Lifts from the expressions that stand within one set of loops.
class Lifter {
 public:
  Lifter(Lifted& lifted, Loops loops, Span span, bool is_cold = false)
      : program_(lifted.program),
        lifted_(lifted),
        loops_(std::move(loops)),
        span_(std::move(span)),
        is_cold_(is_cold) {}

  Expr operator()(const Expr& e) {
    if (!e->reads_memory && !e->has_reduce) return e;
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    return done_[e] = visit(e);
  }

  /// Lifts from the operands of `e`, and leaves `e` itself in place.
  Expr within(const Expr& e) {
    if (e->op != Op::Reduce) return map_args(e, *this);
    Loops deeper = loops_;
    deeper.push_back({variable(e[0]->name), (*this)(e[1]), (*this)(e[2]), span_});
    Substitution rename(e[0], deeper.back().variable);
    Lifter inner(lifted_, deeper, span_, is_cold_);
    const Loop& loop = deeper.back();
    return with_args(
        e, {loop.variable, loop.begin, loop.end, inner(rename(e[3])), inner(rename(e[4]))});
  }

 private:
  Expr visit(const Expr& e) {
    const Loops own = lifted_.flattening ? loops_behind(loops_, {e}) : loops_used(loops_, e);
    const std::optional<Combine> combine = combine_of(e);
    Loops inner;
    Update update{.value = e};
    if (combine) peel(*combine, inner, update, span_);
    if (combine && constant_iterations(inner).value_or(INFINITY) <= kMostUnrolled) {
      if (const auto extent = constant_extent(inner.front())) return (*this)(unrolled(e, *extent));
    }

    const bool has_shape = are_static(own, loops_);
    const bool is_repeated =
        !is_cold_ && !own.empty() && estimate(loops_) >= kLeastRepetition * estimate(own);
    if (e->op != Op::Reduce && !(is_repeated && has_heavy_operation(e))) return within(e);
    if (!has_shape && !lifted_.flattening) return within(e);

    // The same expression over the same loops is one stage, wherever it stands.
    Fingerprint key = e->fingerprint;
    for (const Loop& loop : own) key.absorb(lt(loop.variable - loop.begin, loop.end)->fingerprint);
    Expr& load = lifted_.loads[key];
    if (!load && lifted_.flattening) {
      // From the inside out, while each value still shows which of the loops it uses.
      load = flattened(Lifter(lifted_, own, span_, is_cold_).within(e), own);
    } else if (!load) {
      load = store(e, own);
    }
    return load;
  }

  Expr store(const Expr& e, const Loops& own) {
    const Span& span = e->span.source ? e->span : span_;
    const std::optional<Combine> combine = combine_of(e);
    if (!combine) return materialise(program_, "shared", own, e, span);
    Loops inner;
    Update update{.value = e};
    peel(*combine, inner, update, span);
    return materialise(program_, "reduction", own, *combine, inner, update, span);
  }

  Expr flattened(const Expr& e, const Loops& own) {
    const FlatLoops flat = (*lifted_.flattening)(own, span_);
    const Expr load = store(Substitution(flat.old_variables, flat.old_values)(e), flat.loops);
    return Substitution(variables_of(flat.loops), flat.new_values)(load);
  }

  Program& program_;
  Lifted& lifted_;
  Loops loops_;
  Span span_;
  /// The loops seldom run, so only the reductions leave, which the fast form needs too.
  bool is_cold_;
  ExprMap<Expr> done_;
};

/// Whether a reduction within ragged loops ignores one of the loops around it.
bool repeats_in_ragged(const Loops& loops, const Exprs& roots) {
  Loops all = loops;
  const Exprs reductions = reductions_in(roots);
  for (const Expr& e : std::views::reverse(reductions)) all.push_back({e[0], e[1], e[2]});
  return std::ranges::any_of(reductions, [&](const Expr& e) {
    const Loops own = loops_behind(all, {e});
    const auto is_ragged = [&](const Loop& loop) { return !is_rectangular(loop, all); };
    const auto is_long = [](const Loop& loop) {
      return constant_extent(loop).value_or(INT64_MAX) > kMostUnrolled;
    };
    const auto encloses = [&](const Expr& outer) {
      return !uses(e, outer[0]) && contains(reductions_in({outer[4]}), e);
    };
    return is_float(e->type) && std::ranges::any_of(own, is_ragged) &&
           (std::ranges::any_of(loops_without(loops, variables_of(own)), is_long) ||
            std::ranges::any_of(reductions, encloses));
  });
}

/// Lifts from the stages that `is_chosen` accepts. Unless it lifts from the inside out, it visits
/// the stages that it appends in turn.
Program lift_from(Program program, bool is_ragged,
                  const std::function<bool(const Compute&)>& is_chosen) {
  Lifted lifted{program};
  if (is_ragged) lifted.flattening.emplace(program);
  const std::size_t given = program.stages.size();
  for (std::size_t i = 0; i < (is_ragged ? given : program.stages.size()); ++i) {
    const auto* compute = std::get_if<Compute>(&program.stages[i]);
    if (compute == nullptr || !is_chosen(*compute)) continue;
    Compute stage = std::get<Compute>(program.stages[i]);
    Lifter from_init(lifted, axis_loops(program, stage), stage.span);
    const bool is_own_stage =
        stage.is_pointwise() && !combine_of(stage.init) &&
        loops_used(axis_loops(program, stage), stage.init).size() == stage.axes.size();
    stage.init = is_own_stage ? from_init.within(stage.init) : from_init(stage.init);

    if (stage.updates.size() == 1 && stage.combine == Combine::Add) {
      peel(stage.combine, stage.loops, stage.updates[0], stage.span);
    }
    const std::optional<Fallback> fallback = match_fallback(stage);
    Lifter from_updates(lifted, fallback ? fallback->loops : stage.loops, stage.span,
                        fallback.has_value());
    program.stages[i] = map_updates(std::move(stage), std::ref(from_updates));
  }
  return simplify(std::move(program));
}

}  // namespace

Program lift(Program program) {
  return lift_from(std::move(program), false, [](const Compute&) { return true; });
}

std::optional<Program> lift_ragged(const Program& program) {
  const auto repeats = [&](const Compute& stage) {
    return repeats_in_ragged(stage.loops, update_expressions(stage)) ||
           repeats_in_ragged({}, {stage.init});
  };
  if (std::ranges::none_of(computes_of(program), repeats)) return std::nullopt;
  return share_stages(inline_stages(make_pointwise(lift_from(program, true, repeats))));
}

}  // namespace opwright
