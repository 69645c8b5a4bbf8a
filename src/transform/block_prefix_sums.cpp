#include "transform/block_prefix_sums.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "ir/scan.h"
#include "ir/traverse.h"
#include "transform/history.h"

namespace opwright {
namespace {

constexpr std::int64_t kBlock = 64;
constexpr int kLevels = 2;
/// With more, each step has work enough.
constexpr double kMostRows = 256;

/// A carry whose `next` is `previous + term`, at `axes`.
struct PrefixSum {
  Carry carry;
  Exprs axes;
  Expr term;
};

class Blocking {
 public:
  Blocking(Program& program, Scan scan) : program_(program), scan_(std::move(scan)) {}

  /// Whether the scan has only such sums, and results that it never reads.
  bool matches() {
    if (scan_.limit >= 0 || scan_.count->reads_memory ||
        as_integer(scan_.count).value_or(kEndless) <= 2 * kBlock)
      return false;
    std::size_t stages = 0;
    for (const Carry& carry : scan_.carries) {
      const std::vector<const Compute*> writers = writers_of(program_, scan_, carry);
      if (writers.empty() ? !add_sum(carry) : !may_reorder(writers)) return false;
      stages += std::max<std::size_t>(writers.size(), 1);
    }
    return !sums_.empty() && stages == scan_.body.size();
  }

  /// Appends the stages that replace it.
  void replace(int levels) {
    std::map<TensorId, TensorId> prefixes;
    for (const PrefixSum& sum : sums_) prefixes[sum.carry.previous] = prefixes_of(sum, levels);
    const Expr position = variable(scan_.step->name);
    const auto before = [&](const PrefixSum& sum, const Exprs& index) {
      return program_.load(prefixes.at(sum.carry.previous),
                           joined({{position % kBlock, position / kBlock}, index}));
    };
    Rewriter from_prefixes([&](const Expr& e) {
      for (const PrefixSum& sum : sums_) {
        if (e->tensor == sum.carry.previous) return before(sum, e->args);
        if (e->tensor != sum.carry.next) continue;
        const Expr term = Substitution(sum.axes, e->args)(sum.term);
        return before(sum, e->args) + select(inside_all(e->args, program_.tensors[e->tensor].shape),
                                             term, number(term->type, 0));
      }
      return e;
    });
    for (const Carry& carry : scan_.carries) {
      TensorId so_far = carry.initial;
      for (const Compute* writer : writers_of(program_, scan_, carry)) {
        Compute stage =
            map_updates(*writer, [&](const Expr& e) { return at(from_prefixes(e), position); });
        stage.loops.insert(stage.loops.begin(), {position, 0, scan_.count, scan_.span});
        stage.init = program_.load(so_far, stage.axes);
        if (stage.result == carry.next) stage.result = carry.last;
        so_far = stage.result;
        program_.stages.emplace_back(std::move(stage));
      }
    }
  }

 private:
  /// The writers will each run over all steps before the next does.
  bool may_reorder(const std::vector<const Compute*>& writers) const {
    const auto adds = [](const Compute* writer) { return writer->combine == Combine::Add; };
    return writers.size() == 1 || std::ranges::all_of(writers, adds);
  }

  /// What `next` adds to `previous`, if that needs no state.
  Expr term_in(const Expr& next, const Expr& previous) const {
    if (next == previous) return number(next->type, 0);
    if (next->op == Op::Select && is_stateless(next[0])) {
      const Expr then = term_in(next[1], previous);
      const Expr otherwise = term_in(next[2], previous);
      return then && otherwise ? select(next[0], then, otherwise) : Expr();
    }
    if (next->op != Op::Add && next->op != Op::Sub) return {};
    const int carried = next->op == Op::Add && is_stateless(next[0]) ? 1 : 0;
    const Expr& other = next[1 - carried];
    const Expr rest = is_stateless(other) ? term_in(next[carried], previous) : Expr();
    return rest ? make(next->op, {rest, other}) : rest;
  }

  bool is_stateless(const Expr& e) const { return !reads_within(scan_, {e}); }

  bool add_sum(const Carry& carry) {
    const auto* next = std::get_if<Compute>(stage_in(scan_.body, carry.next));
    if (next == nullptr || !next->is_pointwise() ||
        program_.tensors[carry.next].dtype != next->init->type ||
        constant_iterations(axis_loops(program_, *next)).value_or(INFINITY) > kMostRows)
      return false;
    // An axis of one element may be read at either.
    Substitution lone;
    for (const Loop& loop : axis_loops(program_, *next)) {
      if (loop.end == 1) lone.add(loop.variable, 0);
    }
    const Expr term = term_in(lone(next->init), program_.load(carry.previous, lone(next->axes)));
    if (term) sums_.push_back({carry, next->axes, term});
    return static_cast<bool>(term);
  }

  /// `e` in the step that is taken after `position` others.
  Expr at(const Expr& e, const Expr& position) const {
    return substitute(e, scan_.step, scan_.reversed ? scan_.count - 1 - position : position);
  }

  /// A scan that adds `term` to `initial`, and the history of the sum before each step.
  std::pair<Scan, TensorId> running_sum(const Loop& steps, TensorId initial, const Exprs& axes,
                                        const Expr& term) {
    Scan scan{.step = steps.variable,
              .count = steps.end,
              .span = scan_.span,
              .reason = scan_.reason,
              .cause = scan_.cause};
    Carry carry = declare_carry(program_, initial);
    Compute next = copy_of(program_, carry.previous, scan_.span);
    next.init = next.init + Substitution(axes, next.axes)(term);
    carry.next = next.result;
    scan.body.emplace_back(std::move(next));
    scan.carries.push_back(carry);
    const TensorId history =
        add_history(program_, scan, carry.previous, Exprs(program_.tensors[initial].shape));
    return {std::move(scan), history};
  }

  /// The sum before each step, by its place in its block and then by the block.
  TensorId prefixes_of(const PrefixSum& sum, int levels);

  Program& program_;
  Scan scan_;
  std::vector<PrefixSum> sums_;
};

void append_blocked(Program& program, Scan scan, int levels) {
  Blocking blocking(program, scan);
  if (levels > 0 && blocking.matches()) return blocking.replace(levels);
  program.stages.emplace_back(std::move(scan));
}

TensorId Blocking::prefixes_of(const PrefixSum& sum, int levels) {
  const Tensor state = program_.tensors[sum.carry.last];
  const Expr count = maximum(scan_.count, 0);
  const Loop blocks{variable("block"), 0, ceil_div(count, kBlock), scan_.span};
  const Loop within{variable(scan_.step->name), 0, minimum(count, kBlock), scan_.span};
  const Expr position = blocks.variable * kBlock + within.variable;
  const Expr zero = number(state.dtype, 0);
  const Expr term = select(lt(position, count), at(sum.term, position), zero);
  const Exprs index = joined({{blocks.variable}, sum.axes});

  const Loops rows = axis_loops(program_, {.result = sum.carry.last, .axes = sum.axes});
  const TensorId totals =
      program_.define(state.name + "_total", state.dtype, joined({{blocks.end}, state.shape}), zero,
                      Combine::Add, joined({{blocks, within}, rows}), {{index, term}}, scan_.span);
  const Expr block = variable("block");
  auto [across, starts] = running_sum({block, 0, blocks.end}, sum.carry.initial, sum.axes,
                                      program_.load(totals, joined({{block}, sum.axes})));
  across.carries.front().last = sum.carry.last;
  append_blocked(program_, std::move(across), levels - 1);
  const Expr step = variable(scan_.step->name);
  auto [inner, prefixes] =
      running_sum({step, 0, within.end}, starts, index, substitute(term, within.variable, step));
  program_.stages.emplace_back(std::move(inner));
  return prefixes;
}

}  // namespace

Program block_prefix_sums(Program program) {
  if (!has_scans(program)) return program;
  for (Stage& stage : std::exchange(program.stages, {})) {
    if (auto* scan = std::get_if<Scan>(&stage)) {
      append_blocked(program, std::move(*scan), kLevels);
    } else {
      program.stages.push_back(std::move(stage));
    }
  }
  return prune(std::move(program));
}

}  // namespace opwright
