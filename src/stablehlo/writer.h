#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace opwright::stablehlo {

/// An SSA value. A size that is not a constant is `?` in its type.
struct Value {
  std::string name;
  DType dtype = DType::Float32;
  Exprs shape;
};

using Values = std::vector<Value>;
using Axes = std::vector<std::int64_t>;

std::string type_of(const Value& value);
/// "a, b": of names, of types, or of both.
std::string names_of(const Values& values);
std::string types_of(const Values& values);
std::string declarations_of(const Values& values);
/// `array<i64: 1, 2>`.
std::string array_of(const Axes& integers);
Axes first_axes(std::size_t count);
bool is_fixed(const Exprs& sizes);

/// Elements to add before, after and between those of an axis. A negative count crops.
struct Padding {
  Expr low = 0;
  Expr high = 0;
  Expr interior = 0;
};

/// Writes the body of a function in MLIR's generic syntax. It takes an op's static form where the
/// sizes are constants and its dynamic form elsewhere, and writes equal ops once.
class Writer {
 public:
  /// `simplify` and `compute` take an integer expression of sizes.
  Writer(ExprFunction simplify, std::function<Value(const Expr&)> compute)
      : simplify_(std::move(simplify)), compute_(std::move(compute)) {}

  const std::string& text() const { return text_; }
  Expr simplified(const Expr& size) const { return simplify_(size); }

  Value op(std::string_view name, const Values& operands, DType dtype, Exprs shape,
           std::string_view attributes = {}, std::string_view region = {});
  /// An op whose result is like its first operand.
  Value map(std::string_view name, const Values& operands);
  Value compare(std::string_view direction, const Value& a, const Value& b);
  Value select(const Value& condition, const Value& then, const Value& otherwise);
  Value convert(const Value& value, DType dtype);
  /// The same number, which XLA can take for no constant and the outcome of no op.
  ///
  /// It rewrites pairs of float ops by the laws of real numbers, also with ops from outside the
  /// module, and LLVM fuses a product into some of the sums that use it and not into others. So
  /// each operand of arithmetic first has a zero subtracted that is only known at run time. Adding
  /// -0 would not do: XLA makes `0 + z` into `z`.
  Value opaque(const Value& value);
  Value constant(const Expr& scalar);
  Value splat(const Expr& scalar, const Exprs& shape) {
    return broadcast(constant(scalar), shape, {});
  }
  /// Of a dense array that is not of bools.
  Value table(const Array& array);
  Value iota(const Exprs& shape, std::int64_t axis);
  Value size_of(const Value& value, std::int64_t axis);

  /// `axes` are ascending, and say where the value's own go.
  Value broadcast(const Value& value, const Exprs& shape, const Axes& axes);
  Value reshape(const Value& value, const Exprs& shape);
  Value transpose(const Value& value, const Axes& order);
  /// What `value` is a transposition of, and by what order; or else itself, and no order.
  std::pair<Value, Axes> untransposed(const Value& value) const;
  Value reverse(const Value& value, const Axes& axes);
  Value pad(const Value& value, const Expr& fill, const std::vector<Padding>& paddings);
  /// Takes `counts` elements of each axis, `strides` apart.
  Value slice(const Value& value, const Exprs& starts, const Exprs& counts, const Axes& strides);
  /// Joins values of one shape along a new axis.
  Value stack(const Values& values, std::int64_t axis);

  /// A Sum, Product, Max or Min.
  Value reduce(Reduction reduction, const Value& value, const Axes& axes);
  Value join(Reduction reduction, const Value& a, const Value& b);
  /// `join`, outside a region, with operands that are opaque where that matters.
  Value accumulate(Reduction reduction, const Value& total, const Value& part);
  /// `indices` has a last axis with an index for each of `indexed`. The operand's other axes are
  /// taken whole, and stand at `whole` in the result.
  Value gather(const Value& operand, const Value& indices, const Axes& indexed, const Axes& whole,
               Exprs shape);
  /// With no reduction, the updates replace the operand's elements.
  Value scatter(std::optional<Reduction> reduction, const Value& operand, const Value& indices,
                const Value& updates, const Axes& indexed, const Axes& whole);

  /// What one of two functions writes, by a bool of rank 0. None of the values that they write may
  /// be used afterwards.
  Value branch(const Value& condition, const std::function<Value()>& then,
               const std::function<Value()>& otherwise);
  using Iteration = std::function<Value(const Value& counter, const Value& state)>;
  /// The state after running `body` while `proceeds`, with a counter that rises from `begin`.
  Value loop(const Value& begin, const Value& state, const Iteration& proceeds,
             const Iteration& body);
  /// The same value, which XLA has to hold in memory. It sees through an `optimization_barrier`, so
  /// this is a scatter that writes nothing.
  Value fenced(const Value& value);
  /// The positions that sort the last axis: stably, with NaN largest.
  Value order(const Value& keys, bool descending);
  /// Stops compilation once sizes are known, unless `holds`.
  void assert_of_sizes(const Value& holds, std::string message);

 private:
  std::string fresh_name() { return std::string("%").append(std::to_string(count_++)); }
  Value vector_of(const Exprs& sizes);
  /// A region that takes scalars of these dtypes.
  std::string region(const std::vector<DType>& dtypes,
                     const std::function<Value(const Values&)>& body);
  std::string joining_region(std::optional<Reduction> reduction, DType dtype);
  /// A block that sees the values written so far, and returns what `body` gives.
  std::string block(const Values& arguments, const std::function<Values()>& body);
  Value unknown_zero(DType dtype);
  bool is_identity(Reduction reduction, const Value& value) const;

  ExprFunction simplify_;
  std::function<Value(const Expr&)> compute_;
  std::string text_;
  std::map<std::string, std::string> written_;
  /// Each is written with the same names every time, so that equal reductions have equal text.
  std::map<std::pair<std::optional<Reduction>, DType>, std::string> joining_regions_;
  /// By name: the values that are one constant throughout, and those that transpose another.
  std::map<std::string, Expr> splats_;
  std::map<std::string, std::pair<Value, Axes>> transposed_;
  /// The names of the float sums and differences.
  std::set<std::string> sums_;
  int count_ = 0;
};

/// A string literal of MLIR.
std::string quoted(std::string_view text);

}  // namespace opwright::stablehlo
