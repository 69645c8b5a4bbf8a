#include "cpu/schedule/clusters.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/product.h"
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

/// The loops that run along the first `count` axes of `tensor`, or as many of them as there are:
/// each is the whole index of its axis in every access, and spans that axis.
Exprs leading_variables(const Program& program, const Compute& stage, TensorId tensor,
                        std::size_t count) {
  const Nest nest = main_nest(program, stage);
  const bool makes = stage.result == tensor;
  std::vector<Exprs> indices;
  for (const Expr& load : loads_in(expressions_of(nest))) {
    if (load->tensor == tensor) indices.push_back(load->args);
  }
  if (makes && (stage.is_pointwise() || nest.writes[0].start))
    indices.push_back(nest.writes[0].index);
  const bool reads_in_init =
      !stage.is_pointwise() && std::ranges::count(tensors_read({stage.init}), tensor) != 0;
  const bool is_ordered =
      !stage.is_pointwise() && stage.combine == Combine::Assign && !nest.writes[0].start;
  if (is_fill(stage) || indices.empty() || reads_in_init || is_ordered) return {};

  Exprs variables;
  for (std::size_t axis = 0; axis < count; ++axis) {
    const Expr& variable = indices[0][axis];
    const auto differs = [&](const Exprs& index) { return index[axis] != variable; };
    if (!nest.spans(variable, program.tensors[tensor].shape[axis]) ||
        contains(variables, variable) || std::ranges::any_of(indices, differs))
      break;
    variables.push_back(variable);
  }
  return variables;
}

class Clustering {
 public:
  Clustering(const Program& program, const costs::Grains& grains)
      : program_(program), grains_(grains), ancestors_(program.tensors.size()) {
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
  /// cluster, or of one that waits for it, unless it reads `maker` directly.
  bool is_free(TensorId tensor, TensorId maker = -1) const {
    const auto waits = [&](TensorId operand) {
      const auto is_waiting = [&](TensorId other) {
        return operand == other || ancestors_[operand].contains(other);
      };
      return operand != maker && std::ranges::any_of(waiting_, is_waiting);
    };
    return !taken_.contains(tensor) && !checked_.contains(tensor) &&
           std::ranges::none_of(operands_.at(tensor), waits);
  }

  /// How many of its leading axes a temporary should be chunked along.
  std::size_t axes_to_chunk(TensorId id) const {
    Tensor rest = program_.tensors[id];
    double largest_operand = 0;
    for (const TensorId operand : operands_.at(id))
      largest_operand = std::max(largest_operand, estimate(program_.tensors[operand]));
    const double limit =
        grains_.chunked_above *
        std::min(std::max(largest_operand, costs::kChunkRowElements), largest_given_);
    if (program_.is_result(id) || estimate(rest) <= limit) return 0;
    while (!rest.layout.empty() && estimate(rest) > costs::kChunkRowElements)
      rest.layout.erase(rest.layout.begin());
    return std::min<std::size_t>(std::max<std::size_t>(rest.shape.size() - rest.layout.size(), 1),
                                 rest.shape.size());
  }

  std::optional<NestCluster> chunked_cluster(const Compute& maker) {
    const TensorId tensor = maker.result;
    std::size_t count = leading_variables(program_, maker, tensor, axes_to_chunk(tensor)).size();
    std::vector<const Compute*> readers;
    for (const Stage& stage : program_.stages) {
      if (!std::holds_alternative<Compute>(stage) &&
          std::ranges::count(operands_.at(results_of(stage).front()), tensor) != 0)
        return std::nullopt;
    }
    for (const Compute& stage : computes_of(program_)) {
      if (count == 0 || std::ranges::count(operands_.at(stage.result), tensor) == 0) continue;
      const auto precedes = [&](const Compute* reader) {
        return ancestors_[stage.result].contains(reader->result);
      };
      count = is_free(stage.result, tensor) && std::ranges::none_of(readers, precedes)
                  ? leading_variables(program_, stage, tensor, count).size()
                  : 0;
      readers.push_back(&stage);
    }
    if (count == 0) return std::nullopt;

    NestCluster cluster{{{{maker}, leading_variables(program_, maker, tensor, count)}}, tensor};
    for (const Compute* reader : readers) {
      const auto joins = [&](Siblings& siblings) {
        std::optional<Compute> sibling = as_sibling(program_, siblings.stages[0], *reader);
        if (!sibling ||
            leading_variables(program_, *sibling, tensor, count) != siblings.chunk_variables)
          return false;
        siblings.stages.push_back(std::move(*sibling));
        return true;
      };
      if (std::none_of(cluster.nests.begin() + 1, cluster.nests.end(), joins)) {
        cluster.nests.push_back({{*reader}, leading_variables(program_, *reader, tensor, count)});
      }
      take(reader->result);
    }
    return cluster;
  }

  NestCluster sibling_cluster(const Compute& first) {
    Siblings siblings{{first}};
    // Small siblings gain nothing, and would hold back the stages that they wait for.
    if (estimate(main_nest(program_, first).loops) < largest_given_) return {{siblings}};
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
    return {{siblings}};
  }

  NestCluster cluster_of(const Compute& stage) {
    if (checked_.contains(stage.result)) return NestCluster{{{{stage}}}};
    std::optional<NestCluster> chunked = chunked_cluster(stage);
    return chunked ? *std::move(chunked) : sibling_cluster(stage);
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
        *stage, [this](const Compute& compute) { return Cluster(cluster_of(compute)); },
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
  const costs::Grains& grains_;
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

std::vector<Cluster> cluster_stages(const Program& program, const costs::Grains& grains) {
  return Clustering(program, grains).run();
}

}  // namespace opwright
