#include "hooks/mark_products.h"

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "analysis/access.h"
#include "analysis/variables.h"
#include "hooks/matrix_form.h"
#include "ir/sites.h"
#include "ir/traverse.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

/// A sum with its products taken out.
struct Split {
  /// What one product adds, in the loops that are not summed over.
  struct Total {
    Loops loops;
    Expr condition;
    Expr value;
  };

  std::vector<Total> totals;
  /// The guard and the value of what is left, if anything is.
  Expr guard;
  Expr rest;
};

class Marker {
 public:
  explicit Marker(Program& program)
      : program_(program), sites_(std::make_shared<Sites>(*program.sites)) {
    program.sites = sites_;
  }

  /// Visits the stages from `first` on, and those that this appends.
  void visit_stages(std::size_t first) {
    for (std::size_t i = first; i < program_.stages.size(); ++i) {
      Stage stage = program_.stages[i];
      if (!visited_.insert(results_of(stage).front()).second) continue;
      match(
          stage, [this](Compute& compute) { visit_compute(compute); },
          [this](Scan& scan) { visit_scan(scan); }, [](const Sort&) {}, [](const Extern&) {});
      program_.stages[i] = std::move(stage);
    }
  }

  void visit_check(Check& check) {
    span_ = check.span;
    check = map_expressions(check, visitor(check.loops));
  }

 private:
  void visit_compute(Compute& stage) {
    if (contains(sites_->products, stage.result, &ProductSite::result)) return;
    span_ = stage.span;
    if (stage.combine == Combine::Add && !added_.contains(stage.result)) split_updates(stage);
    stage.init = visitor(axis_loops(program_, stage))(stage.init);
    stage = map_updates(stage, visitor(stage.loops));
  }

  /// The body stands among the outer stages meanwhile, so that a sum is followed into those too.
  /// The new stages that are the same in each step stay there, as the markers do.
  void visit_scan(Scan& scan) {
    std::vector<Stage>& stages = program_.stages;
    const std::size_t first = stages.size();
    const std::vector<TensorId> defined = tensors_defined(scan);
    std::ranges::move(scan.body, std::back_inserter(stages));
    scan.body.clear();
    program_.steps.push_back(scan.loop());
    visit_stages(first);
    program_.steps.pop_back();

    std::set<TensorId> own(defined.begin(), defined.end());
    const auto is_own = [&](TensorId tensor) { return own.contains(tensor); };
    const auto uses_step = [&](const Expr& e) { return uses(e, scan.step); };
    for (std::size_t i = first; i < stages.size();) {
      const TensorId result = results_of(stages[i]).front();
      if (!is_own(result) && std::ranges::none_of(tensors_read(program_, stages[i]), is_own) &&
          std::ranges::none_of(joined({expressions_of(stages[i]), program_.tensors[result].shape}),
                               uses_step)) {
        ++i;
        continue;
      }
      own.insert(result);
      scan.body.push_back(std::move(stages[i]));
      stages.erase(stages.begin() + static_cast<std::ptrdiff_t>(i));
      i = first;
    }
  }

  ExprFunction visitor(const Loops& loops) {
    return [this, loops, done = ExprMap<Expr>()](const Expr& e) mutable {
      return visit(loops, e, done);
    };
  }

  /// Takes the products out of the reductions in `e`.
  Expr visit(const Loops& loops, const Expr& e, ExprMap<Expr>& done) {
    if (!e->has_reduce) return e;
    if (const auto found = done.find(e); found != done.end()) return found->second;
    if (e->op == Op::Reduce) return done[e] = visit_reduction(loops, e, done);
    return done[e] = map_args(e, [&](const Expr& operand) { return visit(loops, operand, done); });
  }

  Expr visit_reduction(const Loops& loops, const Expr& e, ExprMap<Expr>& done) {
    const Loop loop{variable(e[0]->name), visit(loops, e[1], done), visit(loops, e[2], done),
                    span_};
    const Sum sum{.loops = joined({loops, {loop}}),
                  .summed = {loop.variable},
                  .guard = substitute(e[3], e[0], loop.variable),
                  .value = substitute(e[4], e[0], loop.variable)};
    const Split parts =
        e->reduction == Reduction::Sum ? split(sum) : Split{{}, sum.guard, sum.value};
    Expr all;
    if (parts.rest) {
      all = with_args(e, {loop.variable, loop.begin, loop.end, visitor(sum.loops)(parts.guard),
                          visitor(sum.loops)(parts.rest)});
    }
    for (const Split::Total& total : parts.totals) {
      const Expr term =
          visit(loops, select(total.condition, total.value, number(e->type, 0)), done);
      all = all ? all + term : term;
    }
    return all;
  }

  Sum sum_of(const Compute& stage, const Update& update) const {
    Sum sum{.loops = stage.loops, .guard = update.guard, .value = update.value};
    const Exprs determined =
        determined_variables(Facts(program_).within(stage.loops), stage.loops, {&update.index, 1});
    const Exprs open = without(variables_of(stage.loops), determined);
    sum.colliding = common(open, variables_in(stage.loops, update.index));
    sum.summed = without(open, sum.colliding);
    sum.scatters_by_data = std::ranges::any_of(update.index, [&](const Expr& index) {
      return index->reads_memory && uses_any(index, sum.colliding);
    });
    return sum;
  }

  /// Each product is added by an earlier stage, from which this one starts. It is never left as a
  /// plain copy, which would break a chain.
  void split_updates(Compute& stage) {
    std::vector<std::pair<Loops, Update>> sums;
    for (const Update& update : std::exchange(stage.updates, {})) {
      const Split parts = split(sum_of(stage, update));
      if (parts.rest) stage.updates.push_back({update.index, parts.rest, parts.guard});
      for (const auto& [loops, condition, value] : parts.totals)
        sums.emplace_back(loops, Update{update.index, value, condition});
    }
    if (stage.is_pointwise() && !sums.empty()) {
      stage.loops = sums.back().first;
      stage.updates = {sums.back().second};
      sums.pop_back();
    }
    for (const auto& [loops, update] : sums)
      added_.insert(update_first(program_, stage, loops, update));
  }

  Split split(const Sum& sum) {
    const ProductTerms terms = find_products(program_, sum);
    std::vector<MatrixForm> forms;
    for (const ProductTerm& term : terms.products) {
      const MatrixForm& form = forms.emplace_back(matrix_form(program_, sum, term));
      if (form.obstacle.empty()) continue;
      const Expr marker = new_marker();
      sites_->products.push_back(
          {.marker = marker->tensor, .obstacle = form.obstacle, .span = span_});
      return {{}, sum.guard & marker, sum.value};
    }
    Split parts{.guard = sum.guard, .rest = terms.rest};
    for (std::size_t i = 0; i < forms.size(); ++i) {
      const Expr total = program_.load(define(forms[i]), forms[i].index);
      parts.totals.push_back(
          {forms[i].around, forms[i].condition, terms.products[i].wrapped(total)});
    }
    return parts;
  }

  Expr new_marker() {
    return program_.load(program_.define("is_product", DType::Bool, {}, {}, boolean(true), span_),
                         {});
  }

  /// The same for products that differ only in the names of their loops.
  Fingerprint key_of(const MatrixForm& form) {
    Fingerprint key;
    Substitution rename;
    std::size_t count = 0;
    for (const Loops* group : {&form.batch, &form.rows, &form.inner, &form.columns}) {
      key.absorb(group->size());
      for (const Loop& loop : *group) {
        if (count == standard_variables_.size()) standard_variables_.push_back(variable("v"));
        rename.add(loop.variable, standard_variables_[count++]);
        key.absorb(loop.end->fingerprint);
      }
    }
    for (const Term* side : {&form.left, &form.right, &form.outer})
      key.absorb(rename(side->masked())->fingerprint);
    return key;
  }

  /// As part of the product's guard, a mask reaches the products of its derivatives.
  Expr define_mask(const Loops& loops, const Term& side) {
    const Expr mask = conjunction(side.conditions);
    return is_true(mask) ? mask : materialise(program_, "mask", loops, mask, span_);
  }

  /// Elaboration repeats a sum wherever its value is used, and it is computed once.
  TensorId define(const MatrixForm& form) {
    const auto [entry, is_new] = defined_.try_emplace(key_of(form));
    if (!is_new) return entry->second;
    const Expr marker = new_marker();
    const Loops of_left = joined({form.batch, form.rows, form.inner});
    const Loops of_right = joined({form.batch, form.inner, form.columns});
    const Loops of_total = joined({form.batch, form.rows, form.columns});
    const Expr left = materialise(program_, "left", of_left, form.left.masked(), span_);
    const Expr right = materialise(program_, "right", of_right, form.right.masked(), span_);
    Expr guard = marker & define_mask(of_left, form.left);
    guard = guard & define_mask(of_right, form.right);
    guard = guard & define_mask(of_total, form.outer);
    const Expr total = materialise(program_, "product", of_total, Combine::Add, form.inner,
                                   {{}, left * right, guard}, span_);
    sites_->products.push_back(
        {marker->tensor, left->tensor, right->tensor, total->tensor, {}, span_});
    return entry->second = total->tensor;
  }

  Program& program_;
  std::shared_ptr<Sites> sites_;
  Span span_;
  std::map<Fingerprint, TensorId> defined_;
  Exprs standard_variables_;
  /// The stages that add a product's total. A scale on that total makes no further product.
  std::set<TensorId> added_;
  /// The first result of each stage.
  std::set<TensorId> visited_;
};

}  // namespace

Program mark_products(Program program) {
  // Which loops are summed is read from the indices as they are meant, whatever the sizes.
  const bool is_modest = std::exchange(program.has_modest_arithmetic, true);
  Marker marker(program);
  for (Check& check : program.checks) marker.visit_check(check);
  marker.visit_stages(0);
  program.has_modest_arithmetic = is_modest;
  return prune(std::move(program));
}

}  // namespace opwright
