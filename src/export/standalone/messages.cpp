// The compiler's messages are made with fmt, which would double the size of a library.

#include "messages.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace opwright::standalone {
namespace {

/// The fewest digits that read back as the same value.
std::string text_of_real(double value, bool is_single) {
  constexpr int kMostDigits = 21;
  const double magnitude = std::fabs(value);
  const bool is_plain = magnitude == 0 || (magnitude >= 1e-4 && magnitude < 1e16);
  std::array<char, 64> text{};
  for (int digits = 0; digits <= kMostDigits; ++digits) {
    std::snprintf(text.data(), text.size(), is_plain ? "%.*f" : "%.*e", digits, value);
    const double read = std::strtod(text.data(), nullptr);
    if ((is_single ? static_cast<float>(read) : read) == value) break;
  }
  return text.data();
}

std::string text_of_detail(DType type, std::int64_t word) {
  if (type == DType::Bool) return word != 0 ? "True" : "False";
  if (is_float(type)) return text_of_real(std::bit_cast<double>(word), type == DType::Float32);
  return std::to_string(word);
}

}  // namespace

Refusal refusal_of(const Failure& failure, std::span<const std::int64_t> details) {
  std::string message = failure.pieces[0];
  for (std::int64_t i = 0; i < failure.types.count; ++i) {
    // A detail is lost if there was no memory to report it.
    const auto type = static_cast<DType>(failure.types[i]);
    message += std::ssize(details) == failure.types.count ? text_of_detail(type, details[i]) : "?";
    message += failure.pieces[i + 1];
  }
  return {static_cast<Status>(failure.status), message};
}

std::string text_of(std::span<const std::int64_t> shape) {
  std::string text = "(";
  for (const std::int64_t size : shape)
    text.append(text.size() > 1 ? ", " : "").append(std::to_string(size));
  return text + (shape.size() == 1 ? ",)" : ")");
}

}  // namespace opwright::standalone
