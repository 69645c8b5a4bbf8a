#include "gpu/schedule/registers.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "analysis/access.h"
#include "analysis/variables.h"
#include "gpu/schedule/products.h"

namespace opwright::gpu {
namespace {

/// Shorter axes share its size class.
constexpr int kFewestLanes = 4;
/// For each thread.
constexpr int kMostElements = 4;

class RegisterChoice {
 public:
  RegisterChoice(const Context& context, const ScanRows& rows)
      : context_(context), program_(context.program), rows_(rows) {}

  Registers run(std::span<Job* const> jobs, const std::set<TensorId>& candidates) && {
    for (const TensorId tensor : candidates) {
      if (const std::optional<Register> form = form_of(tensor)) chosen_[tensor] = *form;
    }
    // Sizes are asked about late, as each answer narrows the size class.
    for (const Job* job : jobs) keep_if(*job, [&](const Expr& e) { return is_plain(*job, e); });
    follow_carries();
    const bool has_products =
        std::ranges::any_of(jobs, [](const Job* job) { return job->nest().product.has_value(); });
    for (auto& [tensor, form] : chosen_) {
      if (form.lane_axis >= 0)
        form.lanes = block_for(lane_size(tensor), has_products ? kLeastSide : kFewestLanes);
    }
    std::erase_if(chosen_, [](const auto& entry) { return entry.second.lanes == 0; });
    for (const Job* job : jobs) settle_lanes(*job);
    follow_carries();
    return std::move(chosen_);
  }

 private:
  const Expr& lane_size(TensorId tensor) const {
    return program_.tensors[tensor].shape[chosen_.at(tensor).lane_axis];
  }

  std::optional<Register> form_of(TensorId tensor) const {
    const Exprs& shape = program_.tensors[tensor].shape;
    const auto rows = rows_.axes.find(tensor);
    Register form{rows != rows_.axes.end()};
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == 1 || (form.has_rows && contains(rows->second, axis))) continue;
      if (form.lane_axis >= 0) return std::nullopt;
      form.lane_axis = axis;
    }
    return form;
  }

  /// Zero if none will do. Equal sizes get equal blocks, however they are written.
  int block_for(const Expr& size, int least) const {
    const int most = kMostElements * context_.grains.threads;
    if (!context_.holds(lt(0, size) & le(size, most))) return 0;
    int block = least;
    while (!context_.holds(le(size, block))) block *= 2;
    return block;
  }

  void keep_if(const Job& job, const auto& suits) {
    for (const Expr& access : accesses_of(program_, job.nest())) {
      if (chosen_.contains(access->tensor) && !suits(access)) chosen_.erase(access->tensor);
    }
  }

  /// Whether an access is to the job's own rows, and along the whole of the lanes.
  bool is_plain(const Job& job, const Expr& access) const {
    const Register& form = chosen_.at(access->tensor);
    Exprs plain(access->args.size(), 0);
    for (std::size_t k = 0; form.has_rows && k < rows_.loops.size(); ++k)
      plain[rows_.axes.at(access->tensor)[k]] = rows_.loops[k].variable;
    if (form.lane_axis < 0) return access->args == plain;
    const Loops loops =
        loops_without(job.nest().loops(), joined({variables_of(rows_.loops), job.ordered}));
    const auto loop = std::ranges::find(loops, access[form.lane_axis], &Loop::variable);
    if (loop == loops.end()) return false;
    plain[form.lane_axis] = loop->variable;
    const Expr& size = lane_size(access->tensor);
    return access->args == plain && loop->begin == 0 &&
           (loop->end == size || context_.holds(eq(loop->end, size)));
  }

  /// Only one loop of a job has the lanes. Its result has the first claim.
  void settle_lanes(const Job& job) {
    const Nest& nest = job.nest();
    Expr walker;
    const auto fits = [&](const Expr& access) {
      const Register& form = chosen_.at(access->tensor);
      if (form.lane_axis < 0) return true;
      const Expr& own = access[form.lane_axis];
      if (nest.product) {
        if (form.lanes > context_.grains.product_tile) return false;
        if (!contains(nest.product->columns, own)) return is_depth_of_left(nest, access, own);
      }
      if (!walker) walker = own;
      return walker == own;
    };
    const Write& write = nest.writes[0];
    if (chosen_.contains(write.tensor) && !fits(program_.load(write.tensor, write.index)))
      chosen_.erase(write.tensor);
    keep_if(job, fits);
  }

  /// A product's left operand has the depth along its lanes.
  static bool is_depth_of_left(const Nest& nest, const Expr& access, const Expr& walker) {
    return nest.product && !nest.product->needs_fallback && nest.reduced.size() == 1 &&
           nest.reduced[0].variable == walker &&
           !contains(loads_in({nest.product->right.value, nest.product->right.guard}), access);
  }

  /// A copy walks the axes of its target, but for those that are written as 1.
  bool can_copy(TensorId from, TensorId to) const {
    return std::ranges::equal(program_.tensors[from].shape, program_.tensors[to].shape,
                              [](const Expr& a, const Expr& b) { return (a == 1) == (b == 1); });
  }

  void follow(const Carry& carry) {
    for (const TensorId other : {carry.initial, carry.next, carry.last}) {
      if (!can_copy(other, carry.previous)) chosen_.erase(other);
    }
    if (!chosen_.contains(carry.next)) chosen_.erase(carry.previous);
    if (!chosen_.contains(carry.previous)) chosen_.erase(carry.last);
  }

  void follow_carries() {
    const std::vector<Stage> stages = {rows_.aligned};
    for (std::size_t before = 0; std::exchange(before, chosen_.size()) != chosen_.size();) {
      for_each_of<Scan>(stages, [&](const Scan& scan) {
        for (const Carry& carry : scan.carries) follow(carry);
      });
    }
  }

  const Context& context_;
  const Program& program_;
  const ScanRows& rows_;
  Registers chosen_;
};

}  // namespace

Registers choose_registers(const Context& context, const ScanRows& rows, std::span<Job* const> jobs,
                           const std::set<TensorId>& candidates) {
  return RegisterChoice(context, rows).run(jobs, candidates);
}

ExprMap<int> whole_loops_of(const Program& program, const Registers& registers, const Job& job) {
  ExprMap<int> blocks;
  for (const Expr& access : accesses_of(program, job.nest())) {
    const auto found = registers.find(access->tensor);
    if (found != registers.end() && found->second.lane_axis >= 0)
      blocks[access[found->second.lane_axis]] = found->second.lanes;
  }
  return blocks;
}

}  // namespace opwright::gpu
