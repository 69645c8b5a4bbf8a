#include "cpu/llvm/accesses.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <algorithm>

#include "cpu/llvm/operations.h"

namespace opwright {
namespace {

using llvm::Value;

llvm::Align alignment_of(const Address& address) {
  return llvm::Align(bytes_of(address.dtype));
}

/// From the lanes to their places in one piece, with zeros between.
Value* spread(llvm::IRBuilder<>& builder, const Address& address, int piece, Value* lanes) {
  const int stride = static_cast<int>(address.stride.value_or(1));
  std::vector<int> sources;
  for (int element = piece * address.width; element < (piece + 1) * address.width; ++element)
    sources.push_back(element % stride == 0 ? element / stride : address.width);
  return builder.CreateShuffleVector(lanes, llvm::Constant::getNullValue(lanes->getType()),
                                     sources);
}

/// Lanes that are evenly spaced, reached as whole vectors of adjacent elements.
class Window {
 public:
  Window(llvm::IRBuilder<>& builder, const Address& address, Value* mask)
      : builder_(builder),
        address_(address),
        stride_(static_cast<int>(address.stride.value_or(1))),
        element_(memory_type(builder.getContext(), address.dtype)),
        masks_(address.piece_masks) {
    if (stride_ <= 1)
      masks_ = {mask == nullptr || stride_ == 1 ? mask : builder.CreateVectorReverse(mask)};
  }

  Value* load() const {
    llvm::Type* type = with_width(element_, address_.width);
    std::vector<Value*> pieces;
    for (Value* mask : masks_) {
      Value* pointer = piece_pointer(static_cast<int>(pieces.size()));
      pieces.push_back(mask == nullptr
                           ? static_cast<Value*>(
                                 builder_.CreateAlignedLoad(type, pointer, alignment_of(address_)))
                           : builder_.CreateMaskedLoad(type, pointer, alignment_of(address_), mask,
                                                       llvm::Constant::getNullValue(type)));
    }
    if (stride_ <= 1) return stride_ == 1 ? pieces[0] : builder_.CreateVectorReverse(pieces[0]);
    return builder_.CreateShuffleVector(llvm::concatenateVectors(builder_, pieces),
                                        llvm::createStrideMask(0, stride_, address_.width));
  }

  void store(Value* lanes) const {
    if (stride_ < 0) lanes = builder_.CreateVectorReverse(lanes);
    for (int piece = 0; piece < std::ssize(masks_); ++piece) {
      Value* value = stride_ > 1 ? spread(builder_, address_, piece, lanes) : lanes;
      if (masks_[piece] == nullptr) {
        builder_.CreateAlignedStore(value, piece_pointer(piece), alignment_of(address_));
      } else {
        builder_.CreateMaskedStore(value, piece_pointer(piece), alignment_of(address_),
                                   masks_[piece]);
      }
    }
  }

 private:
  Value* piece_pointer(int piece) const {
    const int first = stride_ < 0 ? 1 - address_.width : piece * address_.width;
    return builder_.CreateGEP(element_, address_.pointer, builder_.getInt64(first));
  }

  llvm::IRBuilder<>& builder_;
  const Address& address_;
  int stride_;
  llvm::Type* element_;
  std::vector<Value*> masks_;
};

Value* pointers_of(llvm::IRBuilder<>& builder, const Address& address) {
  return builder.CreateGEP(memory_type(builder.getContext(), address.dtype), address.pointer,
                           address.offsets);
}

/// The first `count` lanes of a vector, followed by zeros if it has fewer.
Value* resized(llvm::IRBuilder<>& builder, Value* vector, int count) {
  std::vector<int> lanes(count);
  for (int lane = 0; lane < count; ++lane) lanes[lane] = std::min(lane, width_of(vector));
  return builder.CreateShuffleVector(vector, llvm::Constant::getNullValue(vector->getType()),
                                     lanes);
}

Value* load_stored(llvm::IRBuilder<>& builder, const Address& address, Value* mask) {
  llvm::Type* type = with_width(memory_type(builder.getContext(), address.dtype), address.width);
  const llvm::Align alignment = alignment_of(address);
  if (address.width == 1 || address.count > 0) {
    Value* pointer = mask == nullptr ? address.pointer : or_zeros(builder, address, mask).pointer;
    if (address.width == 1) return builder.CreateAlignedLoad(type, pointer, alignment);
    type = llvm::FixedVectorType::get(type->getScalarType(), address.count);
    return resized(builder, builder.CreateAlignedLoad(type, pointer, alignment), address.width);
  }
  if (!address.stride) {
    return builder.CreateMaskedGather(type, pointers_of(builder, address), alignment, mask,
                                      llvm::Constant::getNullValue(type));
  }
  return Window(builder, address, mask).load();
}

/// Lanes that may collide are taken one by one.
void store_by_lane(Scopes& scopes, const Address& address, Value* value, Value* mask,
                   Combine combine) {
  llvm::IRBuilder<>& builder = scopes.builder();
  const auto spill = [&](Value* vector, DType type) {
    Value* stored = emit_narrowing(builder, type, vector);
    Value* local = scopes.local(stored->getType());
    builder.CreateStore(stored, local);
    return [&builder, local, type](Value* lane) {
      llvm::Type* element = memory_type(builder.getContext(), type);
      return emit_widening(builder, type,
                           builder.CreateLoad(element, builder.CreateGEP(element, local, lane)));
    };
  };
  const auto value_at = spill(value, widened(address.dtype));
  const auto offset_at = spill(address.offsets, DType::Int64);
  const auto mask_at = spill(
      mask != nullptr ? mask : broadcast(builder, builder.getTrue(), address.width), DType::Bool);
  const Expr lane = variable("lane");
  scopes.loop(lane, builder.getInt64(0), builder.getInt64(address.width), 1, [&] {
    Value* position = scopes.find(lane);
    Value* pointer = builder.CreateGEP(memory_type(builder.getContext(), address.dtype),
                                       address.pointer, offset_at(position));
    emit_store(scopes, {address.dtype, 1, pointer}, value_at(position), mask_at(position), combine);
  });
}

}  // namespace

Value* spread_mask(llvm::IRBuilder<>& builder, const Address& address, int piece, Value* mask) {
  return spread(builder, address, piece,
                mask != nullptr ? mask : broadcast(builder, builder.getTrue(), address.width));
}

Address or_zeros(llvm::IRBuilder<>& builder, Address address, Value* condition) {
  const std::int64_t stride = address.stride.value_or(1);
  const std::int64_t bytes = bytes_of(address.dtype) * std::abs(stride) * address.width;
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  llvm::Type* type = llvm::ArrayType::get(builder.getInt8Ty(), bytes);
  const std::string name = "zeros_" + std::to_string(bytes);
  Value* zeros = module.getOrInsertGlobal(name, type, [&] {
    auto* global = new llvm::GlobalVariable(module, type, true, llvm::GlobalValue::PrivateLinkage,
                                            llvm::Constant::getNullValue(type), name);
    global->setAlignment(llvm::Align(sizeof(std::int64_t) * 8));
    return global;
  });
  if (stride < 0)
    zeros = builder.CreateConstGEP1_64(builder.getInt8Ty(), zeros, bytes - bytes_of(address.dtype));
  address.pointer = builder.CreateSelect(condition, address.pointer, zeros);
  return address;
}

Value* emit_load(Scopes& scopes, const Address& address, Value* mask) {
  return emit_widening(scopes.builder(), address.dtype,
                       load_stored(scopes.builder(), address, mask));
}

void emit_store(Scopes& scopes, const Address& address, Value* value, Value* mask,
                Combine combine) {
  llvm::IRBuilder<>& builder = scopes.builder();
  if ((address.width == 1 || address.count > 0) && mask != nullptr) {
    return scopes.branch(mask, [&] { emit_store(scopes, address, value, nullptr, combine); });
  }
  if (address.width > 1 && !address.stride)
    return store_by_lane(scopes, address, value, mask, combine);
  if (combine != Combine::Assign) {
    value = emit_operation(builder, joining_op(reduction_of(combine)),
                           {emit_load(scopes, address, mask), value});
  }
  Value* stored = emit_narrowing(builder, address.dtype, value);
  if (address.count > 0) {
    builder.CreateAlignedStore(resized(builder, stored, address.count), address.pointer,
                               alignment_of(address));
    return;
  }
  Window(builder, address, mask).store(stored);
}

}  // namespace opwright
