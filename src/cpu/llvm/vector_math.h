#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/expr.h"

namespace opwright {

/// Emits Exp, Expm1, Log, Log1p, Tanh, Sigmoid, Erf, Sin or Cos of a float32 or float64 scalar or
/// vector, to within a few ulps. Returns null for any other op or type.
///
/// The builder stays in its block, and a lane's bits depend on neither its neighbours nor the
/// vector's width. Sin and Cos call a private function of the module, marked for inlining, which
/// leaves arguments past 2^24 to the C library.
llvm::Value* emit_math(llvm::IRBuilder<>& builder, Op op, llvm::Value* x);

/// x^y for a float32 x that is not negative, to within a few ulps. Null unless 0 < |y| <= 2.
llvm::Value* emit_small_power(llvm::IRBuilder<>& builder, llvm::Value* x, float y);

}  // namespace opwright
