#include "cpu/loops/memory.h"

#include <algorithm>
#include <ranges>

#include "analysis/access.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

/// The loops that are open wherever `e` is evaluated, however far it is hoisted.
Loops loops_around(const Loops& loops, const Expr& e) {
  Loops around;
  for (const Loop& loop : std::views::reverse(loops)) {
    if (uses(e, loop.variable) || bounds_use(around, loop.variable))
      around.insert(around.begin(), loop);
  }
  return around;
}

/// Drops from a choice between a read and zero the conditions that the read tests itself.
Expr without_repeated_tests(const Expr& e) {
  if (e->op != Op::Select || e[1]->op != Op::Read || e[2] != number(e->type, 0)) return e;
  const Exprs terms = without(flatten(Op::And, e[0]), flatten(Op::And, e[1][2]));
  return select(conjunction(terms), e[1], e[2]);
}

}  // namespace

Expr elements_in(const Exprs& shape) {
  Expr elements = 1;
  for (const Expr& size : shape) elements = elements * maximum(size, 0);
  return elements;
}

Expr bytes_in(DType dtype, const Exprs& shape) {
  Expr bytes = real(bytes_of(dtype));
  for (const Expr& size : shape) bytes = bytes * real(maximum(size, 0));
  return bytes;
}

class Memory::Lowering {
 public:
  Lowering(const Memory& memory, Loops loops, Lowering* outer = nullptr)
      : memory_(memory), loops_(std::move(loops)), outer_(outer) {}

  Expr operator()(const Expr& e) {
    if (!e->reads_memory) return e;
    if (outer_ != nullptr && !uses(e, loops_.back().variable)) return (*outer_)(e);
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    return done_[e] = e->op == Op::Reduce ? reduction(e) : operation(e);
  }

 private:
  Expr operation(const Expr& e) {
    Exprs args = mapped(e->args, *this);
    if (e->op != Op::Load) return without_repeated_tests(with_args(e, std::move(args)));
    const auto [offset, exists] = memory_.locate(e->tensor, e->args, args, loops_);
    return read(memory_.program().tensors[e->tensor].dtype, memory_[e->tensor].base, offset,
                exists);
  }

  Expr reduction(const Expr& e) {
    const Expr position = variable(e[0]->name);
    Substitution rename(e[0], position);
    Loops deeper = loops_;
    deeper.push_back({position, e[1], e[2]});
    Lowering inner(memory_, std::move(deeper), this);
    return with_args(
        e, {position, (*this)(e[1]), (*this)(e[2]), inner(rename(e[3])), inner(rename(e[4]))});
  }

  const Memory& memory_;
  Loops loops_;
  Lowering* outer_;
  ExprMap<Expr> done_;
};

Memory::Memory(const Program& program) : program_(&program), facts_(program) {
  facts_.distrust_arithmetic();
}

void Memory::place(TensorId tensor, Expr base) {
  const Tensor& whole = program_->tensors[tensor];
  place(tensor,
        Buffer{std::move(base), lower(strides_of(whole), {}), Exprs(whole.shape.size(), Expr(0))});
}

void Memory::synchronise(Block& block, const Exprs& roots) {
  for (const TensorId tensor : tensors_read(roots)) {
    Expr& base = buffers_.at(tensor).base;
    base = let(block, program_->tensors[tensor].name, base);
  }
}

ExprFunction Memory::lowering(const Loops& loops) const {
  return Lowering(*this, loops);
}

Exprs Memory::lower(const Exprs& roots, const Loops& loops) const {
  Exprs lowered(roots.size());
  std::ranges::transform(roots, lowered.begin(), Lowering(*this, loops));
  return lowered;
}

Place Memory::locate(TensorId tensor, const Exprs& index, const Exprs& lowered,
                     const Loops& loops) const {
  const Buffer& buffer = buffers_.at(tensor);
  const Exprs& shape = program_->tensors[tensor].shape;
  Place place{0, boolean(true)};
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    place.offset = place.offset + (lowered[axis] - buffer.origin[axis]) * buffer.strides[axis];
    if (buffer.is_tile ||
        facts_.within(loops_around(loops, index[axis])).proves(inside(index[axis], shape[axis])))
      continue;
    place.exists = place.exists & inside(lowered[axis], lower(shape[axis]));
  }
  return place;
}

Expr Memory::chunk_elements(TensorId tensor) const {
  const auto buffer = buffers_.find(tensor);
  return buffer == buffers_.end() ? Expr() : buffer->second.elements;
}

Expr Memory::elements_of(TensorId tensor) const {
  if (Expr elements = chunk_elements(tensor)) return elements;
  return elements_in(lower(program_->tensors[tensor].shape, {}));
}

Expr Memory::bytes_for(TensorId tensor) const {
  const Tensor& whole = program_->tensors[tensor];
  if (const Expr elements = chunk_elements(tensor))
    return real(bytes_of(whole.dtype)) * real(elements);
  return bytes_in(whole.dtype, lower(whole.shape, {}));
}

}  // namespace opwright::loops
