#include <algorithm>
#include <ranges>
#include <utility>

#include "analysis/chains.h"
#include "analysis/hook_calls.h"
#include "analysis/variables.h"
#include "autodiff/checkpoints.h"
#include "autodiff/reverse.h"
#include "ir/scan.h"
#include "transform/gather_reads.h"
#include "transform/history.h"

namespace opwright {
namespace {

std::set<TensorId> united(std::set<TensorId> a, const std::set<TensorId>& b) {
  a.insert(b.begin(), b.end());
  return a;
}

/// What a step reads of a table is saved, and never the table.
Program with_gathered_reads(Program body, const std::set<TensorId>& overwritten) {
  if (overwritten.empty()) return body;
  rewrite_each<Compute>(body,
                        [&](Compute& stage) { stage = gather_loads(body, stage, overwritten); });
  return prune(std::move(body));
}

/// What gradient rules compute from their cotangents. A higher order copies these stages, so no
/// history can stand for them.
std::set<TensorId> rule_tensors(const Program& body) {
  std::set<TensorId> tensors;
  for (const GradientRule& rule : body.gradient_rules)
    tensors.insert(rule.cotangents.begin(), rule.cotangents.end());
  const auto is_of_rule = [&](TensorId tensor) { return tensors.contains(tensor); };
  for (const Stage& stage : body.stages) {
    if (std::ranges::none_of(tensors_read(body, stage), is_of_rule)) continue;
    for (const TensorId result : results_of(stage)) tensors.insert(result);
  }
  return tensors;
}

/// Makes the adjoint of one scan, and gives the scan the histories that this needs.
///
/// The reversed body is the adjoint of the body, with what that needs of the body itself. Of this,
/// the state, costly stages and whatever reads a table come from histories, and the rest is
/// rematerialised.
class ScanReversal {
 public:
  ScanReversal(Linearisation& outer, Scan& scan)
      : outer_(outer), program_(outer.program), scan_(scan), inner_(linearised_body()) {}

  ScanAdjoint run() && {
    Program forward = inner_.program;
    transpose();
    Program backward = prune(inner_.program);
    forward.tensors = inner_.program.tensors;
    forward.gradient_rules = inner_.program.gradient_rules;
    set_body(program_, scan_, std::move(forward));

    // Whether a row is below its limit is the same for the last limit, which needs no history.
    const Carry* limit = carry_of(scan_, scan_.limit);
    Scan& reversed = adjoint_.scan;
    reversed.limit = limit != nullptr ? limit->last : scan_.limit;
    if (limit != nullptr)
      backward = redirect(std::move(backward), {{limit->previous, limit->last}});
    restore_from_histories(backward);
    reversed.step = scan_.step;
    reversed.count = scan_.count;
    reversed.reversed = !scan_.reversed;
    reversed.body = prune(std::move(backward)).stages;
    reversed.span = scan_.span;
    reversed.reason = scan_.reason;
    reversed.cause = scan_.cause;
    Redirects copies;
    reversed = std::get<Scan>(duplicate(program_, reversed, copies));
    return std::move(adjoint_);
  }

 private:
  Linearisation linearised_body() const {
    Program body = body_of(program_, scan_);
    const auto sources =
        filtered(body.inputs, [&](TensorId t) { return outer_.activity.of_tensor(t); });
    return {std::move(body), sources, chained_tensors(scan_), outer_.overwritten};
  }

  /// The carries whose steps assign parts that nothing else does, of a tensor that starts as
  /// constant.
  std::set<TensorId> streamed_outputs() const {
    std::set<TensorId> streamed;
    for (const Carry& carry : scan_.carries) {
      const std::vector<const Compute*> writers = writers_of(program_, scan_, carry);
      if (writers.size() == 1 && !outer_.activity.of_tensor(carry.initial) &&
          is_streamed(program_, scan_, *writers[0]))
        streamed.insert(carry.next);
    }
    return streamed;
  }

  /// A carry's adjoint goes from its `next` to its `previous`. That of an outer tensor only grows.
  void transpose() {
    Program& body = inner_.program;
    Redirects starts;
    for (const TensorId source : inner_.sources) {
      const Tensor primal = body.tensors[source];
      const auto declare = [&] {
        return body.declare("d_" + primal.name, widened(primal.dtype), primal.shape);
      };
      const Carry added =
          adjoint_.scan.carries.emplace_back(Carry{.previous = declare(), .last = declare()});
      const Carry* carry = carry_of(scan_, source);
      starts[carry != nullptr ? carry->next : source] = added.previous;
      adjoint_.takes.push_back(carry != nullptr ? carry->last : source);
      adjoint_.gives.push_back(carry != nullptr ? carry->initial : source);
    }
    const std::vector<TensorId> adjoints = transpose_body(inner_, starts, streamed_outputs());
    body.results.clear();
    for (Carry& carry : adjoint_.scan.carries) {
      carry.next = adjoints[body.results.size()];
      if (body.stage_of(carry.next) == nullptr || body.is_result(carry.next)) {
        const Compute copy = copy_of(body, carry.next, scan_.span);
        body.stages.emplace_back(copy);
        carry.next = copy.result;
      }
      body.results.push_back(carry.next);
    }
  }

  bool must_save(const Program& backward, const Stage& stage) const {
    const auto is_gone = [&](TensorId tensor) { return inner_.overwritten.contains(tensor); };
    const auto* compute = std::get_if<Compute>(&stage);
    return calls_hooks(backward, stage) ||
           std::ranges::any_of(tensors_read(backward, stage), is_gone) ||
           (compute != nullptr && is_costly(*compute) &&
            is_invariant(scan_, backward.tensors[compute->result].shape));
  }

  /// It removes their stages.
  std::vector<TensorId> choose_saved(Program& backward) const {
    std::set<TensorId> needed(backward.results.begin(), backward.results.end());
    const auto need = [&](const std::vector<TensorId>& more) {
      needed.insert(more.begin(), more.end());
    };
    for (const GradientRule& rule : backward.gradient_rules) need(rule.tensors());
    const auto is_needed = [&](TensorId tensor) { return needed.contains(tensor); };
    std::vector<TensorId> saved;
    const std::set<TensorId> of_rules = rule_tensors(backward);
    const std::vector<Stage> stages = backward.stages;
    for (const Stage& stage : std::views::reverse(stages)) {
      if (std::ranges::none_of(tensors_defined(stage), is_needed)) continue;
      if (!is_primal(stage) || of_rules.contains(results_of(stage).front()) ||
          !must_save(backward, stage)) {
        need(tensors_read(backward, stage));
        continue;
      }
      backward.erase_stage_of(results_of(stage).front());
      for (const TensorId result : results_of(stage)) {
        if (!is_needed(result)) continue;
        saved.push_back(result);
        need(tensors_read(backward.tensors[result].shape));
      }
    }
    for (const Carry& carry : scan_.carries) {
      if (is_needed(carry.previous)) saved.push_back(carry.previous);
    }
    return saved;
  }

  bool is_primal(const Stage& stage) const {
    return stage_in(scan_.body, results_of(stage).front()) != nullptr;
  }

  void restore_from_histories(Program& backward) {
    const std::vector<TensorId> saved = choose_saved(backward);
    Exprs sizes;
    for (const TensorId tensor : saved) sizes = joined({sizes, program_.tensors[tensor].shape});
    const Exprs bounds = measure(program_, scan_, sizes);
    for (auto bound = bounds.begin(); const TensorId tensor : saved) {
      const Exprs axes = axis_variables(program_.tensors[tensor].shape.size());
      const TensorId history =
          add_history(program_, scan_, tensor, {bound, bound + std::ssize(axes)});
      bound += std::ssize(axes);
      backward.stages.emplace_back(
          Compute{.result = tensor,
                  .axes = axes,
                  .init = program_.load(history, joined({{scan_.step}, axes})),
                  .span = scan_.span});
    }
    backward.tensors = program_.tensors;
  }

  Linearisation& outer_;
  Program& program_;
  Scan& scan_;
  Linearisation inner_;
  ScanAdjoint adjoint_;
};

}  // namespace

bool is_costly(const Compute& stage) {
  if (stage.is_pointwise()) return stage.init->has_reduce;
  // Who assigned last is found from indices alone, and then never has to exist whole.
  return stage.combine != Combine::Assign ||
         std::ranges::any_of(stage.updates, [](const Update& u) { return u.value->reads_memory; });
}

Linearisation::Linearisation(Program primal, std::span<const TensorId> inputs)
    : Linearisation(add_checkpoints(std::move(primal)), inputs, {}, {}) {}

Linearisation::Linearisation(Program body, std::span<const TensorId> inputs, std::set<TensorId> own,
                             const std::set<TensorId>& outer)
    : chained(std::move(own)),
      overwritten(united(chained, outer)),
      program(with_gathered_reads(std::move(body), overwritten)),
      sources(inputs.begin(), inputs.end()),
      activity(program, sources),
      winners(find_winners(program, activity, chained)) {
  rewrite_each<Scan>(program, [&](Scan& scan) {
    const std::vector<TensorId> results = results_of(scan);
    if (std::ranges::none_of(results, [&](TensorId result) { return activity.of_tensor(result); }))
      return;
    const ScanAdjoint adjoint = ScanReversal(*this, scan).run();
    for (const TensorId result : results) scans[result] = adjoint;
  });
}

}  // namespace opwright
