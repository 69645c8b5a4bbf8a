#include "autodiff/reverse.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "analysis/access.h"
#include "autodiff/adjoint.h"
#include "ir/scan.h"

namespace opwright {
namespace {

/// The stages, each after those that it reads, and a rule's results after its arguments.
std::vector<Stage> in_order_of_differentiation(Program program) {
  std::vector<TensorId> roots;
  for (const GradientRule& rule : std::exchange(program.gradient_rules, {})) {
    append(roots, rule.arguments);
    append(roots, rule.results);
  }
  program.results.insert(program.results.begin(), roots.begin(), roots.end());
  program.checks.clear();
  return prune(std::move(program)).stages;
}

bool scatters_by_data(const Contribution& contribution) {
  return std::ranges::any_of(contribution.updates, [](const Update& update) {
    return std::ranges::any_of(update.index, reads_memory);
  });
}

class Reversal {
 public:
  explicit Reversal(Linearisation& linear, Redirects starts = {}, std::set<TensorId> streamed = {})
      : linear_(linear), so_far_(std::move(starts)), streamed_(std::move(streamed)) {}

  void seed(TensorId result, TensorId cotangent, bool may_be_dead = false) {
    const Tensor& tensor = program_.tensors[result];
    Compute copy{.result = result, .axes = axis_variables(tensor.shape.size())};
    const Expr value = cast(widened(tensor.dtype), program_.load(cotangent, copy.axes));
    const Stage* definition = program_.stage_of(result);
    copy.span = definition == nullptr ? Span{} : span_of(*definition);
    pending_[result].push_back(
        {result, axis_loops(program_, copy), {{copy.axes, value}}, copy.span, !may_be_dead});
  }

  void run() {
    const std::vector<Stage> stages = in_order_of_differentiation(program_);
    const std::vector<GradientRule> rules = program_.gradient_rules;
    const auto visit = [&](const Compute& stage) {
      const auto rule = std::ranges::find_if(rules, [&](const GradientRule& candidate) {
        return contains(candidate.results, stage.result);
      });
      if (rule == rules.end()) {
        if (has_adjoint(stage.result)) reverse(stage);
      } else if (stage.result == rule->results.front()) {
        follow(*rule);
      }
    };
    for (const Stage& stage : std::views::reverse(stages))
      match(
          stage, visit, [this](const Extern& call) { reverse(call); },
          [this](const Scan& scan) { reverse(scan); }, [](const Sort&) {});
  }

  /// Sums what has been sent to a tensor, with a stage for each contribution.
  TensorId collect(TensorId tensor) {
    const Tensor primal = program_.tensors[tensor];
    const std::string name = "d_" + primal.name;
    const DType type = widened(primal.dtype);
    const Exprs axes = axis_variables(primal.shape.size());
    std::vector<Contribution> contributions = std::exchange(pending_[tensor], {});
    const auto start = so_far_.find(tensor);
    if (contributions.empty() && start == so_far_.end())
      return program_.define(name, type, primal.shape, axes, number(type, 0), {});

    // Scatters first, as their terms would be lost one by one in a large total. Then those with
    // fewer loops: a pointwise one folds into the start of the next.
    std::ranges::stable_sort(contributions, {}, [](const Contribution& c) {
      return std::pair(!scatters_by_data(c), c.loops.size());
    });
    Expr so_far = start == so_far_.end() ? number(type, 0) : program_.load(start->second, axes);
    for (Contribution& part : contributions) {
      const TensorId sum = program_.declare(name, type, primal.shape);
      program_.stages.emplace_back(
          Compute{sum, axes, so_far, Combine::Add, part.loops, part.updates, part.span});
      so_far = program_.load(sum, axes);
    }
    return so_far_[tensor] = so_far->tensor;
  }

 private:
  bool has_adjoint(TensorId tensor) const {
    return activity_.of_tensor(tensor) && (pending_.contains(tensor) || so_far_.contains(tensor));
  }

  /// Adds a whole tensor to an adjoint, without a copy if it is the first.
  void give(TensorId tensor, TensorId adjoint) {
    if (activity_.of_tensor(tensor) && !so_far_.try_emplace(tensor, adjoint).second)
      seed(tensor, adjoint, true);
  }

  /// The adjoint of the version before is that of this one, but for the elements that it assigns.
  void reverse_in_place(const Compute& stage, TensorId adjoint) {
    if (stage.combine == Combine::Add || streamed_.contains(stage.result))
      return give(start_of(stage), adjoint);
    Compute cleared = copy_of(program_, adjoint, stage.span);
    cleared.loops = stage.loops;
    cleared.updates = stage.updates;
    for (Update& update : cleared.updates) update.value = number(update.value->type, 0);
    program_.stages.emplace_back(cleared);
    give(start_of(stage), cleared.result);
  }

  void reverse(const Scan& scan) {
    const std::vector<TensorId> results = results_of(scan);
    const auto first = std::ranges::find_if(results, [&](TensorId t) { return has_adjoint(t); });
    if (first == results.end()) return;
    auto [reversed, takes, gives] = linear_.scans.at(*first);
    for (std::size_t i = 0; i < takes.size(); ++i) {
      reversed.carries[i].initial = collect(takes[i]);
      so_far_.erase(takes[i]);
    }
    for (std::size_t i = gives.size(); i-- > 0;) give(gives[i], reversed.carries[i].last);
    program_.stages.emplace_back(std::move(reversed));
  }

  bool has_dead_elements(TensorId tensor) {
    return std::ranges::none_of(pending_[tensor], &Contribution::reaches_all);
  }

  void reverse(const Compute& stage) {
    const bool may_be_dead = has_dead_elements(stage.result);
    const TensorId adjoint = collect(stage.result);
    const Winners& winners = winners_.at(stage.result);
    if (linear_.chained.contains(stage.result) && stage.combine < Combine::Max) {
      reverse_in_place(stage, adjoint);
    } else {
      send(axis_loops(program_, stage),
           {{stage.init, {program_.load(adjoint, stage.axes), winners.init, may_be_dead}}},
           stage.span);
    }
    const Facts facts = Facts(program_).within(stage.loops);
    const Exprs shape = program_.tensors[stage.result].shape;
    std::vector<std::pair<Expr, Adjoint>> seeds;
    for (std::size_t u = 0; u < stage.updates.size(); ++u) {
      const Update& update = stage.updates[u];
      // An update outside the result is dropped, and its adjoint is the zero of a load outside.
      const bool lands = facts.proves(inside_all(update.index, shape));
      seeds.push_back(
          {update.value,
           {program_.load(adjoint, update.index), winners.updates[u], may_be_dead || !lands}});
    }
    send(stage.loops, seeds, stage.span);
  }

  void reverse(const Extern& call) {
    for (std::size_t i = 0; i < call.results.size(); ++i) {
      const TensorId result = call.results[i];
      if (!has_adjoint(result)) continue;
      const bool may_be_dead = has_dead_elements(result);
      seed(call.fallbacks[i], collect(result), may_be_dead);
    }
  }

  void send(const Loops& loops, const std::vector<std::pair<Expr, Adjoint>>& seeds,
            const Span& span) {
    for (Contribution& part : propagate(program_, activity_, loops, seeds, span)) {
      pending_[part.tensor].push_back(std::move(part));
    }
  }

  /// Copies the rule's stages onto the real cotangents. The originals stay, for higher orders.
  void follow(const GradientRule& rule) {
    if (std::ranges::none_of(rule.results, [&](TensorId result) { return has_adjoint(result); }))
      return;
    const bool may_be_dead = std::ranges::any_of(
        rule.results, [&](TensorId result) { return has_dead_elements(result); });
    Redirects copies;
    const std::vector<Stage> stages = program_.stages;
    for (std::size_t i = 0; i < rule.results.size(); ++i)
      copies[rule.cotangents[i]] = collect(rule.results[i]);
    const auto is_affected = [&](std::span<const TensorId> operands) {
      return std::ranges::any_of(operands, [&](TensorId t) { return copies.contains(t); });
    };
    for (const Stage& stage : stages) {
      if (is_affected(tensors_read(program_, stage)))
        program_.stages.push_back(duplicate(program_, stage, copies));
    }
    for (const Check& check : std::vector(program_.checks)) {
      if (is_affected(tensors_read(expressions_of(check))))
        program_.checks.push_back(map_expressions(check, redirect_loads(copies)));
    }
    for (std::size_t i = 0; i < rule.arguments.size(); ++i) {
      const TensorId gradient = rule.gradients[i];
      seed(rule.arguments[i], copies.contains(gradient) ? copies[gradient] : gradient, may_be_dead);
    }
  }

  Linearisation& linear_;
  Program& program_ = linear_.program;
  Activity& activity_ = linear_.activity;
  const std::map<TensorId, Winners>& winners_ = linear_.winners;
  /// The part of a tensor's adjoint that is summed already.
  Redirects so_far_;
  std::set<TensorId> streamed_;
  std::map<TensorId, std::vector<Contribution>> pending_;
};

}  // namespace

std::vector<TensorId> transpose_body(Linearisation& linear, const Redirects& starts,
                                     const std::set<TensorId>& streamed) {
  Reversal reversal(linear, starts, streamed);
  reversal.run();
  return mapped(linear.sources, [&](TensorId source) { return reversal.collect(source); });
}

Program transpose(Linearisation linear, std::span<const std::optional<TensorId>> cotangents) {
  Program& program = linear.program;
  Reversal reversal(linear);
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    if (const std::optional<TensorId> cotangent = cotangents[i]) {
      program.tensors[*cotangent].is_derivative = true;
      reversal.seed(program.results[i], *cotangent);
    }
  }
  reversal.run();

  std::vector<TensorId> gradients;
  for (const TensorId source : linear.sources) {
    const TensorId sum = reversal.collect(source);
    const DType dtype = program.tensors[source].dtype;
    gradients.push_back(dtype == program.tensors[sum].dtype
                            ? sum
                            : program.define_copy(sum, "", dtype, span_of(program.stages.back())));
  }
  // The op's own results keep their stages, for a forward half to be cut from this program.
  append(program.results, gradients);
  program = prune(std::move(program));
  program.results = std::move(gradients);
  return std::move(program);
}

}  // namespace opwright
