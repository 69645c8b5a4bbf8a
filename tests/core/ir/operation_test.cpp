#include "ir/operation.h"

#include <gtest/gtest.h>

#include <limits>

#include "evaluation.h"

namespace opwright {
namespace {

constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kGreatest = std::numeric_limits<std::int64_t>::max();

std::int64_t on_integers(Op op, std::int64_t a, std::int64_t b) {
  return operation_of(op).on_integers(a, b);
}

double on_reals(Op op, double a, double b) {
  return operation_of(op).on_reals(a, b);
}

TEST(Operation, DividesAsPythonDoes) {
  for (int a = -7; a <= 7; ++a) {
    for (const int b : {-3, -1, 1, 2, 3}) {
      const double quotient = std::floor(static_cast<double>(a) / b);
      EXPECT_EQ(on_integers(Op::FloorDiv, a, b), quotient);
      EXPECT_EQ(on_integers(Op::Mod, a, b), a - (quotient * b));
      EXPECT_EQ(on_reals(Op::FloorDiv, a / 2.0, b / 2.0), quotient);
      EXPECT_EQ(on_reals(Op::Mod, a / 2.0, b / 2.0), (a - (quotient * b)) / 2);
    }
  }
}

TEST(Operation, IsTotalOnIntegers) {
  EXPECT_EQ(on_integers(Op::FloorDiv, 5, 0), 0);
  EXPECT_EQ(on_integers(Op::Mod, 5, 0), 0);
  EXPECT_EQ(on_integers(Op::FloorDiv, kLeast, -1), kLeast);
  EXPECT_EQ(on_integers(Op::Mod, kLeast, -1), 0);
  EXPECT_EQ(on_integers(Op::Add, kGreatest, 1), kLeast);
  EXPECT_EQ(on_integers(Op::Pow, 2, -1), 0);
  EXPECT_EQ(on_integers(Op::ShiftLeft, 1, 64), 0);
  EXPECT_EQ(on_integers(Op::ShiftRight, -8, -1), -1);
}

TEST(Operation, MinAndMaxPropagateNanAndGiveTiesToTheFirst) {
  for (const Op op : {Op::Min, Op::Max}) {
    EXPECT_TRUE(std::isnan(on_reals(op, NAN, 1)));
    EXPECT_TRUE(std::isnan(on_reals(op, 1, NAN)));
    EXPECT_TRUE(std::signbit(on_reals(op, -0.0, 0.0)));
    EXPECT_FALSE(std::signbit(on_reals(op, 0.0, -0.0)));
  }
}

TEST(Operation, CastsToIntegersTruncateAndSaturate) {
  EXPECT_EQ(as_integer(number(DType::Int64, -2.9)), -2);
  EXPECT_EQ(as_integer(number(DType::Int64, 0x1p63)), kGreatest);
  EXPECT_EQ(as_integer(number(DType::Int64, -INFINITY)), kLeast);
  EXPECT_EQ(as_integer(number(DType::Int64, NAN)), 0);
}

TEST(Operation, StraightThroughHasTheValueOfOneOperandAndTheSlopeOfTheOther) {
  const Expr a = variable("a", DType::Float64);
  const Expr b = variable("b", DType::Float64);
  const Expr e = make(Op::StraightThrough, {a, b});
  const Assignment at{{{a->id, {.real = 2}}, {b->id, {.real = 5}}}};
  EXPECT_EQ(value_of(e, at).real, 2);
  EXPECT_EQ(value_of(operation_of(e->op).partial(e, 0), at).real, 0);
  EXPECT_EQ(value_of(operation_of(e->op).partial(e, 1), at).real, 1);
}

TEST(Operation, PartialsMatchFiniteDifferences) {
  constexpr double kStep = 1e-6;
  const Exprs operands = {variable("a", DType::Float64), variable("b", DType::Float64)};
  for (int row = static_cast<int>(Op::Select); row < static_cast<int>(Op::Lt); ++row) {
    const Operation& operation = operation_of(static_cast<Op>(row));
    if (operation.partial == nullptr || operation.op == Op::StraightThrough) continue;
    const Expr e = make(operation.op, {operands.begin(), operands.begin() + operation.arity});
    const bool has_order = operation.op == Op::Polygamma;
    for (const double a : {2.0, has_order ? 0.0 : 0.3}) {
      for (int i = has_order ? 1 : 0; i < operation.arity; ++i) {
        const auto shifted = [&](const Expr& function, double step) {
          Assignment at{{{operands[0]->id, {.real = a}}, {operands[1]->id, {.real = -0.7}}}};
          at.variables[operands[i]->id].real += step;
          return value_of(function, at).real;
        };
        const double slope = (shifted(e, kStep) - shifted(e, -kStep)) / (2 * kStep);
        EXPECT_NEAR(shifted(operation.partial(e, i), 0), slope, 1e-6 * (1 + std::abs(slope)))
            << operation.name << " by operand " << i << " at " << a;
      }
    }
  }
}

}  // namespace
}  // namespace opwright
