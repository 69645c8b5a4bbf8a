#include "transform/absorb_copies.h"

#include <algorithm>

#include "analysis/access.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// Whether a term that is put in the stage's `init` is added to the finished sum, as it was.
bool adds_to_start_once(const Program& program, const Compute& sum) {
  return !is_float(sum.init->type) ||
         (is_constant(sum.init, 0) && (is_gather(program, sum) || is_collision_free(program, sum)));
}

/// The stage that makes `copy` at once, where `copy` is `load`, plus `term` if there is one.
std::optional<Compute> absorb(const Program& program, const Compute& copy, const Expr& load,
                              const Expr& term) {
  if (load->op != Op::Load || !std::ranges::is_permutation(load->args, copy.axes))
    return std::nullopt;
  const Compute* source = program.compute_of(load->tensor);
  const Tensor& from = program.tensors[load->tensor];
  const Tensor& to = program.tensors[copy.result];
  if (source == nullptr || from.dtype != to.dtype || count_readers(program, load->tensor) != 1) {
    return std::nullopt;
  }
  if (term &&
      (source->is_pointwise() || source->combine != Combine::Add ||
       !adds_to_start_once(program, *source) || contains(tensors_read({term}), load->tensor))) {
    return std::nullopt;
  }

  Compute merged = *source;
  merged.result = copy.result;
  merged.axes = copy.axes;
  merged.init = Substitution(source->axes, load->args)(source->init);
  if (term) merged.init = combined(Combine::Add, merged.init, term);
  for (std::size_t axis = 0; axis < copy.axes.size(); ++axis) {
    const auto origin = index_of(load->args, copy.axes[axis]);
    if (from.shape[origin] != to.shape[axis]) return std::nullopt;
    for (std::size_t u = 0; u < merged.updates.size(); ++u) {
      merged.updates[u].index[axis] = source->updates[u].index[origin];
    }
  }
  return merged;
}

/// Makes a temporary of which a result is a plain copy in that result's place, for all its readers.
bool adopt_original(Program& program, std::size_t position) {
  if (!std::holds_alternative<Compute>(program.stages[position])) return false;
  const Compute copy = std::get<Compute>(program.stages[position]);
  const Expr& load = copy.init;
  if (!copy.is_pointwise() || load->op != Op::Load || load->args != copy.axes ||
      program.is_result(load->tensor))
    return false;
  const Stage* source = program.stage_of(load->tensor);
  const Tensor& from = program.tensors[load->tensor];
  const Tensor& to = program.tensors[copy.result];
  if (source == nullptr || from.dtype != to.dtype || from.shape != to.shape) return false;
  Stage& renamed = program.stages[source - program.stages.data()];
  renamed = rename(std::move(renamed), {{load->tensor, copy.result}});
  program.stages.erase(program.stages.begin() + static_cast<std::ptrdiff_t>(position));
  program = redirect(std::move(program), {{load->tensor, copy.result}});
  return true;
}

}  // namespace

Program absorb_copies(Program program) {
  for (std::size_t i = 0; i < program.stages.size();) {
    if (!adopt_original(program, i)) ++i;
  }
  for (Compute& stage : computes_of(program)) {
    if (!stage.is_pointwise()) continue;
    const Expr value = stage.init;
    std::optional<Compute> merged = absorb(program, stage, value, {});
    if (!merged && value->op == Op::Add) merged = absorb(program, stage, value[0], value[1]);
    if (!merged && value->op == Op::Add) merged = absorb(program, stage, value[1], value[0]);
    if (merged) stage = std::move(*merged);
  }
  return prune(std::move(program));
}

}  // namespace opwright
