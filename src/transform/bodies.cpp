#include "transform/bodies.h"

#include <algorithm>
#include <set>

#include "analysis/chains.h"
#include "analysis/is_derivative.h"
#include "ir/scan.h"

namespace opwright {
namespace {

/// The body, whose inputs say whether they depend on a tangent or a cotangent.
Program marked_body(const Program& program, const IsDerivative& is_derivative, const Scan& scan) {
  Program body = body_of(program, scan);
  for (const TensorId input : body.inputs)
    body.tensors[input].is_derivative = is_derivative(body.load(input, {}));
  return body;
}

/// To the pass, the results of the `hidden` stages are inputs, and what they read are results.
Program apply_without(Program body, const std::set<TensorId>& hidden, const ProgramPass& pass) {
  const IsDerivative is_derivative(body);
  const std::vector<TensorId> results = body.results;
  const auto is_shown = [&](const Stage& stage) {
    const auto* compute = std::get_if<Compute>(&stage);
    return compute == nullptr || !hidden.contains(compute->result);
  };
  const auto tail = std::ranges::stable_partition(body.stages, is_shown);
  const std::vector<Stage> aside(tail.begin(), tail.end());
  body.stages.erase(tail.begin(), tail.end());

  std::set<TensorId> needed(results.begin(), results.end());
  for (const Stage& stage : aside) {
    const TensorId result = body.inputs.emplace_back(results_of(stage).front());
    body.tensors[result].is_derivative = is_derivative(body.load(result, {}));
    for (const TensorId operand : tensors_read(body, stage)) needed.insert(operand);
  }
  std::erase_if(needed, [&](TensorId tensor) { return body.stage_of(tensor) == nullptr; });
  body.results = {needed.begin(), needed.end()};

  body = pass(std::move(body));
  append(body.stages, aside);
  body.results = results;
  return prune(std::move(body));
}

Program apply_within(Program program, bool hides_chains, const ProgramPass& pass) {
  if (!has_scans(program)) return program;
  const IsDerivative is_derivative(program);
  rewrite_each<Scan>(program, [&](Scan& scan) {
    Program body = apply_within(marked_body(program, is_derivative, scan), hides_chains, pass);
    set_body(program, scan,
             hides_chains ? apply_without(std::move(body), chained_tensors(scan), pass)
                          : pass(std::move(body)));
  });
  return prune(std::move(program));
}

}  // namespace

Program everywhere(Program program, const ProgramPass& pass) {
  return pass(apply_within(std::move(program), false, pass));
}

Program everywhere_but_on_chains(Program program, const ProgramPass& pass) {
  return pass(apply_within(std::move(program), true, pass));
}

}  // namespace opwright
