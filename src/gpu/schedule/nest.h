#pragma once

#include <array>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "gpu/schedule/settings.h"

namespace opwright::gpu {

/// A reduction in registers, over a nest's reduced loops.
struct Accumulation {
  /// The variable that stands for the outcome in the nest's writes.
  Expr total;
  Reduction reduction = Reduction::Sum;
  Expr value;
  Expr guard = boolean(true);
};

/// `if guard: tensor[index] (combine)= value`, which is dropped outside the tensor. An `Assign` is
/// a plain store, and no other iteration may make it to the same element. The others are atomic.
struct Write {
  TensorId tensor = -1;
  Exprs index;
  Expr value;
  Expr guard = boolean(true);
  Combine combine = Combine::Assign;
  /// The atomics that will follow this store. Those on floats order their bits, so a NaN must be
  /// stored with the sign that wins.
  Combine precedes = Combine::Assign;
  /// Unset if all that reads the tensor takes the value from registers.
  bool reaches_memory = true;
  /// If unset, an update is a load and a store. Only a recurrence has the barriers for that.
  bool is_atomic = true;
};

/// A nest's one sum, as `outer * dot(left, right)`. Each is zero where its guard fails.
struct Product {
  struct Operand {
    Expr value;
    Expr guard;
  };
  Operand left;
  Operand right;
  Operand outer;
  /// The kept variables that only `left` uses, and those that only `right` does.
  Exprs rows;
  Exprs columns;
  /// Whether a NaN among the sums may be this form's own making. A block that holds one is then
  /// summed again, as the accumulation has it.
  bool needs_fallback = false;
  /// The narrowest that holds `left` and `right` exactly. No operand is rounded to reach 16 bits.
  DType dtype = DType::Float32;
};

/// Loops whose iterations may run in any order, or at once:
///
///     for kept:
///         for reduced: accumulations
///         writes
///
/// Unlike a stage it may write part of a tensor, or several. A static loop starts at zero, and the
/// bounds of a kept loop use no reduced one.
struct Nest {
  Loops kept;
  Loops reduced;
  std::vector<Accumulation> accumulations;
  std::vector<Write> writes;
  Span span;
  std::optional<Product> product;
  /// If set, this many programs share the reduced loops, and the writes may use `part_variable`.
  Expr parts;
  /// Whether it joins the parts of another nest.
  bool is_merge = false;

  Loops loops() const;
};

/// A call of the host's own matrix product. Its views have rank 3, and strides in elements.
struct LibraryProduct {
  struct View {
    TensorId tensor = -1;
    Exprs shape;
    Exprs strides;
  };
  /// The two operands, and the result.
  std::array<View, 3> views;
};

struct Recurrence;

/// What stages are lowered to. Each comes after those that write what it reads or writes.
using Task = std::variant<Nest, Sort, LibraryProduct, std::shared_ptr<const Recurrence>>;

/// Which of its group's parts a program is.
const Expr& part_variable();

/// All expressions of a nest, its bounds included.
Exprs expressions_of(const Nest& nest);
/// The nest with other variables for its loops and totals.
Nest renamed(Nest nest, const Exprs& from, const Exprs& to);
/// The same with variables that no other nest has, but for those that are `shared`.
Nest refreshed(Nest nest, const Exprs& shared = {});

/// The nest's loads, and its writes as loads.
Exprs accesses_of(const Program& program, const Nest& nest);
std::vector<TensorId> reads_of(const Task& task);
std::vector<TensorId> writes_of(const Task& task);

/// Whether a loop is static where a condition holds, and else empty, as a fallback's is.
bool is_switched(const Context& context, const Loop& loop);
/// Of static loops: how often they run.
Expr iterations_of(const Loops& loops);
/// Of static loops: the row-major number of an iteration.
Expr position_in(const Loops& loops);
}  // namespace opwright::gpu
