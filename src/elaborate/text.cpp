#include "elaborate/text.h"

#include <fmt/core.h>

namespace opwright::elaboration {

Text operator+(Text left, const Text& right) {
  left.characters += right.characters;
  append(left.details, right.details);
  return left;
}

Text shown(const Expr& value) {
  if (value->op != Op::Constant) {
    Text text(std::string(1, Text::kDetail));
    text.details = {value};
    return text;
  }
  if (value->type == DType::Bool) return is_true(value) ? "True" : "False";
  if (value->type == DType::Int64) return std::to_string(value->value.integer);
  const std::string digits = fmt::format("{}", value->value.real);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

Text shown(const Exprs& shape) {
  Text text = "(";
  for (std::size_t i = 0; i < shape.size(); ++i)
    text = text + (i > 0 ? ", " : "") + shown(shape[i]);
  return text + (shape.size() == 1 ? ",)" : ")");
}

Text shown(DType dtype) {
  return std::string(name_of(dtype));
}

std::string quoted(std::string_view name) {
  return fmt::format("`{}`", name);
}

std::string counted(std::size_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string format_string_of(const Text& text) {
  std::string format;
  std::size_t details = 0;
  for (const char c : text.characters) {
    if (c == Text::kDetail) {
      format += details++ < text.details.size() ? "{}" : "?";
    } else {
      format.append(c == '{' || c == '}' ? 2 : 1, c);
    }
  }
  return format;
}

}  // namespace opwright::elaboration
