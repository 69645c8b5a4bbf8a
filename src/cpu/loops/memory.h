#pragma once

#include <map>

#include "analysis/facts.h"
#include "cpu/loops/statement.h"

namespace opwright::loops {

/// Where a tensor's elements are: at `base`, plus `(index - origin) * strides` elements.
struct Buffer {
  Expr base;
  Exprs strides;
  Exprs origin;
  /// Whether it is sized for the very loops that index it, so that no access can miss it.
  bool is_tile = false;
  /// Whether it is small and was just written, so that nothing need be prefetched.
  bool is_cached = false;
  /// How many elements follow `base`, if it holds only a chunk of the tensor.
  Expr elements;
  /// If set, the table that long sums in it spill to. See `cpu/loops/spills.h`.
  Expr spills;
  /// If set, the number of the chunk, for a table that serves all chunks.
  Expr round;
};

/// An element's place in its buffer, and the condition under which it has one.
struct Place {
  Expr offset;
  Expr exists;
};

// These two take a lowered shape, where a negative size counts as zero.
Expr elements_in(const Exprs& shape);
/// In float64, which cannot overflow and is exact for whatever can be allocated.
Expr bytes_in(DType dtype, const Exprs& shape);

/// Turns loads into reads. Each axis that is not proved in range is tested, so generated code stays
/// within its buffers whatever the checks and the passes before have made of a program.
class Memory {
 public:
  explicit Memory(const Program& program);

  const Program& program() const { return *program_; }
  const Facts& facts() const { return facts_; }
  const Buffer& operator[](TensorId tensor) const { return buffers_.at(tensor); }
  Buffer& operator[](TensorId tensor) { return buffers_.at(tensor); }

  /// Puts a whole tensor at `base`, in its own layout.
  void place(TensorId tensor, Expr base);
  void place(TensorId tensor, Buffer buffer) { buffers_[tensor] = std::move(buffer); }
  /// Goes into the loop of a scan.
  void enter(const Loop& steps) { facts_ = facts_.within({steps}); }
  /// Binds the addresses of what `roots` read anew, so that no read moves to before this point.
  void synchronise(Block& block, const Exprs& roots);

  /// Lowers expressions that stand within `loops`, and what they share only once. It refers to
  /// this.
  ExprFunction lowering(const Loops& loops) const;
  Exprs lower(const Exprs& roots, const Loops& loops) const;
  Expr lower(const Expr& e) const { return lower({e}, {})[0]; }
  /// `index` has loads, and `lowered` is the same without.
  Place locate(TensorId tensor, const Exprs& index, const Exprs& lowered, const Loops& loops) const;

  /// Within a chunk, these two are of the chunk.
  Expr elements_of(TensorId tensor) const;
  /// In float64.
  Expr bytes_for(TensorId tensor) const;

 private:
  class Lowering;

  Expr chunk_elements(TensorId tensor) const;

  const Program* program_;
  Facts facts_;
  std::map<TensorId, Buffer> buffers_;
};

}  // namespace opwright::loops
