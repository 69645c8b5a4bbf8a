#include "cpu/schedule/clusters.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/product.h"
#include "cpu/schedule/costs.h"
#include "cpu/schedule/nest.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// `stage` with the variables of `model`, if the two can share a nest and gain by it.
std::optional<Compute> as_sibling(const Program& program, const Compute& model, Compute stage) {
  const auto is_plain = [&](const Compute& s) {
    return !is_fill(s) && (s.is_pointwise() || s.combine != Combine::Assign) &&
           !match_product(program, s);
  };
  if (stage.is_pointwise() != model.is_pointwise() || stage.loops.size() != model.loops.size())
    return std::nullopt;
  if (stage.is_pointwise() && stage.axes.size() != model.axes.size()) return std::nullopt;
  Substitution rename = stage.is_pointwise()
                            ? Substitution(stage.axes, model.axes)
                            : Substitution(variables_of(stage.loops), variables_of(model.loops));
  stage = map_updates(std::move(stage), [&](const Expr& e) { return rename(e); });
  for (Loop& loop : stage.loops) loop.variable = rename(loop.variable);
  if (stage.is_pointwise()) {
    stage.axes = model.axes;
    stage.init = rename(stage.init);
  }

  const Nest ours = main_nest(program, model);
  const Nest theirs = main_nest(program, stage);
  const auto is_alike = [&](const Loop& a, const Loop& b) {
    return a.begin == b.begin && a.end == b.end &&
           ours.is_indexed_by(a.variable) == theirs.is_indexed_by(a.variable);
  };
  const Exprs our_loads = loads_in(expressions_of(ours));
  const auto is_shared = [&](const Expr& load) {
    return contains(our_loads, load) && loops_used(ours.loops, load).size() == ours.loops.size();
  };
  if (!std::ranges::equal(ours.loops, theirs.loops, is_alike) ||
      std::ranges::none_of(loads_in(expressions_of(theirs)), is_shared) || !is_plain(model) ||
      !is_plain(stage)) {
    return std::nullopt;
  }
  const Facts facts(program);
  if (parallel_variables(facts, ours) != parallel_variables(facts, theirs)) return std::nullopt;
  return stage;
}

class Clustering {
 public:
  explicit Clustering(const Program& program)
      : program_(program), ancestors_(program.tensors.size()) {
    for (const Stage& stage : program.stages) {
      for (const TensorId result : results_of(stage)) {
        for (const TensorId operand : operands_[result] = tensors_read(program, stage)) {
          ancestors_[result].insert(operand);
          ancestors_[result].insert(ancestors_[operand].begin(), ancestors_[operand].end());
        }
      }
    }
    for (const Check& check : program.checks) {
      for (const TensorId tensor : tensors_read(expressions_of(check))) {
        checked_.insert(tensor);
        checked_.insert(ancestors_[tensor].begin(), ancestors_[tensor].end());
      }
    }
    for (const auto* tensors : {&program.inputs, &program.results}) {
      for (const TensorId tensor : *tensors)
        largest_given_ = std::max(largest_given_, estimate(program.tensors[tensor]));
    }
  }

  std::vector<Cluster> run() {
    for (const Stage& stage : program_.stages) place(results_of(stage).front());
    return std::move(clusters_);
  }

 private:
  /// Whether a stage can join the cluster that is being made. It must not wait for a member of that
  /// cluster, or of one that waits for it.
  bool is_free(TensorId tensor) const {
    const auto waits = [&](TensorId operand) {
      const auto is_waiting = [&](TensorId other) {
        return operand == other || ancestors_[operand].contains(other);
      };
      return std::ranges::any_of(waiting_, is_waiting);
    };
    return !taken_.contains(tensor) && !checked_.contains(tensor) &&
           std::ranges::none_of(operands_.at(tensor), waits);
  }

  Siblings siblings_of(const Compute& first) {
    Siblings siblings{{first}};
    // Small siblings gain nothing, and would hold back the stages that they wait for.
    if (checked_.contains(first.result) ||
        estimate(main_nest(program_, first).loops) < largest_given_)
      return siblings;
    for (const Compute& stage : computes_of(program_)) {
      if (siblings.stages.size() == costs::kMostSiblings || !is_free(stage.result)) continue;
      const auto is_needed = [&](const Compute& member) {
        return ancestors_[member.result].contains(stage.result);
      };
      if (std::ranges::any_of(siblings.stages, is_needed)) continue;
      if (std::optional<Compute> sibling = as_sibling(program_, first, stage)) {
        siblings.stages.push_back(std::move(*sibling));
        take(stage.result);
      }
    }
    return siblings;
  }

  void take(TensorId tensor) {
    taken_.insert(tensor);
    waiting_.push_back(tensor);
  }

  void place(TensorId tensor) {
    const Stage* stage = program_.stage_of(tensor);
    if (stage == nullptr || taken_.contains(tensor)) return;
    const std::size_t outer = waiting_.size();
    for (const TensorId result : results_of(*stage)) take(result);
    Cluster cluster = match(
        *stage, [this](const Compute& compute) { return Cluster(siblings_of(compute)); },
        [](const Sort& sort) { return Cluster(sort); },
        [](const Extern& call) { return Cluster(call); },
        [](const Scan& scan) { return Cluster(scan); });
    for (std::size_t i = outer, end = waiting_.size(); i < end; ++i) {
      for (const TensorId operand : operands_.at(waiting_[i])) place(operand);
    }
    waiting_.resize(outer);
    clusters_.push_back(std::move(cluster));
  }

  const Program& program_;
  std::map<TensorId, std::vector<TensorId>> operands_;
  std::vector<std::set<TensorId>> ancestors_;
  /// What checks need. It is made apart from all else, so that they come early.
  std::set<TensorId> checked_;
  double largest_given_ = 0;
  std::set<TensorId> taken_;
  /// The members of the clusters that wait for their operands to be placed.
  std::vector<TensorId> waiting_;
  std::vector<Cluster> clusters_;
};

}  // namespace

std::vector<Cluster> cluster_stages(const Program& program) {
  return Clustering(program).run();
}

}  // namespace opwright
