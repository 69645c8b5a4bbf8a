#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/program.h"

/// A program of whole-tensor ops, as plain data. Sizes are expressions of the operands' sizes.
///
/// The lowering writes *general* primitives, which are close to StableHLO's: elementwise operands
/// have one shape, and a Pad may crop or spread. `portable/decompose.h` leaves *simple* ones, each
/// of which is one or two ops in any tensor library.
namespace opwright::portable {

/// The comments name each one's properties.
enum class Primitive : std::uint8_t {
  /// value: of rank 0. It may use the graph's symbols.
  Constant,
  /// array.
  Table,
  /// size: the integers below it.
  Iota,

  // Elementwise, on one dtype. When simple, they broadcast axes of size 1 and operands of rank 0.
  Add,
  Subtract,
  Multiply,
  /// On integers, which only XLA is given, these two truncate.
  Divide,
  Remainder,
  /// Python's, on integers. The divisor is neither 0 nor -1.
  FloorDivide,
  Modulo,
  Power,
  Minimum,
  Maximum,
  Negate,
  Abs,
  Floor,
  Ceil,
  /// Halves go to the even neighbour.
  Round,
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Tanh,
  Sigmoid,
  Sin,
  Cos,
  Erf,
  Lgamma,
  /// Logical on bools and bitwise on integers.
  And,
  Or,
  Xor,
  Not,
  /// When simple, the count is within [0, 63].
  ShiftLeft,
  ShiftRight,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Equal,
  NotEqual,
  Select,
  /// A float that becomes an integer is in range, and truncates. Integers wrap.
  Convert,
  /// Between a float and the integer of its size. It does not count as elementwise.
  Bitcast,

  Reshape,
  /// axes: where the operand's own go. When simple, that is all of them or none.
  Broadcast,
  /// order.
  Transpose,
  /// axes.
  Reverse,
  /// starts, stops, steps.
  Slice,
  /// low, high, interior, value. When simple, no count is negative and `interior` is all zeros.
  Pad,
  /// axis.
  Concatenate,
  /// kind, axes.
  Reduce,
  /// transpose_a, transpose_b: of matrices with equal batch axes.
  Matmul,
  /// strides, dilations, low, high, groups: of [N, *space, C] with [*taps, C / groups, K].
  Convolution,
  /// The same, but the strides spread the image out with zeros. Never simple.
  SpreadConvolution,
  /// axis: (source, indices). The indices are a vector, and in range.
  Gather,
  /// kind, or none to assign: (target, indices, updates), along the first axis, as for Gather.
  Scatter,
  /// descending: the positions that sort the last axis, stably.
  Argsort,
  /// (condition). Its regions are the two sides.
  Branch,
  /// (counter, states...). Its regions take those: whether to go on, and the next states. If it has
  /// a count, it takes that many steps. Its result is no tensor, and is only for Element.
  Iterate,
  /// index: (loop). One of its last states.
  Element,

  // Fused, for the targets that have them.
  /// axes: the sum of the products of two operands that broadcast.
  SumOfProducts,
  /// most: of a vector of counts, whose total is no more than that.
  CumulativeSum,
  /// starts, stops, steps: (target, part). The target, with the part added to that slice.
  AddToSlice,
  /// As Convolution, but the gradient by its image, whose padding is cropped: (result, kernel). The
  /// kernel's last two axes are swapped within each group, so that it fits the result as an image.
  TransposedConvolution,
  /// As Convolution, and taps: the gradient by its kernel, from (image, result).
  FilterGradient,
  /// count, is_sorted: (matrix, rows, columns, weights). Of `count` rows, the one that `rows[j]`
  /// names has `weights[j] * matrix[columns[j]]` among its terms.
  SparseProduct,
  /// (a, rows, b, columns): for each j, the dot product of `a[rows[j]]` and `b[columns[j]]`.
  SampledProduct,

  // The rest are for XLA alone.
  /// indexed, whole: see `Builder::gather_slices`.
  GatherSlices,
  /// kind, indexed, whole.
  ScatterSlices,
  /// (source, starts...): a part of the result's shape. Each start is of rank 0, and is clamped.
  DynamicSlice,
  /// (target, part, starts...).
  DynamicUpdateSlice,
  /// These three are the identity: see `Builder`.
  Opaque,
  Barrier,
  Fence,
};

constexpr bool is_elementwise(Primitive primitive) {
  return primitive >= Primitive::Add && primitive <= Primitive::Convert;
}
constexpr bool is_comparison(Primitive primitive) {
  return primitive >= Primitive::Less && primitive <= Primitive::NotEqual;
}

struct Value {
  int id = -1;
  DType dtype = DType::Float32;
  Exprs shape;

  std::int64_t rank() const { return std::ssize(shape); }
};

using Values = std::vector<Value>;
using Axes = std::vector<std::int64_t>;

Axes first_axes(std::size_t count);
bool is_fixed(const Exprs& sizes);
Exprs as_sizes(const Axes& integers);
/// Of constants.
Axes as_integers(const Exprs& sizes);

struct Property {
  std::string_view name;
  std::variant<Expr, Exprs, Reduction, std::shared_ptr<const Array>> value;
};

using Properties = std::vector<Property>;

struct Region;

struct Instruction {
  Primitive primitive = Primitive::Constant;
  Values operands;
  Value result;
  Properties properties;
  /// They see the values before this instruction.
  std::vector<Region> regions;
  /// Of the stage that it comes from.
  Span span;

  /// Null if there is none.
  const Property* find(std::string_view name) const;
  template <typename T>
  const T& get(std::string_view name) const {
    const Property* property = find(name);
    expect(property != nullptr, "an instruction lacks a property");
    return std::get<T>(property->value);
  }
  const Exprs& sizes(std::string_view name) const { return get<Exprs>(name); }
  Axes integers(std::string_view name) const { return as_integers(sizes(name)); }
  std::int64_t integer(std::string_view name) const { return get<Expr>(name)->value.integer; }
  std::optional<Reduction> kind() const;
};

struct Region {
  Values arguments;
  std::vector<Instruction> instructions;
  Values results;
};

/// The values that an instruction's regions use and do not define, each once.
Values captures_of(const Instruction& instruction);

/// Drops the instructions that no result needs.
void prune(Region& region);

/// Moves ahead of each Iterate what is the same in all of its steps.
void hoist_invariants(Region& region);

/// A number that the host knows when it runs a graph.
struct HostSymbol {
  Expr variable;
  int operand = 0;
  /// The operand's axis whose size it is, or -1 if it is the operand itself.
  int axis = -1;
};

/// What a graph takes for granted of its symbols.
struct Condition {
  Expr holds;
  std::string message;
};

/// A value that the conditions rule out for some sizes, all of which are equal.
struct ExcludedSize {
  std::vector<HostSymbol> symbols;
  std::int64_t value = 0;
};

struct Graph {
  std::string name;
  std::vector<HostSymbol> symbols;
  std::vector<Condition> conditions;
  /// Each 0 or 1 for which a host would need another graph. Only `legalise` lists them.
  std::vector<ExcludedSize> excluded_sizes;
  /// It takes the op's operands. It gives the op's results, and then the flags below, of rank 0.
  Region body;
  /// For each, a flag says whether it has failed. Only their kinds, messages and spans are kept.
  std::vector<Check> checks;
  /// Whether a last flag says that the results and the other flags may be wrong, for want of
  /// control flow: a skipped term is not finite, say, or row splits decrease.
  bool has_doubt = false;
  /// Whether the last check says that a greater `Target::capacity` is needed.
  bool may_overflow = false;
};

}  // namespace opwright::portable
