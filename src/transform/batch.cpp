#include "transform/batch.h"

#include <array>
#include <utility>

#include "ir/scan.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

template <typename T>
void prepend(std::vector<T>& list, T item) {
  list.insert(list.begin(), std::move(item));
}

/// The tensors that get the new axis. Those of a gradient rule all do: each sample has a cotangent
/// of its own, and so a gradient of its own, even for an argument that the samples share.
std::vector<bool> batched_tensors(const Program& program, std::span<const TensorId> inputs) {
  std::vector<bool> marks(program.tensors.size());
  const auto mark = [&](std::span<const TensorId> tensors) {
    for (const TensorId tensor : tensors) marks[tensor] = true;
  };
  mark(inputs);
  mark(program.results);
  for (const GradientRule& rule : program.gradient_rules) mark(rule.tensors());
  // A callee is given one sample at a time, even of operands that the samples share.
  for_each_of<Extern>(program.stages, [&](const Extern& call) { mark(call.results); });
  // A stage that takes a tensor whole takes one for each sample, and that has readers of its own.
  const auto follow = [&](const Stage& stage, const Loops& /*steps*/) {
    if (const auto* scan = std::get_if<Scan>(&stage)) {
      for (const auto& [initial, previous, next, last] : scan->carries) {
        const std::array versions = {initial, previous, next, last};
        if (any_marked(versions, marks)) mark(versions);
      }
    } else if (any_marked(tensors_read(program, stage), marks) ||
               any_marked(results_of(stage), marks)) {
      mark(results_of(stage));
      mark(whole_operands_of(stage));
    }
  };
  for (std::vector<bool> before; std::exchange(before, marks) != marks;)
    for_each_stage(program.stages, follow);
  return marks;
}

class Batcher {
 public:
  Batcher(Program& program, std::span<const TensorId> inputs, Expr size)
      : program_(program), size_(std::move(size)), marks_(batched_tensors(program, inputs)) {}

  void add_axis(TensorId id) {
    Tensor& tensor = program_.tensors[id];
    prepend(tensor.shape, size_);
    for (int& axis : tensor.layout) ++axis;
    prepend(tensor.layout, 0);
  }

  void add_stage(Stage stage) {
    for (const TensorId result : results_of(stage)) add_axis_if_marked(result, span_of(stage));
    // A sort has more rows, and a callee more iterations. Neither stage changes.
    match(
        stage,
        [&](Compute& compute) {
          if (marks_[compute.result]) repeat(compute);
        },
        [&](Scan& scan) { repeat(scan); }, [](Sort&) {}, [](Extern&) {});
    program_.stages.push_back(std::move(stage));
  }

  void repeat(Check& check) const {
    if (!any_marked(tensors_read(expressions_of(check)), marks_)) return;
    const Expr sample = variable("sample");
    check = map_expressions(std::move(check), at(sample));
    prepend(check.loops, {sample, 0, size_, check.span});
  }

 private:
  void add_axis_if_marked(TensorId tensor, const Span& span) {
    if (!marks_[tensor]) return;
    Exprs shape = program_.tensors[tensor].shape;
    for (Expr& extent : shape) extent = widest(extent, span);
    program_.tensors[tensor].shape = std::move(shape);
    add_axis(tensor);
  }

  /// A count from data is only a bound, as the scan has a limit too.
  void repeat(Scan& scan) {
    scan.count = widest(scan.count, scan.span);
    for (const Carry& carry : scan.carries) add_axis_if_marked(carry.previous, scan.span);
    const ExprMap<Expr> outer_bounds = widest_;
    std::vector<Stage> outer = std::exchange(program_.stages, {});
    for (Stage& stage : scan.body) add_stage(std::move(stage));
    scan.body = std::exchange(program_.stages, std::move(outer));
    widest_ = outer_bounds;
  }

  void repeat(Compute& stage) const {
    const Expr sample = variable("sample");
    stage = map_updates(std::move(stage), at(sample));
    if (!stage.is_pointwise()) prepend(stage.loops, {sample, 0, size_, stage.span});
    for (Update& update : stage.updates) prepend(update.index, sample);
    prepend(stage.axes, variable("sample"));
    stage.init = at(stage.axes.front())(stage.init);
  }

  ExprFunction at(const Expr& sample) const {
    return Rewriter([this, sample](const Expr& e) {
      if (e->op != Op::Load || !marks_[e->tensor]) return e;
      Exprs index = e->args;
      prepend(index, sample);
      return program_.load(e->tensor, std::move(index));
    });
  }

  /// A size from data is a bound on storage, so the greatest over the samples serves them all.
  Expr widest(const Expr& extent, const Span& span) {
    if (!any_marked(tensors_read({extent}), marks_)) return extent;
    Expr& bound = widest_[extent];
    if (!bound) {
      const Expr sample = variable("sample");
      const Expr greatest =
          reduce(Reduction::Max, sample, 0, size_, boolean(true), at(sample)(extent));
      bound = program_.load(
          program_.define("widest", DType::Int64, {}, {}, maximum(greatest, 0), span), {});
      marks_.push_back(false);
    }
    return bound;
  }

  Program& program_;
  Expr size_;
  std::vector<bool> marks_;
  ExprMap<Expr> widest_;
};

}  // namespace

Program batch(Program program, std::span<const TensorId> inputs, const Expr& size) {
  program = prune(std::move(program));
  Batcher batcher(program, inputs, size);
  for (const TensorId input : inputs) batcher.add_axis(input);
  for (Stage& stage : std::exchange(program.stages, {})) batcher.add_stage(std::move(stage));
  for (Check& check : program.checks) batcher.repeat(check);
  return program;
}

}  // namespace opwright
