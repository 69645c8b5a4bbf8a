#include "transform/history.h"

#include <algorithm>
#include <map>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/estimate.h"
#include "analysis/hook_calls.h"
#include "analysis/variables.h"
#include "ir/scan.h"

namespace opwright {
namespace {

/// A size with a constant bound up to this takes the bound.
constexpr std::int64_t kLargestConstantBound = 256;

/// The greatest of an Int64 tensor's elements and 0, as the load of a new tensor.
Expr greatest_in(Program& program, TensorId tensor, const Span& span) {
  const Compute each{.result = tensor,
                     .axes = axis_variables(program.tensors[tensor].shape.size())};
  const TensorId result =
      program.define("steps", DType::Int64, {}, 0, Combine::Max, axis_loops(program, each),
                     {{{}, program.load(tensor, each.axes)}}, span);
  return program.load(result, {});
}

/// Null if a size's greatest value takes a run of the scan to find.
Expr evident_bound(const Program& program, const Scan& scan, const Expr& size) {
  if (is_invariant(scan, {size})) return size;
  const Facts facts = Facts(program).within({scan.loop()});
  if (const std::int64_t high = facts.range_of(size).high; high <= kLargestConstantBound)
    return std::max<std::int64_t>(high, 0);
  if (scan.count == kEndless || size->reads_memory) return {};
  const std::optional<Expr> greatest = facts.extreme(size, {scan.loop()}, 1);
  return greatest ? maximum(*greatest, 0) : Expr();
}

}  // namespace

bool reads_within(const Scan& scan, const Exprs& roots) {
  const std::vector<TensorId> read = tensors_read(roots);
  return without(read, tensors_defined(scan)) != read;
}

bool is_invariant(const Scan& scan, const Exprs& sizes) {
  return std::ranges::none_of(sizes, [&](const Expr& size) { return uses(size, scan.step); }) &&
         !reads_within(scan, sizes);
}

TensorId add_history(Program& program, Scan& scan, TensorId tensor, const Exprs& bounds) {
  const Tensor each = program.tensors[tensor];
  const Exprs shape = joined({{maximum(scan.count, 0)}, bounds});
  Carry carry = declare_carry(
      program, program.define_zeros(each.name + "_history", each.dtype, shape, scan.span));
  Compute write = copy_of(program, carry.previous, scan.span);
  const Exprs index = axis_variables(each.shape.size());
  write.loops = axis_loops(program, {.result = tensor, .axes = index, .span = scan.span});
  write.updates = {{joined({{scan.step}, index}), program.load(tensor, index)}};
  carry.next = write.result;
  scan.body.emplace_back(std::move(write));
  scan.carries.push_back(carry);
  return carry.last;
}

Exprs measure(Program& program, Scan& scan, const Exprs& sizes) {
  Scan trial = scan;
  ExprMap<Expr> bounds;
  for (const Expr& size : sizes) {
    Expr& bound = bounds[size];
    if (!bound) bound = evident_bound(program, scan, size);
    if (bound) continue;
    Carry carry =
        declare_carry(program, program.define_zeros("widest", DType::Int64, {}, scan.span));
    Compute next = copy_of(program, carry.previous, scan.span);
    next.init = maximum(next.init, size);
    carry.next = next.result;
    trial.body.emplace_back(std::move(next));
    trial.carries.push_back(carry);
    bound = program.load(carry.last, {});
  }
  const Carry* limit = scan.count == kEndless ? carry_of(scan, scan.limit) : nullptr;
  Redirects copies;
  if (limit != nullptr || trial.carries.size() > scan.carries.size()) {
    require_repeatable(program, scan);
    Stage copy = duplicate(program, trial, copies);
    program.stages.push_back(std::move(copy));
  }
  if (scan.count == kEndless)
    scan.count =
        greatest_in(program, limit != nullptr ? copies.at(limit->last) : scan.limit, scan.span);
  return mapped(sizes, [&](const Expr& size) { return redirect_loads(copies)(bounds[size]); });
}

StepSizes step_sizes(const Program& program, const Scan& scan) {
  StepSizes sizes;
  for (const Carry& carry : scan.carries) {
    if (chain_of(scan, carry).empty()) sizes.state += estimate(program.tensors[carry.previous]);
  }
  std::map<TensorId, double> streams;
  const auto add = [&](const Loops& loops, const Exprs& roots) {
    for (const Expr& load : loads_in(roots)) {
      if (!uses(load, scan.step)) continue;
      double& elements = streams[load->tensor];
      elements = std::max(elements, estimate(loops_used(loops, load)));
    }
  };
  for_each_of<Compute>(scan.body, [&](const Compute& stage, const Loops& steps) {
    add(joined({steps, axis_loops(program, stage)}), {stage.init});
    Exprs roots = update_expressions(stage);
    for (const Update& update : stage.updates)
      roots.push_back(program.load(stage.result, update.index));
    add(joined({steps, stage.loops}), roots);
  });
  for (const auto& [tensor, elements] : streams) sizes.streamed += elements;
  return sizes;
}

}  // namespace opwright
