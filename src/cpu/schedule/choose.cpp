#include "cpu/schedule/choose.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <ranges>

#include "analysis/access.h"
#include "cpu/schedule/clusters.h"
#include "cpu/schedule/fusion.h"
#include "cpu/schedule/tiled_product.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// The ways in which a nest may be divided among tasks.
Sweep divide(const Program& program, VectorNest body) {
  Sweep sweep{std::move(body)};
  const Nest& nest = sweep.body.nest;
  const Exprs owned = owned_variables(Facts(program), nest);
  const bool merges = std::ranges::none_of(nest.writes, [](const Write& write) {
    return write.combine == Combine::Assign ||
           (write.combine == Combine::Add && write.value->type == DType::Bool);
  });
  for (const Loop& loop : nest.loops) {
    if (!is_rectangular(loop, nest.loops)) continue;
    if (contains(owned, loop.variable)) {
      sweep.sliced.push_back(loop.variable);
    } else if (merges) {
      sweep.parted.push_back(loop.variable);
    }
  }
  const Write& first = nest.writes[0];
  if (first.start || nest.targets().size() > 1) return sweep;
  const Exprs variables = variables_of(nest.loops);
  for (const int axis : program.tensors[first.tensor].layout) {
    const auto is_open = [&](const Expr& variable) {
      return uses(first.index[axis], variable) && !contains(sweep.sliced, variable);
    };
    if (!sweep.banded && std::ranges::any_of(variables, is_open)) sweep.banded = axis;
  }
  return sweep;
}

Nest shared_nest(const Program& program, const Siblings& siblings) {
  Nest nest = main_nest(program, siblings.stages[0]);
  for (const Compute& stage : std::span(siblings.stages).subspan(1)) {
    std::ranges::move(main_nest(program, stage).writes, std::back_inserter(nest.writes));
  }
  // A sum that runs across chunks must wait for the next one in memory.
  for (Write& write : nest.writes) {
    const auto is_named = [&](const Expr& variable) { return write.names(variable); };
    if (!std::ranges::all_of(siblings.chunk_variables, is_named)) write.start = {};
  }
  return nest;
}

void forbid_parts(Step& step) {
  if (auto* sweep = std::get_if<Sweep>(&step)) sweep->parted.clear();
  if (auto* product = std::get_if<TiledProduct>(&step)) product->has_parts = false;
}

struct Surroundings {
  std::vector<Step> before;
  std::vector<Step> after;
};

class Scheduler {
 public:
  explicit Scheduler(Schedule& schedule)
      : schedule_(schedule),
        program_(schedule.program),
        layouts_(program_),
        vectoriser_(layouts_, schedule.target) {}

  void run() {
    // Consumers go first, so that a temporary is laid out for those that read it.
    const std::vector<Cluster> clusters = cluster_stages(program_, schedule_.target.grains);
    for (const Cluster& cluster : clusters) {
      const auto* nests = std::get_if<NestCluster>(&cluster);
      if (nests != nullptr && nests->chunked) layouts_.forbid_copies(*nests->chunked);
    }
    std::vector<std::vector<Step>> steps(clusters.size());
    for (std::size_t i = steps.size(); i-- > 0;)
      steps[i] = std::visit([this](const auto& kind) { return plan(kind); }, clusters[i]);

    for (const TensorId input : program_.inputs) ready_.insert(input);
    for (const TensorId table : tables_of(program_)) ready_.insert(table);
    make_checks();
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const Span span = match(
          clusters[i], [](const NestCluster& cluster) { return cluster.nests[0].stages[0].span; },
          [](const Sort& sort) { return sort.span; });
      for (Step& step : steps[i]) append(std::move(step), span);
      make_checks();
    }
    schedule_.homes.resize(program_.tensors.size());
    std::iota(schedule_.homes.begin(), schedule_.homes.end(), 0);
    for (const auto& [tensor, successor] : successors_)
      schedule_.homes[tensor] = schedule_.homes[successor];
  }

 private:
  Sweep sweep(const Nest& nest, bool may_transpose = true) {
    return divide(program_, vectoriser_.apply(nest, vectoriser_.choose(nest, may_transpose)));
  }

  Sweep copy(TensorId from, TensorId to, const Span& span) {
    const Exprs axes = axis_variables(program_.tensors[to].shape.size());
    return sweep(
        init_nest(program_,
                  {.result = to, .axes = axes, .init = program_.load(from, axes), .span = span}),
        false);
  }

  Step update(const Compute& stage, const Nest& nest) {
    const std::optional<MatrixProduct> product = match_product(program_, stage);
    if (!product || owned_variables(Facts(program_), nest).size() + product->inner.size() !=
                        nest.loops.size()) {
      return sweep(nest);
    }
    return tile_product(program_, vectoriser_, nest, *product);
  }

  /// Whether the stage starts from a temporary that nothing else needs, and can take over its
  /// memory. `defined` is what it defines in the program, of which its result here may be a
  /// transposed copy.
  bool takes_over(const Compute& stage, TensorId defined) {
    const Expr& init = stage.init;
    if (init->op != Op::Load || init->args != stage.axes || !layouts_.is_open(init->tensor))
      return false;
    const auto reads = [&](const std::vector<TensorId>& tensors) {
      return std::ranges::count(tensors, init->tensor) != 0;
    };
    if (reads(tensors_read(update_expressions(stage)))) return false;
    for (const Stage& other : program_.stages) {
      if (!defines(other, defined) && reads(tensors_read(program_, other))) return false;
    }
    for (const Check& check : program_.checks) {
      if (reads(tensors_read(expressions_of(check)))) return false;
    }
    Tensor& earlier = program_.tensors[init->tensor];
    const Tensor& later = program_.tensors[stage.result];
    if (earlier.shape != later.shape || earlier.dtype != later.dtype) return false;
    earlier.layout = later.layout;
    layouts_.fix(init->tensor);
    successors_.emplace_back(init->tensor, stage.result);
    return true;
  }

  /// The step of some siblings' nest. Those that must come before and after it go to `around`.
  Step plan(const Siblings& siblings, Surroundings& around) {
    const Compute& first = siblings.stages[0];
    if (first.is_pointwise() && first.init->op == Op::Constant)
      return Fill{first.result, first.init};

    const Nest nest = shared_nest(program_, siblings);
    Step step = siblings.stages.size() == 1 ? update(first, nest) : sweep(nest);
    const std::vector<TensorId> written = tensors_written(step);
    for (std::size_t i = 0; i < written.size(); ++i) {
      Compute stage = siblings.stages[i];
      const bool has_start =
          static_cast<bool>(std::ranges::find(nest.writes, stage.result, &Write::tensor)->start);
      if (written[i] != stage.result)
        around.after.emplace_back(copy(written[i], stage.result, stage.span));
      stage.result = written[i];
      if (stage.is_pointwise() || has_start || takes_over(stage, siblings.stages[i].result))
        continue;
      around.before.push_back(stage.init->op == Op::Constant
                                  ? Step(Fill{stage.result, stage.init})
                                  : Step(sweep(init_nest(program_, stage), false)));
    }
    return step;
  }

  std::vector<Step> plan(Sort sort) {
    sort.keys = layouts_.row_major(sort.keys);
    return {sort};
  }

  std::vector<Step> plan(const NestCluster& cluster) {
    Surroundings around;
    Chunked chunked;
    for (const Siblings& siblings : std::views::reverse(cluster.nests)) {
      chunked.steps.insert(chunked.steps.begin(), plan(siblings, around));
      chunked.variables.insert(chunked.variables.begin(), siblings.chunk_variables);
    }
    Step& first = chunked.steps[0];
    if (const std::optional<TensorId> tensor = cluster.chunked) {
      forbid_parts(first);
      std::vector<int> axes(chunked.variables[0].size());
      std::iota(axes.begin(), axes.end(), 0);
      for (const int axis : axes) chunked.extents.push_back(program_.tensors[*tensor].shape[axis]);
      chunked.made[*tensor] = {axes, true};
      chunked.streamed = {*tensor};
    }
    std::vector<Step> steps = std::move(around.before);
    steps.push_back(cluster.chunked ? Step(std::move(chunked)) : std::move(first));
    std::ranges::move(around.after, std::back_inserter(steps));
    return steps;
  }

  /// Appends a step, after any transposed copies that it is the first to read.
  void append(Step step, const Span& span) {
    for (const TensorId tensor : tensors_read(program_, step)) {
      const std::optional<TensorId> original = layouts_.original_of(tensor);
      if (original && ready_.insert(tensor).second)
        schedule_.steps.emplace_back(copy(*original, tensor, span));
    }
    for (const TensorId tensor : tensors_written(step)) ready_.insert(tensor);
    schedule_.steps.push_back(std::move(step));
  }

  /// Each check is made as early as it can be, since later stages may be slow on what it refuses.
  void make_checks() {
    for (; checked_ < std::ssize(program_.checks); ++checked_) {
      const auto is_ready = [&](TensorId tensor) { return ready_.contains(tensor); };
      if (!std::ranges::all_of(tensors_read(program_, Verify{checked_}), is_ready)) return;
      schedule_.steps.emplace_back(Verify{checked_});
    }
  }

  Schedule& schedule_;
  Program& program_;
  Layouts layouts_;
  Vectoriser vectoriser_;
  /// A tensor and the one that takes over its memory, latest first.
  std::vector<std::pair<TensorId, TensorId>> successors_;
  std::set<TensorId> ready_;
  int checked_ = 0;
};

}  // namespace

Schedule choose_schedule(Program program, const Target& target) {
  Schedule schedule{std::move(program), target};
  Scheduler(schedule).run();
  schedule.steps = fuse_steps(schedule);
  return schedule;
}

}  // namespace opwright
