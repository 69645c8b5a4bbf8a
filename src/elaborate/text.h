#pragma once

#include <string>
#include <string_view>

#include "ir/expr.h"

namespace opwright::elaboration {

/// A string, parts of which may be run-time values: what an f-string or an error's message is.
struct Text {
  /// Stands in `characters` for the next of `details`. UTF-8 never holds this byte.
  static constexpr char kDetail = '\xff';

  Text() = default;
  Text(std::string plain) : characters(std::move(plain)) {}  // NOLINT(google-explicit-constructor)
  Text(const char* plain) : characters(plain) {}             // NOLINT(google-explicit-constructor)

  std::string characters;
  Exprs details;
  bool operator==(const Text&) const = default;
};

Text operator+(Text left, const Text& right);

/// A value, or a shape, as Python prints it.
Text shown(const Expr& value);
Text shown(const Exprs& shape);
Text shown(DType dtype);

/// `name` in backticks.
std::string quoted(std::string_view name);
/// "1 axis", "2 axes".
std::string counted(std::size_t count, std::string_view one, std::string_view many);

/// The format string that a Check takes.
std::string format_string_of(const Text& text);

}  // namespace opwright::elaboration
