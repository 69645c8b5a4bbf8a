#include "stablehlo/writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

namespace opwright::stablehlo {
namespace {

using portable::is_fixed;

std::string_view element_type(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "i1";
    case DType::Int8: return "i8";
    case DType::Int16: return "i16";
    case DType::Int32: return "i32";
    case DType::Int64: return "i64";
    case DType::UInt8: return "ui8";
    case DType::UInt16: return "ui16";
    case DType::UInt32: return "ui32";
    case DType::UInt64: return "ui64";
    case DType::Float16: return "f16";
    case DType::BFloat16: return "bf16";
    case DType::Float32: return "f32";
    case DType::Float64: return "f64";
  }
  return {};
}

/// Floats are written as their bits, which covers infinities and NaN.
std::string literal_of(const Expr& scalar) {
  const Scalar value = scalar->value;
  switch (scalar->type) {
    case DType::Bool: return value.integer != 0 ? "true" : "false";
    case DType::Float32:
      return fmt::format("0x{:08X}", std::bit_cast<std::uint32_t>(static_cast<float>(value.real)));
    case DType::Float64: return fmt::format("0x{:016X}", std::bit_cast<std::uint64_t>(value.real));
    default: return std::to_string(value.integer);
  }
}

std::string listed(const Values& values, const auto& spell) {
  return fmt::to_string(fmt::join(std::views::transform(values, spell), ", "));
}

}  // namespace

std::string type_of(const Value& value) {
  std::string type = "tensor<";
  for (const Expr& size : value.shape)
    type += as_integer(size) ? fmt::format("{}x", *as_integer(size)) : "?x";
  return fmt::format("{}{}>", type, element_type(value.dtype));
}

std::string names_of(const Values& values) {
  return listed(values, &Value::name);
}

std::string types_of(const Values& values) {
  return listed(values, type_of);
}

std::string declarations_of(const Values& values) {
  return listed(values, [](const Value& value) { return value.name + ": " + type_of(value); });
}

std::string array_of(const Axes& integers) {
  return integers.empty() ? "array<i64>" : fmt::format("array<i64: {}>", fmt::join(integers, ", "));
}

std::string quoted(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    literal +=
        is_plain ? std::string(1, c) : fmt::format("\\{:02X}", static_cast<unsigned char>(c));
  }
  return literal + "\"";
}

Value Writer::fresh(DType dtype, Exprs shape) {
  return {fmt::format("%{}", count_++), dtype, std::move(shape)};
}

Value Writer::op(std::string_view name, const Values& operands, DType dtype, Exprs shape,
                 std::string_view attributes, std::string_view regions) {
  Value result{{}, dtype, std::move(shape)};
  const std::string line =
      fmt::format("\"stablehlo.{}\"({}){}{} : ({}) -> {}", name, names_of(operands), regions,
                  attributes.empty() ? "" : fmt::format(" {{{}}}", attributes), types_of(operands),
                  type_of(result));
  const auto [entry, is_new] = written_.try_emplace(line);
  if (is_new) {
    entry->second = fresh(dtype).name;
    text_ += fmt::format("    {} = {}\n", entry->second, line);
  }
  result.name = entry->second;
  return result;
}

Values Writer::op_on_each(std::string_view name, const Values& operands,
                          std::string_view attributes, std::string_view regions) {
  const std::string all = fresh(DType::Bool).name;
  text_ += fmt::format("    {0}:{6} = \"stablehlo.{1}\"({2}){3}{4} : ({5}) -> ({5})\n", all, name,
                       names_of(operands), regions,
                       attributes.empty() ? "" : fmt::format(" {{{}}}", attributes),
                       types_of(operands), operands.size());
  Values results = operands;
  for (std::size_t i = 0; i < results.size(); ++i) results[i].name = fmt::format("{}#{}", all, i);
  return results;
}

Value Writer::map(std::string_view name, const Values& operands) {
  return op(name, operands, operands.back().dtype, operands.back().shape);
}

Value Writer::compare(std::string_view direction, const Value& a, const Value& b) {
  // Unless it is told, the shape refinement of JAX 0.8 compares sizes as unsigned.
  const bool is_signed = a.dtype != DType::Bool && element_type(a.dtype).starts_with('i');
  return op("compare", {a, b}, DType::Bool, a.shape,
            fmt::format("comparison_direction = #stablehlo<comparison_direction {}>{}", direction,
                        is_signed ? ", compare_type = #stablehlo<comparison_type SIGNED>" : ""));
}

Value Writer::convert(const Value& value, DType dtype) {
  return value.dtype == dtype ? value : op("convert", {value}, dtype, value.shape);
}

Value Writer::table(const Array& array) {
  const std::span bytes(static_cast<const std::uint8_t*>(array.data),
                        dense_bytes(array.dtype, array.shape));
  const std::string literal =
      bytes.empty() ? "" : fmt::format("\"0x{:02X}\"", fmt::join(bytes, ""));
  const Exprs shape(array.shape.begin(), array.shape.end());
  return op("constant", {}, array.dtype, shape,
            fmt::format("value = dense<{}> : {}", literal, type_of({{}, array.dtype, shape})));
}

Value Writer::broadcast(const Value& value, const Exprs& shape, const Axes& axes) {
  if (shape.size() == axes.size()) return value;
  const std::string attributes = "broadcast_dimensions = " + array_of(axes);
  if (is_fixed(shape)) return op("broadcast_in_dim", {value}, value.dtype, shape, attributes);
  return op("dynamic_broadcast_in_dim", {value, vector_of(shape)}, value.dtype, shape, attributes);
}

Value Writer::reshape(const Value& value, const Exprs& shape) {
  if (is_fixed(shape) && is_fixed(value.shape)) return op("reshape", {value}, value.dtype, shape);
  return op("dynamic_reshape", {value, vector_of(shape)}, value.dtype, shape);
}

void Writer::bind(const Expr& symbol, const Value& value, std::int64_t axis) {
  scalars_[symbol] = convert(op("get_dimension_size", {value}, DType::Int32, {},
                                fmt::format("dimension = {} : i64", axis)),
                             DType::Int64);
}

Value Writer::scalar(const Expr& e) {
  if (e->op == Op::Constant) {
    return op("constant", {}, e->type, {},
              fmt::format("value = dense<{}> : tensor<{}>", literal_of(e), element_type(e->type)));
  }
  if (const auto found = scalars_.find(e); found != scalars_.end()) return found->second;
  return scalars_[e] = computed(e);
}

Value Writer::computed(const Expr& e) {
  const auto applied = [&](std::string_view name) {
    const Values operands = mapped(e->args, [&](const Expr& operand) { return scalar(operand); });
    return name[0] < 'a' ? compare(name, operands[0], operands[1]) : map(name, operands);
  };
  const bool is_logical = e->type == DType::Bool;
  switch (e->op) {
    case Op::Add: return applied("add");
    case Op::Sub: return applied("subtract");
    case Op::Mul: return applied("multiply");
    case Op::Min: return applied(is_logical ? "and" : "minimum");
    case Op::Max: return applied(is_logical ? "or" : "maximum");
    case Op::And: return applied("and");
    case Op::Or: return applied("or");
    case Op::Select: return applied("select");
    case Op::Lt: return applied("LT");
    case Op::Le: return applied("LE");
    case Op::Eq: return applied("EQ");
    case Op::Ne: return applied("NE");
    case Op::FloorDiv:
    case Op::Mod: return divided(e);
    case Op::Neg: return map("subtract", {scalar(0), scalar(e[0])});
    case Op::Abs: return map("maximum", {scalar(e[0]), scalar(-e[0])});
    case Op::Not:
      return map("select", {scalar(e[0]), scalar(boolean(false)), scalar(boolean(true))});
    case Op::Inside: return scalar(le(0, e[0]) & lt(e[0], e[1]));
    case Op::Cast: return is_logical ? scalar(ne(e[0], 0)) : convert(scalar(e[0]), e->type);
    case Op::Bitcast: throw Error(ErrorKind::Compile, "a size cannot come from a bit cast");
    case Op::Narrow: return convert(convert(scalar(e[0]), e->storage), e->type);
    default: expect(e->args.size() == 1, "a size has no StableHLO form"); return scalar(e[0]);
  }
}

/// Python's quotient or remainder, from those that truncate.
Value Writer::divided(const Expr& e) {
  const Value a = scalar(e[0]);
  const Value b = scalar(select(eq(e[1], 0), 1, e[1]));
  const Value zero = scalar(0);
  const Value rest = map("remainder", {a, b});
  const Value differ =
      map("select", {compare("LT", b, zero), compare("GT", rest, zero), compare("LT", rest, zero)});
  if (e->op == Op::Mod) return map("select", {differ, map("add", {rest, b}), rest});
  const Value whole = map("divide", {a, b});
  const Value quotient = map("select", {differ, map("subtract", {whole, scalar(1)}), whole});
  return map("select", {scalar(eq(e[1], 0)), zero, quotient});
}

Value Writer::vector_of(const Exprs& sizes) {
  const Values parts = mapped(sizes, [&](const Expr& size) { return reshape(scalar(size), {1}); });
  if (parts.empty())
    return op("constant", {}, DType::Int64, {0}, "value = dense<> : tensor<0xi64>");
  return parts.size() == 1
             ? parts[0]
             : op("concatenate", parts, DType::Int64, {std::ssize(parts)}, "dimension = 0 : i64");
}

void Writer::assert_of_sizes(const Expr& holds, std::string message) {
  // XLA takes the message for a format string.
  std::ranges::replace(message, '{', '(');
  std::ranges::replace(message, '}', ')');
  const Value truth = scalar(holds);
  text_ += fmt::format(
      "    \"stablehlo.custom_call\"({}) {{call_target_name = \"shape_assertion\", has_side_effect "
      "= true, error_message = {}}} : (tensor<i1>) -> ()\n",
      truth.name, quoted(message));
}

std::string Writer::block(const Values& arguments, const std::function<Values()>& body) {
  std::string outer = std::exchange(text_, {});
  auto outer_written = written_;
  auto outer_scalars = scalars_;
  const Values results = body();
  written_ = std::move(outer_written);
  scalars_ = std::move(outer_scalars);
  return fmt::format("{{\n    ^bb0({}):\n{}    \"stablehlo.return\"({}) : ({}) -> ()\n    }}",
                     declarations_of(arguments), std::exchange(text_, std::move(outer)),
                     names_of(results), types_of(results));
}

std::string Writer::region(const std::vector<DType>& dtypes,
                           const std::function<Value(const Values&)>& body) {
  auto outer_written = std::exchange(written_, {});
  const Values arguments = mapped(dtypes, [&](DType dtype) { return fresh(dtype); });
  const std::string text = block(arguments, [&] { return Values{body(arguments)}; });
  written_ = std::move(outer_written);
  return fmt::format(" ({})", text);
}

}  // namespace opwright::stablehlo
