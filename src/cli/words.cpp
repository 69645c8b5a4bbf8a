#include "cli/words.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <limits>
#include <optional>

#include "arrays/strided.h"
#include "call/annotations.h"
#include "call/binding.h"
#include "call/library.h"
#include "cli/files.h"
#include "cli/npy.h"
#include "hosts/literal.h"
#include "support/error.h"
#include "syntax/parser.h"

namespace opwright::cli {
namespace {

using syntax::Kind;

/// Far more than the parser takes. It ends the reading of a device that has no end.
constexpr std::size_t kLongestFile = std::size_t{1} << 28;

[[noreturn]] void refuse(const std::string& cause) {
  throw Error(ErrorKind::Value, cause);
}

bool is_name(std::string_view text) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; };
  return !text.empty() && std::ranges::all_of(text, fits);
}

bool exists(std::string_view path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

std::vector<Operator> parse_file(const std::string& path) {
  std::ifstream stream = open_input(path);
  Source source{.origins = {{.file = path}}};
  for (std::array<char, 1 << 16> block{}; stream;) {
    source.text.append(block.data(), stream.read(block.data(), block.size()).gcount());
    if (source.text.size() > kLongestFile) refuse(path + " is too long to be an op's source");
  }
  if (stream.bad()) refuse("cannot read " + path);
  std::vector<Operator> ops = parse_operators(std::move(source));
  if (ops.empty()) refuse(path + " has no function that is marked with `@ow.op`");
  return ops;
}

/// Nothing, unless the text starts as a type does.
std::optional<Array> parse_type(std::string_view text) {
  const std::size_t bracket = text.find('[');
  const std::optional<DType> dtype = dtype_named(text.substr(0, bracket));
  if (!dtype || bracket == std::string_view::npos || !text.ends_with(']')) return std::nullopt;
  std::vector<std::int64_t> shape;
  for (std::string item : split_list(text.substr(bracket + 1, text.size() - bracket - 2))) {
    std::erase(item, ' ');
    std::int64_t& size = shape.emplace_back(kUnknownSize);
    const auto [end, error] = std::from_chars(item.data(), item.data() + item.size(), size);
    if (item != "?" && (error != std::errc() || *end != '\0' || size < 0)) {
      refuse(fmt::format("`{}` in {} is neither a size nor `?`", item, text));
    }
  }
  return placeholder(*dtype, shape_from(static_cast<int>(shape.size()), shape.data(), text));
}

std::optional<Attribute> negated(std::optional<Attribute> operand) {
  if (!operand) return std::nullopt;
  if (const auto* integer = std::get_if<std::int64_t>(&operand->value)) return {{-*integer}};
  if (const auto* real = std::get_if<double>(&operand->value)) return {{-*real}};
  return std::nullopt;
}

std::optional<Attribute> literal_of(const syntax::Tree& tree) {
  switch (tree.kind) {
    case Kind::None: return Attribute{};
    case Kind::Bool: return Attribute{tree.integer != 0};
    case Kind::Integer: return Attribute{tree.integer};
    case Kind::Real: return Attribute{tree.real};
    case Kind::String: return Attribute{tree.text};
    case Kind::Unary: return tree.text == "-" ? negated(literal_of(tree[0])) : std::nullopt;
    case Kind::Name:
      if (tree.text == "true" || tree.text == "false") return Attribute{tree.text == "true"};
      if (tree.text == "inf") return Attribute{std::numeric_limits<double>::infinity()};
      if (tree.text == "nan") return Attribute{std::numeric_limits<double>::quiet_NaN()};
      if (const std::optional<DType> dtype = dtype_named(tree.text)) return Attribute{*dtype};
      return std::nullopt;
    case Kind::Tuple:
    case Kind::List: break;
    default: return std::nullopt;
  }
  std::vector<Attribute> items;
  for (const syntax::Tree& part : tree.parts) {
    std::optional<Attribute> item = literal_of(part);
    if (!item) return std::nullopt;
    items.push_back(std::move(*item));
  }
  return Attribute{std::move(items)};
}

std::optional<Attribute> parse_python_literal(std::string_view text) {
  const auto source = std::make_shared<const Source>(Source{fmt::format("({})", text)});
  try {
    return literal_of(syntax::parse_expression({source, 0, source->text.size()}));
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A bare word is a string, since a shell takes quotes away.
Attribute parse_constant(const Signature& signature, std::size_t position, std::string_view text) {
  const Parameter& parameter = signature.parameters[position];
  if (text.empty()) return {std::string()};
  if (text == "true" || text == "false") {
    const DeclaredTypes types = declared_types_of(signature, position);
    if (types.has_string && !types.has_bool) return {std::string(text)};
  }
  if (std::optional<Attribute> literal = parse_python_literal(text)) return std::move(*literal);
  if (text.find_first_of("(['\"+-0123456789") == 0) {
    refuse(fmt::format("the value for `{}` is not a Python literal: {}", parameter.name, text));
  }
  return {std::string(text)};
}

}  // namespace

std::vector<Operator> load_ops(const std::string& word) {
  if (is_name(word)) return {library_operator(word)};
  const std::size_t colon = word.rfind(':');
  if (colon == std::string::npos || exists(word)) return parse_file(word);
  return {operator_named(parse_file(word.substr(0, colon)), word.substr(colon + 1))};
}

Operator load_op(const std::string& word) {
  const std::vector<Operator> ops = load_ops(word);
  if (ops.size() > 1) {
    refuse(fmt::format("{0} has {1} ops; name one, as in {0}:{2}", word, ops.size(),
                       ops.front().signature().name));
  }
  return ops.front();
}

Operator load_op_to_store(const std::string& word) {
  const Operator op = load_op(word);
  return operator_named(parse_operators(without_folders(*op.signature().span.source)),
                        op.signature().name);
}

std::pair<std::string_view, std::string_view> split_name(std::string_view word) {
  const std::size_t equals = word.find('=');
  if (equals == std::string_view::npos || !is_name(word.substr(0, equals))) return {{}, word};
  return {word.substr(0, equals), word.substr(equals + 1)};
}

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> items(text.empty() ? 0 : 1);
  for (bool in_brackets = false; const char c : text) {
    if (c == '[' || c == ']') in_brackets = c == '[';
    if (c == ',' && !in_brackets) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  return items;
}

Array parse_tensor(const std::string& text, Needs needs) {
  std::optional<Array> type = parse_type(text);
  if (!type) {
    std::ifstream stream = open_input(text);
    return read_npy(stream, text);
  }
  if (needs == Needs::Elements) refuse(text + " is only a type, and this needs a .npy file");
  if (needs == Needs::Sizes && contains(type->shape, kUnknownSize)) {
    refuse(text + " has an unknown size, and this needs an example of each");
  }
  return std::move(*type);
}

Argument parse_argument(const Signature& signature, std::size_t position, std::string_view text,
                        Needs needs) {
  const Parameter& parameter = signature.parameters[position];
  switch (parameter.kind) {
    case ParameterKind::OptionalTensor:
      if (text == "None") return Attribute{};
      [[fallthrough]];
    case ParameterKind::Tensor: return parse_tensor(std::string(text), needs);
    case ParameterKind::Any:
      if (parse_literal(text)) return parse_constant(signature, position, text);
      return parse_tensor(std::string(text), needs);
    case ParameterKind::TensorList: break;
    case ParameterKind::Int:
    case ParameterKind::Float:
      if (needs == Needs::Ranks && text == "?") {
        return placeholder(parameter.kind == ParameterKind::Int ? DType::Int64 : DType::Float64,
                           {});
      }
      [[fallthrough]];
    case ParameterKind::Attribute: return parse_constant(signature, position, text);
  }
  std::vector<Array> arrays;
  for (const std::string& item : split_list(text)) arrays.push_back(parse_tensor(item, needs));
  return arrays;
}

Arguments parse_arguments(const Signature& signature, std::span<const std::string> words,
                          Needs needs) {
  std::vector<std::string_view> names;
  for (const std::string& word : words) names.push_back(split_name(word).first);
  return bind_arguments(signature, names, [&](const Parameter& parameter, std::size_t index) {
    return parse_argument(signature, parameter_named(signature, parameter.name),
                          split_name(words[index]).second, needs);
  });
}

std::string format_type(DType dtype, std::span<const std::int64_t> shape) {
  std::string sizes;
  for (const std::int64_t size : shape) {
    if (!sizes.empty()) sizes += ',';
    sizes += size == kUnknownSize ? "?" : std::to_string(size);
  }
  return fmt::format("{}[{}]", name_of(dtype), sizes);
}

}  // namespace opwright::cli
