#include "analysis/magnitudes.h"

#include <algorithm>
#include <cmath>

#include "analysis/access.h"
#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

constexpr double kOverflow = 0x1p63;
/// Leaves room for the rounding of a magnitude.
constexpr double kBelowOverflow = 0x1.8p62;
/// Passes add up and scale what is there, which this leaves room for.
constexpr double kModest = 0x1p56;
constexpr std::int64_t kMostSteps = std::int64_t{1} << 50;

/// A bound, no less than 1, on an integer's absolute value as it would be without wrapping.
struct Magnitude {
  /// In float64, of the symbols.
  Expr value = number(DType::Float64, 1);
  /// The most that `value` can be.
  double worst = 1;
};

Magnitude operator+(const Magnitude& a, const Magnitude& b) {
  return {a.value + b.value, a.worst + b.worst};
}

Magnitude operator*(const Magnitude& a, const Magnitude& b) {
  return {a.value * b.value, a.worst * b.worst};
}

Magnitude larger(const Magnitude& a, const Magnitude& b) {
  if (a.worst == 1 || a.value == b.value) return b;
  return b.worst == 1 ? a : Magnitude{maximum(a.value, b.value), std::max(a.worst, b.worst)};
}

Magnitude exactly(const Expr& e, double worst) {
  return {maximum(make(Op::Abs, {cast(DType::Float64, e)}), number(DType::Float64, 1)),
          std::max(worst, 1.0)};
}

bool may_overflow(const Expr& e) {
  return e->type == DType::Int64 && (e->op == Op::Add || e->op == Op::Sub || e->op == Op::Mul);
}

class Magnitudes {
 public:
  Magnitudes(const Program& program, const Specialisation& sizes, double limit)
      : program_(program), sizes_(sizes), limit_(limit) {}

  /// Notes the bounds of the variables of `loops`, and of the reductions among `nodes`.
  void bind(const Loops& loops, const Exprs& nodes) {
    // The steps of a `while` are counted one by one, so they stay far from its count.
    for (const Loop& loop : loops)
      bound(loop.variable, loop.begin, loop.end == kEndless ? kMostSteps : loop.end);
    for (const Expr& e : nodes) {
      if (e->op == Op::Reduce) bound(e[0], e[1], e[2]);
    }
  }

  /// Of the sums and products that may overflow. One bounds those that it is made of.
  Magnitude largest(const Exprs& nodes) {
    ExprSet covered;
    for (const Expr& e : nodes) {
      if (may_overflow(e)) covered.insert(e->args.begin(), e->args.end());
    }
    Magnitude all;
    ExprSet counted;
    for (const Expr& e : nodes) {
      if (!may_overflow(e) || covered.contains(e)) continue;
      const Magnitude one = of(e);
      if (one.worst >= kOverflow && counted.insert(one.value).second) all = larger(all, one);
    }
    return all;
  }

  Magnitude of(const Expr& e) {
    if (e->type != DType::Int64 || (e->op == Op::Cast && e[0]->type == DType::Bool)) return {};
    if (const auto [entry, is_new] = done_.try_emplace(e); !is_new) return entry->second;
    return done_[e] = derive(e);
  }

  /// Takes a function of the symbols at its value, which is tighter than a bound from its parts.
  void measure(const Expr& e) { done_[e] = exactly(e, limit_); }

  bool has_met_data() const { return has_met_data_; }

 private:
  void bound(const Expr& variable, const Expr& begin, const Expr& end) {
    append(bounds_[variable], {begin, end});
  }

  Magnitude of_data() {
    has_met_data_ = true;
    return {};
  }

  Magnitude of_any(std::span<const Expr> choices) {
    Magnitude all;
    for (const Expr& e : choices) all = larger(all, of(e));
    return all;
  }

  Magnitude derive(const Expr& e) {
    switch (e->op) {
      case Op::Constant: return exactly(e, std::abs(static_cast<double>(e->value.integer)));
      case Op::Variable:
        if (sizes_.knows(e)) return exactly(e, limit_);
        return bounds_.contains(e) ? of_any(bounds_[e]) : of_data();
      case Op::Load: return larger(of_data(), of_tensor(e->tensor));
      case Op::Reduce: return of_reduction(e);
      case Op::Add:
      case Op::Sub: return of(e[0]) + of(e[1]);
      case Op::Mul: return of(e[0]) * of(e[1]);
      case Op::Neg:
      case Op::Abs:
      case Op::StopGradient:
      case Op::FloorDiv: return of(e[0]);
      case Op::Mod: return of(e[1]);
      case Op::Min:
      case Op::Max:
      case Op::Select: return of_any(e->args);
      // This is trusted only if it becomes a constant.
      default: return sizes_.knows(e) ? exactly(e, limit_) : of_data();
    }
  }

  Magnitude of_tensor(TensorId tensor) {
    const Stage* stage = program_.stage_of(tensor);
    if (stage == nullptr) return {};
    const auto of_values = [&](const Compute& compute) {
      Magnitude all = of(compute.init);
      for (const Update& update : compute.updates) all = all + of(update.value);
      return all;
    };
    // Like data, a position in a row is never trusted, nor is what a callee or a scan gives.
    return match(
        *stage, of_values, [](const Sort&) { return Magnitude{}; },
        [](const Extern&) { return Magnitude{}; }, [](const Scan&) { return Magnitude{}; });
  }

  Magnitude of_reduction(const Expr& e) {
    const Magnitude count = of(e[1]) + of(e[2]);
    const Magnitude body = of(e[4]);
    switch (e->reduction) {
      case Reduction::Sum: return count * body;
      case Reduction::Product:
        return {make(Op::Pow, {body.value, count.value}), std::pow(body.worst, count.worst)};
      default: return larger(count, body);
    }
  }

  const Program& program_;
  const Specialisation& sizes_;
  double limit_;
  ExprMap<Exprs> bounds_;
  ExprMap<Magnitude> done_;
  bool has_met_data_ = false;
};

}  // namespace

Expr modest_arithmetic(const Program& program, const Specialisation& sizes, std::int64_t limit) {
  Magnitudes magnitudes(program, sizes, static_cast<double>(limit));
  Exprs roots = sizes.conditions();
  for (const Tensor& tensor : program.tensors) append(roots, tensor.shape);
  const auto add = [&](const Loops& loops, const Exprs& expressions) {
    magnitudes.bind(loops, {});
    append(roots, expressions);
  };
  for_each_of<Compute>(program.stages, [&](const Compute& stage, const Loops& steps) {
    add(steps, {});
    add(axis_loops(program, stage), {});
    add(stage.loops, expressions_of(stage));
  });
  for (const Check& check : program.checks) add(check.loops, expressions_of(check));
  const Exprs nodes = nodes_of(roots);
  magnitudes.bind({}, nodes);
  return le(magnitudes.largest(nodes).value, number(DType::Float64, kModest));
}

NoOverflow no_overflow(const Program& program, const Specialisation& sizes, const Expr& e,
                       const Loops& loops) {
  Magnitudes magnitudes(program, sizes, kOverflow);
  const Exprs roots = joined({{e}, bounds_of(loops)});
  const Exprs nodes = nodes_of(roots, [](const Expr& node) { return node->type == DType::Int64; });
  magnitudes.bind(loops, nodes);
  for (const Expr& node : nodes) {
    const bool is_atom = !node->args.empty() && !may_overflow(node) && node->op != Op::Neg;
    if (is_atom && !node->has_reduce && sizes.knows(node)) magnitudes.measure(node);
  }
  const Expr condition = le(magnitudes.of(e).value, number(DType::Float64, kBelowOverflow));
  return {condition, magnitudes.has_met_data()};
}

bool follows_from_ranges(const Expr& no_overflow, const Facts& facts) {
  // A magnitude never falls as the absolute values of its integers rise.
  Rewriter at_worst([&](const Expr& e) {
    if (e->op != Op::Abs || e[0]->op != Op::Cast || e[0][0]->type != DType::Int64) return e;
    const Range range = facts.range_of(e[0][0]);
    return number(e->type,
                  std::max(-static_cast<double>(range.low), static_cast<double>(range.high)));
  });
  return is_true(at_worst(no_overflow));
}

}  // namespace opwright
