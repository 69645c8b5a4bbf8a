#include "hosts/literal.h"

#include <fmt/core.h>

#include <charconv>
#include <vector>

namespace opwright {
namespace {

constexpr int kDeepestTuple = 64;

std::string format_string(const std::string& string) {
  std::string text = "\"";
  for (const char c : string) {
    if (c == '"' || c == '\\' || c == '\n' || c == '\0') text += '\\';
    if (c == '\n') {
      text += 'n';
    } else {
      text += c == '\0' ? '0' : c;
    }
  }
  return text + '"';
}

template <typename Number>
std::optional<Attribute> parse_number(std::string_view word) {
  Number value{};
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
  if (error != std::errc() || end != word.end()) return std::nullopt;
  return Attribute{value};
}

class Reader {
 public:
  explicit Reader(std::string_view text) : rest_(text) {}

  bool is_done() const { return rest_.empty(); }

  std::optional<Attribute> literal(int depth) {
    if (take("(")) return depth < kDeepestTuple ? tuple(depth) : std::nullopt;
    return take("\"") ? string() : word();
  }

 private:
  bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::optional<Attribute> tuple(int depth) {
    std::vector<Attribute> items;
    while (!take(")")) {
      if (!items.empty() && !take(", ")) return std::nullopt;
      std::optional<Attribute> item = literal(depth + 1);
      if (!item) return std::nullopt;
      items.push_back(std::move(*item));
    }
    return Attribute{std::move(items)};
  }

  std::optional<Attribute> string() {
    std::string value;
    while (!take("\"")) {
      if (take("\\n")) {
        value += '\n';
      } else if (take("\\0")) {
        value += '\0';
      } else {
        take("\\");
        if (rest_.empty()) return std::nullopt;
        value += rest_.front();
        rest_.remove_prefix(1);
      }
    }
    return Attribute{std::move(value)};
  }

  std::optional<Attribute> word() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(",)"));
    rest_.remove_prefix(word.size());
    if (word == "None") return Attribute{};
    if (word == "True" || word == "False") return Attribute{word == "True"};
    if (const std::optional<DType> dtype = dtype_named(word)) return Attribute{*dtype};
    const bool is_integer = word.find_first_not_of("-0123456789") == std::string_view::npos;
    return is_integer ? parse_number<std::int64_t>(word) : parse_number<double>(word);
  }

  std::string_view rest_;
};

}  // namespace

std::string format_literal(const Attribute& attribute) {
  const auto& value = attribute.value;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "True" : "False";
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&value)) {
    const std::string text = fmt::format("{}", *real);
    return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
  }
  if (const auto* string = std::get_if<std::string>(&value)) return format_string(*string);
  if (const auto* dtype = std::get_if<DType>(&value)) return std::string(name_of(*dtype));
  if (const auto* items = std::get_if<std::vector<Attribute>>(&value)) {
    std::string text;
    for (const Attribute& item : *items) text += (text.empty() ? "" : ", ") + format_literal(item);
    return "(" + text + ")";
  }
  return "None";
}

std::optional<Attribute> parse_literal(std::string_view text) {
  Reader reader(text);
  std::optional<Attribute> attribute = reader.literal(0);
  return reader.is_done() ? attribute : std::nullopt;
}

}  // namespace opwright
