#include "stablehlo/writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <ranges>
#include <utility>

#include "ir/traverse.h"

namespace opwright::stablehlo {
namespace {

std::string_view element_type(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "i1";
    case DType::Int8: return "i8";
    case DType::Int16: return "i16";
    case DType::Int32: return "i32";
    case DType::Int64: return "i64";
    case DType::UInt8: return "ui8";
    case DType::UInt32: return "ui32";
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

Axes values_of(const Exprs& sizes) {
  Axes values;
  for (const Expr& size : sizes) values.push_back(*as_integer(size));
  return values;
}

Expr zero_of(DType dtype) {
  return number(widened(dtype), 0);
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

Axes first_axes(std::size_t count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

bool is_fixed(const Exprs& sizes) {
  return std::ranges::all_of(sizes, [](const Expr& size) { return as_integer(size).has_value(); });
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

Value Writer::op(std::string_view name, const Values& operands, DType dtype, Exprs shape,
                 std::string_view attributes, std::string_view region) {
  for (Expr& size : shape) size = simplify_(size);
  Value result{{}, dtype, std::move(shape)};
  const std::string line =
      fmt::format("\"stablehlo.{}\"({}){}{} : ({}) -> {}", name, names_of(operands), region,
                  attributes.empty() ? "" : fmt::format(" {{{}}}", attributes), types_of(operands),
                  type_of(result));
  const auto [entry, is_new] = written_.try_emplace(line);
  if (is_new) {
    entry->second = fresh_name();
    text_ += fmt::format("    {} = {}\n", entry->second, line);
  }
  result.name = entry->second;
  return result;
}

Value Writer::map(std::string_view name, const Values& operands) {
  Value result = op(name, operands, operands[0].dtype, operands[0].shape);
  if (is_float(result.dtype) && (name == "add" || name == "subtract")) sums_.insert(result.name);
  return result;
}

Value Writer::compare(std::string_view direction, const Value& a, const Value& b) {
  // Unless it is told, the shape refinement of JAX 0.8 compares sizes as unsigned.
  const bool is_signed = a.dtype != DType::Bool && element_type(a.dtype).starts_with('i');
  return op("compare", {a, b}, DType::Bool, a.shape,
            fmt::format("comparison_direction = #stablehlo<comparison_direction {}>{}", direction,
                        is_signed ? ", compare_type = #stablehlo<comparison_type SIGNED>" : ""));
}

Value Writer::select(const Value& condition, const Value& then, const Value& otherwise) {
  return op("select", {condition, then, otherwise}, then.dtype, then.shape);
}

Value Writer::unknown_zero(DType dtype) {
  const Value zero = fenced(map("optimization_barrier", {constant(number(DType::Float32, 0))}));
  return convert(zero, dtype);
}

Value Writer::opaque(const Value& value) {
  if (sums_.contains(value.name)) return value;
  return map(is_float(value.dtype) ? "subtract" : "xor",
             {value, broadcast(unknown_zero(value.dtype), value.shape, {})});
}

Value Writer::convert(const Value& value, DType dtype) {
  return value.dtype == dtype ? value : op("convert", {value}, dtype, value.shape);
}

Value Writer::constant(const Expr& scalar) {
  Value value = op("constant", {}, scalar->type, {},
                   fmt::format("value = dense<{}> : tensor<{}>", literal_of(scalar),
                               element_type(scalar->type)));
  splats_[value.name] = scalar;
  return value;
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

Value Writer::vector_of(const Exprs& sizes) {
  Values parts;
  for (const Expr& size : sizes) parts.push_back(reshape(compute_(simplify_(size)), {1}));
  if (parts.empty())
    return op("constant", {}, DType::Int64, {0}, "value = dense<> : tensor<0xi64>");
  return parts.size() == 1
             ? parts[0]
             : op("concatenate", parts, DType::Int64, {std::ssize(parts)}, "dimension = 0 : i64");
}

Value Writer::iota(const Exprs& shape, std::int64_t axis) {
  const std::string attributes = fmt::format("iota_dimension = {} : i64", axis);
  return is_fixed(shape) ? op("iota", {}, DType::Int64, shape, attributes)
                         : op("dynamic_iota", {vector_of(shape)}, DType::Int64, shape, attributes);
}

Value Writer::size_of(const Value& value, std::int64_t axis) {
  return convert(op("get_dimension_size", {value}, DType::Int32, {},
                    fmt::format("dimension = {} : i64", axis)),
                 DType::Int64);
}

Value Writer::broadcast(const Value& value, const Exprs& shape, const Axes& axes) {
  if (shape.size() == axes.size()) return value;
  const std::string attributes = "broadcast_dimensions = " + array_of(axes);
  Value wider = is_fixed(shape) ? op("broadcast_in_dim", {value}, value.dtype, shape, attributes)
                                : op("dynamic_broadcast_in_dim", {value, vector_of(shape)},
                                     value.dtype, shape, attributes);
  if (splats_.contains(value.name)) splats_[wider.name] = splats_[value.name];
  return wider;
}

Value Writer::reshape(const Value& value, const Exprs& shape) {
  Exprs sizes;
  for (const Expr& size : shape) sizes.push_back(simplify_(size));
  if (sizes == value.shape) return value;
  if (is_fixed(sizes) && is_fixed(value.shape)) return op("reshape", {value}, value.dtype, sizes);
  return op("dynamic_reshape", {value, vector_of(sizes)}, value.dtype, sizes);
}

Value Writer::transpose(const Value& value, const Axes& order) {
  if (std::ranges::is_sorted(order)) return value;
  Exprs shape;
  for (const std::int64_t axis : order) shape.push_back(value.shape[axis]);
  Value result = op("transpose", {value}, value.dtype, shape, "permutation = " + array_of(order));
  transposed_[result.name] = {value, order};
  return result;
}

std::pair<Value, Axes> Writer::untransposed(const Value& value) const {
  const auto found = transposed_.find(value.name);
  return found == transposed_.end() ? std::pair(value, Axes()) : found->second;
}

Value Writer::reverse(const Value& value, const Axes& axes) {
  return axes.empty()
             ? value
             : op("reverse", {value}, value.dtype, value.shape, "dimensions = " + array_of(axes));
}

Value Writer::pad(const Value& value, const Expr& fill, const std::vector<Padding>& paddings) {
  Exprs low;
  Exprs high;
  Exprs interior;
  Exprs shape;
  bool changes = false;
  for (std::size_t k = 0; k < paddings.size(); ++k) {
    low.push_back(simplify_(paddings[k].low));
    high.push_back(simplify_(paddings[k].high));
    interior.push_back(simplify_(paddings[k].interior));
    shape.push_back(simplify_(low[k] + high[k] + value.shape[k] +
                              maximum(value.shape[k] - 1, 0) * interior[k]));
    changes |= low[k] != 0 || high[k] != 0 || interior[k] != 0;
  }
  if (!changes) return value;
  const Value filler = convert(constant(fill), value.dtype);
  if (contains(shape, 0) || contains(value.shape, 0)) return broadcast(filler, shape, {});
  if (!is_fixed(low) || !is_fixed(high) || !is_fixed(interior)) {
    return op("dynamic_pad", {value, filler, vector_of(low), vector_of(high), vector_of(interior)},
              value.dtype, shape);
  }
  return op("pad", {value, filler}, value.dtype, shape,
            fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
                        array_of(values_of(low)), array_of(values_of(high)),
                        array_of(values_of(interior))));
}

Value Writer::slice(const Value& value, const Exprs& starts, const Exprs& counts,
                    const Axes& strides) {
  Exprs first;
  Exprs limits;
  Exprs shape;
  for (std::size_t k = 0; k < starts.size(); ++k) {
    first.push_back(simplify_(starts[k]));
    shape.push_back(simplify_(counts[k]));
    limits.push_back(simplify_(starts[k] + maximum((counts[k] - 1) * strides[k] + 1, 0)));
  }
  if (shape == value.shape) return value;
  if (!is_fixed(first) || !is_fixed(limits) || !is_fixed(value.shape)) {
    return op(
        "real_dynamic_slice",
        {value, vector_of(first), vector_of(limits), vector_of({strides.begin(), strides.end()})},
        value.dtype, shape);
  }
  return op(
      "slice", {value}, value.dtype, shape,
      fmt::format("start_indices = {}, limit_indices = {}, strides = {}",
                  array_of(values_of(first)), array_of(values_of(limits)), array_of(strides)));
}

Value Writer::stack(const Values& values, std::int64_t axis) {
  Exprs shape = values[0].shape;
  shape.insert(shape.begin() + axis, 1);
  Axes own = first_axes(shape.size());
  own.erase(own.begin() + axis);
  Values columns;
  for (const Value& value : values) columns.push_back(broadcast(value, shape, own));
  if (columns.size() == 1) return columns[0];
  shape[axis] = std::ssize(columns);
  return op("concatenate", columns, values[0].dtype, shape,
            fmt::format("dimension = {} : i64", axis));
}

std::string Writer::block(const Values& arguments, const std::function<Values()>& body) {
  std::string outer = std::exchange(text_, {});
  auto outer_written = written_;
  const Values results = body();
  written_ = std::move(outer_written);
  return fmt::format("{{\n    ^bb0({}):\n{}    \"stablehlo.return\"({}) : ({}) -> ()\n    }}",
                     declarations_of(arguments), std::exchange(text_, std::move(outer)),
                     names_of(results), types_of(results));
}

std::string Writer::region(const std::vector<DType>& dtypes,
                           const std::function<Value(const Values&)>& body) {
  auto outer_written = std::exchange(written_, {});
  Values arguments;
  for (const DType dtype : dtypes) arguments.push_back({fresh_name(), dtype});
  const std::string text = block(arguments, [&] { return Values{body(arguments)}; });
  written_ = std::move(outer_written);
  return fmt::format(" ({})", text);
}

bool Writer::is_identity(Reduction reduction, const Value& value) const {
  const auto splat = splats_.find(value.name);
  return splat != splats_.end() && splat->second == identity_of(reduction, value.dtype);
}

Value Writer::join(Reduction reduction, const Value& a, const Value& b) {
  constexpr std::array kNames = {"add", "multiply", "maximum", "minimum"};
  if (is_identity(reduction, a)) return b;
  if (a.dtype == DType::Bool)
    return map(reduction == Reduction::Max || reduction == Reduction::Sum ? "or" : "and", {a, b});
  if (is_float(a.dtype) && reduction >= Reduction::Max) {
    // TensorFlow lets XLA's own maximum and minimum lose a NaN.
    const Value stays = compare(reduction == Reduction::Max ? "GE" : "LE", a, b);
    return select(map("or", {stays, compare("NE", a, a)}), a, b);
  }
  return map(kNames.at(static_cast<std::size_t>(reduction)), {a, b});
}

Value Writer::accumulate(Reduction reduction, const Value& total, const Value& part) {
  if (!is_float(total.dtype) || reduction >= Reduction::Max || is_identity(reduction, total))
    return join(reduction, total, part);
  const Value first = opaque(total);
  return join(reduction, first, opaque(part));
}

std::string Writer::joining_region(std::optional<Reduction> reduction, DType dtype) {
  std::string& text = joining_regions_[{reduction, dtype}];
  if (text.empty()) {
    text = region({dtype, dtype},
                  [&](const Values& x) { return reduction ? join(*reduction, x[0], x[1]) : x[1]; });
  }
  return text;
}

Value Writer::reduce(Reduction reduction, const Value& value, const Axes& axes) {
  if (axes.empty()) return value;
  Exprs shape;
  for (std::int64_t k = 0; k < std::ssize(value.shape); ++k) {
    if (std::ranges::count(axes, k) == 0) shape.push_back(value.shape[k]);
  }
  const Value start = constant(identity_of(reduction, value.dtype));
  return op("reduce", {value, start}, value.dtype, shape, "dimensions = " + array_of(axes),
            joining_region(reduction, value.dtype));
}

Value Writer::gather(const Value& operand, const Value& indices, const Axes& indexed,
                     const Axes& whole, Exprs shape) {
  if (contains(operand.shape, 0) || contains(shape, 0))
    return broadcast(convert(constant(zero_of(operand.dtype)), operand.dtype), shape, {});
  Exprs sizes = operand.shape;
  for (const std::int64_t axis : indexed) sizes[axis] = 1;
  const std::string numbers = fmt::format(
      "dimension_numbers = #stablehlo.gather<offset_dims = {0}, collapsed_slice_dims = {1}, "
      "start_index_map = {1}, index_vector_dim = {2}>",
      whole, indexed, indices.shape.size() - 1);
  if (!is_fixed(sizes))
    return op("dynamic_gather", {operand, indices, vector_of(sizes)}, operand.dtype,
              std::move(shape), numbers);
  return op("gather", {operand, indices}, operand.dtype, std::move(shape),
            numbers + ", slice_sizes = " + array_of(values_of(sizes)));
}

Value Writer::scatter(std::optional<Reduction> reduction, const Value& operand,
                      const Value& indices, const Value& updates, const Axes& indexed,
                      const Axes& whole) {
  if (contains(operand.shape, 0) || contains(updates.shape, 0)) return operand;
  const std::string numbers = fmt::format(
      "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {0}, "
      "inserted_window_dims = {1}, scatter_dims_to_operand_dims = {1}, index_vector_dim = {2}>",
      whole, indexed, indices.shape.size() - 1);
  return op("scatter", {operand, indices, updates}, operand.dtype, operand.shape, numbers,
            joining_region(reduction, operand.dtype));
}

Value Writer::branch(const Value& condition, const std::function<Value()>& then,
                     const std::function<Value()>& otherwise) {
  Value result;
  const std::string first = block({}, [&] { return Values{then()}; });
  const std::string second = block({}, [&] { return Values{result = otherwise()}; });
  return op("if", {condition}, result.dtype, result.shape, {},
            fmt::format(" ({}, {})", first, second));
}

Value Writer::loop(const Value& begin, const Value& state, const Iteration& proceeds,
                   const Iteration& body) {
  unknown_zero(DType::Float32);  // Else each iteration would make it.
  const Values carried = {{fresh_name(), DType::Int64}, {fresh_name(), state.dtype, state.shape}};
  const std::string test = block(carried, [&] { return Values{proceeds(carried[0], carried[1])}; });
  const std::string step = block(carried, [&] {
    return Values{map("add", {carried[0], constant(1)}), body(carried[0], carried[1])};
  });
  const std::string name = fresh_name();
  text_ += fmt::format("    {0}:2 = \"stablehlo.while\"({1}) ({2}, {3}) : ({4}) -> ({4})\n", name,
                       names_of({begin, state}), test, step, types_of(carried));
  return {name + "#1", state.dtype, state.shape};
}

Value Writer::fenced(const Value& value) {
  if (value.shape.empty()) return reshape(fenced(reshape(value, {1})), {});
  // XLA turns a scatter of one element into an update that it can fuse.
  const Value nowhere = splat(-1, {2, std::ssize(value.shape)});
  return scatter(std::nullopt, value, nowhere, splat(zero_of(value.dtype), {2}),
                 first_axes(value.shape.size()), {});
}

Value Writer::order(const Value& keys, bool descending) {
  const std::int64_t last = std::ssize(keys.shape) - 1;
  Value positions = iota(keys.shape, last);
  const Values operands = {keys, positions};
  const std::string precedes =
      region({keys.dtype, keys.dtype, DType::Int64, DType::Int64}, [&](const Values& x) {
        const Value& low = x[descending ? 1 : 0];
        const Value& high = x[descending ? 0 : 1];
        if (!is_float(keys.dtype)) return compare("LT", low, high);
        const Value is_below = map("not", {compare("GE", low, high)});
        return map("and", {is_below, compare("EQ", low, low)});
      });
  const std::string name = fresh_name();
  text_ += fmt::format(
      "    {0}:2 = \"stablehlo.sort\"({1}){2} {{dimension = {3} : i64, is_stable = true}} : ({4}) "
      "-> ({4})\n",
      name, names_of(operands), precedes, last, types_of(operands));
  positions.name = name + "#1";
  return positions;
}

void Writer::assert_of_sizes(const Value& holds, std::string message) {
  // XLA takes the message for a format string.
  std::ranges::replace(message, '{', '(');
  std::ranges::replace(message, '}', ')');
  text_ += fmt::format(
      "    \"stablehlo.custom_call\"({}) {{call_target_name = \"shape_assertion\", has_side_effect "
      "= true, error_message = {}}} : (tensor<i1>) -> ()\n",
      holds.name, quoted(message));
}

}  // namespace opwright::stablehlo
