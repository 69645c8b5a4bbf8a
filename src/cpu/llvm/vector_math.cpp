#include "cpu/llvm/vector_math.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <string>

#include "cpu/llvm/vector_math_coefficients.h"

namespace opwright {
namespace {

using llvm::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// π/2 in pieces. All but the last have 29 bits, so their products with a whole number of up to 24
/// bits are exact. That is why Sin and Cos reduce no larger argument.
constexpr std::array kHalfPiFor32 = {0x1.921fb54p0, 0x1.10b4611a62633p-30};
constexpr std::array kHalfPiFor64 = {0x1.921fb54p0, 0x1.10b4612p-30, -0x1.676733bp-60,
                                     0x1.701b839a25205p-92};
constexpr double kLargestReduced = 0x1p24;

/// A float scalar or vector, with operators so that formulas read as they are written.
struct Real {
  llvm::IRBuilder<>& builder;
  Value* value;

  bool is_single() const { return value->getType()->getScalarSizeInBits() == 32; }
  double by_width(double single, double twice) const { return is_single() ? single : twice; }
  int fraction_bits() const { return is_single() ? 23 : 52; }
  int exponent_bias() const { return is_single() ? 127 : 1023; }

  Real with(Value* other) const { return {builder, other}; }
  Real constant(double number) const {
    return with(llvm::ConstantFP::get(value->getType(), number));
  }

  /// The integer type with the same lanes.
  llvm::Type* bits_type() const {
    return value->getType()->getWithNewType(builder.getIntNTy(is_single() ? 32 : 64));
  }
  Value* bits() const { return builder.CreateBitCast(value, bits_type()); }
  Value* integer(std::int64_t number) const {
    return llvm::ConstantInt::getSigned(bits_type(), number);
  }
  Real from_bits(Value* pattern) const {
    return with(builder.CreateBitCast(pattern, value->getType()));
  }
};

Real operator+(Real a, Real b) {
  return a.with(a.builder.CreateFAdd(a.value, b.value));
}
Real operator-(Real a, Real b) {
  return a.with(a.builder.CreateFSub(a.value, b.value));
}
Real operator*(Real a, Real b) {
  return a.with(a.builder.CreateFMul(a.value, b.value));
}
Real operator/(Real a, Real b) {
  return a.with(a.builder.CreateFDiv(a.value, b.value));
}
Real operator-(Real a) {
  return a.with(a.builder.CreateFNeg(a.value));
}
Real operator+(Real a, double b) {
  return a + a.constant(b);
}
Real operator-(Real a, double b) {
  return a - a.constant(b);
}
Real operator*(Real a, double b) {
  return a * a.constant(b);
}
Value* operator<(Real a, double b) {
  return a.builder.CreateFCmpOLT(a.value, a.constant(b).value);
}
Value* operator>(Real a, double b) {
  return a.builder.CreateFCmpOGT(a.value, a.constant(b).value);
}
Value* equals(Real a, double b) {
  return a.builder.CreateFCmpOEQ(a.value, a.constant(b).value);
}

Real choose(Value* condition, Real then, Real otherwise) {
  return then.with(then.builder.CreateSelect(condition, then.value, otherwise.value));
}

/// These two let NaN through.
Real at_most(Real x, double limit) {
  return choose(x > limit, x.constant(limit), x);
}
Real at_least(Real x, double limit) {
  return choose(x < limit, x.constant(limit), x);
}

Real magnitude(Real x) {
  return x.with(x.builder.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x.value));
}

Real with_sign_of(Real sign, Real x) {
  return x.with(x.builder.CreateBinaryIntrinsic(llvm::Intrinsic::copysign, x.value, sign.value));
}

/// Fused where the CPU can. No formula here depends on that.
Real multiply_add(Real a, Real b, Real c) {
  return a.with(a.builder.CreateIntrinsic(llvm::Intrinsic::fmuladd, {a.value->getType()},
                                          {a.value, b.value, c.value}));
}

template <typename Coefficients>
Real horner(Real x, const Coefficients& coefficients) {
  Real sum = x.constant(coefficients.front());
  for (std::size_t i = 1; i < coefficients.size(); ++i) {
    sum.value = multiply_add(sum, x, x.constant(coefficients[i])).value;
  }
  return sum;
}

template <typename Single, typename Double>
Real polynomial(Real x, const Single& single, const Double& twice) {
  return x.is_single() ? horner(x, single) : horner(x, twice);
}

/// For a function that is x near zero. It keeps the sign of zero, and every bit of a subnormal.
Real identity_near_zero(Real x, Real elsewhere) {
  return choose(magnitude(x) < std::ldexp(1, -x.fraction_bits() - 2), x, elsewhere);
}

/// Adding this to a small number rounds it, and leaves the whole number in the sum's low bits.
Real rounding_shift(Real like) {
  return like.constant(std::ldexp(1.5, like.fraction_bits()));
}

struct Whole {
  Real real;
  Value* integer;
};

Whole nearest_whole(Real x, double factor) {
  const Real shift = rounding_shift(x);
  const Real shifted = multiply_add(x, x.constant(factor), shift);
  return {shifted - shift, x.builder.CreateSub(shifted.bits(), shift.bits())};
}

/// Unlike a conversion from 64-bit integers, this is two instructions on every vector unit.
Real small_integer_as(Real like, Value* integer) {
  const Real shift = rounding_shift(like);
  return like.from_bits(like.builder.CreateAdd(integer, shift.bits())) - shift;
}

/// For an exponent in the range of normal numbers.
Real power_of_two(Real like, Value* exponent) {
  Value* biased = like.builder.CreateAdd(exponent, like.integer(like.exponent_bias()));
  return like.from_bits(like.builder.CreateShl(biased, like.fraction_bits()));
}

/// ln 2 in two pieces. The first is short enough for its product with any exponent to be exact.
Real ln2_high(Real like) {
  return like.constant(like.by_width(0x1.62e4p-1, 0x1.62e42fefa4p-1));
}
Real ln2_low(Real like) {
  return like.constant(like.by_width(0x1.7f7d1cf79abcap-20, -0x1.8432a1b0e2634p-43));
}

/// exp(x) = 2^exponent (1 + excess)
struct Exponential {
  Value* exponent;
  Real excess;
};

Exponential split_exponential(Real x) {
  const Whole n = nearest_whole(x, std::numbers::log2e);
  const Real r = multiply_add(n.real, -ln2_low(x), multiply_add(n.real, -ln2_high(x), x));
  const Real tail = polynomial(r, coefficients::kExpm1F32, coefficients::kExpm1F64);
  return {n.integer, multiply_add(r * r, tail, r)};
}

/// Just past where exp overflows.
double overflowing(Real x) {
  return x.by_width(89, 710);
}

/// In two steps, because the power of two may itself be subnormal or overflow.
Real join_exponential(const Exponential& parts) {
  const auto& [exponent, excess] = parts;
  Value* half = excess.builder.CreateAShr(exponent, 1);
  const Real first = power_of_two(excess, half);
  return multiply_add(excess, first, first) *
         power_of_two(excess, excess.builder.CreateSub(exponent, half));
}

Real exponential(Real x) {
  // These lanes are kept out of the arithmetic, since many CPUs underflow very slowly.
  Value* vanishes = x < x.by_width(-104, -746);
  const Real bounded = choose(vanishes, x.constant(0), at_most(x, overflowing(x)));
  return choose(vanishes, x.constant(0), join_exponential(split_exponential(bounded)));
}

Real exponential_minus_one(Real x) {
  const auto [exponent, excess] = split_exponential(at_least(at_most(x, overflowing(x)), -40));
  // Half the power of two is finite wherever the result is.
  const Real half = power_of_two(x, x.builder.CreateSub(exponent, x.integer(1)));
  return identity_near_zero(x, multiply_add(excess, half, half - 0.5) * 2);
}

/// x = 2^exponent (1 + excess), with the second factor between √½ and √2.
struct Normalised {
  Real exponent;
  Real excess;
};

/// For a positive, normal x.
Normalised normalise(Real x) {
  Value* above = x.builder.CreateSub(x.bits(), x.constant(std::numbers::sqrt2 / 2).bits());
  Value* exponent = x.builder.CreateAShr(above, x.fraction_bits());
  Value* scaled = x.builder.CreateSub(x.bits(), x.builder.CreateShl(exponent, x.fraction_bits()));
  return {small_integer_as(x, exponent), x.from_bits(scaled) - 1};
}

/// exponent ln 2 + log(1 + f) + correction. With s = f / (2 + f), log(1 + f) is 2 atanh(s), and
/// 2 s is f - f²/2 + s f²/2: in that form the rounding of s touches only a small term.
Real join_logarithm(Real exponent, Real f, Real correction) {
  const Real s = f / (f + 2);
  const Real z = s * s;
  const Real half_square = f * f * 0.5;
  const Real series = polynomial(z, coefficients::kAtanhF32, coefficients::kAtanhF64);
  const Real low = multiply_add(exponent, ln2_low(f), correction);
  const Real small = multiply_add(s, multiply_add(z, series, half_square), low);
  return multiply_add(exponent, ln2_high(f), f - (half_square - small));
}

/// Completes a logarithm of x that holds only for a positive, finite x.
Real with_logarithm_edges(Real x, Real inside) {
  const Real unbounded = choose(x < kInfinity, inside, x);
  return choose(equals(x, 0), x.constant(-kInfinity), choose(x < 0, x.constant(kNan), unbounded));
}

Real logarithm(Real x) {
  Value* subnormal = x < std::ldexp(1, 1 - x.exponent_bias());
  const auto [exponent, excess] = normalise(choose(subnormal, x * 0x1p64, x));
  const Real unscaled = choose(subnormal, exponent - 64, exponent);
  return with_logarithm_edges(x, join_logarithm(unscaled, excess, x.constant(-0.0)));
}

/// With x = 2^e m, the whole part of y e is found exactly, and what is left of the exponent is
/// small.
Real small_power(Real x, double y) {
  Value* subnormal = x < std::ldexp(1, 1 - x.exponent_bias());
  const auto [scaled, excess] = normalise(choose(subnormal, x * 0x1p64, x));
  const Real e = choose(subnormal, scaled - 64, scaled);
  const double y_high = std::round(y * 4096) / 4096;
  const Whole whole = nearest_whole(e, y_high);
  const Real fraction = multiply_add(e, x.constant(y - y_high), e * y_high - whole.real);
  const Real logarithm = join_logarithm(x.constant(0), excess, x.constant(-0.0));
  const Exponential rest =
      split_exponential(multiply_add(fraction, x.constant(std::numbers::ln2), logarithm * y));
  llvm::IRBuilder<>& builder = x.builder;
  Value* exponent = builder.CreateBinaryIntrinsic(
      llvm::Intrinsic::smax,
      builder.CreateBinaryIntrinsic(
          llvm::Intrinsic::smin, builder.CreateAdd(whole.integer, rest.exponent), x.integer(200)),
      x.integer(-200));
  const Real unbounded = choose(x > 0, x.constant(y > 0 ? kInfinity : 0), x);
  return choose(equals(x, 0), x.constant(y > 0 ? 0 : kInfinity),
                choose(x < kInfinity, join_exponential({exponent, rest.excess}), unbounded));
}

Real logarithm_of_one_plus(Real x) {
  const Real sum = x + 1;
  const auto [exponent, excess] = normalise(sum);
  // Near 1 the excess is x itself. Elsewhere, what rounding took from the sum is given back.
  Value* near_one = equals(exponent, 0);
  const Real correction = choose(near_one, x.constant(0), (x - (sum - 1)) / sum);
  const Real inside = join_logarithm(exponent, choose(near_one, x, excess), correction);
  return identity_near_zero(x, with_logarithm_edges(sum, inside));
}

Real hyperbolic_tangent(Real x) {
  const Real e = exponential_minus_one(at_most(magnitude(x), 20) * 2);
  return with_sign_of(x, e / (e + 2));
}

Real sigmoid(Real x) {
  const Real e = exponential(-magnitude(x));
  return choose(x < 0, e, x.constant(1)) / (e + 1);
}

Real error_function(Real x) {
  // From here on it rounds to 1.
  const Real a = at_most(magnitude(x), x.by_width(4, 6));
  const Real series = polynomial(a * a, coefficients::kErfF32, coefficients::kErfF64);
  const Real near = multiply_add(a, series, a);
  const auto [exponent, excess] =
      split_exponential(polynomial(a - 1, coefficients::kLogErfcF32, coefficients::kLogErfcF64));
  const Real power = power_of_two(x, exponent);
  const Real far = multiply_add(-excess, power, x.constant(1) - power);
  return with_sign_of(x, choose(a < 1, near, far));
}

/// x = quarter_turns π/2 + rest
struct Angle {
  Value* quarter_turns;
  Real rest;
};

Angle reduce_angle(Real x) {
  llvm::IRBuilder<>& builder = x.builder;
  llvm::Type* type = x.value->getType();
  Real rest = x.with(builder.CreateFPExt(x.value, type->getWithNewType(builder.getDoubleTy())));
  const Whole n = nearest_whole(rest, 2 * std::numbers::inv_pi);
  using Pieces = llvm::ArrayRef<double>;
  for (const double piece : x.is_single() ? Pieces(kHalfPiFor32) : Pieces(kHalfPiFor64)) {
    rest.value = multiply_add(n.real, rest.constant(-piece), rest).value;
  }
  return {builder.CreateTrunc(n.integer, x.bits_type()),
          x.with(builder.CreateFPTrunc(rest.value, type))};
}

/// Sin or Cos, up to kLargestReduced.
Real reduced_wave(Op op, Real x) {
  llvm::IRBuilder<>& builder = x.builder;
  const auto [turns, r] = reduce_angle(x);
  const Real z = r * r;
  const Real sine_series = polynomial(z, coefficients::kSinF32, coefficients::kSinF64);
  const Real sine = multiply_add(r * z, sine_series, r);
  const Real cosine_series = polynomial(z, coefficients::kCosF32, coefficients::kCosF64);
  const Real cosine = multiply_add(z, cosine_series, x.constant(1));
  Value* quadrant = builder.CreateAdd(turns, x.integer(op == Op::Cos ? 1 : 0));
  const Real wave = choose(builder.CreateIsNull(builder.CreateAnd(quadrant, 1)), sine, cosine);
  const Real result = choose(builder.CreateIsNull(builder.CreateAnd(quadrant, 2)), wave, -wave);
  return op == Op::Sin ? identity_near_zero(x, result) : result;
}

/// Sin or Cos by the C library, in a loop over the lanes that leaves the builder in a new block.
Real library_wave(Op op, Real x) {
  llvm::IRBuilder<>& builder = x.builder;
  const auto intrinsic = op == Op::Sin ? llvm::Intrinsic::sin : llvm::Intrinsic::cos;
  auto* type = llvm::dyn_cast<llvm::FixedVectorType>(x.value->getType());
  if (type == nullptr) return x.with(builder.CreateUnaryIntrinsic(intrinsic, x.value));

  llvm::BasicBlock* before = builder.GetInsertBlock();
  auto* loop = llvm::BasicBlock::Create(builder.getContext(), "lane", before->getParent());
  auto* after = llvm::BasicBlock::Create(builder.getContext(), "done", before->getParent());
  builder.CreateBr(loop);
  builder.SetInsertPoint(loop);
  llvm::PHINode* lane = builder.CreatePHI(builder.getInt32Ty(), 2);
  llvm::PHINode* lanes = builder.CreatePHI(type, 2);
  Value* one = builder.CreateUnaryIntrinsic(intrinsic, builder.CreateExtractElement(lanes, lane));
  Value* updated = builder.CreateInsertElement(lanes, one, lane);
  Value* next = builder.CreateAdd(lane, builder.getInt32(1));
  builder.CreateCondBr(builder.CreateICmpEQ(next, builder.getInt32(type->getNumElements())), after,
                       loop);
  lane->addIncoming(builder.getInt32(0), before);
  lane->addIncoming(next, loop);
  lanes->addIncoming(x.value, before);
  lanes->addIncoming(updated, loop);
  builder.SetInsertPoint(after);
  return x.with(updated);
}

void define_wave(Op op, llvm::Function& function) {
  llvm::LLVMContext& context = function.getContext();
  llvm::IRBuilder<> builder(llvm::BasicBlock::Create(context, "entry", &function));
  auto* rare = llvm::BasicBlock::Create(context, "huge", &function);
  auto* usual = llvm::BasicBlock::Create(context, "reduced", &function);
  // A masked-off lane may be poison, and a branch on poison is undefined.
  const Real x{builder, builder.CreateFreeze(function.getArg(0))};
  const Real reduced = reduced_wave(op, x);
  Value* huge = magnitude(x) > kLargestReduced;
  builder.CreateCondBr(huge->getType()->isVectorTy() ? builder.CreateOrReduce(huge) : huge, rare,
                       usual, llvm::MDBuilder(context).createUnlikelyBranchWeights());
  builder.SetInsertPoint(usual);
  builder.CreateRet(reduced.value);
  builder.SetInsertPoint(rare);
  builder.CreateRet(choose(huge, library_wave(op, x), reduced).value);
}

Real wave(Op op, Real x) {
  llvm::Module& module = *x.builder.GetInsertBlock()->getModule();
  llvm::Type* type = x.value->getType();
  std::string name = op == Op::Sin ? "sin of " : "cos of ";
  llvm::raw_string_ostream(name) << *type;
  llvm::Function* function = module.getFunction(name);
  if (function == nullptr) {
    function = llvm::Function::Create(llvm::FunctionType::get(type, {type}, false),
                                      llvm::Function::PrivateLinkage, name, module);
    function->addFnAttr(llvm::Attribute::AlwaysInline);
    define_wave(op, *function);
  }
  return x.with(x.builder.CreateCall(function, {x.value}));
}

}  // namespace

llvm::Value* emit_small_power(llvm::IRBuilder<>& builder, llvm::Value* x, float y) {
  return y != 0 && std::abs(y) <= 2 ? small_power({builder, x}, y).value : nullptr;
}

llvm::Value* emit_math(llvm::IRBuilder<>& builder, Op op, llvm::Value* x) {
  const llvm::Type* element = x->getType()->getScalarType();
  if (!element->isFloatTy() && !element->isDoubleTy()) return nullptr;
  // The formulas depend on the order of their roundings, whatever the caller allows elsewhere.
  const llvm::IRBuilder<>::FastMathFlagGuard guard(builder);
  builder.clearFastMathFlags();
  const Real real{builder, x};
  switch (op) {
    case Op::Exp: return exponential(real).value;
    case Op::Expm1: return exponential_minus_one(real).value;
    case Op::Log: return logarithm(real).value;
    case Op::Log1p: return logarithm_of_one_plus(real).value;
    case Op::Tanh: return hyperbolic_tangent(real).value;
    case Op::Sigmoid: return sigmoid(real).value;
    case Op::Erf: return error_function(real).value;
    case Op::Sin:
    case Op::Cos: return wave(op, real).value;
    default: return nullptr;
  }
}

}  // namespace opwright
