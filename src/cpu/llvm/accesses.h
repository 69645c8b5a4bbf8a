#pragma once

#include <optional>
#include <vector>

#include "cpu/llvm/scopes.h"
#include "ir/stage.h"

namespace opwright {

/// The most lanes that an address may have as its `count`.
constexpr int kMostCountedLanes = 7;

/// Where the lanes of a load or a store are.
struct Address {
  DType dtype;
  int width = 1;
  llvm::Value* pointer = nullptr;
  /// Lane i is `i * stride` elements on from `pointer`; without a stride, `offsets[i]`.
  std::optional<std::int64_t> stride;
  llvm::Value* offsets = nullptr;
  /// With a stride above 1, the lanes span so many *pieces*, each as wide as they are. These say
  /// which elements of each belong to lanes that are not idle.
  std::vector<llvm::Value*> piece_masks;
  /// If positive, only so many lanes are in use, and the mask is one for all of them. They are
  /// reached without a masked instruction, whose stores would hold up the loads that follow.
  int count = 0;
};

/// A mask of lanes, or null for all, as one of the elements of a piece.
llvm::Value* spread_mask(llvm::IRBuilder<>& builder, const Address& address, int piece,
                         llvm::Value* mask);

/// The same lanes, which are evenly spaced, among zeros unless the scalar `condition` holds.
Address or_zeros(llvm::IRBuilder<>& builder, Address address, llvm::Value* condition);

/// `mask` is null for all lanes. Idle lanes touch no memory, and read 0.
llvm::Value* emit_load(Scopes& scopes, const Address& address, llvm::Value* mask);
void emit_store(Scopes& scopes, const Address& address, llvm::Value* value, llvm::Value* mask,
                Combine combine);

}  // namespace opwright
