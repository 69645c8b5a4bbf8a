#include "portable/failures.h"

#include <cmath>
#include <utility>

#include "analysis/access.h"
#include "transform/checks.h"
#include "transform/materialise.h"

namespace opwright::portable {
namespace {

Failure failure_of(Program& program, const Samples& samples, const Check& check) {
  BatchAxes batches;
  Exprs index;
  Exprs shape;
  for (const auto& [batch, loop] : samples.loops_in(check.loops, expressions_of(check))) {
    batches.push_back(batch);
    index.push_back(loop.variable);
    shape.push_back(loop.end);
  }
  const Compute stage = reduction_stage(program, "failure", shape, Combine::Max, check.loops,
                                        {{index, check.failure}}, check.span);
  program.stages.emplace_back(stage);
  return {stage.result, batches, check};
}

}  // namespace

Program narrow_results(Program program, const Span& span) {
  for (TensorId& result : program.results) {
    const Tensor wide = program.tensors[result];
    if (wide.dtype != DType::Int64) continue;
    const Compute elements{.result = result, .axes = axis_variables(wide.shape.size())};
    const Expr value = program.load(result, elements.axes);
    program.checks.push_back({.loops = axis_loops(program, elements),
                              .failure = ne(narrow(DType::Int32, value), value),
                              .span = span});
    result = program.define(wide.name, DType::Int32, wide.shape, elements.axes, value, span);
  }
  return program;
}

std::vector<Failure> take_checks(Program& program, const Samples& samples) {
  std::vector<Failure> failures;
  for (const Check& check : std::exchange(program.checks, {})) {
    if (!is_false(check.failure)) failures.push_back(failure_of(program, samples, check));
  }
  return failures;
}

void fill_on_failure(Program& program, const std::vector<Failure>& failures,
                     const std::vector<BatchAxes>& batches) {
  for (std::size_t i = 0; i < program.results.size() && !failures.empty(); ++i) {
    const Tensor result = program.tensors[program.results[i]];
    const Exprs axes = axis_variables(result.shape.size());
    std::map<int, Expr> own;
    for (std::size_t k = 0; k < batches[i].size(); ++k) own[batches[i][k]] = axes[k];
    const Expr value = select(has_failed(program, failures, own), filler_of(result.dtype),
                              program.load(program.results[i], axes));
    program.results[i] = program.define(result.name, result.dtype, result.shape, axes, value, {});
  }
}

Expr has_failed(const Program& program, const std::vector<Failure>& failures,
                const std::map<int, Expr>& samples) {
  Exprs terms;
  for (const Failure& failure : failures) {
    Exprs index;
    for (const int batch : failure.batches)
      index.push_back(samples.contains(batch) ? samples.at(batch) : variable("sample"));
    Expr term = program.load(failure.tensor, index);
    for (std::size_t k = 0; k < index.size(); ++k) {
      if (samples.contains(failure.batches[k])) continue;
      term = reduce(Reduction::Max, index[k], 0, program.tensors[failure.tensor].shape[k],
                    boolean(true), term);
    }
    terms.push_back(term);
  }
  // In pairs, as an expression's depth is limited and the number of checks hardly is.
  for (std::size_t k = 0; k + 1 < terms.size(); k += 2) terms.push_back(terms[k] | terms[k + 1]);
  return terms.empty() ? boolean(false) : terms.back();
}

}  // namespace opwright::portable
