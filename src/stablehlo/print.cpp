#include "stablehlo/print.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "stablehlo/writer.h"

namespace opwright::stablehlo {
namespace {

using portable::as_integers;
using portable::first_axes;
using portable::Instruction;
using portable::is_fixed;
using portable::Primitive;
using enum Primitive;

/// The attribute of every product. A TPU would otherwise multiply in bfloat16.
constexpr const char* kPrecision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

/// Of the op that takes just the operands, or of a comparison's direction.
std::string_view name_of(Primitive primitive) {
  switch (primitive) {
    case Add: return "add";
    case Subtract: return "subtract";
    case Multiply: return "multiply";
    case Divide: return "divide";
    case Remainder: return "remainder";
    case Power: return "power";
    case Minimum: return "minimum";
    case Maximum: return "maximum";
    case Negate: return "negate";
    case Abs: return "abs";
    case Floor: return "floor";
    case Ceil: return "ceil";
    case Round: return "round_nearest_even";
    case Sqrt: return "sqrt";
    case Exp: return "exponential";
    case Expm1: return "exponential_minus_one";
    case Log: return "log";
    case Log1p: return "log_plus_one";
    case Tanh: return "tanh";
    case Sigmoid: return "logistic";
    case Sin: return "sine";
    case Cos: return "cosine";
    case And: return "and";
    case Or: return "or";
    case Xor: return "xor";
    case Not: return "not";
    case ShiftLeft: return "shift_left";
    case ShiftRight: return "shift_right_arithmetic";
    case Less: return "LT";
    case LessEqual: return "LE";
    case Greater: return "GT";
    case GreaterEqual: return "GE";
    case Equal: return "EQ";
    case NotEqual: return "NE";
    case Select: return "select";
    case Convert: return "convert";
    case Bitcast: return "bitcast_convert";
    case DynamicUpdateSlice: return "dynamic_update_slice";
    case Barrier: return "optimization_barrier";
    default: internal_error("a primitive has no StableHLO form");
  }
}

std::string dot_attributes(const Instruction& dot) {
  const std::int64_t batch = dot.result.rank() - 2;
  return fmt::format(
      "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {0}, "
      "rhs_batching_dimensions = {0}, lhs_contracting_dimensions = [{1}], "
      "rhs_contracting_dimensions = [{2}]>, {3}",
      first_axes(batch), batch + 1 - dot.integer("transpose_a"), batch + dot.integer("transpose_b"),
      kPrecision);
}

std::string convolution_attributes(const Instruction& convolution) {
  const Axes low = convolution.integers("low");
  const Axes high = convolution.integers("high");
  std::string spatial;
  std::vector<Axes> padding;
  for (std::size_t k = 0; k < low.size(); ++k) {
    padding.push_back({low[k], high[k]});
    spatial += fmt::format("{}, ", k);
  }
  return fmt::format(
      "{0} = {1}, rhs_dilation = {2}, padding = dense<{3}> : tensor<{4}x2xi64>, "
      "dimension_numbers = #stablehlo.conv<[b, {5}f]x[{5}i, o]->[b, {5}f]>, "
      "feature_group_count = {6} : i64, batch_group_count = 1 : i64, {7}",
      convolution.primitive == SpreadConvolution ? "lhs_dilation" : "window_strides",
      array_of(convolution.integers("strides")), array_of(convolution.integers("dilations")),
      padding, low.size(), spatial, convolution.integer("groups"), kPrecision);
}

/// It takes an op's static form where the sizes are constants, and its dynamic form elsewhere.
class Printer {
 public:
  explicit Printer(Writer& writer) : w_(writer) {}

  Values run(const portable::Region& region, const Values& arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i)
      values_[region.arguments[i].id] = arguments[i];
    for (const Instruction& each : region.instructions)
      values_[each.result.id] = printed(each, values_of(each.operands));
    return values_of(region.results);
  }

 private:
  Values values_of(const portable::Values& list) const {
    return mapped(list, [&](const portable::Value& value) { return values_.at(value.id); });
  }

  Value op(const Instruction& source, std::string_view name, const Values& operands,
           std::string_view attributes = {}, std::string_view regions = {}) {
    return w_.op(name, operands, source.result.dtype, source.result.shape, attributes, regions);
  }

  Value printed(const Instruction& i, const Values& x) {
    const Exprs& shape = i.result.shape;
    const auto listed = [&](std::string_view name) { return array_of(i.integers(name)); };
    if (is_comparison(i.primitive)) return w_.compare(name_of(i.primitive), x[0], x[1]);
    switch (i.primitive) {
      case Constant: return w_.convert(w_.scalar(i.get<Expr>("value")), i.result.dtype);
      case Table: return w_.table(*i.get<std::shared_ptr<const Array>>("array"));
      case Iota: return iota(shape, 0);
      case Reshape: return w_.reshape(x[0], shape);
      case Broadcast: return w_.broadcast(x[0], shape, i.integers("axes"));
      case Transpose: return op(i, "transpose", x, "permutation = " + listed("order"));
      case Reverse: return op(i, "reverse", x, "dimensions = " + listed("axes"));
      case Slice: return slice(i, x[0]);
      case Pad: return pad(i, x[0]);
      case Concatenate:
        return op(i, "concatenate", x, fmt::format("dimension = {} : i64", i.integer("axis")));
      case Reduce:
        return op(i, "reduce", {x[0], w_.scalar(identity_of(*i.kind(), x[0].dtype))},
                  "dimensions = " + listed("axes"), joining_region(i.kind(), x[0].dtype));
      case Matmul: return op(i, "dot_general", x, dot_attributes(i));
      case Convolution:
      case SpreadConvolution: return op(i, "convolution", x, convolution_attributes(i));
      case GatherSlices: return gather(i, x[0], x[1]);
      case ScatterSlices: return scatter(i.kind(), x, i.integers("indexed"), i.integers("whole"));
      case Argsort: return argsort(x[0], i.integer("descending") != 0);
      case Branch: return branch(i, x[0]);
      case Primitive::Iterate: loops_[i.result.id] = loop(i, x); return {};
      case Element: return loops_.at(i.operands[0].id)[i.integer("index") + 1];
      case DynamicSlice:
        return op(i, "dynamic_slice", x, "slice_sizes = " + array_of(as_integers(shape)));
      case Opaque: return opaque(x[0]);
      case Fence: return fenced(x[0]);
      default: return op(i, name_of(i.primitive), x);
    }
  }

  Value iota(const Exprs& shape, std::int64_t axis) {
    const std::string attributes = fmt::format("iota_dimension = {} : i64", axis);
    if (is_fixed(shape)) return w_.op("iota", {}, DType::Int64, shape, attributes);
    return w_.op("dynamic_iota", {w_.vector_of(shape)}, DType::Int64, shape, attributes);
  }

  Value slice(const Instruction& i, const Value& x) {
    const Exprs& starts = i.sizes("starts");
    const Exprs& stops = i.sizes("stops");
    if (!is_fixed(starts) || !is_fixed(stops) || !is_fixed(x.shape)) {
      return op(i, "real_dynamic_slice",
                {x, w_.vector_of(starts), w_.vector_of(stops), w_.vector_of(i.sizes("steps"))});
    }
    return op(i, "slice", {x},
              fmt::format("start_indices = {}, limit_indices = {}, strides = {}",
                          array_of(as_integers(starts)), array_of(as_integers(stops)),
                          array_of(i.integers("steps"))));
  }

  Value pad(const Instruction& i, const Value& x) {
    const Value fill = w_.convert(w_.scalar(i.get<Expr>("value")), x.dtype);
    const Exprs& low = i.sizes("low");
    const Exprs& high = i.sizes("high");
    const Exprs& interior = i.sizes("interior");
    if (!is_fixed(low) || !is_fixed(high) || !is_fixed(interior)) {
      return op(i, "dynamic_pad",
                {x, fill, w_.vector_of(low), w_.vector_of(high), w_.vector_of(interior)});
    }
    return op(i, "pad", {x, fill},
              fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
                          array_of(as_integers(low)), array_of(as_integers(high)),
                          array_of(as_integers(interior))));
  }

  Value joined(Reduction reduction, const Value& a, const Value& b) {
    const bool rises = reduction == Reduction::Max;
    if (a.dtype == DType::Bool)
      return w_.map(rises || reduction == Reduction::Sum ? "or" : "and", {a, b});
    if (reduction < Reduction::Max)
      return w_.map(reduction == Reduction::Sum ? "add" : "multiply", {a, b});
    if (!is_float(a.dtype)) return w_.map(rises ? "maximum" : "minimum", {a, b});
    // TensorFlow lets XLA's own maximum and minimum lose a NaN.
    const Value stays = w_.compare(rises ? "GE" : "LE", a, b);
    return w_.map("select", {w_.map("or", {stays, w_.compare("NE", a, a)}), a, b});
  }

  std::string joining_region(std::optional<Reduction> reduction, DType dtype) {
    std::string& text = joining_regions_[{reduction, dtype}];
    if (text.empty()) {
      text = w_.region({dtype, dtype}, [&](const Values& x) {
        return reduction ? joined(*reduction, x[0], x[1]) : x[1];
      });
    }
    return text;
  }

  Value gather(const Instruction& i, const Value& source, const Value& indices) {
    Exprs sizes = source.shape;
    for (const std::int64_t axis : i.integers("indexed")) sizes[axis] = 1;
    const std::string numbers = fmt::format(
        "dimension_numbers = #stablehlo.gather<offset_dims = {0}, collapsed_slice_dims = {1}, "
        "start_index_map = {1}, index_vector_dim = {2}>",
        i.integers("whole"), i.integers("indexed"), indices.shape.size() - 1);
    if (!is_fixed(sizes))
      return op(i, "dynamic_gather", {source, indices, w_.vector_of(sizes)}, numbers);
    return op(i, "gather", {source, indices},
              numbers + ", slice_sizes = " + array_of(as_integers(sizes)));
  }

  Value scatter(std::optional<Reduction> reduction, const Values& x, const Axes& indexed,
                const Axes& whole) {
    const std::string numbers = fmt::format(
        "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {0}, "
        "inserted_window_dims = {1}, scatter_dims_to_operand_dims = {1}, index_vector_dim = {2}>",
        whole, indexed, x[1].shape.size() - 1);
    return w_.op("scatter", x, x[0].dtype, x[0].shape, numbers,
                 joining_region(reduction, x[0].dtype));
  }

  Value argsort(const Value& keys, bool descending) {
    const std::int64_t last = std::ssize(keys.shape) - 1;
    const Values operands = {keys, iota(keys.shape, last)};
    const std::string precedes =
        w_.region({keys.dtype, keys.dtype, DType::Int64, DType::Int64}, [&](const Values& x) {
          const Value& low = x[descending ? 1 : 0];
          const Value& high = x[descending ? 0 : 1];
          if (!is_float(keys.dtype)) return w_.compare("LT", low, high);
          const Value is_below = w_.map("not", {w_.compare("GE", low, high)});
          return w_.map("and", {is_below, w_.compare("EQ", low, low)});
        });
    return w_.op_on_each("sort", operands,
                         fmt::format("dimension = {} : i64, is_stable = true", last), precedes)[1];
  }

  Value branch(const Instruction& i, const Value& condition) {
    std::vector<std::string> sides;
    for (const portable::Region& side : i.regions)
      sides.push_back(w_.block({}, [&] { return run(side, {}); }));
    return op(i, "if", {condition}, {}, fmt::format(" ({}, {})", sides[0], sides[1]));
  }

  /// Its results, with the counter first.
  Values loop(const Instruction& i, const Values& x) {
    unknown_zero(DType::Float32);  // Else each iteration would make it.
    Values carried;
    for (const Value& operand : x) carried.push_back(w_.fresh(operand.dtype, operand.shape));
    const std::string test = w_.block(carried, [&] { return run(i.regions[0], carried); });
    const std::string step = w_.block(carried, [&] {
      Values next = run(i.regions[1], carried);
      next.insert(next.begin(), w_.map("add", {carried[0], w_.scalar(1)}));
      return next;
    });
    return w_.op_on_each("while", x, {}, fmt::format(" ({}, {})", test, step));
  }

  Value unknown_zero(DType dtype) {
    const Value zero = w_.map("optimization_barrier", {w_.scalar(number(DType::Float32, 0))});
    return w_.convert(fenced(zero), dtype);
  }

  /// Subtracts a zero that is only known at run time. Adding -0 would not do: XLA makes `0 + z`
  /// into `z`.
  Value opaque(const Value& x) {
    return w_.map(is_float(x.dtype) ? "subtract" : "xor",
                  {x, w_.broadcast(unknown_zero(x.dtype), x.shape, {})});
  }

  /// XLA's fusion sees through an `optimization_barrier`, so this is a scatter that writes nothing.
  Value fenced(const Value& x) {
    if (x.shape.empty()) return w_.reshape(fenced(w_.reshape(x, {1})), {});
    if (contains(x.shape, Expr(0))) return x;
    // XLA turns a scatter of one element into an update that it can fuse.
    const Value nowhere = w_.broadcast(w_.scalar(-1), {2, std::ssize(x.shape)}, {});
    const Value zeros =
        w_.broadcast(w_.convert(w_.scalar(number(widened(x.dtype), 0)), x.dtype), {2}, {});
    return scatter(std::nullopt, {x, nowhere, zeros}, first_axes(x.shape.size()), {});
  }

  Writer& w_;
  std::unordered_map<int, Value> values_;
  std::unordered_map<int, Values> loops_;
  /// Each is written with the same names every time, so that equal reductions have equal text.
  std::map<std::pair<std::optional<Reduction>, DType>, std::string> joining_regions_;
};

std::string function_of(std::string_view head, const Values& arguments, const Values& results,
                        const std::string& body) {
  return fmt::format(
      "  func.func {0}({1}) -> ({2}) {{\n{3}    \"func.return\"({4}) : ({2}) -> ()\n  }}\n", head,
      declarations_of(arguments), types_of(results), body, names_of(results));
}

/// StableHLO allows only ASCII words in it, so any other byte is written as `$` and its code.
std::string composite_name(std::string_view name) {
  std::string spelled = "opwright.";
  for (const char c : name) {
    const bool is_plain =
        c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    spelled += is_plain ? std::string(1, c) : fmt::format("${:02X}", static_cast<unsigned char>(c));
  }
  return spelled;
}

/// `main` is one composite op, so that a back end can take over the whole of it by its name. XLA's
/// shape refinement does not enter a composite and then rejects it, so unknown sizes rule one out.
std::string module_of(std::string_view name, const Values& arguments, const Values& results,
                      const std::string& body) {
  const auto is_static = [](const Value& argument) { return is_fixed(argument.shape); };
  if (!std::ranges::all_of(arguments, is_static)) {
    return "module @opwright attributes {jax.uses_shape_polymorphism = true} {\n" +
           function_of("public @main", arguments, results, body) + "}\n";
  }
  Values outputs = results;
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].name = fmt::format("%result{}", i);
  const std::string call = fmt::format(
      "    {}\"stablehlo.composite\"({}) {{name = {}, decomposition = @decomposition, version = 1 "
      ": i32}} : ({}) -> ({})\n",
      outputs.empty() ? "" : names_of(outputs) + " = ", names_of(arguments),
      quoted(composite_name(name)), types_of(arguments), types_of(outputs));
  return "module @opwright {\n" + function_of("public @main", arguments, outputs, call) +
         function_of("private @decomposition", arguments, results, body) + "}\n";
}

}  // namespace

std::string print(const portable::Graph& graph) {
  Writer writer;
  Values arguments;
  for (const portable::Value& argument : graph.body.arguments)
    arguments.push_back({fmt::format("%arg{}", arguments.size()), argument.dtype, argument.shape});
  for (const auto& [symbol, operand, axis] : graph.symbols)
    writer.bind(symbol, arguments[operand], axis);
  for (const auto& [holds, message] : graph.conditions) writer.assert_of_sizes(holds, message);
  const Values results = Printer(writer).run(graph.body, arguments);
  return module_of(graph.name, arguments, results, writer.text());
}

}  // namespace opwright::stablehlo
