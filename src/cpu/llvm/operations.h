#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/expr.h"

/// The machine code of the scalar operations. Each takes scalars, or vectors of one width, and
/// leaves the builder in its block.
namespace opwright {

/// In registers a Bool is one bit, and in memory a byte.
llvm::Type* register_type(llvm::LLVMContext& context, DType type);
llvm::Type* memory_type(llvm::LLVMContext& context, DType dtype);

/// 1 for a scalar.
int width_of(const llvm::Value* value);
llvm::Type* with_width(llvm::Type* element, int width);
/// A scalar in every lane; a vector as it is.
llvm::Value* broadcast(llvm::IRBuilder<>& builder, llvm::Value* value, int width);

llvm::Value* emit_constant(llvm::LLVMContext& context, const Expr& constant);
/// From a memory type to that of `widened(dtype)`, and back.
llvm::Value* emit_widening(llvm::IRBuilder<>& builder, DType dtype, llvm::Value* stored);
llvm::Value* emit_narrowing(llvm::IRBuilder<>& builder, DType dtype, llvm::Value* value);
llvm::Value* emit_cast(llvm::IRBuilder<>& builder, DType to, llvm::Value* value);
llvm::Value* emit_bitcast(llvm::IRBuilder<>& builder, DType to, llvm::Value* value);
/// Any operation from Select on.
llvm::Value* emit_operation(llvm::IRBuilder<>& builder, Op op,
                            llvm::ArrayRef<llvm::Value*> operands);

}  // namespace opwright
