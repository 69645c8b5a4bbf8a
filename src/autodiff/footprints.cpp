#include "autodiff/footprints.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>
#include <ranges>
#include <utility>

#include "analysis/access.h"
#include "analysis/polynomial.h"
#include "autodiff/activity.h"
#include "ir/evaluate.h"
#include "ir/scan.h"
#include "ir/sites.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

constexpr std::size_t kMostAxes = 8;

/// Rewrites the loads of expressions, outermost first, knowing the loops around each.
class LoadRewriter {
 public:
  using Rule = std::function<Expr(const Expr& load, const Loops& loops)>;

  LoadRewriter(const Rule& rule, Loops loops) : rule_(rule), loops_(std::move(loops)) {}

  Expr operator()(const Expr& e) {
    if (!e->reads_memory) return e;
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    if (e->op == Op::Reduce) return done_[e] = reduction(e);
    return done_[e] = map_args(e->tensor < 0 ? e : rule_(e, loops_), *this);
  }

 private:
  Expr reduction(const Expr& e) {
    LoadRewriter inside(rule_, loops_);
    inside.loops_.push_back({e[0], e[1], e[2]});
    return with_args(e, {e[0], (*this)(e[1]), (*this)(e[2]), inside(e[3]), inside(e[4])});
  }

  const Rule& rule_;
  Loops loops_;
  ExprMap<Expr> done_;
};

Program rewrite_loads(Program program, const LoadRewriter::Rule& rule) {
  const Program original = program;
  LoadRewriter outside(rule, {});
  for (Compute& stage : computes_of(program)) {
    stage.init = LoadRewriter(rule, axis_loops(original, stage))(stage.init);
    LoadRewriter inside(rule, stage.loops);
    stage = map_updates(std::move(stage), std::ref(inside));
  }
  for (const Stage& stage : program.stages) {
    for (const TensorId result : results_of(stage)) {
      for (Expr& size : program.tensors[result].shape) size = outside(size);
    }
  }
  for (Check& check : program.checks) {
    LoadRewriter inside(rule, check.loops);
    check = map_expressions(std::move(check), std::ref(inside));
  }
  return program;
}

bool uses_only_symbols(const Program& program, const Expr& e) {
  return !e->has_reduce && uses_only(e, program.symbol_variables());
}

/// A load in its loops, as `saved[place]`.
struct Site : Footprint {
  Exprs place;
};

/// Gives a load an axis for each loop that it uses.
class SiteFinder {
 public:
  SiteFinder(const Program& program, const Expr& load, const Loops& loops)
      : program_(program), element_(load) {
    Loops regular;
    for (const Loop& loop : loops) {
      const bool is_regular =
          uses_only_symbols(program, canonical(loop.extent())) && !uses_any(loop.begin, ragged_);
      if (is_regular) {
        regular.push_back(loop);
      } else {
        ragged_.push_back(loop.variable);
      }
    }
    if (load->has_reduce) return;
    element_ = Rewriter([this](const Expr& e) { return without_ragged_indices(e); })(load);
    for (const Loop& loop : std::views::reverse(regular)) {
      if (!uses(element_, loop.variable)) continue;
      axes_.push_back(
          {variable("position"), maximum(canonical(loop.extent()), 0), loop.variable - loop.begin});
      element_ = substitute(element_, loop.variable, axes_.back().variable + loop.begin);
    }
  }

  /// The axes are in the order of the load's own, so that a row stays a row.
  std::optional<Site> site(const Exprs& names) const {
    if (element_->op != Op::Load || element_->has_reduce) return std::nullopt;
    Site site;
    Substitution rename;
    for (const Expr& part : nodes_of(element_)) {
      const auto axis = std::ranges::find(axes_, part, &Axis::variable);
      if (axis == axes_.end()) continue;
      if (site.shape.size() == names.size() || !uses_only_symbols(program_, axis->size))
        return std::nullopt;
      rename.add(part, names[site.shape.size()]);
      site.shape.push_back(axis->is_index ? axis->size + 1 : axis->size);
      site.place.push_back(axis->is_index
                               ? select(inside(axis->place, axis->size), axis->place, axis->size)
                               : axis->place);
    }
    site.element = rename(element_);
    return site;
  }

 private:
  struct Axis {
    Expr variable;
    Expr size;
    Expr place;
    /// It spans a tensor's axis, and has one more position for all the indices outside.
    bool is_index = false;
  };

  /// A ragged loop has no extent to offer. But `ids[j]` has as many values as `ids` has elements.
  Expr without_ragged_indices(const Expr& e) {
    if (e->op != Op::Load) return e;
    Exprs index = e->args;
    for (std::size_t i = 0; i < index.size(); ++i) {
      if (!uses_any(index[i], ragged_)) continue;
      const Expr& size = program_.tensors[e->tensor].shape[i];
      auto axis = std::ranges::find(axes_, index[i], &Axis::place);
      if (axis == axes_.end())
        axis = axes_.insert(axis, {variable("position"), size, in_loops(index[i]), true});
      if (axis->size != size) axis->size = maximum(axis->size, size);
      index[i] = axis->variable;
    }
    return with_args(e, std::move(index));
  }

  /// Undoes the replacements within an index.
  Expr in_loops(const Expr& index) const {
    Substitution restore;
    for (const Axis& axis : axes_) restore.add(axis.variable, axis.place);
    return restore(index);
  }

  const Program& program_;
  Expr element_;
  Exprs ragged_;
  std::vector<Axis> axes_;
};

}  // namespace

std::vector<bool> inputs_read(const Program& program) {
  std::vector<bool> marks(program.tensors.size());
  const auto mark = [&](const std::vector<TensorId>& tensors) {
    for (const TensorId tensor : tensors) marks[tensor] = true;
  };
  for (const Stage& stage : program.stages) mark(tensors_read(program, stage));
  for (const Check& check : program.checks) mark(tensors_read(expressions_of(check)));
  return mapped(program.inputs, [&](TensorId input) -> bool { return marks[input]; });
}

Footprints::Footprints(Program backward, std::size_t count, std::size_t residuals)
    : backward_(std::move(backward)),
      count_(count),
      residuals_(residuals),
      is_read_(inputs_read(backward_)),
      // Marked products need their stages as they are.
      is_saved_whole_(backward_.tensors.size(), has_sites(backward_)),
      axes_(axis_variables(kMostAxes)) {
  const std::span<const TensorId> inputs(backward_.inputs);
  const std::vector<bool> is_late =
      dependents_of(backward_, inputs.first(inputs.size() - residuals).subspan(count));
  const auto is_early = [&](const Site& site) {
    return !any_marked(tensors_read({site.element}), is_late);
  };
  for (const Stage& stage : backward_.stages) {
    if (std::holds_alternative<Compute>(stage)) continue;
    for (const TensorId operand : tensors_read(backward_, stage)) is_saved_whole_[operand] = true;
  }
  rewrite_loads(backward_, [&](const Expr& load, const Loops& loops) {
    if (!contains(inputs.first(count), load->tensor)) return load;
    const std::optional<Site> site = SiteFinder(backward_, load, loops).site(axes_);
    if (!site || !is_early(*site)) {
      is_saved_whole_[load->tensor] = true;
    } else if (!contains(footprints_, *site)) {
      footprints_.push_back(*site);
    }
    return load;
  });
}

std::vector<Footprint> Footprints::footprints_in(std::span<const std::size_t> inputs) const {
  std::vector<Footprint> found;
  for (const std::size_t input : inputs) {
    std::ranges::copy_if(footprints_, std::back_inserter(found), [&](const Footprint& footprint) {
      return footprint.element->tensor == backward_.inputs[input];
    });
  }
  return found;
}

double Footprints::elements(std::size_t input, std::span<const Scalar> symbols) const {
  if (is_saved_whole_[backward_.inputs[input]]) return std::numeric_limits<double>::infinity();
  ExprMap<Scalar> known = bind_symbols(backward_.symbols, symbols);
  double total = 0;
  for (const Footprint& footprint : footprints_in({&input, 1})) {
    double product = 1;
    for (const Expr& size : footprint.shape)
      product *= static_cast<double>(evaluate(size, known).integer);
    total += product;
  }
  return total;
}

Program Footprints::gather(std::span<const std::size_t> inputs) const {
  Program program = backward_;
  program.inputs.erase(program.inputs.begin() + static_cast<std::ptrdiff_t>(count_),
                       program.inputs.end() - static_cast<std::ptrdiff_t>(residuals_));
  program.checks.clear();
  program.results.clear();
  for (const auto& [shape, element] : footprints_in(inputs)) {
    const Tensor input = program.tensors[element->tensor];
    const Exprs axes = axis_variables(shape.size());
    const Expr value = Substitution(std::span(axes_).first(axes.size()), axes)(element);
    program.results.push_back(
        program.define(input.name + "_saved", input.dtype, shape, axes, value, {}));
  }
  return prune(std::move(program));
}

Program Footprints::redirect(Program backward, std::span<const std::size_t> inputs) const {
  constexpr const char* kUnsaved = "a backward pass reads what its pullback has not saved";
  const std::vector<bool> is_read_now = inputs_read(backward);
  for (std::size_t i = 0; i < count_; ++i) expect(is_read_[i] || !is_read_now[i], kUnsaved);
  const std::vector<Footprint> footprints = footprints_in(inputs);
  const std::size_t first = backward.inputs.size();
  for (const auto& [shape, element] : footprints) {
    const Tensor input = backward.tensors[element->tensor];
    backward.inputs.push_back(backward.declare(input.name + "_saved", input.dtype, shape));
  }
  const auto redirected = [&](const Expr& load, const Loops& loops) {
    const auto is_source = [&](std::size_t i) { return backward.inputs[i] == load->tensor; };
    if (std::ranges::none_of(inputs, is_source)) return load;
    const std::optional<Site> site = SiteFinder(backward, load, loops).site(axes_);
    const auto saved = site ? std::ranges::find(footprints, *site) : footprints.end();
    expect(saved != footprints.end(), kUnsaved);
    return backward.load(backward.inputs[first + (saved - footprints.begin())], site->place);
  };
  return inputs.empty() ? backward : prune(rewrite_loads(backward, redirected));
}

}  // namespace opwright
