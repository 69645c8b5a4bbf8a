#include "transform/share_stages.h"

#include <algorithm>
#include <map>

#include "ir/traverse.h"

namespace opwright {
namespace {

/// The same for stages that differ only in their variables, for which `standard` ones stand.
Fingerprint fingerprint_of(const Compute& stage, Exprs& standard) {
  const Exprs variables = variables_of(stage.loops);
  while (standard.size() < std::max(stage.axes.size(), variables.size()))
    standard.push_back(variable("standard"));
  Substitution in_init(stage.axes, std::span(standard).first(stage.axes.size()));
  Substitution in_loops(variables, std::span(standard).first(variables.size()));
  Fingerprint key = in_init(stage.init)->fingerprint;
  for (const std::size_t count : {static_cast<std::size_t>(stage.combine), stage.axes.size(),
                                  stage.loops.size(), stage.updates.size()}) {
    key.absorb(count);
  }
  for (const Expr& e : in_loops(update_expressions(stage))) key.absorb(e->fingerprint);
  return key;
}

Fingerprint fingerprint_of(const Program& program, const Stage& stage, Exprs& standard) {
  Fingerprint key = match(
      stage, [&](const Compute& compute) { return fingerprint_of(compute, standard); },
      [](const Sort& sort) { return boolean(sort.descending)->fingerprint; },
      // No two calls are alike, as a callee may be noisy.
      [](const Extern& call) { return Expr(call.results.front())->fingerprint; },
      [](const Scan& scan) { return Expr(scan.carries.front().last)->fingerprint; });
  key.absorb(stage.index());
  for (const TensorId operand : whole_operands_of(stage)) key.absorb(operand);
  for (const TensorId result : results_of(stage)) {
    key.absorb(static_cast<std::size_t>(program.tensors[result].dtype));
    for (const Expr& size : program.tensors[result].shape) key.absorb(size->fingerprint);
  }
  return key;
}

}  // namespace

Program share_stages(Program program) {
  Redirects redirects;
  std::map<Fingerprint, const Stage*> firsts;
  Exprs standard;
  for (Stage& stage : program.stages) {
    stage = redirect(std::move(stage), redirects);
    const std::vector<TensorId> results = results_of(stage);
    // A rule's copies mark a call's boundary, and are alike on purpose.
    if (std::ranges::any_of(results, [&](TensorId t) { return belongs_to_rule(program, t); }))
      continue;
    const auto [first, is_new] =
        firsts.try_emplace(fingerprint_of(program, stage, standard), &stage);
    for (std::size_t i = 0; !is_new && i < results.size(); ++i) {
      if (!program.is_result(results[i])) redirects[results[i]] = results_of(*first->second)[i];
    }
  }
  return prune(redirect(std::move(program), redirects));
}

}  // namespace opwright
