#include "transform/share_stages.h"

#include <algorithm>
#include <map>

#include "ir/traverse.h"

namespace opwright {
namespace {

/// The same for stages that differ only in their variables, for which `standard` ones stand.
Fingerprint fingerprint_of(const Program& program, const Stage& stage, Exprs& standard) {
  const Exprs variables = variables_of(stage.loops);
  while (standard.size() < std::max(stage.axes.size(), variables.size()))
    standard.push_back(variable("standard"));
  Substitution in_init(stage.axes, std::span(standard).first(stage.axes.size()));
  Substitution in_loops(variables, std::span(standard).first(variables.size()));
  const Tensor& tensor = program.tensors[stage.result];
  Fingerprint key = in_init(stage.init)->fingerprint;
  for (const std::size_t count :
       {static_cast<std::size_t>(tensor.dtype), static_cast<std::size_t>(stage.combine),
        stage.axes.size(), stage.loops.size(), stage.updates.size()}) {
    key.absorb(count);
  }
  Stage updates = stage;
  updates.init = 0;
  for (const Expr& e : in_loops(expressions_of(updates))) key.absorb(e->fingerprint);
  for (const Expr& size : tensor.shape) key.absorb(size->fingerprint);
  return key;
}

}  // namespace

Program share_stages(Program program) {
  // A rule's copies mark a call's boundary, and are alike on purpose.
  if (!program.gradient_rules.empty()) return program;
  std::map<TensorId, TensorId> replacements;
  const auto redirect = [&](const Expr& e) {
    const auto found = replacements.find(e->tensor);
    if (found == replacements.end()) return e;
    return e->op == Op::Order ? order(found->second, e->descending, e->args)
                              : program.load(found->second, e->args);
  };
  Rewriter rewrite(redirect);
  std::map<Fingerprint, TensorId> firsts;
  Exprs standard;
  for (Stage& stage : program.stages) {
    stage = map_expressions(std::move(stage), std::ref(rewrite));
    const auto [first, is_new] =
        firsts.try_emplace(fingerprint_of(program, stage, standard), stage.result);
    if (!is_new && !program.is_result(stage.result)) replacements[stage.result] = first->second;
  }
  return prune(map_expressions(program, std::ref(rewrite)));
}

}  // namespace opwright
