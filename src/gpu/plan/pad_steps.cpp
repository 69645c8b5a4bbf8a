#include "gpu/plan/pad_steps.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/facts.h"
#include "gpu/schedule/step_jobs.h"
#include "ir/scan.h"
#include "ir/traverse.h"
#include "transform/history.h"

namespace opwright::gpu {
namespace {

/// A copy that measures may have sizes to measure in its turn.
constexpr int kMostRounds = 4;

using Shapes = std::map<TensorId, Exprs>;

/// A part of `size` that no step changes and that it never exceeds, such as the axis of a slice.
/// Else `size` itself.
Expr without_data(const Program& program, const Scan& scan, const Expr& size) {
  if (!size->reads_memory || is_invariant(scan, {size})) return size;
  const Facts facts = Facts(program).within({scan.loop()});
  for (const Expr& part : nodes_of(size)) {
    if (part->type == DType::Int64 && !size->has_reduce && is_invariant(scan, {part}) &&
        facts.proves(le(size, part)))
      return part;
  }
  return size;
}

/// For each tensor of a scan, a shape that holds it in every step.
Shapes greatest_shapes(Program& program, Scan scan) {
  Shapes shapes;
  for (const TensorId tensor : tensors_defined(scan))
    shapes[tensor] = program.tensors[tensor].shape;
  Program body = body_of(program, scan);
  for (const Stage& stage : scan.body) {
    const auto* inner = std::get_if<Scan>(&stage);
    if (inner == nullptr) continue;
    for (auto& [tensor, shape] : greatest_shapes(body, *inner)) shapes[tensor] = std::move(shape);
  }
  set_body(program, scan, std::move(body));

  Exprs varying;
  for (auto& [tensor, shape] : shapes) {
    for (Expr& size : shape) {
      size = without_data(program, scan, size);
      if (!is_invariant(scan, {size}) && !contains(varying, size)) varying.push_back(size);
    }
  }
  if (varying.empty()) return shapes;
  const Exprs bounds = measure(program, scan, varying);
  for (auto& [tensor, shape] : shapes) {
    for (Expr& size : shape) {
      const auto found = std::ranges::find(varying, size);
      if (found != varying.end()) size = bounds[found - varying.begin()];
    }
  }
  return shapes;
}

void keep_padding_zero(const Program& program, const Exprs& padded, Compute& stage) {
  const Exprs& shape = program.tensors[stage.result].shape;
  const auto is_real = [&](const Exprs& index) {
    Expr all = boolean(true);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != padded[axis]) all = all & inside(index[axis], shape[axis]);
    }
    return all;
  };
  const TensorId start = start_of(stage);
  if (start < 0 || program.tensors[start].shape != shape)
    stage.init = select(is_real(stage.axes), stage.init, number(stage.init->type, 0));
  for (Update& update : stage.updates) update.guard = is_real(update.index) & update.guard;
}

/// Whether anything needed it.
bool pad(Program& program, Scan& scan) {
  const Shapes shapes = greatest_shapes(program, scan);
  const auto grows = [&](TensorId tensor) {
    return shapes.contains(tensor) && shapes.at(tensor) != program.tensors[tensor].shape;
  };
  if (std::ranges::none_of(tensors_defined(scan), grows)) return false;
  for_each_of<Sort>(scan.body, [&](const Sort& sort) {
    if (grows(sort.keys) || grows(sort.result))
      refuse("a sort changes its size from step to step of a sequential loop", sort.span);
  });
  rewrite_all_computes(scan.body, [&](Compute& stage) {
    if (grows(stage.result)) keep_padding_zero(program, shapes.at(stage.result), stage);
  });
  for (const auto& [tensor, shape] : shapes) program.tensors[tensor].shape = shape;
  return true;
}

}  // namespace

Program pad_steps(Program program) {
  for (int round = 0;; ++round) {
    bool has_changed = false;
    rewrite_each<Scan>(program, [&](Scan& scan) {
      if (!pad(program, scan)) return;
      if (round == kMostRounds)
        refuse("nothing bounds the size of an array within a sequential loop", scan.span);
      has_changed = true;
    });
    if (!has_changed) return program;
    program = prune(std::move(program));
  }
}

}  // namespace opwright::gpu
