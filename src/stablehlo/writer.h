#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "portable/graph.h"

namespace opwright::stablehlo {

using portable::Axes;

/// An SSA value. A size that is not a constant is `?` in its type.
struct Value {
  std::string name;
  DType dtype = DType::Float32;
  Exprs shape;
};

using Values = std::vector<Value>;

std::string type_of(const Value& value);
/// "a, b": of names, of types, or of both.
std::string names_of(const Values& values);
std::string types_of(const Values& values);
std::string declarations_of(const Values& values);
/// `array<i64: 1, 2>`.
std::string array_of(const Axes& integers);
/// A string literal of MLIR.
std::string quoted(std::string_view text);

/// Writes the body of a function in MLIR's generic syntax, and equal ops once.
class Writer {
 public:
  const std::string& text() const { return text_; }
  Value fresh(DType dtype, Exprs shape = {});

  Value op(std::string_view name, const Values& operands, DType dtype, Exprs shape,
           std::string_view attributes = {}, std::string_view regions = {});
  /// An op whose results are like its operands.
  Values op_on_each(std::string_view name, const Values& operands, std::string_view attributes,
                    std::string_view regions);
  /// An op whose result is like its last operand.
  Value map(std::string_view name, const Values& operands);
  Value compare(std::string_view direction, const Value& a, const Value& b);
  Value convert(const Value& value, DType dtype);
  /// Of a dense array that is not of bools.
  Value table(const Array& array);
  /// These take their dynamic forms if the sizes are not constants.
  Value broadcast(const Value& value, const Exprs& shape, const Axes& axes);
  Value reshape(const Value& value, const Exprs& shape);

  /// Says that a symbol is the size of an axis.
  void bind(const Expr& symbol, const Value& value, std::int64_t axis);
  /// A constant, or arithmetic on the symbols by only the ops that shape refinement folds.
  Value scalar(const Expr& e);
  Value vector_of(const Exprs& sizes);
  /// Stops compilation once sizes are known, unless `holds`.
  void assert_of_sizes(const Expr& holds, std::string message);

  /// A block that sees the values written so far, and returns what `body` gives.
  std::string block(const Values& arguments, const std::function<Values()>& body);
  /// A region that takes scalars of these dtypes, and sees nothing else.
  std::string region(const std::vector<DType>& dtypes,
                     const std::function<Value(const Values&)>& body);

 private:
  Value computed(const Expr& e);
  Value divided(const Expr& e);

  std::string text_;
  /// What is in scope: by an op's text, its name.
  std::map<std::string, std::string> written_;
  ExprMap<Value> scalars_;
  int count_ = 0;
};

}  // namespace opwright::stablehlo
