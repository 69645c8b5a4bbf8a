#include "cpu/schedule/choose.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <ranges>

#include "analysis/access.h"
#include "analysis/fallback.h"
#include "cpu/schedule/clusters.h"
#include "cpu/schedule/fusion.h"
#include "cpu/schedule/layouts.h"
#include "cpu/schedule/tiled_product.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// The ways in which a nest may be divided among tasks.
ParallelNest parallelise(const Program& program, VectorNest body) {
  ParallelNest parallel{std::move(body)};
  const Nest& nest = parallel.body.nest;
  const Exprs owned = parallel_variables(Facts(program), nest);
  const bool merges = std::ranges::none_of(nest.writes, [](const Write& write) {
    return write.combine == Combine::Assign ||
           (write.combine == Combine::Add && write.value->type == DType::Bool);
  });
  for (const Loop& loop : nest.loops) {
    if (!is_rectangular(loop, nest.loops)) continue;
    if (contains(owned, loop.variable)) {
      parallel.parallel_loops.push_back(loop.variable);
    } else if (merges) {
      parallel.reduction_loops.push_back(loop.variable);
    }
  }
  const Write& first = nest.writes[0];
  if (first.start || nest.targets().size() > 1) return parallel;
  const Exprs variables = variables_of(nest.loops);
  for (const int axis : program.tensors[first.tensor].layout) {
    const auto is_open = [&](const Expr& variable) {
      return uses(first.index[axis], variable) && !contains(parallel.parallel_loops, variable);
    };
    if (!parallel.band_axis && std::ranges::any_of(variables, is_open)) parallel.band_axis = axis;
  }
  return parallel;
}

Nest shared_nest(const Program& program, const Siblings& siblings) {
  Nest nest = main_nest(program, siblings.stages[0]);
  for (const Compute& stage : std::span(siblings.stages).subspan(1))
    std::ranges::move(main_nest(program, stage).writes, std::back_inserter(nest.writes));
  // A sum that runs across chunks must wait for the next one in memory.
  for (Write& write : nest.writes) {
    const auto is_in_index = [&](const Expr& variable) { return write.is_indexed_by(variable); };
    if (!std::ranges::all_of(siblings.chunk_variables, is_in_index)) write.start = {};
  }
  return nest;
}

void forbid_privatising(Step& step) {
  if (auto* parallel = std::get_if<ParallelNest>(&step)) parallel->reduction_loops.clear();
  if (auto* product = std::get_if<TiledProduct>(&step)) product->may_privatise = false;
}

struct Surroundings {
  std::vector<Step> before;
  std::vector<Step> after;
};

/// A copy of one of these would exist whole.
std::set<TensorId> chunked_tensors(const std::vector<Cluster>& clusters) {
  std::set<TensorId> tensors;
  for (const Cluster& cluster : clusters) {
    const auto* nests = std::get_if<NestCluster>(&cluster);
    if (nests != nullptr && nests->chunked) tensors.insert(*nests->chunked);
  }
  return tensors;
}

class Scheduler {
 public:
  Scheduler(const Program& program, const Target& target)
      : clusters_(cluster_stages(program, target.grains)),
        storage_(program, chunked_tensors(clusters_)),
        vectoriser_(storage_, target) {}

  Schedule run() {
    // A callee takes its operands as they are declared.
    for (const Cluster& cluster : clusters_) {
      if (const auto* call = std::get_if<Extern>(&cluster)) {
        for (const TensorId operand : call->operands) storage_.fix(operand);
      }
    }
    // Consumers go first, so that a temporary is laid out for those that read it.
    std::vector<std::vector<Step>> steps(clusters_.size());
    for (std::size_t i = steps.size(); i-- > 0;)
      steps[i] = std::visit([this](const auto& kind) { return plan(kind); }, clusters_[i]);

    for (const TensorId input : program_.inputs) ready_.insert(input);
    for (const TensorId table : tables_of(program_)) ready_.insert(table);
    make_checks();
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const Span span = match(
          clusters_[i], [](const NestCluster& cluster) { return cluster.nests[0].stages[0].span; },
          [](const Sort& sort) { return sort.span; }, [](const Extern& call) { return call.span; });
      for (Step& step : steps[i]) append(std::move(step), span);
      make_checks();
    }
    const Storage& storage = storage_.decisions();
    return {vectoriser_.target(), storage, fuse_steps(program_, storage, steps_)};
  }

 private:
  ParallelNest plan_nest(const Nest& nest, bool may_transpose = true) {
    return parallelise(program_, vectoriser_.commit(nest, vectoriser_.choose(nest, may_transpose)));
  }

  /// Vectors run along a summed loop, so that a branch skips each element that needs no redo.
  ParallelNest plan_fallback(const Nest& nest) {
    VectorChoice best{.cost = INFINITY};
    for (const Expr& variable : variables_of(nest.loops)) {
      VectorChoice choice = vectoriser_.weigh(nest, variable, 0);
      if (!nest.is_indexed_by(variable) && choice.cost < best.cost) best = std::move(choice);
    }
    return parallelise(program_, vectoriser_.commit_fallback(nest, best));
  }

  ParallelNest plan_copy(TensorId from, TensorId to, const Span& span) {
    const Exprs axes = axis_variables(program_.tensors[to].shape.size());
    return plan_nest(
        init_nest(program_,
                  {.result = to, .axes = axes, .init = program_.load(from, axes), .span = span}),
        false);
  }

  Step plan_updates(const Compute& stage, const Nest& nest) {
    const std::optional<MatrixProduct> product = match_product(program_, stage);
    if (!product || parallel_variables(Facts(program_), nest).size() + product->inner.size() !=
                        nest.loops.size()) {
      return plan_nest(nest);
    }
    return tile_product(storage_, vectoriser_, nest, *product);
  }

  /// Whether the stage starts from a temporary that nothing else needs, and so can update it in
  /// place.
  bool may_update_in_place(const Compute& stage) const {
    const Expr& init = stage.init;
    if (init->op != Op::Load || init->args != stage.axes || !storage_.is_open(init->tensor))
      return false;
    if (count_readers(program_, init->tensor) > 1 ||
        std::ranges::count(tensors_read(update_expressions(stage)), init->tensor) != 0)
      return false;
    const Tensor& earlier = program_.tensors[init->tensor];
    const Tensor& later = program_.tensors[stage.result];
    return earlier.shape == later.shape && earlier.dtype == later.dtype;
  }

  /// The step of some siblings' nest. Those that must come before and after it go to `around`.
  Step plan(const Siblings& siblings, Surroundings& around) {
    const Compute& first = siblings.stages[0];
    if (is_fill(first)) return Fill{first.result, first.init};

    const Nest nest = shared_nest(program_, siblings);
    Step step = match_fallback(first)         ? plan_fallback(nest)
                : siblings.stages.size() == 1 ? plan_updates(first, nest)
                                              : plan_nest(nest);
    const std::vector<TensorId> written = tensors_written(step);
    for (std::size_t i = 0; i < written.size(); ++i) {
      Compute stage = siblings.stages[i];
      const bool has_start =
          static_cast<bool>(std::ranges::find(nest.writes, stage.result, &Write::tensor)->start);
      if (written[i] != stage.result)
        around.after.emplace_back(plan_copy(written[i], stage.result, stage.span));
      stage.result = written[i];
      if (stage.is_pointwise() || has_start) continue;
      if (may_update_in_place(stage)) {
        storage_.update_in_place(stage.init->tensor, stage.result);
      } else if (stage.init->op == Op::Constant) {
        around.before.emplace_back(Fill{stage.result, stage.init});
      } else {
        around.before.emplace_back(plan_nest(init_nest(program_, stage), false));
      }
    }
    return step;
  }

  std::vector<Step> plan(Sort sort) {
    sort.keys = storage_.row_major(sort.keys);
    return {sort};
  }

  std::vector<Step> plan(const Extern& call) const { return {call}; }

  std::vector<Step> plan(const NestCluster& cluster) {
    Surroundings around;
    Chunked chunked;
    for (const Siblings& siblings : std::views::reverse(cluster.nests)) {
      chunked.steps.insert(chunked.steps.begin(), plan(siblings, around));
      chunked.variables.insert(chunked.variables.begin(), siblings.chunk_variables);
    }
    Step& first = chunked.steps[0];
    if (const std::optional<TensorId> tensor = cluster.chunked) {
      forbid_privatising(first);
      const std::vector<int> axes = first_axes(chunked.variables[0].size());
      for (const int axis : axes) chunked.extents.push_back(program_.tensors[*tensor].shape[axis]);
      chunked.produced[*tensor] = {axes, true};
      chunked.streamed = {*tensor};
    }
    std::vector<Step> steps = std::move(around.before);
    steps.push_back(cluster.chunked ? Step(std::move(chunked)) : std::move(first));
    std::ranges::move(around.after, std::back_inserter(steps));
    return steps;
  }

  /// Appends a step, after any transposed copies that it is the first to read.
  void append(Step step, const Span& span) {
    const auto& copies = storage_.decisions().copies;
    for (const TensorId tensor : tensors_read(program_, step)) {
      if (copies.contains(tensor) && ready_.insert(tensor).second)
        steps_.emplace_back(plan_copy(copies.at(tensor).original, tensor, span));
    }
    for (const TensorId tensor : tensors_written(step)) ready_.insert(tensor);
    steps_.push_back(std::move(step));
  }

  /// Each check is made as early as it can be, since later stages may be slow on what it refuses.
  void make_checks() {
    for (; checked_ < std::ssize(program_.checks); ++checked_) {
      const auto is_ready = [&](TensorId tensor) { return ready_.contains(tensor); };
      if (!std::ranges::all_of(tensors_read(program_, RunCheck{checked_}), is_ready)) return;
      steps_.emplace_back(RunCheck{checked_});
    }
  }

  std::vector<Cluster> clusters_;
  StoragePlanner storage_;
  const Program& program_ = storage_.stored();
  Vectoriser vectoriser_;
  std::vector<Step> steps_;
  /// The tensors that exist after `steps_`.
  std::set<TensorId> ready_;
  int checked_ = 0;
};

}  // namespace

Schedule choose_schedule(const Program& program, const Target& target) {
  return Scheduler(program, target).run();
}

}  // namespace opwright
