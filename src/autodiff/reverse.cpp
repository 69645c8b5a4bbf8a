#include "autodiff/reverse.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "analysis/access.h"
#include "autodiff/adjoint.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// The stages, each after those that it reads, and a rule's results after its arguments.
std::vector<Stage> in_order_of_differentiation(Program program) {
  std::vector<TensorId> roots;
  for (const GradientRule& rule : std::exchange(program.gradient_rules, {})) {
    roots.insert(roots.end(), rule.arguments.begin(), rule.arguments.end());
    roots.insert(roots.end(), rule.results.begin(), rule.results.end());
  }
  program.results.insert(program.results.begin(), roots.begin(), roots.end());
  program.checks.clear();
  return prune(std::move(program)).stages;
}

bool scatters_by_data(const Contribution& contribution) {
  return std::ranges::any_of(contribution.updates, [](const Update& update) {
    return std::ranges::any_of(update.index, [](const Expr& e) { return e->reads_memory; });
  });
}

class Reversal {
 public:
  explicit Reversal(Linearisation& linear)
      : program_(linear.program), activity_(linear.activity), winners_(linear.winners) {}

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
        return std::ranges::count(candidate.results, stage.result) != 0;
      });
      if (rule == rules.end()) {
        if (activity_.of_tensor(stage.result) && pending_.contains(stage.result)) reverse(stage);
      } else if (stage.result == rule->results.front()) {
        follow(*rule);
      }
    };
    for (const Stage& stage : std::views::reverse(stages))
      match(stage, visit, [this](const Extern& call) { reverse(call); }, [](const Sort&) {});
  }

  /// Sums what has been sent to a tensor, with a stage for each contribution.
  TensorId collect(TensorId tensor) {
    const Tensor primal = program_.tensors[tensor];
    const std::string name = "d_" + primal.name;
    const DType type = widened(primal.dtype);
    const Exprs axes = axis_variables(primal.shape.size());
    std::vector<Contribution>& contributions = pending_[tensor];
    if (contributions.empty())
      return program_.define(name, type, primal.shape, axes, number(type, 0), {});

    // Scatters first, as their terms would be lost one by one in a large total. Then those with
    // fewer loops: a pointwise one folds into the start of the next.
    std::ranges::stable_sort(contributions, {}, [](const Contribution& c) {
      return std::pair(!scatters_by_data(c), c.loops.size());
    });
    Expr so_far = number(type, 0);
    for (Contribution& part : contributions) {
      const TensorId sum = program_.declare(name, type, primal.shape);
      program_.stages.emplace_back(
          Compute{sum, axes, so_far, Combine::Add, part.loops, part.updates, part.span});
      so_far = program_.load(sum, axes);
    }
    return so_far->tensor;
  }

 private:
  bool has_dead_elements(TensorId tensor) {
    return std::ranges::none_of(pending_[tensor], &Contribution::reaches_all);
  }

  void reverse(const Compute& stage) {
    const bool may_be_dead = has_dead_elements(stage.result);
    const TensorId adjoint = collect(stage.result);
    const Winners& winners = winners_.at(stage.result);
    send(axis_loops(program_, stage),
         {{stage.init, {program_.load(adjoint, stage.axes), winners.init, may_be_dead}}},
         stage.span);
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
      if (!activity_.of_tensor(result) || !pending_.contains(result)) continue;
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
    if (std::ranges::none_of(rule.results,
                             [&](TensorId result) { return pending_.contains(result); }))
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
      if (!is_affected(tensors_read(program_, stage))) continue;
      Stage copy = redirect(stage, copies);
      for (TensorId& result : results_of(copy)) {
        Tensor tensor = program_.tensors[result];
        for (Expr& size : tensor.shape) size = redirect_loads(copies)(size);
        const TensorId original = result;
        copies[original] = result = program_.declare(tensor.name, tensor.dtype, tensor.shape);
      }
      program_.stages.push_back(std::move(copy));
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

  Program& program_;
  Activity& activity_;
  const std::map<TensorId, Winners>& winners_;
  std::map<TensorId, std::vector<Contribution>> pending_;
};

}  // namespace

Linearisation::Linearisation(Program primal, std::span<const TensorId> inputs)
    : program(std::move(primal)),
      sources(inputs.begin(), inputs.end()),
      activity(program, sources),
      winners(find_winners(program, activity)) {}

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
    const Tensor tensor = program.tensors[sum];
    const DType dtype = program.tensors[source].dtype;
    const Exprs axes = axis_variables(tensor.shape.size());
    gradients.push_back(dtype == tensor.dtype ? sum
                                              : program.define(tensor.name, dtype, tensor.shape,
                                                               axes, program.load(sum, axes),
                                                               span_of(program.stages.back())));
  }
  // The op's own results keep their stages, for a forward half to be cut from this program.
  program.results.insert(program.results.end(), gradients.begin(), gradients.end());
  program = prune(std::move(program));
  program.results = std::move(gradients);
  return std::move(program);
}

}  // namespace opwright
