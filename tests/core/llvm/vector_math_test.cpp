#include "cpu/llvm/vector_math.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <random>
#include <string>

#include "ir/operation.h"
#include "mapping.h"

namespace opwright {
namespace {

using Exact = long double;

struct Function {
  Op op;
  Exact (*exact)(Exact);
  /// The most ulps by which ours may miss it.
  double bound;
};

const std::array kFunctions = {
    Function{Op::Exp, expl, 1.5},
    Function{Op::Expm1, expm1l, 3},
    Function{Op::Log, logl, 1.5},
    Function{Op::Log1p, log1pl, 1.5},
    Function{Op::Tanh, tanhl, 3},
    Function{Op::Sigmoid, [](Exact x) { return 1 / (1 + std::exp(-x)); }, 3},
    Function{Op::Erf, erfl, 1.5},
    Function{Op::Sin, sinl, 3},
    Function{Op::Cos, cosl, 3},
};

/// Every magnitude, and more densely the places where an algorithm changes or cancels.
template <typename T>
std::vector<T> samples(int count) {
  using Limits = std::numeric_limits<T>;
  std::mt19937_64 random(1);
  const auto uniform = [&](double low, double high) {
    return std::uniform_real_distribution<double>(low, high)(random);
  };
  const T overflow = std::log(Limits::max());
  const T underflow = -std::log(Limits::denorm_min());
  std::vector<T> values = {0,
                           1,
                           1 - (Limits::epsilon() / 2),
                           1 + Limits::epsilon(),
                           0x1p24,
                           overflow,
                           std::nextafter(overflow, T{0}),
                           underflow,
                           Limits::denorm_min(),
                           Limits::min(),
                           Limits::max(),
                           Limits::infinity(),
                           Limits::quiet_NaN()};
  for (int i = 0; i < count; ++i) {
    values.push_back(std::exp(uniform(-underflow, overflow)));
    values.push_back(std::exp2(uniform(-60, 30)));
    values.push_back(uniform(0, 2));
    values.push_back(uniform(0, 20));
    values.push_back(uniform(0, underflow + 2));
    values.push_back(std::floor(std::exp2(uniform(0, 24))) * std::numbers::pi_v<Exact> / 2);
  }
  for (std::size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

/// Infinite if a NaN, an infinity or a sign is wrong, that of a zero included.
template <typename T>
double error_in_ulps(T result, Exact exact) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact)) return std::isnan(result) ? 0 : INFINITY;
  if (std::isnan(result) || std::signbit(result) != std::signbit(exact)) return INFINITY;
  if (result == static_cast<T>(exact) && (std::isinf(result) || exact == 0)) return 0;
  if (std::isinf(exact) || exact == 0) return INFINITY;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(result - exact), Limits::digits - 1 - exponent));
}

Formula formula_of(Op op) {
  return [=](llvm::IRBuilder<>& builder, llvm::Value* x) {
    const llvm::BasicBlock* block = builder.GetInsertBlock();
    builder.setFastMathFlags(llvm::FastMathFlags::getFast());
    llvm::Value* result = emit_math(builder, op, x);
    EXPECT_EQ(builder.GetInsertBlock(), block);
    EXPECT_TRUE(builder.getFastMathFlags().isFast());
    return result;
  };
}

template <typename T>
void expect_accurate(const Function& function) {
  const std::vector<T> x = samples<T>(20000);
  const std::vector<T> y = Mapping<T>(16, formula_of(function.op))(x);
  double worst = 0;
  T worst_at = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double error = error_in_ulps(y[i], function.exact(x[i]));
    if (error > worst) std::tie(worst, worst_at) = std::pair(error, x[i]);
  }
  EXPECT_LE(worst, function.bound) << "at " << std::hexfloat << worst_at;
  testing::Test::RecordProperty("ulps" + std::to_string(8 * sizeof(T)), std::to_string(worst));
}

template <typename T>
void expect_same_at_any_width(Op op) {
  const std::vector<T> x = samples<T>(500);
  const std::vector<T> alone = Mapping<T>(1, formula_of(op))(x);
  for (const int lanes : {2, 8, 16}) {
    const std::vector<T> together = Mapping<T>(lanes, formula_of(op))(x);
    for (std::size_t i = 0; i < x.size(); ++i) {
      ASSERT_EQ(error_in_ulps(together[i], alone[i]), 0) << lanes << " lanes, at " << x[i];
    }
  }
}

class VectorMath : public testing::TestWithParam<Function> {};

TEST_P(VectorMath, IsWithinItsBound) {
  expect_accurate<float>(GetParam());
  expect_accurate<double>(GetParam());
}

TEST_P(VectorMath, GivesTheSameBitsAtAnyWidth) {
  expect_same_at_any_width<float>(GetParam().op);
  expect_same_at_any_width<double>(GetParam().op);
}

INSTANTIATE_TEST_SUITE_P(, VectorMath, testing::ValuesIn(kFunctions), [](const auto& test) {
  return std::string(operation_of(test.param.op).name);
});

TEST(EmitMath, DeclinesOtherOpsAndTypes) {
  llvm::LLVMContext context;
  llvm::IRBuilder<> builder(context);
  EXPECT_EQ(emit_math(builder, Op::Sqrt, llvm::ConstantFP::get(builder.getFloatTy(), 1)), nullptr);
  EXPECT_EQ(emit_math(builder, Op::Exp, builder.getInt64(1)), nullptr);
}

}  // namespace
}  // namespace opwright
