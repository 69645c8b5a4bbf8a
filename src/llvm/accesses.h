#pragma once

#include <optional>

#include "ir/program.h"
#include "llvm/scopes.h"

namespace opwright {

/// Where the lanes of a load or a store are.
struct Address {
  DType dtype;
  int width = 1;
  llvm::Value* pointer = nullptr;
  /// Lane i is `i * stride` elements on from `pointer`; without a stride, `offsets[i]`.
  std::optional<std::int64_t> stride;
  llvm::Value* offsets = nullptr;
  /// With a stride above 1, which elements from `pointer` on belong to lanes that are not idle.
  llvm::Value* run_mask = nullptr;
};

/// A mask of lanes, or null for all, as one of the elements that an address with a stride spans.
llvm::Value* spread_mask(llvm::IRBuilder<>& builder, const Address& address, llvm::Value* mask);

/// `mask` has the address's width, or is null for all lanes. Idle lanes touch no memory, and read
/// 0.
llvm::Value* emit_load(Scopes& scopes, const Address& address, llvm::Value* mask);
void emit_store(Scopes& scopes, const Address& address, llvm::Value* value, llvm::Value* mask,
                Combine combine);

}  // namespace opwright
