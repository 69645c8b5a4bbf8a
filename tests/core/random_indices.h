#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <random>
#include <utility>

#include "ir/expr.h"

namespace opwright {

/// Seeded choices, the same with every standard library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  /// Both ends are included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    const std::uint64_t span = static_cast<std::uint64_t>(high) - low + 1;
    return static_cast<std::int64_t>(low + (engine_() % span));
  }
  bool one_in(int count) { return between(1, count) == 1; }

  template <typename T>
  T pick(const std::vector<T>& list) {
    return list[engine_() % list.size()];
  }
  template <typename T>
  T pick(std::initializer_list<T> list) {
    return pick(std::vector<T>(list));
  }

  /// Near a place where arithmetic overflows.
  std::int64_t huge() {
    constexpr std::int64_t kGreatest = std::numeric_limits<std::int64_t>::max();
    if (one_in(3)) return kGreatest - between(0, 2);
    const std::int64_t power = std::int64_t{1} << pick({31, 32, 61, 62});
    return power + between(-1, 1);
  }
  std::int64_t huge_of_either_sign() { return one_in(2) ? huge() : -huge() - 1; }

 private:
  std::mt19937_64 engine_;
};

/// Random integer expressions and conditions, of the kinds that indices and guards are made of.
/// Operands are made in braces, which fix their order, so that a seed means one thing everywhere.
struct RandomIndices {
  Dice dice;
  Exprs leaves;
  /// The dtypes of the tensors, of rank 1, that may be loaded from.
  std::vector<DType> tensors;
  /// The variables that reductions may bind. If they are leaves too, they get shadowed.
  Exprs binders;
  bool huge_constants = false;

  Expr leaf() {
    if (!dice.one_in(3)) return dice.pick(leaves);
    return huge_constants && dice.one_in(4) ? dice.huge_of_either_sign() : dice.between(-2, 4);
  }

  Expr integer(int depth) {
    if (depth == 0 || dice.one_in(6)) return leaf();
    const auto inner = [&] { return integer(depth - 1); };
    switch (dice.between(0, 11)) {
      case 0:
      case 1: return make(Op::Mul, {inner(), leaf()});
      case 2:
      case 3: return apply({Op::FloorDiv, Op::Mod}, {inner(), divisor(depth - 1)});
      case 4: return apply({Op::Min, Op::Max}, {inner(), inner()});
      case 5: return unusual(depth - 1);
      case 6: return tensors.empty() ? inner() : loaded(depth - 1);
      case 7: return binders.empty() ? inner() : reduction(depth - 1);
      default: return apply({Op::Add, Op::Add, Op::Sub}, {inner(), inner()});
    }
  }

  Expr condition(int depth) {
    if (depth == 0 || !dice.one_in(4)) {
      return apply({Op::Lt, Op::Lt, Op::Le, Op::Le, Op::Eq, Op::Ne, Op::Inside},
                   {integer(depth), integer(depth)});
    }
    if (dice.one_in(2)) return ~condition(depth);
    return apply({Op::And, Op::Or}, {condition(depth - 1), condition(depth - 1)});
  }

  /// It has at most three iterations, whatever the variables are.
  Expr reduction(int depth) {
    const Expr bound = dice.pick(binders);
    const Expr begin = dice.one_in(2) ? Expr(dice.between(-1, 1)) : integer(depth) % 3;
    const Expr end = begin + (dice.one_in(2) ? Expr(dice.between(0, 3)) : integer(depth) % 4);
    leaves.push_back(bound);
    const Expr guard = dice.one_in(2) ? boolean(true) : condition(depth);
    const Expr body = integer(depth);
    leaves.pop_back();
    return reduce(static_cast<Reduction>(dice.between(0, 5)), bound, begin, end, guard, body);
  }

 private:
  Expr apply(std::initializer_list<Op> ops, Exprs operands) {
    return make(dice.pick(ops), std::move(operands));
  }

  Expr divisor(int depth) {
    if (dice.one_in(2)) return dice.between(2, 4);
    return dice.one_in(3) ? integer(depth) : leaf() + 1;
  }

  Expr loaded(int depth) {
    const auto tensor = static_cast<TensorId>(dice.between(0, std::ssize(tensors) - 1));
    return load(tensor, tensors[tensor], {integer(depth)});
  }

  Expr unusual(int depth) {
    const Expr first = integer(depth);
    switch (dice.between(0, 5)) {
      case 0: return apply({Op::Neg, Op::Abs, Op::Not}, {first});
      case 1: return narrow(dice.pick({DType::Int8, DType::UInt8, DType::UInt32}), first);
      case 2: return cast(DType::Int64, condition(depth));
      case 3: return make(Op::Select, {condition(depth), first, integer(depth)});
      default:
        return apply({Op::Mul, Op::And, Op::Or, Op::Xor, Op::ShiftLeft, Op::ShiftRight},
                     {first, integer(depth)});
    }
  }
};

}  // namespace opwright
