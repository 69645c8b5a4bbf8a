#include "transform/privatise_sums.h"

#include <algorithm>
#include <map>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/estimate.h"
#include "analysis/scan_rows.h"
#include "analysis/variables.h"
#include "ir/scan.h"

namespace opwright {
namespace {

struct Sum {
  Carry carry;
  std::vector<TensorId> versions;
  /// Whether several steps add to one element, and whether many do.
  bool is_repeated = false;
  bool is_long = false;
  /// For each stage, the variable along the rows; if it has to gain that axis.
  std::map<TensorId, Expr> rows;
};

Compute& writer_of(Scan& scan, TensorId version) {
  return std::get<Compute>(*stage_in(scan.body, version));
}

/// Whether a stage within nested scans may touch little of its result in a step of the outer ones.
/// A partial sum would then be cleared and merged whole in each.
bool moves_with_outer_step(const Program& program, const Compute& stage) {
  const auto moves = [&](const Expr& index) {
    return index->reads_memory || uses_any(index, variables_of(program.steps));
  };
  return !program.steps.empty() && std::ranges::any_of(stage.updates, [&](const Update& update) {
    return std::ranges::any_of(update.index, moves);
  });
}

std::vector<Sum> sums_of(const Program& program, const Scan& scan) {
  const bool has_many_steps = Facts(program).range_of(scan.count).high > kMostShortSteps;
  std::vector<Sum> sums;
  for (const Carry& carry : scan.carries) {
    Sum sum{carry};
    bool adds = is_float(program.tensors[carry.last].dtype);
    for (const Compute* writer : writers_of(program, scan, carry)) {
      adds = adds && writer->combine == Combine::Add && !moves_with_outer_step(program, *writer);
      sum.versions.push_back(writer->result);
      sum.is_repeated = sum.is_repeated || !is_streamed(program, scan, *writer);
    }
    sum.is_long = sum.is_repeated && has_many_steps;
    if (adds && !sum.versions.empty()) sums.push_back(std::move(sum));
  }
  return sums;
}

/// The variable with which a stage walks the first of the rows, or null.
Expr row_variable(const Compute& stage, const ScanRows& rows) {
  Loops alike = stage.loops;
  std::erase_if(alike,
                [&](const Loop& loop) { return loop.begin != 0 || loop.end != rows.loops[0].end; });
  for (const Expr& load : loads_in(update_expressions(stage))) {
    const auto axes = rows.axes.find(load->tensor);
    if (axes != rows.axes.end() && contains(variables_of(alike), load[axes->second[0]]))
      return load[axes->second[0]];
  }
  return alike.empty() ? Expr() : alike.front().variable;
}

/// Finds the sums that tie the scan's rows together, and gives the number of rows. Null unless that
/// is all that does, and unless partial sums for each row are no larger than what the scan has.
Expr find_shared(const Program& program, Scan scan, std::vector<Sum>& sums) {
  Scan rest = scan;
  double largest = 0;
  for (const auto& tensors : {tensors_defined(scan), tensors_read(program, scan)}) {
    for (const TensorId tensor : tensors)
      largest = std::max(largest, estimate(program.tensors[tensor]));
  }
  for (const Sum& sum : sums) {
    std::erase_if(rest.carries, [&](const Carry& carry) { return carry.last == sum.carry.last; });
    for (const TensorId version : sum.versions)
      std::erase_if(rest.body, [&](const Stage& stage) { return defines(stage, version); });
  }
  if (rest.carries.empty()) return {};
  const ScanRows rows = rows_of(program, rest);
  if (rows.loops.empty()) return {};
  std::vector<Sum> found = sums;
  for (Sum& sum : found) {
    bool is_shared = false;
    for (const TensorId version : sum.versions) {
      const Compute& stage = writer_of(scan, version);
      const Expr row = sum.rows[version] = row_variable(stage, rows);
      if (!row) return {};
      is_shared = is_shared || !contains(stage.updates[0].index, row);
    }
    if (!is_shared) sum.rows.clear();
    if (is_shared && estimate(program.tensors[sum.carry.last]) * estimate(rows.loops[0]) > largest)
      return {};
  }
  sums = std::move(found);
  return rows.loops[0].end;
}

void privatise(Program& program, Scan& scan, const Sum& sum, const Expr& rows) {
  const Tensor total = program.tensors[sum.carry.last];
  const DType type = sum.is_long ? DType::Float64 : total.dtype;
  // A sum that an outer scan carries gets its terms from that scan's steps too.
  if (type == total.dtype && sum.rows.empty() && !(sum.is_repeated && !program.steps.empty()))
    return;
  const Exprs shape = sum.rows.empty() ? total.shape : joined({{rows}, total.shape});
  const Exprs axes = axis_variables(shape.size());
  Carry carry = declare_carry(
      program, program.define(total.name + "_part", type, shape, axes, number(type, 0), scan.span));
  carry.next = carry.previous;
  for (const TensorId version : sum.versions) {
    Compute& stage = writer_of(scan, version);
    Compute next = copy_of(program, carry.next, stage.span);
    for (Update& update : stage.updates) {
      update.value = cast(type, update.value);
      if (!sum.rows.empty()) update.index.insert(update.index.begin(), sum.rows.at(version));
    }
    stage.result = carry.next = next.result;
    stage.axes = next.axes;
    stage.init = next.init;
  }
  *std::ranges::find(scan.carries, sum.carry.last, &Carry::last) = carry;

  Compute merge{
      .result = sum.carry.last,
      .axes = axis_variables(total.shape.size()),
      .combine = Combine::Add,
      .loops = axis_loops(program, {.result = carry.last, .axes = axes, .span = scan.span}),
      .span = scan.span};
  merge.init = program.load(sum.carry.initial, merge.axes);
  merge.updates = {{{axes.end() - std::ssize(total.shape), axes.end()},
                    cast(total.dtype, program.load(carry.last, axes))}};
  program.stages.emplace_back(std::move(merge));
}

}  // namespace

Program privatise_sums(Program program) {
  if (!has_scans(program)) return program;
  rewrite_each<Scan>(program, [&](Scan& scan) {
    std::vector<Sum> sums = sums_of(program, scan);
    const Expr rows = sums.empty() ? Expr() : find_shared(program, scan, sums);
    for (const Sum& sum : sums) privatise(program, scan, sum, rows);
  });
  return prune(std::move(program));
}

}  // namespace opwright
