#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "support/dtype.h"
#include "support/fingerprint.h"
#include "support/lists.h"
#include "support/source.h"

namespace opwright {

/// Every operation is total and pure, so an expression may be evaluated anywhere, eagerly, or not
/// at all. What the language calls an error is a separate `Check`.
enum class Op : std::uint8_t {
  Constant,
  Variable,
  /// tensor[args...], widened. Zero if an index is out of range.
  Load,
  /// (variable, begin, end, guard, body), taken in order.
  Reduce,
  /// (base address, element offset, predicate): a Load after lowering. Zero if not `predicate`.
  Read,
  /// Between widened types. Float to integer truncates and saturates, and NaN gives 0.
  Cast,
  /// Between a float and the Int64 that holds its bits: for a Float32, as an int32 does.
  Bitcast,
  /// What a value becomes when it is stored as `storage` and loaded again.
  Narrow,

  // The rest are described by `operation_of`. Operands have one type, but for Select's first.
  Select,
  /// (value, surrogate): the first operand, with the derivative of the second.
  StraightThrough,
  StopGradient,
  Add,
  Sub,
  Mul,
  Div,
  /// Python's `//` and `%`. An integer divisor of zero gives zero.
  FloorDiv,
  Mod,
  Neg,
  Abs,
  /// These propagate NaN, and a tie gives the first operand.
  Min,
  Max,
  /// A negative integer exponent of an integer gives zero.
  Pow,
  /// (adjoint, partial): their product, but zero wherever the adjoint is.
  Scale,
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
  Erf,
  Sin,
  Cos,
  Lgamma,
  /// (order, x).
  Polygamma,
  Lt,
  Le,
  Eq,
  Ne,
  /// (index, size): 0 <= index < size.
  Inside,
  /// Logical on Bool and bitwise on Int64.
  And,
  Or,
  Xor,
  Not,
  /// A count outside [0, 63] shifts everything out.
  ShiftLeft,
  ShiftRight,
};

/// With no iteration, these give 0, 1, the lowest and the highest value. On Bool, Max is `any` and
/// Min is `all`. ArgMax and ArgMin give the variable at the first best body, where NaN is best, and
/// `begin - 1` with no iteration.
enum class Reduction : std::uint8_t { Sum, Product, Max, Min, ArgMax, ArgMin };

/// An index into `Program::tensors`.
using TensorId = int;
using VariableId = std::int64_t;

struct Node;

/// An immutable DAG of scalar operations, of type Bool, Int64, Float32 or Float64. `==` compares
/// structure, in constant time.
class Expr {
 public:
  Expr() = default;
  /// An Int64 constant; implicit, so that index arithmetic reads as it is written.
  Expr(std::int64_t value);                       // NOLINT(google-explicit-constructor)
  Expr(int value) : Expr(std::int64_t{value}) {}  // NOLINT(google-explicit-constructor)
  Expr(bool) = delete;
  explicit Expr(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node* operator->() const { return node_.get(); }
  const Node& operator*() const { return *node_; }
  const Expr& operator[](std::size_t operand) const;
  bool operator==(const Expr& other) const;

 private:
  std::shared_ptr<const Node> node_;
};

using Exprs = std::vector<Expr>;

struct Node {
  Op op = Op::Constant;
  DType type = DType::Int64;
  Exprs args;

  Scalar value;                          ///< Constant. For a Variable, see `size_classes.h`
  VariableId id = 0;                     ///< Variable
  std::string name;                      ///< Variable; only for printing
  TensorId tensor = -1;                  ///< Load
  Reduction reduction = Reduction::Sum;  ///< Reduce
  DType storage = DType::Int64;          ///< Narrow, Read
  Span span;                             ///< Reduce; only for the stage that it may become

  // Derived from the above.
  Fingerprint fingerprint;
  std::vector<VariableId> variables;  ///< The free ones, sorted.
  bool reads_memory = false;
  bool has_reduce = false;
  int depth = 1;
};

inline const Expr& Expr::operator[](std::size_t operand) const {
  return node_->args[operand];
}

inline bool Expr::operator==(const Expr& other) const {
  return node_ == other.node_ ||
         (node_ && other.node_ && node_->fingerprint == other.node_->fingerprint);
}

struct ExprHash {
  std::size_t operator()(const Expr& e) const { return e->fingerprint.low; }
};

/// Their order varies from run to run, so nothing that shapes a kernel may iterate over them.
template <typename T>
using ExprMap = std::unordered_map<Expr, T, ExprHash>;
using ExprSet = std::unordered_set<Expr, ExprHash>;

// Constructors check types, fold constants and drop exact identities.

Expr constant(DType type, Scalar value);
/// `value` as a constant of any widened type.
Expr number(DType type, double value);
/// `value` as a constant of the type of `e`.
inline Expr like(const Expr& e, double value) {
  return number(e->type, value);
}
Expr boolean(bool value);
/// A variable that differs from all others.
Expr variable(std::string name, DType type = DType::Int64);
Expr load(TensorId tensor, DType dtype, Exprs index);
Expr reduce(Reduction reduction, Expr variable, Expr begin, Expr end, Expr guard, Expr body,
            Span span = {});
Expr read(DType storage, Expr base, Expr offset, Expr predicate);
Expr cast(DType type, const Expr& value);
Expr bitcast(DType type, const Expr& value);
Expr narrow(DType storage, const Expr& value);
/// Any operation from Select on.
Expr make(Op op, Exprs args);
/// The operation of a node that is no constant and no variable, on `args`.
Expr make(const Node& node, Exprs args);
/// The same operation on other operands.
Expr with_args(const Expr& e, Exprs args);
/// The same operation on `function` of each operand.
Expr map_args(const Expr& e, auto&& function) {
  return with_args(e, mapped(e->args, function));
}

/// As a Float64, in which costs and counts of bytes cannot overflow.
inline Expr real(const Expr& value) {
  return cast(DType::Float64, value);
}
inline Expr real(double value) {
  return number(DType::Float64, value);
}

/// What a reduction gives with no iteration.
Expr identity_of(Reduction reduction, DType type);
/// The operation that joins two terms of a Sum, Product, Max or Min.
Op joining_op(Reduction reduction);

inline Expr operator+(const Expr& a, const Expr& b) {
  return make(Op::Add, {a, b});
}
inline Expr operator-(const Expr& a, const Expr& b) {
  return make(Op::Sub, {a, b});
}
inline Expr operator*(const Expr& a, const Expr& b) {
  return make(Op::Mul, {a, b});
}
inline Expr operator-(const Expr& a) {
  return make(Op::Neg, {a});
}
/// Floor division on integers, and true division on floats.
inline Expr operator/(const Expr& a, const Expr& b) {
  return make(is_float(a->type) ? Op::Div : Op::FloorDiv, {a, b});
}
inline Expr operator%(const Expr& a, const Expr& b) {
  return make(Op::Mod, {a, b});
}
inline Expr operator&(const Expr& a, const Expr& b) {
  return make(Op::And, {a, b});
}
inline Expr operator|(const Expr& a, const Expr& b) {
  return make(Op::Or, {a, b});
}
inline Expr operator~(const Expr& a) {
  return make(Op::Not, {a});
}
inline Expr lt(const Expr& a, const Expr& b) {
  return make(Op::Lt, {a, b});
}
inline Expr le(const Expr& a, const Expr& b) {
  return make(Op::Le, {a, b});
}
inline Expr eq(const Expr& a, const Expr& b) {
  return make(Op::Eq, {a, b});
}
inline Expr ne(const Expr& a, const Expr& b) {
  return make(Op::Ne, {a, b});
}
inline Expr inside(const Expr& index, const Expr& size) {
  return make(Op::Inside, {index, size});
}
inline Expr minimum(const Expr& a, const Expr& b) {
  return make(Op::Min, {a, b});
}
inline Expr maximum(const Expr& a, const Expr& b) {
  return make(Op::Max, {a, b});
}
inline Expr ceil_div(const Expr& a, const Expr& b) {
  return (a + b - 1) / b;
}
inline Expr is_nan(const Expr& a) {
  return ne(a, a);
}
inline Expr select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  return make(Op::Select, {condition, then, otherwise});
}

/// The value of an Int64 constant.
std::optional<std::int64_t> as_integer(const Expr& e);
/// Whether `e` is a constant, of any type, that equals `value`.
bool is_constant(const Expr& e, double value);
bool is_minus_zero(const Expr& e);
inline bool is_true(const Expr& e) {
  return is_constant(e, 1);
}
inline bool is_false(const Expr& e) {
  return is_constant(e, 0);
}

/// Whether `variable` is free in `e`.
bool uses(const Expr& e, const Expr& variable);
bool uses_any(const Expr& e, std::span<const Expr> variables);
/// Whether `e` has no load and no free variable but these.
bool uses_only(const Expr& e, std::span<const Expr> variables);
inline bool reads_memory(const Expr& e) {
  return e->reads_memory;
}
inline bool has_reduce(const Expr& e) {
  return e->has_reduce;
}

}  // namespace opwright
