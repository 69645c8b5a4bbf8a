#include "portable/static_sizes.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "analysis/chains.h"
#include "ir/printer.h"
#include "ir/scan.h"
#include "portable/nest.h"
#include "portable/recompute.h"
#include "portable/size_bounds.h"
#include "transform/bodies.h"
#include "transform/gather_reads.h"

namespace opwright::portable {
namespace {

bool is_static(const Tensor& tensor, const Exprs& sizes) {
  return std::ranges::all_of(tensor.shape, [&](const Expr& size) { return is_size(size, sizes); });
}

std::ptrdiff_t count_dynamic(const Program& program, const Exprs& sizes) {
  return std::ranges::count_if(program.tensors,
                               [&](const Tensor& tensor) { return !is_static(tensor, sizes); });
}

void require_static(const Program& program, TensorId id, const Exprs& sizes, const Target& target,
                    const Span& span) {
  for (const Expr& size : program.tensors[id].shape) {
    if (is_size(size, sizes)) continue;
    throw Error(ErrorKind::Compile,
                fmt::format("`{}` cannot be lowered to {}: one of its sizes, {}, is not "
                            "known from the shapes of the arguments",
                            program.tensors[id].name, target.name(), to_string(program, size)),
                span);
  }
}

/// What a scan with no steps would need has no bearing on the result.
Program without_empty_scans(Program program) {
  for (Stage& stage : std::exchange(program.stages, {})) {
    const auto* scan = std::get_if<Scan>(&stage);
    if (scan == nullptr || as_integer(scan->count).value_or(1) > 0) {
      program.stages.push_back(std::move(stage));
      continue;
    }
    for (const Carry& carry : scan->carries) {
      Compute copy = copy_of(program, carry.initial, scan->span);
      copy.result = carry.last;
      program.stages.emplace_back(std::move(copy));
    }
  }
  return prune(std::move(program));
}

Histories unbounded_histories(const Program& program, const Exprs& sizes) {
  const SizeBounds bounds(program, sizes);
  const bool checks_indices = contains(program.checks, ErrorKind::Index, &Check::kind);
  Histories histories;
  for_each_of<Scan>(program.stages, [&](const Scan& scan, const Loops& steps) {
    for (const TensorId result : mapped(scan.carries, &Carry::last)) {
      const Exprs& shape = program.tensors[result].shape;
      for (std::size_t k = 0; k < shape.size(); ++k) {
        if (!is_size(shape[k], sizes) && !bounds.proved(shape[k], steps) &&
            !(checks_indices && bounds.likely(shape[k], false)))
          histories.try_emplace(result, k);
      }
    }
  });
  return histories;
}

/// Pads tensors to bounds on their sizes. It leaves a size that has none.
class Padder {
 public:
  Padder(const Program& original, const Exprs& sizes, const Target& target)
      : original_(original), sizes_(sizes), target_(target), bounds_(original, sizes) {}

  Program run() && {
    Scope scope;
    pad(program_.stages, scope);
    if (is_false(scope.overflows)) return std::move(program_);
    program_.checks.push_back(
        {.failure = scope.overflows,
         .message = fmt::format("as {}, this loop cannot take more steps than the axis that it "
                                "indexes has elements",
                                target_.name()),
         .span = guessed_at_});
    return prune(std::move(program_));
  }

 private:
  /// What is known in one list of stages.
  struct Scope {
    Loops steps;
    ExprMap<Expr> bounds;
    /// The tensors that have the shape of a carry, and of those, the ones on its chain.
    std::set<TensorId> settled;
    std::set<TensorId> chained;
    Expr overflows = boolean(false);
  };

  Expr bound_of(const Expr& size, Scope& scope, const Span& span) {
    if (is_size(size, sizes_)) return size;
    const Expr key = unclamped(size);
    if (const auto found = scope.bounds.find(key); found != scope.bounds.end())
      return found->second;
    Expr bound = bounds_.proved(size, scope.steps);
    if (!bound) {
      bound = bounds_.likely(size, false);
      if (!bound && target_.capacity == 0) bound = bounds_.likely(size, true);
      if (target_.capacity > 0) bound = maximum(bound ? bound : 0, target_.capacity);
      if (!bound) return size;
      scope.overflows = scope.overflows | lt(bound, size);
      if (!guessed_at_.source) guessed_at_ = span;
    }
    return scope.bounds[key] = simplify_(maximum(bound, 1));
  }

  void pad(TensorId tensor, Scope& scope, const Span& span) {
    if (scope.settled.contains(tensor)) return;
    Exprs shape = original_.tensors[tensor].shape;
    for (Expr& size : shape) size = bound_of(size, scope, span);
    program_.tensors[tensor].shape = std::move(shape);
  }

  /// Whether an index is within the sizes that are padded.
  Expr is_real(TensorId tensor, const Exprs& index) const {
    Expr all = boolean(true);
    for (std::size_t k = 0; k < index.size(); ++k) {
      const Expr& size = original_.tensors[tensor].shape[k];
      if (!is_size(size, sizes_)) all = all & lt(index[k], size);
    }
    return all;
  }

  void pad(Compute& stage, Scope& scope) {
    pad(stage.result, scope, stage.span);
    if (!scope.chained.contains(stage.result))
      stage.init =
          select(is_real(stage.result, stage.axes), stage.init, number(stage.init->type, 0));
    Expr runs = boolean(true);
    for (Loop& loop : stage.loops) {
      const auto found = scope.bounds.find(unclamped(loop.end));
      if (loop.begin == 0 && found != scope.bounds.end())
        runs = runs & lt(loop.variable, std::exchange(loop.end, found->second));
    }
    for (Update& update : stage.updates)
      update.guard = runs & is_real(stage.result, update.index) & update.guard;
  }

  /// Gives the start of the carry that says whether any step overflows, if one may.
  std::optional<Compute> pad(Scan& scan, Scope& scope) {
    for (const Carry& carry : scan.carries) pad(carry.last, scope, scan.span);
    Scope inner{joined({scope.steps, {scan.loop()}}), scope.bounds, {}, chained_tensors(scan)};
    for (const Carry& carry : scan.carries) {
      std::vector<TensorId> versions = chain_of(scan, carry);
      append(versions, {carry.previous, carry.next});
      for (const TensorId version : versions) {
        program_.tensors[version].shape = program_.tensors[carry.last].shape;
        inner.settled.insert(version);
      }
    }
    pad(scan.body, inner);
    if (is_false(inner.overflows)) return std::nullopt;
    const TensorId initial = program_.declare("overflows", DType::Bool, {});
    Carry& carry = scan.carries.emplace_back(declare_carry(program_, initial));
    Compute next = copy_of(program_, carry.previous, scan.span);
    next.init = next.init | inner.overflows;
    carry.next = next.result;
    scan.body.emplace_back(std::move(next));
    scope.overflows = scope.overflows | program_.load(carry.last, {});
    return Compute{.result = initial, .init = boolean(false), .span = scan.span};
  }

  void pad(std::vector<Stage>& stages, Scope& scope) {
    for (Stage& stage : std::exchange(stages, {})) {
      match(
          stage, [&](Compute& compute) { pad(compute, scope); },
          [&](Sort& sort) { require_static(original_, sort.keys, sizes_, target_, sort.span); },
          [](Extern&) {},
          [&](Scan& scan) {
            if (std::optional<Compute> start = pad(scan, scope)) stages.emplace_back(*start);
          });
      stages.push_back(std::move(stage));
    }
  }

  const Program& original_;
  Program program_ = original_;
  const Exprs& sizes_;
  const Target& target_;
  SizeBounds bounds_;
  Simplifier simplify_{Facts(original_)};
  Span guessed_at_;
};

void require_bounded_histories(const Program& program, const Exprs& sizes, const Target& target) {
  for_each_of<Scan>(program.stages, [&](const Scan& scan) {
    const auto is_unbounded = [&](const Carry& carry) {
      const Exprs& shape = program.tensors[carry.last].shape;
      for (std::size_t k = 0; k < shape.size(); ++k) {
        if (!is_size(shape[k], sizes) && is_history(program, scan, carry, k)) return true;
      }
      return false;
    };
    if (std::ranges::none_of(scan.carries, is_unbounded)) return;
    throw Error(ErrorKind::Compile,
                fmt::format("this loop cannot be lowered to {}: a value must be kept from each "
                            "step, as for a gradient, and the shapes do not bound their number; "
                            "write it as a `for` with a greatest count and a `break`",
                            target.name()),
                scan.span);
  });
}

}  // namespace

Program with_static_sizes(Program program, const Exprs& sizes, const Target& target) {
  if (has_scans(program)) {
    program = everywhere(std::move(program), without_empty_scans);
    // It only saves copies, so it must not cost a refusal.
    Program gathered = everywhere(program, gather_stale_reads);
    if (count_dynamic(gathered, sizes) == count_dynamic(program, sizes))
      program = std::move(gathered);
    Histories histories = unbounded_histories(program, sizes);
    program = recompute_histories(std::move(program), std::move(histories));
    program = Padder(program, sizes, target).run();
    require_bounded_histories(program, sizes, target);
  }
  for_each_stage(program.stages, [&](const Stage& stage, const Loops&) {
    for (const TensorId result : results_of(stage))
      require_static(program, result, sizes, target, span_of(stage));
  });
  for (const TensorId input : program.inputs) require_static(program, input, sizes, target, {});
  return program;
}

}  // namespace opwright::portable
