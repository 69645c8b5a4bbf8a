#include <fmt/core.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <string_view>
#include <utility>

#include "arguments.h"
#include "arrays.h"
#include "bindings/thread_hooks.h"
#include "cache.h"
#include "call/annotations.h"
#include "call/binding.h"
#include "call/explain.h"
#include "call/operator.h"
#include "call/profile.h"
#include "command.h"
#include "gpu.h"
#include "hooks.h"
#include "host.h"
#include "progress.h"
#include "runtime/blocks.h"
#include "runtime/memory.h"
#include "runtime/threads.h"
#include "schedules.h"
#include "sharding.h"
#include "support/error.h"
#include "support/progress.h"
#include "watch.h"

namespace opwright::python {
namespace {

using Names = std::vector<std::string>;

/// An excerpt may cut a character in two, which must not hide the error that it is part of.
nb::object decode(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

nb::object exception_for(const Error& error) {
  const nb::object message = decode(error.what());
  const Position& at = error.position();
  if (dynamic_cast<const UnreplacedProduct*>(&error) != nullptr)
    return nb::module_::import_("opwright._errors").attr("UnreplacedProductError")(message);
  switch (error.kind()) {
    case ErrorKind::Value: return nb::handle(PyExc_ValueError)(message);
    case ErrorKind::Type: return nb::handle(PyExc_TypeError)(message);
    case ErrorKind::Index: return nb::handle(PyExc_IndexError)(message);
    case ErrorKind::ZeroDivision: return nb::handle(PyExc_ZeroDivisionError)(message);
    case ErrorKind::Memory: return nb::handle(PyExc_MemoryError)(message);
    case ErrorKind::Internal: return nb::handle(PyExc_RuntimeError)(message);
    case ErrorKind::Compile: break;
  }
  return nb::module_::import_("opwright._errors")
      .attr("CompileError")(message, decode(at.file), at.line, at.column, decode(error.cause()));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object exception = exception_for(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

nb::list to_list(std::vector<Array> arrays) {
  nb::list list;
  for (Array& array : arrays) list.append(result_to_numpy(std::move(array)));
  return list;
}

nb::object to_results(Results results) {
  if (!results.is_tuple) return result_to_numpy(std::move(results.arrays.at(0)));
  return nb::tuple(to_list(std::move(results.arrays)));
}

std::optional<std::vector<int>> indices_of(const Operator& op, const std::optional<Names>& names) {
  if (!names) return std::nullopt;
  return parameters_named(op.signature(), *names);
}

std::vector<Operator> parse(
    std::string text, const std::vector<std::tuple<int, int, std::string, int, int>>& origins) {
  Source source{.text = std::move(text)};
  for (const auto& [text_line, text_column, file, file_line, indent] : origins) {
    source.origins.push_back({text_line, file, file_line, indent, text_column});
  }
  return without_gil([&] { return parse_operators(source); });
}

nb::list parameters(const Operator& op, nb::handle no_default) {
  nb::list list;
  for (const Parameter& p : op.signature().parameters) {
    list.append(nb::make_tuple(
        p.name, p.kind, p.default_value ? to_python(*p.default_value) : nb::borrow(no_default)));
  }
  return list;
}

nb::dict kinds(const Operator& op) {
  nb::dict dict;
  for (const Parameter& p : op.signature().parameters) dict[p.name.c_str()] = p.kind;
  return dict;
}

nb::dict by_name(const Operator& op, Arguments arguments) {
  nb::dict values;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    auto value = values[op.signature().parameters[i].name.c_str()];
    if (auto* array = std::get_if<Array>(&arguments[i])) {
      value = to_numpy(std::move(*array));
    } else if (auto* list = std::get_if<std::vector<Array>>(&arguments[i])) {
      value = to_list(std::move(*list));
    } else {
      value = to_python(std::get<Attribute>(arguments[i]));
    }
  }
  return values;
}

/// The arguments of a call as the op sees them.
nb::dict bound(const Operator& op, const nb::tuple& positional, const nb::dict& keywords) {
  Arguments arguments = bind(op.signature(), positional, keywords);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (const auto* attribute = std::get_if<Attribute>(&arguments[i]))
      refuse_string_for_bool(op.signature(), i, *attribute);
  }
  return by_name(op, std::move(arguments));
}

nb::tuple call(const Operator& op, const nb::tuple& positional, const nb::dict& keywords,
               Engine engine) {
  const Arguments arguments = bind(op.signature(), positional, keywords);
  const CompileSubject subject(op.signature().name);
  Results results = without_gil([&] { return op.call(arguments, {engine, current_hooks()}); });
  const std::int64_t arithmetic = results.arithmetic;
  return nb::make_tuple(to_results(std::move(results)), arithmetic);
}

struct NamedPullback {
  std::string name;
  Pullback pullback;
};

nb::tuple vjp(const Operator& op, const nb::tuple& positional, const nb::dict& keywords,
              const std::optional<Names>& wrt, const Names& sparse, Engine engine) {
  const Arguments arguments = bind(op.signature(), positional, keywords);
  const GradientRequest request{indices_of(op, wrt), parameters_named(op.signature(), sparse)};
  const CompileSubject subject(op.signature().name);
  auto [results, pullback] =
      without_gil([&] { return op.vjp(arguments, request, {engine, current_hooks()}); });
  return nb::make_tuple(to_results(std::move(results)),
                        NamedPullback{op.signature().name + "_adjoint", std::move(pullback)},
                        by_name(op, arguments));
}

nb::tuple pull_back(const NamedPullback& named, const nb::list& cotangents) {
  std::vector<std::optional<Array>> arrays;
  for (const nb::handle cotangent : cotangents) {
    arrays.emplace_back();
    if (!cotangent.is_none()) arrays.back() = view_of(cotangent, "a cotangent");
  }
  const CompileSubject subject(named.name);
  Gradients computed = without_gil([&] { return named.pullback(arrays); });
  nb::list gradients;
  for (auto& [parameter, values, rows] : computed.gradients) {
    gradients.append(nb::make_tuple(parameter, to_list(std::move(values)),
                                    rows ? to_numpy(std::move(*rows)) : nb::none()));
  }
  return nb::make_tuple(gradients, computed.arithmetic);
}

nb::tuple jvp(const Operator& op, const nb::tuple& positional, const nb::dict& keywords,
              const nb::dict& tangents_by_name, Engine engine) {
  const Signature& signature = op.signature();
  const Arguments arguments = bind(signature, positional, keywords);
  Arguments tangents(arguments.size());
  for (const auto [name, tangent] : tangents_by_name) {
    const int index = parameter_named(signature, nb::str(name).c_str());
    if (std::holds_alternative<Attribute>(arguments[index])) {
      throw Error(ErrorKind::Type, fmt::format("`{}` was not given a tensor, so it has no tangent",
                                               signature.parameters[index].name));
    }
    tangents[index] = to_argument(signature, signature.parameters[index], tangent);
  }
  const CompileSubject subject(op.signature().name);
  auto [results, pushed] =
      without_gil([&] { return op.jvp(arguments, tangents, {engine, current_hooks()}); });
  return nb::make_tuple(to_results(std::move(results)), to_results(std::move(pushed)));
}

Operator adjoint(const Operator& op, const std::optional<Names>& wrt) {
  const auto indices = indices_of(op, wrt);
  return without_gil([&] { return op.adjoint(indices); });
}

std::optional<GradientRequest> request_for(const Operator& op, const std::optional<Names>& wrt) {
  if (wrt && wrt->empty()) return std::nullopt;
  return GradientRequest{.parameters = indices_of(op, wrt)};
}

std::string explain(const Operator& op, const nb::tuple& positional, const nb::dict& keywords,
                    const std::optional<Names>& wrt) {
  const Arguments arguments = bind(op.signature(), positional, keywords);
  const CompileSubject subject(op.signature().name);
  return without_gil([&] { return op.explain(arguments, request_for(op, wrt)); });
}

nb::list profiles(const Operator& op, const nb::tuple& positional, const nb::dict& keywords,
                  const std::optional<Names>& wrt) {
  const Arguments arguments = bind(op.signature(), positional, keywords);
  const std::optional<GradientRequest> request = request_for(op, wrt);
  const CompileSubject subject(op.signature().name);
  nb::list passes;
  for (const PassProfile& pass : without_gil([&] { return profile(op, arguments, request); })) {
    nb::list steps;
    for (const auto& [work, seconds] : pass.steps) {
      const Position position = position_of(work.span);
      const std::string_view text =
          work.span.source ? std::string_view(work.span.source->text) : "";
      steps.append(nb::make_tuple(work.title, position.file, position.line, seconds, work.bytes,
                                  work.arithmetic, text,
                                  1 + std::ranges::count(text.substr(0, work.span.begin), '\n')));
    }
    passes.append(nb::make_tuple(pass.seconds, steps));
  }
  return passes;
}

nb::tuple machine_limits() {
  const MachineLimits limits = without_gil(measure_limits);
  return nb::make_tuple(limits.operations_per_second, limits.bytes_per_second);
}

nb::list schedules(const Operator& op, const nb::tuple& positional, const nb::dict& keywords,
                   const std::optional<Names>& wrt) {
  const Arguments arguments = bind(op.signature(), positional, keywords);
  nb::list list;
  for (const Program& program :
       without_gil([&] { return explained_programs(op, arguments, request_for(op, wrt)); }))
    list.append(steps_of(program));
  return list;
}

void define_enums(nb::module_& module) {
  nb::enum_<Engine>(module, "Engine")
      .value("COMPILED", Engine::Compiled)
      .value("INTERPRETER", Engine::Interpreter)
      .value("TRANSFORMED_INTERPRETER", Engine::TransformedInterpreter);
  nb::enum_<ParameterKind>(module, "ParameterKind")
      .value("TENSOR", ParameterKind::Tensor)
      .value("OPTIONAL_TENSOR", ParameterKind::OptionalTensor)
      .value("TENSOR_LIST", ParameterKind::TensorList)
      .value("INT", ParameterKind::Int)
      .value("FLOAT", ParameterKind::Float)
      .value("ATTRIBUTE", ParameterKind::Attribute)
      .value("ANY", ParameterKind::Any);
}

void define_operators(nb::module_& module) {
  nb::class_<NamedPullback>(module, "Pullback").def("__call__", pull_back);
  nb::class_<Operator>(module, "Operator")
      .def_prop_ro("name", [](const Operator& op) { return op.signature().name; })
      .def_prop_ro("docstring", [](const Operator& op) { return op.signature().docstring; })
      .def("parameters", parameters)
      .def_prop_ro("kinds", kinds)
      .def("profile", profiles, nb::arg(), nb::arg(), nb::arg().none())
      .def("bind", bound)
      .def("bind_operands", bind_operands)
      .def("call", call)
      .def("vjp", vjp, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("jvp", jvp)
      .def("adjoint", adjoint, nb::arg().none())
      .def("explain", explain, nb::arg(), nb::arg(), nb::arg().none())
      .def("schedules", schedules, nb::arg(), nb::arg(), nb::arg().none());
  module.def("parse", parse);
}

void define_runtime(nb::module_& module) {
  module.def("compilation_count", compilation_count);
  module.def("peak_scratch_bytes", [] { return runtime::memory_use().peak_scratch_bytes; });
  module.def("pooled_bytes", [] { return runtime::memory_use().pooled_bytes; });
  module.def("empty_pool", runtime::empty_pool, nb::call_guard<ReleasedGil>());
  module.def("reset_peak_scratch", runtime::reset_peak_scratch);
  module.def("thread_count", runtime::thread_count);
  module.def("set_thread_count", runtime::set_thread_count, nb::call_guard<ReleasedGil>());
}

}  // namespace
}  // namespace opwright::python

NB_MODULE(_core, module) {
  using namespace opwright::python;
  import_numpy();
  // Ops live in module globals, which the interpreter need not free before it exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  define_enums(module);
  define_operators(module);
  define_runtime(module);
  define_watch(module);
  define_cache(module);
  define_hooks(module);
  define_bound_ops(module);
  define_decompositions(module);
  define_gpu(module);
  define_sharding(module);
  define_tensorflow(module);
  define_jax(module);
  define_torch(module);
  module.def("machine_limits", machine_limits);
  define_progress(module);
  define_command(module);
}
