#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "elaborate/context.h"

namespace opwright::elaboration {

// Each takes a value as what an operation needs, or throws an error that calls it `what`.

/// A number is an array of rank 0.
View view_of(Context& context, const Value& value, std::string_view what);
/// Reads an array or a number, as arithmetic does.
Field field_of(Context& context, const Value& value, std::string_view what);
/// A number, or an array of rank 0.
Number number_of(Context& context, const Value& value, std::string_view what);
Expr integer_of(Context& context, const Value& value, std::string_view what);
/// An integer, or a tuple or list of them.
Exprs integers_of(Context& context, const Value& value, std::string_view what);
DType dtype_of(const Context& context, const Value& value, std::string_view what);
std::string string_of(const Context& context, const Value& value, std::string_view what);
/// What `if` makes of it.
Expr truth(Context& context, const Value& value);

/// The value of an integer or a bool that the program's form depends on. If it comes from sizes,
/// the program serves only calls that give the same.
std::int64_t fixed(Context& context, const Expr& e, std::string_view what);
/// An axis of an array of this rank, which may be counted from the end.
std::size_t axis_of(Context& context, const Expr& given, std::size_t rank);

/// A number at rank 0, and otherwise a new array.
Value value_of(Context& context, const Field& field);
/// The same for an array that exists.
Value element_or_view(Context& context, const View& view);

/// Applies a function to numbers, or to the elements of arrays that broadcast.
Value elementwise(Context& context, const Values& operands, std::string_view what,
                  const std::function<Number(std::span<const Number>)>& function);

/// What `str` and `repr` give.
Text text_of(Context& context, const Value& value, bool as_repr);

}  // namespace opwright::elaboration
