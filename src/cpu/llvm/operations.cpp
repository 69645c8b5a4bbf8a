#include "cpu/llvm/operations.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

#include <bit>
#include <cmath>

#include "cpu/llvm/vector_division.h"
#include "cpu/llvm/vector_math.h"
#include "support/error.h"

namespace opwright {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

Value* integer_like(const Value* like, std::int64_t value) {
  return llvm::ConstantInt::getSigned(like->getType(), value);
}
Value* real_like(const Value* like, double value) {
  return llvm::ConstantFP::get(like->getType(), value);
}
llvm::Type* retyped(const Value* like, llvm::Type* element) {
  return like->getType()->getWithNewType(element);
}

std::optional<std::int64_t> known_integer(Value* value) {
  const llvm::APInt* bits = nullptr;
  if (!llvm::PatternMatch::match(value, llvm::PatternMatch::m_APInt(bits))) return std::nullopt;
  return bits->getSExtValue();
}

Value* divide_integers(Builder& b, Value* x, Value* y) {
  Value* zero = integer_like(x, 0);
  if (known_integer(y).value_or(0) > 0) {
    // Flipping the bits of a negative number, and of its quotient, rounds down.
    Value* sign = b.CreateAShr(x, 63);
    return b.CreateXor(b.CreateUDiv(b.CreateXor(x, sign), y), sign);
  }
  // Dividing by 0, or the lowest integer by -1, would trap.
  Value* traps = b.CreateICmpULE(b.CreateAdd(y, integer_like(y, 1)), integer_like(y, 1));
  Value* divisor = b.CreateSelect(traps, integer_like(y, 1), y);
  Value* quotient = b.CreateSDiv(x, divisor);
  Value* rest = b.CreateSub(x, b.CreateMul(quotient, divisor));
  Value* rounded_up =
      b.CreateAnd(b.CreateICmpNE(rest, zero), b.CreateICmpSLT(b.CreateXor(x, y), zero));
  return b.CreateSelect(traps, b.CreateMul(x, y),
                        b.CreateAdd(quotient, b.CreateSExt(rounded_up, x->getType())));
}

Value* floor_divide(Builder& b, Value* x, Value* y) {
  const bool is_shift =
      std::has_single_bit(static_cast<std::uint64_t>(known_integer(y).value_or(0)));
  return width_of(x) == 1 || is_shift ? divide_integers(b, x, y)
                                      : emit_vector_division(b, x, y, divide_integers);
}

Value* integer_power(Builder& b, Value* x, Value* y) {
  const int bits = std::bit_width(static_cast<std::uint64_t>(known_integer(y).value_or(-1)));
  Value* zero = integer_like(x, 0);
  Value* result = b.CreateZExt(b.CreateICmpSGE(y, zero), x->getType());
  for (int bit = 0; bit < std::min(bits, 63); ++bit, x = b.CreateMul(x, x)) {
    Value* is_set = b.CreateICmpNE(b.CreateAnd(y, std::uint64_t{1} << bit), zero);
    result = b.CreateSelect(is_set, b.CreateMul(result, x), result);
  }
  return result;
}

Value* integer_operation(Builder& b, Op op, Value* x, Value* y) {
  const bool is_bool = x->getType()->isIntOrIntVectorTy(1);
  switch (op) {
    case Op::Add: return b.CreateAdd(x, y);
    case Op::Sub: return b.CreateSub(x, y);
    case Op::Mul: return b.CreateMul(x, y);
    case Op::FloorDiv: return floor_divide(b, x, y);
    case Op::Mod:
      return b.CreateSelect(b.CreateIsNull(y), y,
                            b.CreateSub(x, b.CreateMul(floor_divide(b, x, y), y)));
    case Op::Neg: return b.CreateNeg(x);
    case Op::Abs: return b.CreateBinaryIntrinsic(intrinsic::abs, x, b.getFalse());
    case Op::Min:
      return is_bool ? b.CreateAnd(x, y) : b.CreateBinaryIntrinsic(intrinsic::smin, x, y);
    case Op::Max:
      return is_bool ? b.CreateOr(x, y) : b.CreateBinaryIntrinsic(intrinsic::smax, x, y);
    case Op::Pow: return integer_power(b, x, y);
    case Op::Lt: return is_bool ? b.CreateICmpULT(x, y) : b.CreateICmpSLT(x, y);
    case Op::Le: return is_bool ? b.CreateICmpULE(x, y) : b.CreateICmpSLE(x, y);
    case Op::Eq: return b.CreateICmpEQ(x, y);
    case Op::Ne: return b.CreateICmpNE(x, y);
    case Op::Inside:
      return b.CreateICmpULT(x, b.CreateBinaryIntrinsic(intrinsic::smax, y, integer_like(y, 0)));
    case Op::And: return b.CreateAnd(x, y);
    case Op::Or: return b.CreateOr(x, y);
    case Op::Xor: return b.CreateXor(x, y);
    case Op::Not: return b.CreateNot(x);
    case Op::ShiftLeft:
      return b.CreateSelect(b.CreateICmpULT(y, integer_like(y, 64)), b.CreateShl(x, y),
                            integer_like(x, 0));
    case Op::ShiftRight:
      return b.CreateAShr(x, b.CreateBinaryIntrinsic(intrinsic::umin, y, integer_like(y, 63)));
    default: internal_error("an operation has no code for integers");
  }
}

/// Calls a function of doubles for each lane.
Value* call_by_lane(Builder& b, llvm::StringRef name, llvm::ArrayRef<Value*> operands) {
  const std::vector<llvm::Type*> parameters(operands.size(), b.getDoubleTy());
  const llvm::FunctionCallee function = b.GetInsertBlock()->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(b.getDoubleTy(), parameters, false));
  llvm::Type* type = operands[0]->getType();
  Value* result = llvm::PoisonValue::get(type);
  for (int lane = 0; lane < width_of(operands[0]); ++lane) {
    std::vector<Value*> arguments;
    for (Value* operand : operands) {
      arguments.push_back(b.CreateFPCast(
          type->isVectorTy() ? b.CreateExtractElement(operand, lane) : operand, b.getDoubleTy()));
    }
    Value* value = b.CreateFPCast(b.CreateCall(function, arguments), type->getScalarType());
    result = type->isVectorTy() ? b.CreateInsertElement(result, value, lane) : value;
  }
  return result;
}

/// In float64, exp(y * log x) has the bits to spare for a float32 result, and it stays in vectors.
Value* power_of_magnitude(Builder& b, Value* x, Value* y) {
  const llvm::APFloat* known = nullptr;
  if (llvm::PatternMatch::match(y, llvm::PatternMatch::m_APFloat(known))) {
    if (Value* power = emit_small_power(b, x, known->convertToFloat())) return power;
  }
  llvm::Type* wide = retyped(x, b.getDoubleTy());
  Value* exponent =
      b.CreateFMul(b.CreateFPExt(y, wide), emit_math(b, Op::Log, b.CreateFPExt(x, wide)));
  return b.CreateFPTrunc(emit_math(b, Op::Exp, exponent), x->getType());
}

Value* single_power(Builder& b, Value* x, Value* y) {
  Value* one = real_like(x, 1);
  Value* infinity = real_like(x, INFINITY);
  Value* size = b.CreateUnaryIntrinsic(intrinsic::fabs, x);
  Value* result = power_of_magnitude(b, size, y);
  const auto is_whole = [&](Value* v) {
    return b.CreateFCmpOEQ(v, b.CreateUnaryIntrinsic(intrinsic::floor, v));
  };
  result = b.CreateSelect(b.CreateAnd(b.CreateFCmpOEQ(size, one), is_whole(y)), one, result);
  Value* is_odd =
      b.CreateAnd(is_whole(y), b.CreateNot(is_whole(b.CreateFMul(y, real_like(y, 0.5)))));
  result = b.CreateSelect(is_odd, b.CreateBinaryIntrinsic(intrinsic::copysign, result, x), result);
  Value* is_negative =
      b.CreateAnd(b.CreateFCmpOLT(x, real_like(x, 0)), b.CreateFCmpOLT(size, infinity));
  result =
      b.CreateSelect(b.CreateAnd(is_negative, b.CreateNot(is_whole(y))), real_like(x, NAN), result);
  return b.CreateSelect(b.CreateOr(b.CreateFCmpOEQ(y, real_like(y, 0)), b.CreateFCmpOEQ(x, one)),
                        one, result);
}

/// Python's `//` and `%`, made in float64 as the interpreter makes them.
Value* real_division(Builder& b, Op op, Value* narrow_x, Value* narrow_y) {
  Value* x = b.CreateFPCast(narrow_x, retyped(narrow_x, b.getDoubleTy()));
  Value* y = b.CreateFPCast(narrow_y, x->getType());
  Value* zero = real_like(x, 0);
  Value* rest = b.CreateFRem(x, y);
  Value* is_exact = b.CreateFCmpOEQ(rest, zero);
  Value* signs_differ = b.CreateAnd(
      b.CreateNot(is_exact), b.CreateXor(b.CreateFCmpOLT(rest, zero), b.CreateFCmpOLT(y, zero)));
  Value* result = nullptr;
  if (op == Op::Mod) {
    result = b.CreateSelect(is_exact, b.CreateBinaryIntrinsic(intrinsic::copysign, zero, y),
                            b.CreateSelect(signs_differ, b.CreateFAdd(rest, y), rest));
  } else {
    Value* whole = b.CreateUnaryIntrinsic(intrinsic::rint, b.CreateFDiv(b.CreateFSub(x, rest), y));
    Value* plain = b.CreateFDiv(x, y);
    whole = b.CreateFSub(whole, b.CreateUIToFP(signs_differ, x->getType()));
    result = b.CreateSelect(b.CreateFCmpOEQ(y, zero), plain,
                            b.CreateBinaryIntrinsic(intrinsic::copysign, whole, plain));
  }
  return b.CreateFPCast(result, narrow_x->getType());
}

Value* real_operation(Builder& b, Op op, Value* x, Value* y) {
  // The inner choice is one instruction, which gives `x` at a tie or a NaN.
  const auto extreme = [&](Value* y_wins) {
    Value* y_is_first_nan = b.CreateFCmpUNO(y, y);
    return b.CreateSelect(y_is_first_nan, y, b.CreateSelect(y_wins, y, x));
  };
  switch (op) {
    case Op::Add: return b.CreateFAdd(x, y);
    case Op::Sub: return b.CreateFSub(x, y);
    case Op::Mul: return b.CreateFMul(x, y);
    case Op::Div: return b.CreateFDiv(x, y);
    case Op::FloorDiv:
    case Op::Mod: return real_division(b, op, x, y);
    case Op::Neg: return b.CreateFNeg(x);
    case Op::Abs: return b.CreateUnaryIntrinsic(intrinsic::fabs, x);
    case Op::Min: return extreme(b.CreateFCmpOLT(y, x));
    case Op::Max: return extreme(b.CreateFCmpOGT(y, x));
    case Op::Pow:
      return x->getType()->getScalarType()->isFloatTy() ? single_power(b, x, y)
                                                        : call_by_lane(b, "pow", {x, y});
    case Op::Scale:
      return b.CreateSelect(b.CreateFCmpUNE(x, real_like(x, 0)), b.CreateFMul(x, y),
                            real_like(x, 0));
    case Op::Floor: return b.CreateUnaryIntrinsic(intrinsic::floor, x);
    case Op::Ceil: return b.CreateUnaryIntrinsic(intrinsic::ceil, x);
    case Op::Round: return b.CreateUnaryIntrinsic(intrinsic::rint, x);
    case Op::Sqrt: return b.CreateUnaryIntrinsic(intrinsic::sqrt, x);
    case Op::Lgamma: return call_by_lane(b, "ow_lgamma", {x});
    case Op::Polygamma: return call_by_lane(b, "ow_polygamma", {x, y});
    case Op::Lt: return b.CreateFCmpOLT(x, y);
    case Op::Le: return b.CreateFCmpOLE(x, y);
    case Op::Eq: return b.CreateFCmpOEQ(x, y);
    case Op::Ne: return b.CreateFCmpUNE(x, y);
    default: break;
  }
  Value* result = emit_math(b, op, x);
  expect(result != nullptr, "an operation has no code for floats");
  return result;
}

/// LLVM's saturating conversion goes lane by lane.
Value* saturate(Builder& b, Value* x) {
  llvm::Type* type = retyped(x, b.getInt64Ty());
  if (width_of(x) == 1) return b.CreateIntrinsic(intrinsic::fptosi_sat, {type, x->getType()}, {x});
  Value* fits = b.CreateFCmpOLT(b.CreateUnaryIntrinsic(intrinsic::fabs, x), real_like(x, 0x1p63));
  Value* whole = b.CreateFPToSI(b.CreateSelect(fits, x, real_like(x, 0)), type);
  whole = b.CreateSelect(b.CreateFCmpOGE(x, real_like(x, 0x1p63)), integer_like(whole, INT64_MAX),
                         whole);
  return b.CreateSelect(b.CreateFCmpOLE(x, real_like(x, -0x1p63)), integer_like(whole, INT64_MIN),
                        whole);
}

}  // namespace

llvm::Type* memory_type(llvm::LLVMContext& context, DType dtype) {
  switch (dtype) {
    case DType::Float16: return llvm::Type::getHalfTy(context);
    case DType::Float32: return llvm::Type::getFloatTy(context);
    case DType::Float64: return llvm::Type::getDoubleTy(context);
    default: return llvm::Type::getIntNTy(context, 8 * bytes_of(dtype));
  }
}

llvm::Type* register_type(llvm::LLVMContext& context, DType type) {
  return type == DType::Bool ? llvm::Type::getInt1Ty(context) : memory_type(context, type);
}

int width_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

llvm::Type* with_width(llvm::Type* element, int width) {
  return width == 1 ? element : llvm::FixedVectorType::get(element, width);
}

Value* broadcast(Builder& builder, Value* value, int width) {
  return width_of(value) == width ? value : builder.CreateVectorSplat(width, value);
}

Value* emit_constant(llvm::LLVMContext& context, const Expr& constant) {
  llvm::Type* type = register_type(context, constant->type);
  if (is_float(constant->type)) return llvm::ConstantFP::get(type, constant->value.real);
  return llvm::ConstantInt::get(type, constant->value.integer, constant->type == DType::Int64);
}

Value* emit_bitcast(Builder& builder, DType to, Value* value) {
  llvm::Type* type = retyped(value, register_type(builder.getContext(), to));
  const unsigned width = (is_float(to) ? type : value->getType())->getScalarSizeInBits();
  llvm::Type* bits = retyped(value, builder.getIntNTy(width));
  return is_float(to) ? builder.CreateBitCast(builder.CreateTrunc(value, bits), type)
                      : builder.CreateSExt(builder.CreateBitCast(value, bits), type);
}

Value* emit_widening(Builder& builder, DType dtype, Value* stored) {
  llvm::Type* type = retyped(stored, register_type(builder.getContext(), widened(dtype)));
  if (dtype == DType::Bool) return builder.CreateIsNotNull(stored);
  if (dtype == DType::BFloat16) {
    return builder.CreateBitCast(
        builder.CreateShl(builder.CreateZExt(stored, retyped(stored, builder.getInt32Ty())), 16),
        type);
  }
  if (is_float(dtype)) return builder.CreateFPCast(stored, type);
  return builder.CreateIntCast(stored, type, !is_unsigned(dtype));
}

Value* emit_narrowing(Builder& builder, DType dtype, Value* value) {
  llvm::Type* type = retyped(value, memory_type(builder.getContext(), dtype));
  if (!is_float(dtype)) return builder.CreateZExtOrTrunc(value, type);
  if (dtype != DType::BFloat16) return builder.CreateFPCast(value, type);
  Value* bits = builder.CreateBitCast(value, retyped(value, builder.getInt32Ty()));
  Value* to_even = builder.CreateAdd(builder.CreateAnd(builder.CreateLShr(bits, 16), 1),
                                     integer_like(bits, 0x7FFF));
  Value* rounded =
      builder.CreateSelect(builder.CreateFCmpUNO(value, value), builder.CreateOr(bits, 0x400000),
                           builder.CreateAdd(bits, to_even));
  return builder.CreateTrunc(builder.CreateLShr(rounded, 16), type);
}

Value* emit_cast(Builder& builder, DType to, Value* value) {
  llvm::Type* type = retyped(value, register_type(builder.getContext(), to));
  if (type == value->getType()) return value;
  if (value->getType()->isFPOrFPVectorTy()) {
    if (to == DType::Bool) return builder.CreateFCmpUNE(value, real_like(value, 0));
    return to == DType::Int64 ? saturate(builder, value) : builder.CreateFPCast(value, type);
  }
  if (to == DType::Bool) return builder.CreateIsNotNull(value);
  if (to == DType::Int64) return builder.CreateZExt(value, type);
  if (value->getType()->isIntOrIntVectorTy(1)) return builder.CreateUIToFP(value, type);
  // LLVM then narrows the arithmetic that made a small integer too, and takes twice the lanes.
  if (llvm::ComputeNumSignBits(value, builder.GetInsertBlock()->getModule()->getDataLayout()) > 32)
    value = builder.CreateTrunc(value, value->getType()->getWithNewBitWidth(32));
  return builder.CreateSIToFP(value, type);
}

Value* emit_operation(Builder& builder, Op op, llvm::ArrayRef<Value*> operands) {
  if (op == Op::Select) return builder.CreateSelect(operands[0], operands[1], operands[2]);
  if (op == Op::StopGradient || op == Op::StraightThrough) return operands[0];
  const bool is_real = operands[0]->getType()->isFPOrFPVectorTy();
  return (is_real ? real_operation : integer_operation)(builder, op, operands.front(),
                                                        operands.back());
}

}  // namespace opwright
