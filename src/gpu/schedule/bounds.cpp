#include "gpu/schedule/bounds.h"

#include <cmath>

namespace opwright::gpu {
namespace {

constexpr double kSmall = 0x1p30;

/// Null if either is.
Expr both(Op op, const Expr& a, const Expr& b) {
  if (!a || !b) return {};
  return a == b && op == Op::Max ? a : make(op, {a, b});
}

/// Null only if both are.
Expr tighter(const Expr& a, const Expr& b) {
  if (a && b) return minimum(a, b);
  return a ? a : b;
}

/// Null for a dtype of 32 bits or more: a loop of that length is as good as endless.
Expr magnitude_of_dtype(DType dtype) {
  return is_integer(dtype) && bytes_of(dtype) <= 2 ? real(0x1p16) : Expr();
}

}  // namespace

void Bounds::declare(const Loop& loop) {
  const auto [entry, is_new] = loops_.try_emplace(loop.variable, loop);
  if (is_new || (entry->second.begin == loop.begin && entry->second.end == loop.end)) return;
  entry->second = loop;
  known_.clear();
}

bool Bounds::is_limited(const Loop& loop) {
  return interval_of(loop.begin).below && interval_of(loop.end).above;
}

bool Bounds::is_small(const Expr& e) {
  const Expr magnitude = interval_of(e).magnitude();
  return magnitude && context_.holds(lt(magnitude, real(kSmall)));
}

Bounds::Interval Bounds::interval_of(const Expr& e) {
  if (const auto found = known_.find(e); found != known_.end()) return found->second;
  const Interval interval = derive(e);
  return known_[e] = interval;
}

Bounds::Interval Bounds::derive(const Expr& e) {
  if (e->type == DType::Bool) return {real(0), real(1)};
  if (context_.sizes.knows(e) && !e->has_reduce) {
    const Expr value = cast(DType::Float64, e);
    const Expr magnitude = make(Op::Abs, {value});
    return {magnitude, magnitude};
  }
  if (const auto loop = loops_.find(e); loop != loops_.end())
    return {interval_of(loop->second.begin).below, interval_of(loop->second.end).above};
  if (e->op != Op::Min && e->op != Op::Max && e->op != Op::Select) {
    // What may wrap has no bound on one side alone.
    const Expr magnitude = magnitude_of(e);
    return {magnitude, magnitude};
  }
  const Interval a = interval_of(e[e->args.size() - 2]);
  const Interval b = interval_of(e->args.back());
  return {e->op == Op::Max ? tighter(a.below, b.below) : both(Op::Max, a.below, b.below),
          e->op == Op::Min ? tighter(a.above, b.above) : both(Op::Max, a.above, b.above)};
}

Expr Bounds::magnitude_of(const Expr& e) {
  const auto of = [&](int operand) { return interval_of(e[operand]).magnitude(); };
  const bool is_integral = e->type == DType::Int64;
  switch (e->op) {
    case Op::Load: return magnitude_of_dtype(context_.program.tensors[e->tensor].dtype);
    case Op::Narrow: return e->storage == DType::Int32 ? of(0) : magnitude_of_dtype(e->storage);
    case Op::Reduce:
      return e->reduction < Reduction::ArgMax ? Expr()
                                              : both(Op::Add, both(Op::Max, of(1), of(2)), real(1));
    case Op::Cast:
    case Op::StraightThrough:
    case Op::StopGradient:
    case Op::Neg:
    case Op::Abs: return of(0);
    case Op::Add:
    case Op::Sub: return both(Op::Add, of(0), of(1));
    case Op::Mul: return both(Op::Mul, of(0), of(1));
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: return both(Op::Add, of(0), real(1));
    case Op::FloorDiv: return is_integral ? of(0) : Expr();
    case Op::Mod: return of(1);
    case Op::ShiftRight: return of(0);
    case Op::And: return as_integer(e[1]).value_or(-1) >= 0 ? of(1) : Expr();
    default: return {};
  }
}

}  // namespace opwright::gpu
