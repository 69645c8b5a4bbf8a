#pragma once

#include <llvm/IR/IRBuilder.h>

namespace opwright {

using Division = llvm::Value* (*)(llvm::IRBuilder<> & builder, llvm::Value* x, llvm::Value* y);

/// `x // y` for vectors of 64-bit integers, which no processor divides. Where all lanes are of
/// ordinary size and `y` is positive, a float64 division is exact; otherwise `by_lane` is used.
///
/// It calls a private function of the module, marked for inlining, so the builder stays in its
/// block.
llvm::Value* emit_vector_division(llvm::IRBuilder<>& builder, llvm::Value* x, llvm::Value* y,
                                  Division by_lane);

}  // namespace opwright
