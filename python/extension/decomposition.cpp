#include "hosts/decomposition.h"

#include <fmt/args.h>
#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "arrays.h"
#include "formulas.h"
#include "host.h"
#include "portable/lifetimes.h"
#include "support/utf8.h"

namespace opwright::python {
namespace {

using opwright::name_of;
using portable::Instruction;
using portable::Primitive;

/// What the hosts' tables call a simple primitive.
std::string name_of(const Instruction& instruction) {
  using enum Primitive;
  const std::string logic = instruction.result.dtype == DType::Bool ? "logical_" : "bitwise_";
  switch (instruction.primitive) {
    case Constant: return "constant";
    case Table: return "table";
    case Iota: return "iota";
    case Add: return "add";
    case Subtract: return "subtract";
    case Multiply: return "multiply";
    case Divide: return "divide";
    case Remainder: return "fmod";
    case FloorDivide: return "floor_divide";
    case Modulo: return "modulo";
    case Power: return "power";
    case Minimum: return "minimum";
    case Maximum: return "maximum";
    case Negate: return "negate";
    case Abs: return "abs";
    case Floor: return "floor";
    case Ceil: return "ceil";
    case Round: return "round";
    case Sqrt: return "sqrt";
    case Exp: return "exp";
    case Expm1: return "expm1";
    case Log: return "log";
    case Log1p: return "log1p";
    case Tanh: return "tanh";
    case Sigmoid: return "sigmoid";
    case Sin: return "sin";
    case Cos: return "cos";
    case Erf: return "erf";
    case Lgamma: return "lgamma";
    case And: return logic + "and";
    case Or: return logic + "or";
    case Xor: return logic + "xor";
    case Not: return logic + "not";
    case ShiftLeft: return "shift_left";
    case ShiftRight: return "shift_right";
    case Less: return "less";
    case LessEqual: return "less_equal";
    case Greater: return "greater";
    case GreaterEqual: return "greater_equal";
    case Equal: return "equal";
    case NotEqual: return "not_equal";
    case Select: return "select";
    case Convert: return "convert";
    case Bitcast: return "bitcast";
    case Reshape: return "reshape";
    case Broadcast: return "broadcast";
    case Transpose: return "transpose";
    case Reverse: return "reverse";
    case Slice: return "slice";
    case Pad: return "pad";
    case Concatenate: return "concatenate";
    case Reduce: return "reduce";
    case Matmul: return "matmul";
    case Convolution: return "convolution";
    case Gather: return "gather";
    case Scatter: return "scatter";
    case Argsort: return "argsort";
    case Branch: return "branch";
    case Primitive::Iterate: return "loop";
    case Element: return "element";
    case SumOfProducts: return "sum_of_products";
    case CumulativeSum: return "cumulative_sum";
    case AddToSlice: return "add_to_slice";
    case TransposedConvolution: return "transposed_convolution";
    case FilterGradient: return "filter_gradient";
    case SparseProduct: return "sparse_product";
    case SampledProduct: return "sampled_product";
    default: internal_error("a primitive is not simple");
  }
}

const char* name_of(Reduction reduction, DType dtype) {
  constexpr std::array kOfNumbers = {"sum", "product", "max", "min"};
  constexpr std::array kOfBools = {"any", "all", "any", "all"};
  return (dtype == DType::Bool ? kOfBools : kOfNumbers).at(static_cast<std::size_t>(reduction));
}

std::vector<int> ids_of(const portable::Values& values) {
  std::vector<int> ids;
  for (const portable::Value& value : values) ids.push_back(value.id);
  return ids;
}

Sizes known_sizes(const portable::Value& value) {
  Sizes shape;
  for (const Expr& size : value.shape) shape.push_back(as_integer(size));
  return shape;
}

/// The check's error, with a question mark for each value.
nb::tuple described(const Check& check) {
  fmt::dynamic_format_arg_store<fmt::format_context> marks;
  for (std::size_t i = 0; i < check.details.size(); ++i) marks.push_back("?");
  const Error error(check.kind, fmt::vformat(check.message, marks), check.span);
  PyObject* type = check.kind == ErrorKind::Index          ? PyExc_IndexError
                   : check.kind == ErrorKind::ZeroDivision ? PyExc_ZeroDivisionError
                   : check.kind == ErrorKind::Type         ? PyExc_TypeError
                                                           : PyExc_ValueError;
  return nb::make_tuple(nb::handle(type), error.what());
}

/// A graph as the classes of `opwright._decomposition` hold it.
class Graph {
 public:
  explicit Graph(portable::Graph graph) : graph_(std::move(graph)) {
    for (const portable::HostSymbol& symbol : graph_.symbols) symbols_.push_back({symbol.variable});
  }

  /// `classes` are Region, Step and Formula.
  nb::object body(const nb::tuple& classes) { return region(graph_.body, {}, false, classes); }

  nb::list symbols() const {
    nb::list list;
    for (const auto& [variable, operand, axis] : graph_.symbols)
      list.append(nb::make_tuple(operand, axis < 0 ? std::nullopt : std::optional(axis)));
    return list;
  }

  nb::list excluded_sizes() const {
    nb::list list;
    for (const auto& [symbols, value] : graph_.excluded_sizes) {
      nb::list places;
      for (const auto& symbol : symbols) places.append(nb::make_tuple(symbol.operand, symbol.axis));
      list.append(nb::make_tuple(places, value));
    }
    return list;
  }

  nb::list checks() const {
    nb::list list;
    for (const Check& check : graph_.checks) list.append(described(check));
    return list;
  }

  bool has_doubt() const { return graph_.has_doubt; }
  bool may_overflow() const { return graph_.may_overflow; }

  nb::list formulas(const nb::list& values, const nb::dict& primitives) const {
    Formulas formula = at(values, primitives);
    nb::list list;
    for (const Expr& e : formulas_) list.append(formula(e));
    return list;
  }

  nb::list conditions(const nb::list& values, const nb::dict& primitives) const {
    Formulas formula = at(values, primitives);
    nb::list list;
    for (const auto& [holds, message] : graph_.conditions)
      list.append(nb::make_tuple(formula(holds), printable(message)));
    return list;
  }

 private:
  Formulas at(const nb::list& values, const nb::dict& primitives) const {
    if (values.size() != symbols_.size()) throw nb::value_error("the symbols do not match");
    return {symbols_, values, primitives};
  }

  nb::object number(const Expr& e, const nb::tuple& classes) {
    if (e->op == Op::Constant) return Formulas({}, {}, {})(e);
    const auto [entry, is_new] = numbers_.try_emplace(e, formulas_.size());
    if (is_new) formulas_.push_back(e);
    return classes[2](entry->second);
  }

  nb::tuple numbers(const Exprs& list, const nb::tuple& classes) {
    nb::list items;
    for (const Expr& e : list) items.append(number(e, classes));
    return nb::tuple(items);
  }

  nb::dict attributes(const Instruction& instruction, const nb::tuple& classes) {
    const Primitive primitive = instruction.primitive;
    const DType dtype = instruction.result.dtype;
    nb::dict all;
    if (primitive == Primitive::Reshape || primitive == Primitive::Broadcast) {
      all["shape"] = numbers(instruction.result.shape, classes);
      return all;
    }
    if (primitive == Primitive::Constant || primitive == Primitive::Iota ||
        primitive == Primitive::Convert || primitive == Primitive::Bitcast)
      all["dtype"] = name_of(dtype);
    if (primitive == Primitive::Scatter) all["kind"] = "assign";
    for (const auto& [name, value] : instruction.properties) {
      if (name == "interior" || name == "most") continue;
      const bool is_element = name == "value";
      all[nb::cast(name)] = match(
          value,
          [&](const Expr& e) { return number(is_element ? cast(widened(dtype), e) : e, classes); },
          [&](const Exprs& list) -> nb::object { return numbers(list, classes); },
          [&](Reduction kind) { return nb::cast(name_of(kind, dtype)); },
          [](const std::shared_ptr<const Array>& array) { return to_read_only_numpy(*array); });
    }
    return all;
  }

  /// It takes what it captures as more arguments.
  nb::object region(const portable::Region& source, const portable::Values& captures,
                    bool owns_states, const nb::tuple& classes) {
    const auto [lifetimes, is_shared] = portable::lifetimes_in(source, owns_states);
    nb::list steps;
    for (const Instruction& instruction : source.instructions)
      steps.append(step(instruction, lifetimes[steps.size()], classes));
    std::vector<int> arguments = ids_of(source.arguments);
    for (const portable::Value& value : captures) arguments.push_back(value.id);
    return classes[0](arguments, steps, ids_of(source.results), is_shared);
  }

  nb::object step(const Instruction& instruction, const portable::Lifetime& lifetime,
                  const nb::tuple& classes) {
    const portable::Values captures = portable::captures_of(instruction);
    std::vector<int> operands = ids_of(instruction.operands);
    for (const portable::Value& value : captures) operands.push_back(value.id);
    const bool is_loop = instruction.primitive == Primitive::Iterate;
    const std::array names =
        is_loop ? std::array{"proceeds", "body"} : std::array{"then", "otherwise"};
    nb::dict regions;
    for (std::size_t k = 0; k < instruction.regions.size(); ++k)
      regions[names.at(k)] = region(instruction.regions[k], captures, is_loop && k == 1, classes);
    const nb::dict all = attributes(instruction, classes);
    if (is_loop) {
      std::vector<Sizes> shapes;
      for (const portable::Value& state : instruction.regions[1].results)
        shapes.push_back(known_sizes(state));
      all["shapes"] = shapes;
    }
    return classes[1](name_of(instruction), operands, instruction.result.id,
                      name_of(instruction.result.dtype), known_sizes(instruction.result), all,
                      regions, place_of(instruction.span), lifetime.last_uses, lifetime.donor,
                      lifetime.is_borrowed);
  }

  /// Finding a line takes a walk through the text.
  const std::string& place_of(const Span& span) {
    const auto [entry, is_new] = places_.try_emplace({span.source.get(), span.begin});
    if (is_new && span.source) {
      const Position at = position_of(span);
      entry->second = printable(fmt::format("{}:{}", at.file, at.line));
    }
    return entry->second;
  }

  portable::Graph graph_;
  std::vector<Symbol> symbols_;
  Exprs formulas_;
  ExprMap<std::size_t> numbers_;
  std::map<std::pair<const Source*, std::size_t>, std::string> places_;
};

portable::Target target_of(nb::handle given) {
  const auto flag = [&](const char* name) { return nb::cast<bool>(given.attr(name)); };
  return {.has_float64 = flag("float64"),
          .has_control_flow = flag("control_flow"),
          .capacity = nb::cast<std::int64_t>(given.attr("capacity")),
          .fills = flag("fills"),
          .keeps_nan = flag("keeps_nan"),
          .has_special_functions = flag("special_functions"),
          .knows_scalars = flag("knows_scalars"),
          .has_fused_ops = flag("fused_ops"),
          .has_sparse_products = flag("sparse_products"),
          .library = nb::cast<portable::Library>(given.attr("library")),
          .opset = nb::cast<int>(given.attr("opset"))};
}

constexpr portable::Options kOptions = {.flags = portable::Options::Flags::OneForEach};

Graph graph_of(const BoundOp& op, const GivenTypes& given, nb::handle capabilities,
               const GivenTypes& real) {
  const std::vector<TensorType> types = types_of(op, given);
  const auto examples = real.empty() ? std::vector<TensorType>() : types_of(op, real);
  const portable::Target target = target_of(capabilities);
  return Graph(without_gil([&] { return decompose(op, types, target, kOptions, examples); }));
}

nb::list sparse_graphs_of(const BoundOp& op, const GivenTypes& given, nb::handle capabilities,
                          const GivenTypes& real) {
  const std::vector<TensorType> types = types_of(op, given);
  const std::vector<TensorType> examples = types_of(op, real);
  const portable::Target target = target_of(capabilities);
  nb::list graphs;
  for (portable::Graph& graph :
       without_gil([&] { return decompose_sparse(op, types, target, kOptions, examples); }))
    graphs.append(Graph(std::move(graph)));
  return graphs;
}

}  // namespace

void define_decompositions(nb::module_& module) {
  nb::enum_<portable::Library>(module, "Library")
      .value("ANY", portable::Library::Any)
      .value("TENSORFLOW", portable::Library::TensorFlow)
      .value("ONNX", portable::Library::Onnx)
      .value("LITERT", portable::Library::LiteRt);
  nb::class_<Graph>(module, "Graph")
      .def("body", &Graph::body)
      .def_prop_ro("symbols", &Graph::symbols)
      .def_prop_ro("excluded_sizes", &Graph::excluded_sizes)
      .def_prop_ro("checks", &Graph::checks)
      .def_prop_ro("has_doubt", &Graph::has_doubt)
      .def_prop_ro("may_overflow", &Graph::may_overflow)
      .def("formulas", &Graph::formulas)
      .def("conditions", &Graph::conditions);
  module.def("decompose", graph_of);
  module.def("decompose_sparse", sparse_graphs_of);
}

}  // namespace opwright::python
