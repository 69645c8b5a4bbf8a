#include "portable/tabulate.h"

#include <algorithm>
#include <memory>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "ir/interpreter.h"
#include "ir/traverse.h"

namespace opwright::portable {
namespace {

constexpr double kMostTabulated = 1 << 16;

/// Whether it jumps as a float64 operand changes.
bool is_decision(const Expr& e) {
  const bool rounds = e->op == Op::Floor || e->op == Op::Ceil || e->op == Op::Round ||
                      e->op == Op::FloorDiv || e->op == Op::Mod;
  return (rounds || !is_float(e->type)) && !e->args.empty() && e[0]->type == DType::Float64;
}

bool is_tabulable(const Expr& e, const Loops& loops) {
  if (!is_decision(e) || e->reads_memory || e->has_reduce) return false;
  const Exprs own = variables_in(loops, {e});
  const auto is_foreign = [&](const Expr& n) { return n->op == Op::Variable && !contains(own, n); };
  const Loops used = loops_of(loops, own);
  const auto is_constant = [](const Loop& loop) {
    return as_integer(loop.begin) && as_integer(loop.end) && is_true(lt(loop.begin, loop.end));
  };
  return std::ranges::none_of(nodes_of(e), is_foreign) && std::ranges::all_of(used, is_constant) &&
         constant_iterations(used).value_or(kMostTabulated + 1) <= kMostTabulated;
}

Expr looked_up(Program& program, const Expr& e, const Loops& loops, const Span& span) {
  const Loops used = loops_of(loops, variables_in(loops, {e}));
  const Exprs axes = axis_variables(used.size());
  Substitution at;
  Exprs index;
  for (const Loop& loop : used) {
    at.add(loop.variable, axes[index.size()] + loop.begin);
    index.push_back(loop.variable - loop.begin);
  }
  const DType dtype = is_float(e->type) ? DType::Float32 : DType::Int64;
  const TensorId table =
      program.define("table", dtype, extents_of(used), axes, cast(dtype, at(e)), span);
  const Program alone{
      .tensors = program.tensors, .stages = {*program.stage_of(table)}, .results = {table}};
  program.tensors[table].contents = std::make_shared<Array>(interpret(alone, {}, {}).results[0]);
  program.erase_stage_of(table);
  return cast(e->type, program.load(table, index));
}

}  // namespace

Program tabulate_float64(Program program) {
  rewrite_each<Compute>(program, [&](Compute& stage) {
    const Loops loops = joined({program.steps, axis_loops(program, stage), stage.loops});
    Exprs found;
    nodes_of(expressions_of(stage), [&](const Expr& e) {
      if (!is_tabulable(e, loops)) return true;
      if (!contains(found, e)) found.push_back(e);
      return false;
    });
    Substitution lookups;
    for (const Expr& e : found) lookups.add(e, looked_up(program, e, loops, stage.span));
    if (!found.empty()) stage = map_expressions(stage, [&](const Expr& e) { return lookups(e); });
  });
  return program;
}

}  // namespace opwright::portable
