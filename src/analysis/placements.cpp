#include "analysis/placements.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "analysis/access.h"
#include "analysis/is_derivative.h"
#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// What a shard computes for a value, beside what the whole program does.
enum class Share : std::uint8_t {
  /// Both zero, which is `Whole` and `Partial` at once.
  Zero,
  /// The same.
  Whole,
  /// One term of it.
  Partial,
  /// Nothing is known.
  Unrelated,
};

bool is_whole(Share share) {
  return share == Share::Zero || share == Share::Whole;
}

/// Of the sum of two values, or of a choice between them that all shards make alike.
Share join(Share a, Share b) {
  if (a == Share::Zero) return b;
  return b == Share::Zero || a == b ? a : Share::Unrelated;
}

/// The `scale` of a size that is `scale * samples`.
std::optional<std::int64_t> scale_of(const Expr& size, const Expr& samples) {
  const auto [quotient, rest] = Polynomial::of(size).divide({{samples}, 1});
  const std::optional<std::int64_t> scale = quotient.as_constant();
  return scale > 0 && rest.as_constant() == 0 ? scale : std::nullopt;
}

/// What is known so far of a program.
struct Knowledge {
  const Program& program;
  Expr samples;
  IsDerivative is_derivative;
  /// Of its elements. Those of a split tensor are `Whole` to the sample that owns them.
  std::map<TensorId, Share> shares;
  std::map<TensorId, Placement> splits;
};

/// A place within some loops. A split loop is taken apart, as `scale * sample + offset`, so that a
/// value is the same on a shard if it no longer uses `sample` once it is simplified.
class Scope {
 public:
  Scope(const Knowledge& known, Facts facts, DType stored)
      : known_(known), simplify_(std::move(facts)), stored_(stored) {}

  /// Nothing, if shards would not run the same iterations between them as the whole program.
  std::optional<Scope> within(std::span<const Loop> loops) {
    if (loops.empty()) return *this;
    std::optional<Scope> inner = enter(loops.front());
    return inner ? inner->within(loops.subspan(1)) : std::nullopt;
  }

  bool has_sample() const { return static_cast<bool>(sample_); }
  Share share(const Expr& e) { return of_simple(simple(e)); }
  /// Whether a shard finds the element that the whole program finds at `index`.
  bool reaches(TensorId tensor, Exprs index) {
    for (Expr& position : index) position = simple(position);
    return reaches_simple(tensor, std::move(index));
  }

 private:
  Expr simple(const Expr& e) { return simplify_(rename_(e)); }

  std::optional<Scope> enter(const Loop& loop) {
    const Expr begin = simple(loop.begin);
    const Expr end = simple(loop.end);
    const Expr offset = variable(loop.variable->name);
    if (is_whole(of_simple(begin)) && is_whole(of_simple(end)))
      return nested({{offset, begin, end}}, loop.variable, offset, sample_);
    const std::optional<std::int64_t> scale = scale_of(end, known_.samples);
    if (begin != 0 || !scale || has_sample()) return std::nullopt;
    const Expr sample = variable("sample");
    return nested({{sample, 0, known_.samples}, {offset, 0, *scale}}, loop.variable,
                  sample * *scale + offset, sample);
  }

  Scope nested(const Loops& loops, const Expr& from, const Expr& to, const Expr& sample) const {
    Scope inner(known_, simplify_.facts().within(loops), stored_);
    inner.sample_ = sample;
    inner.renamed_ = renamed_;
    inner.renamed_[from] = to;
    for (const auto& [variable, value] : inner.renamed_) inner.rename_.add(variable, value);
    return inner;
  }

  bool reaches_simple(TensorId tensor, Exprs index) {
    if (const auto split = known_.splits.find(tensor); split != known_.splits.end()) {
      if (!has_sample()) return false;
      const auto [kind, axis, scale] = split->second;
      index[axis] = simplify_(index[axis] - sample_ * scale);
      if (!simplify_.facts().proves(inside(index[axis], scale))) return false;
    }
    return are_whole(index);
  }

  bool are_whole(const Exprs& values) {
    return std::ranges::all_of(values, [&](const Expr& e) { return is_whole(of_simple(e)); });
  }

  Share of_simple(const Expr& e) {
    if (const auto found = shares_.find(e); found != shares_.end()) return found->second;
    const Share share = derive(e);
    return shares_[e] = share;
  }

  Share derive(const Expr& e) {
    switch (e->op) {
      case Op::Constant: return is_constant(e, 0) ? Share::Zero : Share::Whole;
      case Op::Variable:
        return e == sample_ || e == known_.samples ? Share::Unrelated : Share::Whole;
      case Op::Load: return of_load(e);
      case Op::Reduce: return of_reduction(e);
      case Op::StraightThrough:
      case Op::StopGradient:
      case Op::Neg: return of_simple(e[0]);
      case Op::Add:
      case Op::Sub: return join(of_simple(e[0]), of_simple(e[1]));
      case Op::Select:
        return are_whole({e[0]}) ? join(of_simple(e[1]), of_simple(e[2])) : Share::Unrelated;
      default: break;
    }
    if (are_whole(e->args)) return Share::Whole;
    return is_linear(e) ? Share::Partial : Share::Unrelated;
  }

  /// Integers wrap as they are stored, so their terms add up only in the dtype that they have.
  Share of_load(const Expr& e) {
    if (!reaches_simple(e->tensor, e->args)) return Share::Unrelated;
    const Share share = known_.shares.at(e->tensor);
    const DType dtype = known_.program.tensors[e->tensor].dtype;
    return share != Share::Partial || is_float(dtype) || dtype == stored_ ? share
                                                                          : Share::Unrelated;
  }

  Share of_reduction(const Expr& e) {
    std::optional<Scope> inner = enter({e[0], e[1], e[2]});
    if (!inner || !is_whole(inner->share(e[3]))) return Share::Unrelated;
    const Share body = inner->share(e[4]);
    const bool is_sum = e->reduction == Reduction::Sum && e->type != DType::Bool;
    if (inner->has_sample() != has_sample())
      return is_sum && is_whole(body) ? Share::Partial : Share::Unrelated;
    if (is_sum) return body;
    return is_whole(body) ? Share::Whole : Share::Unrelated;
  }

  /// Whether `e` rounds or scales a partial sum. Scaling its terms one by one is a regrouping,
  /// which may make `inf - inf` of what the source writes, and so is left to derivatives.
  bool is_linear(const Expr& e) {
    const auto scales = [&](const Expr& sum, const Expr& factor) {
      const bool is_ordinary = factor->op == Op::Constant && std::isnormal(factor->value.real);
      return of_simple(sum) == Share::Partial && are_whole({factor}) &&
             (is_ordinary || known_.is_derivative(sum));
    };
    if (!is_float(e->type)) return false;
    switch (e->op) {
      case Op::Cast:
      case Op::Narrow: return is_float(e[0]->type) && of_simple(e[0]) == Share::Partial;
      case Op::Mul: return scales(e[0], e[1]) || scales(e[1], e[0]);
      case Op::Div:
      case Op::Scale: return scales(e[0], e[1]);
      default: return false;
    }
  }

  const Knowledge& known_;
  Simplifier simplify_;
  /// The dtype of the tensor that the values are for.
  DType stored_;
  Expr sample_;
  ExprMap<Expr> renamed_;
  Substitution rename_;
  ExprMap<Share> shares_;
};

class Prover {
 public:
  Prover(const Program& program, const Expr& samples)
      : program_(program), facts_(program), known_{program, samples, IsDerivative(program)} {}

  std::optional<Placements> run() {
    std::vector<TensorId> given = tables_of(program_);
    append(given, program_.inputs);
    if (!std::ranges::all_of(given, std::bind_front(&Prover::place, this))) return std::nullopt;
    if (!follow(program_.stages)) return std::nullopt;
    Placements placements;
    for (const Check& check : program_.checks) {
      if (!follow(check, placements)) return std::nullopt;
    }
    for (const TensorId input : program_.inputs) placements.inputs.push_back(placement_of(input));
    for (const TensorId id : program_.results) placements.results.push_back(placement_of(id));
    return placements;
  }

 private:
  Scope outermost(DType stored = DType::Bool) const { return {known_, facts_, stored}; }

  /// Finds a tensor's split axis, if it has one. False if its shape allows for neither.
  bool place(TensorId tensor) {
    known_.shares[tensor] = Share::Whole;
    known_.splits.erase(tensor);
    const Exprs& shape = program_.tensors[tensor].shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (is_whole(outermost().share(shape[axis]))) continue;
      const std::optional<std::int64_t> scale =
          scale_of(Simplifier(facts_)(shape[axis]), known_.samples);
      if (!scale || known_.splits.contains(tensor)) return false;
      known_.splits[tensor] = {Placement::Kind::Split, axis, *scale};
    }
    return true;
  }

  Placement placement_of(TensorId tensor) const {
    if (known_.splits.contains(tensor)) return known_.splits.at(tensor);
    const bool is_partial = known_.shares.at(tensor) == Share::Partial;
    return {is_partial ? Placement::Kind::Partial : Placement::Kind::Replicated};
  }

  bool follow(const std::vector<Stage>& stages) {
    return std::ranges::all_of(stages, [&](const Stage& stage) {
      return std::ranges::all_of(results_of(stage), std::bind_front(&Prover::place, this)) &&
             match(
                 stage, [&](const Compute& compute) { return follow(compute); },
                 [&](const Sort& sort) { return follow(sort); },
                 [&](const Scan& scan) { return follow(scan); },
                 // A callee may do anything with the size of what it is given.
                 [](const Extern&) { return false; });
    });
  }

  /// A shard skips the steps that its own rows do not need, so the limit does not matter.
  bool follow(const Scan& scan) {
    std::map<TensorId, Share>& shares = known_.shares;
    for (const Carry& carry : scan.carries) {
      if (!place(carry.previous)) return false;
      shares[carry.previous] = shares.at(carry.initial);
    }
    for (bool changed = true; std::exchange(changed, false);) {
      if (!follow(scan.body)) return false;
      for (const Carry& carry : scan.carries) {
        const Share share = shares[carry.last] = join(shares[carry.previous], shares[carry.next]);
        if (share == Share::Unrelated) return false;
        changed |= std::exchange(shares[carry.previous], share) != share;
      }
    }
    return is_whole(outermost().share(scan.count));
  }

  bool follow(const Compute& stage) {
    const DType dtype = program_.tensors[stage.result].dtype;
    std::optional<Scope> element = outermost(dtype).within(axis_loops(program_, stage));
    if (!element) return false;
    Share share = element->share(stage.init);
    std::optional<Scope> iteration = outermost(dtype).within(stage.loops);
    if (!iteration) return false;
    for (const Update& update : stage.updates)
      share = join(share, share_of(stage, update, *iteration));
    known_.shares[stage.result] = share;
    if (share != Share::Partial) return share != Share::Unrelated;
    const bool is_linear =
        stage.is_pointwise() || stage.combine == Combine::Add || stage.combine == Combine::Assign;
    return is_linear && !known_.splits.contains(stage.result) && dtype != DType::Bool;
  }

  Share share_of(const Compute& stage, const Update& update, Scope& scope) const {
    if (!scope.reaches(stage.result, update.index) || !is_whole(scope.share(update.guard)))
      return Share::Unrelated;
    const Share value = scope.share(update.value);
    if (!scope.has_sample() || known_.splits.contains(stage.result)) return value;
    return stage.combine == Combine::Add && is_whole(value) ? Share::Partial : Share::Unrelated;
  }

  bool follow(const Sort& sort) const {
    const Placement keys = placement_of(sort.keys);
    const auto last = std::ssize(program_.tensors[sort.keys].shape) - 1;
    return keys == placement_of(sort.result) && keys.kind != Placement::Kind::Partial &&
           (keys.kind != Placement::Kind::Split || keys.axis != last);
  }

  bool follow(const Check& check, Placements& placements) const {
    if (check.loops.empty() && !check.failure->reads_memory &&
        check.failure->variables == known_.samples->variables) {
      placements.size_failures.push_back(check.failure);
      return true;
    }
    const Check simple = simplify(program_, check);
    if (is_false(simple.failure)) return true;
    std::optional<Scope> scope = outermost().within(simple.loops);
    if (!scope || !is_whole(scope->share(simple.failure))) return false;
    placements.checks_shards |=
        std::ranges::any_of(tensors_read(expressions_of(simple)),
                            [&](TensorId t) { return known_.splits.contains(t); });
    return true;
  }

  const Program& program_;
  Facts facts_;
  Knowledge known_;
};

}  // namespace

std::optional<Placements> prove_placements(Program program, const Expr& samples) {
  // A rule's stages are part of a derivative, which is a program of its own.
  program.gradient_rules.clear();
  program = prune(std::move(program));
  return Prover(program, samples).run();
}

}  // namespace opwright
