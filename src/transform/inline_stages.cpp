#include "transform/inline_stages.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/fallback.h"
#include "analysis/product.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// An expression this cheap is computed wherever it is used.
constexpr int kTrivialCost = 3;
/// Computing this much again, for each element, costs less than storing and loading it.
constexpr int kRecomputedCost = 24;
constexpr int kDeepest = 300;

/// How a tensor is read.
struct Reads {
  /// Distinct loads, counted in each stage.
  int sites = 0;
  /// Whether one of them comes back to an element, or needs the tensor in memory.
  bool repeats = false;
};

void count_reads(const Facts& outside, const Loops& loops, const Exprs& roots, TensorId tensor,
                 Reads& reads) {
  for (const Expr& load : loads_in(roots)) {
    if (load->tensor != tensor) continue;
    ++reads.sites;
    const Exprs determined = determined_variables(outside.within(loops), loops, {&load->args, 1});
    reads.repeats |= determined.size() < loops.size();
  }
  reads.repeats |= contains(tensors_read(reductions_in(roots)), tensor);
}

/// A tensor from outside a scan is read in each step.
void count_reads(const Program& program, const Scan& scan, TensorId tensor, Reads& reads) {
  const Facts facts(program);
  reads.repeats |= contains(whole_operands_of(scan), tensor);
  for_each_of<Compute>({scan}, [&](const Compute& stage, const Loops& steps) {
    count_reads(facts, joined({steps, axis_loops(program, stage)}), {stage.init}, tensor, reads);
    count_reads(facts, joined({steps, stage.loops}), update_expressions(stage), tensor, reads);
  });
}

void count_reads(const Program& program, const Compute& stage, TensorId tensor, Reads& reads) {
  const Facts facts(program);
  count_reads(facts, axis_loops(program, stage), {stage.init}, tensor, reads);
  if (const std::optional<MatrixProduct> product = match_product(program, stage)) {
    for (const Term* operand : {&product->left, &product->right, &product->outer}) {
      const Expr value = operand->masked();
      count_reads(facts, loops_used(stage.loops, value), {value}, tensor, reads);
    }
  } else if (!match_fallback(stage)) {
    count_reads(facts, stage.loops, update_expressions(stage), tensor, reads);
  }
}

Reads reads_of(const Program& program, const std::vector<Stage*>& readers, TensorId tensor) {
  Reads reads{.sites = program.is_result(tensor) ? 1 : 0};
  for (const Stage* reader : readers) {
    match(
        *reader, [&](const Compute& stage) { count_reads(program, stage, tensor, reads); },
        [&](const Scan& scan) { count_reads(program, scan, tensor, reads); },
        [&](const Sort&) { reads.repeats = true; }, [&](const Extern&) { reads.repeats = true; });
  }
  return reads;
}

/// Its loads are what tells which of its axes are the scan's rows.
bool is_limit(const Stage& reader, TensorId tensor) {
  const auto* scan = std::get_if<Scan>(&reader);
  const auto is_inner_limit = [&](const Stage& inner) { return is_limit(inner, tensor); };
  return scan != nullptr &&
         (scan->limit == tensor || std::ranges::any_of(scan->body, is_inner_limit));
}

bool is_worth_inlining(const Program& program, const Compute& stage,
                       const std::vector<Stage*>& readers) {
  if (!stage.is_pointwise() || stage.init->has_reduce || stage.init->depth > kDeepest ||
      is_rule_boundary(program, stage.result) ||
      std::ranges::any_of(readers,
                          [&](const Stage* reader) { return is_limit(*reader, stage.result); })) {
    return false;
  }
  const int cost = cost_of(stage.init);
  if (cost <= kTrivialCost) return true;
  // It would lengthen each step, forward and backward, which only a saving of memory makes up for.
  const auto is_scan = [](const Stage* reader) { return std::holds_alternative<Scan>(*reader); };
  const auto is_as_large = [&](TensorId operand) {
    return estimate(program.tensors[operand]) >= estimate(program.tensors[stage.result]);
  };
  if (std::ranges::any_of(readers, is_scan) &&
      std::ranges::any_of(tensors_read({stage.init}), is_as_large))
    return false;
  const Reads reads = reads_of(program, readers, stage.result);
  return !reads.repeats && cost * (reads.sites - 1) <= kRecomputedCost;
}

/// What a load of a pointwise stage gives.
Expr value_at(const Program& program, const Compute& stage, const Exprs& index) {
  const Tensor& tensor = program.tensors[stage.result];
  const Expr value = narrow(tensor.dtype, Substitution(stage.axes, index)(stage.init));
  Expr within = boolean(true);
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    bool is_implied = false;  // A load is zero outside its tensor too.
    for (std::size_t other = 0; value->op == Op::Load && other < value->args.size(); ++other) {
      is_implied |= value[other] == index[axis] &&
                    program.tensors[value->tensor].shape[other] == tensor.shape[axis];
    }
    if (!is_implied) within = within & inside(index[axis], tensor.shape[axis]);
  }
  return select(within, value, number(value->type, 0));
}

void expand_within(const Program& program, Scan& scan, TensorId tensor, Rewriter& expand) {
  Program around = program;
  around.steps.push_back(scan.loop());
  for (Stage& stage : scan.body) {
    if (!contains(tensors_read(expressions_of(stage)), tensor)) continue;
    if (auto* inner = std::get_if<Scan>(&stage)) expand_within(around, *inner, tensor, expand);
    if (auto* compute = std::get_if<Compute>(&stage))
      *compute = simplify(around, map_expressions(*compute, std::ref(expand)));
  }
}

}  // namespace

Program inline_stages(Program program) {
  std::vector<std::vector<TensorId>> operands;
  for (const Stage& stage : program.stages) {
    operands.push_back(tensors_read(expressions_of(stage)));
    append(operands.back(), whole_operands_of(stage));
  }
  for (const Compute& stage : computes_of(program)) {
    std::vector<Stage*> readers;
    for (std::size_t j = 0; j < program.stages.size(); ++j) {
      if (contains(operands[j], stage.result)) readers.push_back(&program.stages[j]);
    }
    if (!is_worth_inlining(program, stage, readers)) continue;
    Rewriter expand([&](const Expr& e) {
      return e->op == Op::Load && e->tensor == stage.result ? value_at(program, stage, e->args) : e;
    });
    for (Stage* reader : readers) {
      if (auto* compute = std::get_if<Compute>(reader))
        *compute = simplify(program, map_expressions(*compute, std::ref(expand)));
      if (auto* scan = std::get_if<Scan>(reader))
        expand_within(program, *scan, stage.result, expand);
    }
  }
  return prune(std::move(program));
}

}  // namespace opwright
