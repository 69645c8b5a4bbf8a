#include "ir/interpreter.h"

#include <gtest/gtest.h>

#include <memory>

namespace opwright {
namespace {

Array scalar(double value) {
  return dense_array(std::make_shared<double>(value), DType::Float64, {});
}

double value_of(const Array& array) {
  return read_element(array.data, array.dtype).real;
}

/// `a, b = extern f(x) or x + x, x * x`
class InterpretExtern : public testing::Test {
 protected:
  InterpretExtern() {
    const TensorId x = program.declare("x", DType::Float64, {});
    const Expr e = program.load(x, {});
    program.inputs = {x};
    program.results = {program.declare("a", DType::Float64, {}),
                       program.declare("b", DType::Float64, {})};
    const std::vector fallbacks = {program.define("sum", DType::Float64, {}, {}, e + e, {}),
                                   program.define("square", DType::Float64, {}, {}, e * e, {})};
    program.stages.emplace_back(
        Extern{std::make_shared<Callee>(), {x}, program.results, fallbacks});
  }

  Program program;
  const std::vector<Array> inputs = {scalar(3)};
};

TEST_F(InterpretExtern, TakesTheFallbacksIfNothingMakesTheCall) {
  const std::vector<Array> results = interpret(program, {}, inputs).results;
  EXPECT_EQ(value_of(results[0]), 6);
  EXPECT_EQ(value_of(results[1]), 9);
}

TEST_F(InterpretExtern, MakesOneCallForAllResults) {
  int calls = 0;
  const RunExtern run = [&](const Extern&, const std::vector<Array>& operands) {
    return std::vector{scalar(-value_of(operands[0])), scalar(++calls)};
  };
  const std::vector<Array> results = interpret(program, {}, inputs, run).results;
  EXPECT_EQ(value_of(results[0]), -3);
  EXPECT_EQ(value_of(results[1]), 1);
}

}  // namespace
}  // namespace opwright
