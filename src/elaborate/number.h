#pragma once

#include <string_view>

#include "elaborate/builder.h"

namespace opwright::elaboration {

/// A scalar, or an array's element. `expr` has the widened dtype. A compile-time number is one
/// whose `expr` is a constant.
struct Number {
  Expr expr;
  Type type;
  /// Comes from a loop's variable, a size or data, even if it has folded to a constant. Such an
  /// index wraps only if it is negated.
  bool computed = false;
  /// Whether it is written as computed integers that are all subtracted, as `-1 - i` is.
  bool is_negated = false;
  bool operator==(const Number&) const = default;
};

/// A Python bool, int or float.
Number python_number(const Expr& e);
Number computed_integer(const Expr& e);

/// Loads widen, so an integer scalar is an int64, and gives way to an array's dtype.
Number as_operand(const Number& scalar);

/// The same value, whose arithmetic is in 64 bits whatever its origin: a term of a longer sum.
Number as_term(Number value);
/// Whether arithmetic wraps at 32 bits.
bool wraps(const Type& type);

Type promote(Type a, Type b);
/// The dtype of `np.array(value)`, and that of two such arrays together.
DType numpy_dtype(const Type& type);
DType promote_as_numpy(DType a, DType b);
/// Changes the widened type, and does not narrow.
Number converted(const Number& value, Type type);
/// `cast(value, dtype)` of the language.
Number cast_to(Builder& builder, const Number& value, DType dtype);
/// What the IR's comparisons, extremes and sorts put in the value's order.
Number as_key(const Number& value);
/// An integer or a bool becomes a weak float.
Number as_float(const Number& value);
Expr truth_of(const Number& value);

/// The least finite value of an integer dtype, and the greatest. Those of a uint64 are its bits.
std::pair<std::int64_t, std::int64_t> limits_of(DType dtype);

/// Python's operators, by their spelling. Comparisons are binary ones.
Number apply_unary(const Builder& builder, std::string_view operation, const Number& operand);
Number apply_binary(Builder& builder, std::string_view operation, const Number& a, const Number& b);
/// Op::Max or Op::Min.
Number extremum(Op op, const Number& a, const Number& b);
Number choose(const Expr& condition, const Number& then, const Number& otherwise);

}  // namespace opwright::elaboration
