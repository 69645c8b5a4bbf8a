#include "ir/expr.h"

#include <gtest/gtest.h>

#include "evaluation.h"
#include "ir/interpreter.h"
#include "random_indices.h"

namespace opwright {
namespace {

/// Expressions of one type, each with the value that it must have.
struct Pool {
  Exprs exprs;
  std::vector<Scalar> values;

  void add(const Expr& e, Scalar value) {
    exprs.push_back(e);
    values.push_back(value);
  }
};

Scalar edge_value(Dice& dice, DType type) {
  if (type == DType::Bool) return {.integer = dice.between(0, 1)};
  if (type == DType::Int64) {
    return {.integer = dice.one_in(5) ? dice.huge_of_either_sign() : dice.between(-1, 2)};
  }
  return {.real = dice.pick<double>({0.0, -0.0, 1, -1, 2, 0.5, -2.5, INFINITY, -INFINITY, NAN})};
}

bool applies(Op op, DType type) {
  const Operation& operation = operation_of(op);
  if (is_float(type)) return operation.on_reals != nullptr && op != Op::Polygamma;
  if (type == DType::Int64) return operation.on_integers != nullptr;
  return op == Op::Select || op == Op::Min || op == Op::Max || op == Op::Eq || op == Op::Ne ||
         (op >= Op::And && op <= Op::Not);
}

// The pools are small, so that operands often repeat, as identities need them to.
TEST(Make, KeepsTheValueOfWhatItFoldsOrDrops) {
  for (int seed = 0; seed < 3000; ++seed) {
    Dice dice(seed);
    const DType wide = dice.pick({DType::Int64, DType::Float32, DType::Float64});
    Assignment at;
    std::map<DType, Pool> pools;
    for (const DType type : {DType::Bool, wide, wide}) {
      const Expr x = variable("x", type);
      pools[type].add(x, at.variables[x->id] = edge_value(dice, type));
      const Scalar value = edge_value(dice, type);
      pools[type].add(constant(type, value), value);
    }
    for (int step = 0; step < 60; ++step) {
      const auto op = dice.one_in(4)
                          ? dice.pick({Op::Select, Op::Not, Op::Neg})
                          : static_cast<Op>(dice.between(static_cast<int>(Op::Select),
                                                         static_cast<int>(Op::ShiftRight)));
      const DType type = dice.one_in(3) ? DType::Bool : wide;
      if (!applies(op, type)) continue;
      Pool operands;
      for (int i = 0; i < operation_of(op).arity; ++i) {
        const Pool& pool = pools[op == Op::Select && i == 0 ? DType::Bool : type];
        const std::int64_t which = dice.between(0, std::ssize(pool.exprs) - 1);
        operands.add(pool.exprs[which], pool.values[which]);
      }
      const Expr made = make(op, operands.exprs);
      const Scalar actual = value_of(made, at);
      const Scalar expected = apply_plainly(op, operands.exprs, operands.values);
      // Scale promises a zero, and not its sign.
      ASSERT_TRUE(are_same(actual, expected) || (op == Op::Scale && actual.real == expected.real))
          << "seed " << seed << ": " << operation_of(op).name << " gave " << to_string(made);
      pools[made->type].add(made, actual);
    }
  }
}

TEST(Make, RefusesOperandsOfTheWrongType) {
  const Expr i = variable("i");
  const Expr x = variable("x", DType::Float32);
  EXPECT_THROW(i + x, Error);
  EXPECT_THROW(x & x, Error);
  EXPECT_THROW(make(Op::Exp, {i}), Error);
  EXPECT_THROW(make(Op::Add, {i}), Error);
  EXPECT_THROW(select(i, x, x), Error);
  EXPECT_THROW(load(0, DType::Float32, {x}), Error);
}

TEST(Expr, ComparesByStructure) {
  const Expr i = variable("i");
  EXPECT_TRUE(i * 2 + 1 == i * 2 + 1);
  EXPECT_FALSE(i == variable("i"));
  EXPECT_FALSE(i - 2 == 2 - i);
  EXPECT_FALSE(number(DType::Float32, 0.0) == number(DType::Float32, -0.0));
  EXPECT_FALSE(number(DType::Float32, 1) == number(DType::Float64, 1));
  EXPECT_FALSE(load(0, DType::Int64, {i}) == load(1, DType::Int64, {i}));
}

TEST(Expr, HasNoFreeVariableThatAReductionBinds) {
  const Expr i = variable("i");
  EXPECT_FALSE(uses(reduce(Reduction::Sum, i, 0, 3, lt(i, 2), i), i));
  EXPECT_TRUE(uses(reduce(Reduction::Sum, i, 0, i, boolean(true), i), i));
}

TEST(Interpret, AgreesWithPlainRecursionWhereVariablesAreShadowed) {
  const Exprs variables = {variable("i"), variable("j"), variable("k")};
  for (int seed = 0; seed < 3000; ++seed) {
    RandomIndices random{.dice = Dice(seed), .leaves = variables, .binders = variables};
    const Expr e = make(Op::Add, {random.integer(2), random.reduction(3)});
    Assignment at;
    ExprMap<Scalar> known;
    for (const Expr& v : variables) {
      known[v] = at.variables[v->id] = {.integer = random.dice.between(-3, 5)};
    }
    ASSERT_EQ(interpret(e, known).integer, integer_of(e, at)) << to_string(e);
  }
}

}  // namespace
}  // namespace opwright
