#include "portable/order_sums.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "analysis/estimate.h"
#include "analysis/inner_sum.h"
#include "analysis/variables.h"
#include "ir/traverse.h"
#include "transform/materialise.h"

namespace opwright::portable {
namespace {

constexpr std::size_t kMostTerms = 16;

/// Updates that run over the same loops.
struct Pass {
  Loops loops;
  std::vector<Update> updates;
};

/// The sum that one update makes over the loops that its index ignores.
class Sum {
 public:
  Sum(Program& program, OrderedSum& outcome, const Compute& stage, const Update& update,
      bool is_derivative)
      : program_(program),
        outcome_(outcome),
        stage_(stage),
        update_(update),
        is_derivative_(is_derivative),
        summed_(without(variables_of(stage.loops), variables_in(stage.loops, update.index))) {}

  /// Appends stages for the inner sums, and gives what is left to add to the result.
  std::vector<Pass> ordered() {
    std::vector<Term> terms = {Term::of(update_, summed_)};
    const bool is_product = Term(terms[0]).take(summed_).factors.size() > 1;
    const bool is_split = split(terms);
    const bool is_plain_split = std::ranges::all_of(terms, [&](Term term) {
      const Term varying = term.take(summed_);
      return is_plain(varying) && is_bare(varying);
    });
    std::vector<Pass> passes;
    for (Term& term : terms) {
      Loops loops = stage_.loops;
      sum_inward(term, loops, summed_,
                 {[](const Term& whole, const Expr&) { return whole; },
                  [&](const InnerSum& sum, const Loops& left) { return size_of(sum, left); },
                  [&](const InnerSum& sum, const Loops&) { return stored(sum); }});
      if (is_derivative_) free_factors(term, loops);
      if (!is_split && loops.size() == stage_.loops.size()) return {{loops, {update_}}};
      outcome_.is_regrouped |= (is_split && !is_plain_split) || is_product || !is_derivative_;
      outcome_.is_split |= is_split;
      add(passes, loops, {update_.index, term.product(), conjunction(term.conditions)});
    }
    return passes;
  }

 private:
  Exprs variables(const Term& term) const { return variables_in(stage_.loops, term.parts()); }

  bool has_part_with(const Term& term, const Exprs& variables) const {
    return std::ranges::any_of(term.parts(), [&](const Expr& part) {
      return is_subset(variables, variables_in(stage_.loops, {part}));
    });
  }

  /// Whether one part uses every loop, so that there is no matrix product to be had.
  bool is_plain(const Term& term) const {
    return term.parts().empty() || has_part_with(term, variables(term));
  }

  /// Whether each part of `others` can join a part of `term` without making it larger.
  bool absorbs(const Term& term, const Term& others) const {
    return std::ranges::all_of(others.parts(), [&](const Expr& part) {
      return has_part_with(term, variables_in(stage_.loops, {part}));
    });
  }

  /// XLA reduces a bare product as it reads its factors, but stores the outcome of a select.
  static bool is_bare(const Term& term) {
    return term.conditions.empty() && std::ranges::none_of(term.factors, &Factor::is_partial);
  }

  /// The term's own terms, if all that varies in it is one sum, or one select against zero.
  std::vector<Term> addends_of(const Term& term) const {
    const auto varies = [&](const Factor& factor) { return uses_any(factor.value, summed_); };
    if (std::ranges::count_if(term.factors, varies) != 1) return {};
    const auto position = std::ranges::find_if(term.factors, varies) - term.factors.begin();
    const Factor& whole = term.factors[position];
    const auto with = [&](const Expr& value, const Exprs& conditions) {
      Term addend{term.type, term.factors, joined({term.conditions, conditions})};
      Factors own = Term::of({{}, value}, summed_).factors;
      for (Factor& factor : own) factor.is_partial |= whole.is_partial;
      addend.factors.insert(addend.factors.erase(addend.factors.begin() + position), own.begin(),
                            own.end());
      return addend;
    };
    const Expr& e = whole.value;
    if (e->op == Op::Add) return {with(e[0], {}), with(e[1], {})};
    if (e->op == Op::Sub) return {with(e[0], {}), with(-e[1], {})};
    if (e->op == Op::Select && is_constant(e[2], 0)) return {with(e[1], flatten(Op::And, e[0]))};
    return {};
  }

  /// Replaces a sum by its terms, if one is a matrix product or all are bare products.
  bool split(std::vector<Term>& whole) const {
    std::vector<Term> terms = whole;
    bool has_changed = false;
    for (auto next = terms.begin(); next != terms.end();) {
      if (terms.size() > kMostTerms) return false;
      const std::vector<Term> addends = addends_of(*next);
      has_changed |= !addends.empty();
      next = addends.empty() ? next + 1
                             : terms.insert(terms.erase(next), addends.begin(), addends.end());
    }
    std::vector<Term> varying;
    for (Term term : terms) varying.push_back(term.take(summed_));
    const auto is_plain_one = [&](const Term& term) { return is_plain(term); };
    const auto is_bare_product = [](const Term& term) {
      return term.factors.size() > 1 && is_bare(term);
    };
    const bool gains = !std::ranges::all_of(varying, is_plain_one) ||
                       (is_derivative_ && std::ranges::all_of(varying, is_bare_product));
    if (!has_changed || !gains) return false;
    whole = std::move(terms);
    return true;
  }

  /// The size of an inner sum's tensor, if it leaves something to multiply by in the outer sum.
  std::optional<double> size_of(const InnerSum& sum, const Loops& loops) const {
    if (absorbs(sum.terms, Term(sum.others).take(common(summed_, variables_of(loops)))))
      return std::nullopt;
    return estimate(loops_of(loops, without(variables(sum.terms), sum.variables)));
  }

  /// Sums a bare product before the factors that ignore its loops are applied.
  void free_factors(Term& term, Loops& loops) {
    const Exprs pending = common(common(summed_, variables_of(loops)), variables(term));
    const InnerSum sum = InnerSum::of(term, pending);
    if (pending.empty() || sum.others.parts().empty() || !is_plain(sum.terms) ||
        !is_bare(sum.terms))
      return;
    term = stored(sum);
    loops = loops_without(std::move(loops), pending);
  }

  /// Gives an inner sum a stage, and gives the term that is left.
  Term stored(const InnerSum& sum) {
    const Expr guard = conjunction(sum.terms.conditions);
    // Where there are no terms, an infinity among the other factors must not make a NaN.
    const Expr has_terms =
        is_true(guard) ? guard : reduced(Combine::Max, sum.variables, {{}, guard});
    Term term =
        sum.applied_to(reduced(Combine::Add, sum.variables, {{}, sum.terms.product(), guard}));
    if (!is_true(has_terms)) term.conditions.push_back(has_terms);
    return term;
  }

  Expr reduced(Combine combine, const Exprs& inner, Update update) {
    const Loops loops =
        loops_of(stage_.loops, variables_in(stage_.loops, {update.value, update.guard}));
    const Loops outer = loops_without(loops, inner);
    update.index = variables_of(outer);
    outcome_.stages.push_back(
        reduction_stage(program_, "sum", extents_of(outer), combine, loops, {update}, stage_.span));
    return program_.load(outcome_.stages.back().result, update.index);
  }

  /// Terms whose sums are done share one update, and so one scatter.
  void add(std::vector<Pass>& passes, const Loops& loops, const Update& update) const {
    for (Pass& pass : passes) {
      Update& earlier = pass.updates[0];
      const Exprs own = variables_of(loops);
      if (own == variables_of(pass.loops) && common(own, summed_).empty() &&
          earlier.guard == update.guard) {
        earlier.value = earlier.value + update.value;
        return;
      }
    }
    passes.push_back({loops, {update}});
  }

  Program& program_;
  OrderedSum& outcome_;
  const Compute& stage_;
  const Update& update_;
  bool is_derivative_;
  Exprs summed_;
};

std::vector<Pass> passes_of(Program& program, OrderedSum& outcome, const Compute& stage,
                            const IsDerivative& is_derivative) {
  std::vector<Pass> passes;
  for (const Update& update : stage.updates) {
    for (Pass& pass : Sum(program, outcome, stage, update, is_derivative(update.value)).ordered()) {
      if (passes.empty() || variables_of(passes.back().loops) != variables_of(pass.loops)) {
        passes.push_back(std::move(pass));
      } else {
        passes.back().updates.push_back(std::move(pass.updates[0]));
      }
    }
  }
  return passes;
}

}  // namespace

OrderedSum order_sums(Program& program, const Compute& stage, const IsDerivative& is_derivative) {
  OrderedSum outcome;
  const Tensor result = program.tensors[stage.result];
  Compute link = stage;
  for (const Pass& pass : passes_of(program, outcome, stage, is_derivative)) {
    link.loops = pass.loops;
    link.updates = pass.updates;
    link.result = program.declare(result.name, result.dtype, result.shape);
    outcome.stages.push_back(link);
    link.init = program.load(link.result, link.axes);
  }
  return outcome;
}

}  // namespace opwright::portable
