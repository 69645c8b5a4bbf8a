#include "cpu/loops/partials.h"

#include <algorithm>

#include "cpu/loops/spills.h"

namespace opwright::loops {
namespace {

/// The identity among the values that `dtype` can hold.
Expr identity_in(const Memory& memory, TensorId tensor, Combine combine) {
  const Tensor& stored = memory.program().tensors[tensor];
  if (!is_integer(stored.dtype) || combine == Combine::Add)
    return identity_of(reduction_of(combine), widened(stored.dtype));
  const Range range = memory.facts().range_of(load(tensor, stored.dtype, {}));
  return combine == Combine::Max ? range.low : range.high;
}

}  // namespace

Partials::Partials(Block& block, const Context& context, const Nest& nest, Expr parts)
    : context_(context), parts_(std::move(parts)) {
  const Memory& memory = context.memory;
  for (const Write& write : nest.writes) {
    if (may_grow(memory.program(), nest, write)) growing_.insert(write.tensor);
  }
  const auto has_table = [&](const Write& write) { return !!memory[write.tensor].spills; };
  if (!growing_.empty() || (parts_ != 1 && std::ranges::any_of(nest.writes, has_table)))
    spills_ = open_spills(block, context);
  if (parts_ == 1) return;
  for (const TensorId tensor : nest.targets()) {
    const Write& write = *std::ranges::find(nest.writes, tensor, &Write::tensor);
    const DType dtype = memory.program().tensors[tensor].dtype;
    const int line = kCacheLine / bytes_of(dtype);
    const Expr stride = let(block, "stride", ceil_div(memory.elements_of(tensor), line) * line);
    const Expr count = stride * (parts_ - 1);
    const Expr base =
        allocate(block, context, real(stride) * real(parts_ - 1) * real(bytes_of(dtype)));
    // A nest with a `start` stores every element, unless it runs on a chunk.
    if (!write.start || !context.box.empty())
      fill(block, base, dtype, count, identity_in(memory, tensor, write.combine));
    copies_.push_back({tensor, write.combine, base, stride});
  }
}

Memory Partials::memory_of(Block& body, const Expr& part) const {
  Memory memory = context_.memory;
  for (const auto& [tensor, combine, base, stride] : copies_) {
    const Expr bytes = stride * bytes_of(memory.program().tensors[tensor].dtype);
    Buffer& buffer = memory[tensor];
    buffer.base = let(body, "partial", select(eq(part, 0), buffer.base, base + (part - 1) * bytes));
    // A table that serves all chunks outlives the copies, so it is for the first part alone.
    if (buffer.spills)
      buffer.spills = let(body, "spills", select(eq(part, 0), buffer.spills, spills_));
  }
  for (const TensorId tensor : growing_) {
    if (!memory[tensor].spills) memory[tensor].spills = spills_;
  }
  return memory;
}

VectorNest Partials::nest_of(VectorNest plan, const Expr& part) const {
  if (copies_.empty()) return plan;
  for (Write& write : plan.nest.writes) {
    if (write.start)
      write.start = select(eq(part, 0), write.start,
                           identity_in(context_.memory, write.tensor, write.combine));
  }
  return plan;
}

void Partials::merge(Block& block) const {
  const Memory& memory = context_.memory;
  if (spills_) settle_spills(block, context_, spills_);
  for (const auto& [tensor, combine, base, stride] : copies_) {
    Block merging;
    invoke(merging, "ow_merge",
           {memory[tensor].base, base, code_of(memory.program().tensors[tensor].dtype),
            static_cast<std::int64_t>(combine), memory.elements_of(tensor), parts_ - 1, stride});
    append(block, when(lt(1, parts_), std::move(merging)));
    release(block, context_, base);
  }
}

}  // namespace opwright::loops
