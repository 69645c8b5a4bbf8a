#include "host.h"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <utility>

#include "arguments.h"
#include "arrays.h"
#include "bindings/thread_hooks.h"
#include "formulas.h"
#include "hosts/kernel_clock.h"
#include "hosts/operand_uses.h"
#include "hosts/outline.h"
#include "hosts/size_search.h"
#include "hosts/stablehlo.h"
#include "hosts/stash.h"
#include "support/progress.h"

namespace opwright::python {
namespace {

Slot slot_of(const Signature& signature, const Parameter& parameter, nb::handle value,
             nb::list& operands) {
  const bool is_list = PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
  const ParameterKind kind = kind_for(parameter.kind, value);
  if (kind == ParameterKind::TensorList && is_list) {
    for (const nb::handle item : value) operands.append(item);
    return {parameter.name, Slot::Kind::List, {}, static_cast<int>(nb::len(value))};
  }
  if (kind != ParameterKind::Attribute && kind != ParameterKind::TensorList && !value.is_none()) {
    operands.append(value);
    return operand_slot(parameter, kind);
  }
  // This refuses what is neither an attribute nor an absent tensor.
  return {parameter.name, Slot::Kind::Fixed,
          std::get<Attribute>(to_argument(signature, parameter, value))};
}

ResultTypes infer(const BoundOp& op, const GivenTypes& given) {
  const std::vector<TensorType> types = types_of(op, given);
  const CompileSubject subject(op.flat().signature().name);
  return without_gil([&] { return op.result_types(types); });
}

/// The results' dtypes, and whether they are a tuple.
nb::tuple imminent_dtypes(const BoundOp& op, const GivenTypes& given) {
  const std::vector<TensorType> types = types_of(op, given);
  const CompileSubject subject(op.flat().signature().name);
  const ResultTypes results = without_gil([&] { return op.imminent_types(types); });
  nb::list dtypes;
  for (const TensorType& type : results.types) dtypes.append(name_of(type.dtype));
  return nb::make_tuple(dtypes, results.is_tuple);
}

nb::list result_types(const BoundOp& op, const GivenTypes& given) {
  nb::list results;
  for (const TensorType& type : infer(op, given).types) {
    Sizes sizes;
    for (const std::int64_t size : type.shape) {
      sizes.push_back(size == kUnknownSize ? std::nullopt : std::optional(size));
    }
    results.append(nb::make_tuple(name_of(type.dtype), sizes));
  }
  return results;
}

/// `values` and `primitives` are as `Formulas` takes them.
nb::tuple outline(const BoundOp& op, const GivenTypes& given, bool strict, const nb::list& values,
                  const nb::dict& primitives) {
  const std::vector<TensorType> types = types_of(op, given);
  const Outline traced = without_gil([&] { return outline_of(op, types, strict); });
  Formulas formula(traced.symbols, values, primitives);
  nb::list results;
  for (const auto& [dtype, shape] : traced.results) {
    nb::list sizes;
    for (const Expr& size : shape) sizes.append(size ? formula(maximum(size, 0)) : nb::none());
    results.append(nb::make_tuple(name_of(dtype), sizes));
  }
  nb::list conditions;
  for (const Expr& condition : traced.conditions) conditions.append(formula(condition));
  return nb::make_tuple(results, conditions);
}

/// None if the op has no residuals.
nb::object room(const BoundOp& op, const GivenTypes& given, const nb::list& values,
                const nb::dict& primitives) {
  const std::vector<TensorType> types = types_of(op.parent(), given);
  const CompileSubject subject(op.flat().signature().name);
  const StashSize needed = without_gil([&] { return op.stash_size(types); });
  if (needed.bytes == 0) return nb::none();
  return Formulas(needed.symbols, values, primitives)(needed.bytes);
}

/// For each operand, a tuple of the members of its `OperandUse`.
nb::list uses_of(const BoundOp& op, const GivenTypes& given) {
  const std::vector<TensorType> types = types_of(op, given);
  nb::list uses;
  for (const OperandUse& use : without_gil([&] { return operand_uses(op, types); }))
    uses.append(nb::make_tuple(use.independent_axes, use.reaches_index));
  return uses;
}

template <typename Run>
nb::list run_by(const std::vector<nb::object>& operands, const Run& compute) {
  std::vector<Array> arrays;
  for (const nb::object& operand : operands) arrays.push_back(view_of(operand, "an operand"));
  nb::list results;
  for (Array& result : without_gil([&] { return compute(arrays); })) {
    results.append(to_numpy(std::move(result)));
  }
  return results;
}

nb::list run(const BoundOp& op, const std::vector<nb::object>& operands) {
  return run_by(operands, [&](std::span<const Array> arrays) { return op.run(arrays); });
}

nb::list interpret(const BoundOp& op, const std::vector<nb::object>& operands) {
  return run_by(operands, [&](std::span<const Array> arrays) {
    return op.flat().call(op.arguments_of(arrays), {Engine::Interpreter}).arrays;
  });
}

nb::list bound_parameters(const BoundOp& op) {
  nb::list list;
  for (const Parameter& parameter : op.flat().signature().parameters) {
    list.append(nb::make_tuple(parameter.name, parameter.kind));
  }
  return list;
}

nb::object last_derivation(const BoundOp& op) {
  constexpr std::array kKinds = {"adjoint", "tangent", "batch", "stash", "resume"};
  if (op.description().derivations.empty()) return nb::none();
  const Derivation& step = op.description().derivations.back();
  return nb::make_tuple(kKinds[static_cast<std::size_t>(step.kind)], step.operands, step.results,
                        step.sparse);
}

std::vector<int> unread(const BoundOp& op) {
  const std::vector<Derivation>& steps = op.description().derivations;
  return steps.empty() ? std::vector<int>{} : steps.back().unread;
}

std::vector<int> unread_by_derivatives(const BoundOp& op, const GivenTypes& given,
                                       const std::vector<int>& sources) {
  const std::vector<TensorType> types = types_of(op, given);
  return without_gil([&] { return op.unread_by_derivatives(types, sources); });
}

bool is_linear(const BoundOp& op, const GivenTypes& given, const std::vector<int>& linear) {
  const std::vector<TensorType> types = types_of(op, given);
  return without_gil([&] { return op.is_linear(types, linear); });
}

}  // namespace

std::vector<TensorType> types_of(const BoundOp& op, const GivenTypes& given) {
  op.check_count(given.size());
  std::vector<TensorType> types;
  for (const auto& [name, sizes, value] : given) {
    const std::optional<DType> dtype = dtype_named(name);
    if (!dtype) {
      throw Error(ErrorKind::Type,
                  fmt::format("`{}` has dtype {}, which is not supported",
                              op.flat().signature().parameters[types.size()].name, name));
    }
    TensorType& type = types.emplace_back(TensorType{*dtype});
    for (const auto& size : sizes) type.shape.push_back(size.value_or(kUnknownSize));
    if (!value) continue;
    type.value = is_float(*dtype) ? Scalar{.real = nb::cast<double>(nb::float_(*value))}
                                  : Scalar{.integer = nb::cast<std::int64_t>(nb::int_(*value))};
  }
  return types;
}

nb::tuple bind_operands(const Operator& op, const nb::tuple& positional, const nb::dict& keywords) {
  const Signature& signature = op.signature();
  const std::vector<nb::handle> given = match_parameters(signature, positional, keywords);
  std::vector<Slot> slots;
  nb::list operands;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Parameter& parameter = signature.parameters[i];
    const nb::object value =
        given[i] ? nb::borrow(given[i]) : to_python(parameter.default_value.value_or(Attribute{}));
    slots.push_back(slot_of(signature, parameter, value, operands));
  }
  return nb::make_tuple(without_gil([&] { return BoundOp::bind(op, slots, current_hooks()); }),
                        operands);
}

void define_bound_ops(nb::module_& module) {
  using Released = nb::call_guard<ReleasedGil>;
  nb::class_<BoundOp>(module, "BoundOp")
      .def_static("load", nb::overload_cast<std::string_view>(BoundOp::load), Released())
      .def_prop_ro("text", &BoundOp::text)
      .def_prop_ro("name", [](const BoundOp& op) { return op.flat().signature().name; })
      .def_prop_ro("parameters", bound_parameters)
      .def_prop_ro("parent", &BoundOp::parent)
      .def_prop_ro("derivation", last_derivation)
      .def_prop_ro("hooks", &BoundOp::hooks, nb::rv_policy::copy)
      .def("hooked", &BoundOp::hooked)
      .def("adjoint", &BoundOp::adjoint, nb::arg("operands"), nb::arg("results"),
           nb::arg("sparse") = std::vector<int>{}, nb::arg("unread") = std::vector<int>{})
      .def("tangent", &BoundOp::tangent, nb::arg("operands"),
           nb::arg("unread") = std::vector<int>{})
      .def_prop_ro("unread", unread)
      .def("unread_by_derivatives", unread_by_derivatives)
      .def("is_linear", is_linear)
      .def("batched", &BoundOp::batched)
      .def("stashing", &BoundOp::stashing)
      .def("resuming", &BoundOp::resuming)
      .def("room", room)
      .def("result_types", result_types)
      .def("imminent_dtypes", imminent_dtypes)
      .def("returns_tuple",
           [](const BoundOp& op, const GivenTypes& given) { return infer(op, given).is_tuple; })
      .def("row_sparse",
           [](const BoundOp& op, const GivenTypes& given) { return infer(op, given).row_sparse; })
      .def("outline", outline)
      .def("interpret", interpret)
      .def("run", run);
  module.attr("EXAMPLE_SIZE") = kExampleSize;
  module.def("operand_uses", uses_of);
  module.def("seconds_in_hosted_ops", KernelClock::seconds);
  module.def("stablehlo", [](const BoundOp& op, const GivenTypes& given) {
    const std::vector<TensorType> types = types_of(op, given);
    return without_gil([&] { return to_stablehlo(op, types).text; });
  });
  module.def("stablehlo_for_host", [](const BoundOp& op, const GivenTypes& given,
                                      bool narrows_integers, bool reports_failure) {
    const std::vector<TensorType> types = types_of(op, given);
    const StableHloModule lowered =
        without_gil([&] { return to_stablehlo(op, types, {narrows_integers, reports_failure}); });
    return nb::make_tuple(lowered.text, lowered.reports_failure);
  });
}

}  // namespace opwright::python
