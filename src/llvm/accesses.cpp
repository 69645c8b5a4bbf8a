#include "llvm/accesses.h"

#include <llvm/IR/Module.h>

#include <algorithm>

#include "llvm/operations.h"

namespace opwright {
namespace {

using llvm::Value;

llvm::Align alignment_of(const Address& address) {
  return llvm::Align(bytes_of(address.dtype));
}

/// The run of elements that strided lanes lie in.
class Window {
 public:
  Window(llvm::IRBuilder<>& builder, const Address& address, std::int64_t stride)
      : builder_(builder),
        width_(address.width),
        stride_(static_cast<int>(stride)),
        run_mask_(address.run_mask) {
    llvm::Type* element = memory_type(builder.getContext(), address.dtype);
    type = with_width(element, width_ * std::abs(stride_));
    pointer = stride > 0
                  ? address.pointer
                  : builder.CreateGEP(element, address.pointer, builder.getInt64(1 - width_));
  }

  /// From the lanes to their places, with zeros between.
  Value* spread(Value* lanes) const {
    std::vector<int> sources(static_cast<std::size_t>(width_) * std::abs(stride_), width_);
    for (int lane = 0; lane < width_; ++lane) sources[place_of(lane)] = lane;
    return stride_ == 1 ? lanes
                        : builder_.CreateShuffleVector(
                              lanes, llvm::Constant::getNullValue(lanes->getType()), sources);
  }

  Value* collect(Value* run) const {
    std::vector<int> places(width_);
    for (int lane = 0; lane < width_; ++lane) places[lane] = place_of(lane);
    return stride_ == 1 ? run : builder_.CreateShuffleVector(run, places);
  }

  /// Null for the whole run.
  Value* mask_for(Value* mask) const {
    if (run_mask_ != nullptr) return run_mask_;
    return mask == nullptr ? nullptr : spread(mask);
  }

  llvm::Type* type;
  Value* pointer;

 private:
  int place_of(int lane) const { return stride_ > 0 ? lane * stride_ : width_ - 1 - lane; }

  llvm::IRBuilder<>& builder_;
  int width_;
  int stride_;
  Value* run_mask_;
};

Value* pointers_of(llvm::IRBuilder<>& builder, const Address& address) {
  return builder.CreateGEP(memory_type(builder.getContext(), address.dtype), address.pointer,
                           address.offsets);
}

/// Something to read in place of an element that does not exist.
Value* zeros(llvm::IRBuilder<>& builder) {
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  llvm::Type* type = llvm::ArrayType::get(builder.getInt64Ty(), kMostCountedLanes);
  return module.getOrInsertGlobal("zeros", type, [&] {
    return new llvm::GlobalVariable(module, type, true, llvm::GlobalValue::PrivateLinkage,
                                    llvm::Constant::getNullValue(type), "zeros");
  });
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
    Value* pointer = mask == nullptr ? address.pointer
                                     : builder.CreateSelect(mask, address.pointer, zeros(builder));
    if (address.width == 1) return builder.CreateAlignedLoad(type, pointer, alignment);
    type = llvm::FixedVectorType::get(type->getScalarType(), address.count);
    return resized(builder, builder.CreateAlignedLoad(type, pointer, alignment), address.width);
  }
  if (!address.stride) {
    return builder.CreateMaskedGather(type, pointers_of(builder, address), alignment, mask,
                                      llvm::Constant::getNullValue(type));
  }
  const Window window(builder, address, *address.stride);
  Value* run_mask = window.mask_for(mask);
  if (run_mask == nullptr)
    return window.collect(builder.CreateAlignedLoad(window.type, window.pointer, alignment));
  return window.collect(builder.CreateMaskedLoad(window.type, window.pointer, alignment, run_mask,
                                                 llvm::Constant::getNullValue(window.type)));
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

Value* spread_mask(llvm::IRBuilder<>& builder, const Address& address, Value* mask) {
  const int stride = static_cast<int>(address.stride.value_or(1));
  std::vector<int> sources(static_cast<std::size_t>(address.width) * stride, address.width);
  for (int lane = 0; lane < address.width; ++lane)
    sources[static_cast<std::size_t>(lane) * stride] = lane;
  if (mask == nullptr) mask = broadcast(builder, builder.getTrue(), address.width);
  return builder.CreateShuffleVector(mask, llvm::Constant::getNullValue(mask->getType()), sources);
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
  const Window window(builder, address, address.stride.value_or(1));
  if (Value* run_mask = window.mask_for(mask)) {
    builder.CreateMaskedStore(window.spread(stored), window.pointer, alignment_of(address),
                              run_mask);
  } else {
    builder.CreateAlignedStore(window.spread(stored), window.pointer, alignment_of(address));
  }
}

}  // namespace opwright
