#include "hooks.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "arguments.h"
#include "arrays.h"
#include "arrays/views.h"
#include "bindings/thread_hooks.h"
#include "call/hook_ops.h"
#include "gil.h"

namespace opwright::python {
namespace {

/// Python may keep an array for as long as it likes, and a host's buffer may not last.
Array lasting(const Array& array) {
  if (array.owner) return array;
  // A transposed matrix is copied as it lies.
  const bool by_columns = array.shape.size() == 2 && array.strides[0] < array.strides[1];
  Array copy = new_array(array.dtype, array.shape);
  if (by_columns) copy.strides = {bytes_of(array.dtype), array.shape[0] * bytes_of(array.dtype)};
  copy_elements(array, copy);
  return copy;
}

/// A host's thread may get here after the interpreter has gone.
void require_python() {
  if (!nb::is_alive()) throw Error(ErrorKind::Value, "Python has exited, so a hook cannot run");
}

nb::object call_back(PyObject* function, const nb::tuple& arguments) {
  PyObject* result =
      or_sleep_at_exit([&] { return PyObject_CallObject(function, arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// `function(a, b, c)` fills `c`.
Multiply multiply_in_python(nb::object function) {
  return [shared = share(std::move(function))](const Array& a, const Array& b, const Array& c) {
    Array left = lasting(a);
    Array right = lasting(b);
    require_python();
    const HeldGil gil;
    call_back(shared.get(), nb::make_tuple(to_read_only_numpy(std::move(left)),
                                           to_read_only_numpy(std::move(right)), to_numpy(c)));
  };
}

/// `keep` owns the function at `address`.
Multiply multiply_in_c(const nb::object& address, nb::object keep) {
  const auto function = reinterpret_cast<MatmulFunction>(PyLong_AsVoidPtr(address.ptr()));
  return [multiply = multiply_by(function, nullptr), kept = share(std::move(keep))](
             const Array& a, const Array& b, const Array& c) {
    // A function from ctypes takes the GIL itself.
    or_sleep_at_exit([&] { multiply(a, b, c); });
  };
}

/// `given` is an operator, the address of a C function, or a Python function.
MatmulReplacement multiply_of(const nb::object& given, nb::object keep) {
  if (nb::isinstance<Operator>(given)) return multiply_by(nb::cast<const Operator&>(given));
  Multiply multiply = nb::isinstance<nb::int_>(given) ? multiply_in_c(given, std::move(keep))
                                                      : multiply_in_python(given);
  return [multiply = std::move(multiply)](const Array& a, const Array& b, const Array& c,
                                          const Hooks& others) {
    const HookScope scope(others);
    multiply(a, b, c);
  };
}

nb::object to_value(const Argument& argument) {
  if (const auto* attribute = std::get_if<Attribute>(&argument)) return to_python(*attribute);
  if (const auto* array = std::get_if<Array>(&argument)) return to_read_only_numpy(lasting(*array));
  nb::list list;
  for (const Array& array : std::get<std::vector<Array>>(argument))
    list.append(to_read_only_numpy(lasting(array)));
  return list;
}

/// `function` takes a list of the arguments, and gives one of the results, or None.
OverrideHook override_of(const Operator& op, nb::object function) {
  const auto compute = [shared = share(std::move(function))](const Arguments& arguments,
                                                             const Hooks& others) {
    const HookScope scope(others);
    require_python();
    const HeldGil gil;
    nb::list values;
    for (const Argument& argument : arguments) values.append(to_value(argument));
    const nb::object given = call_back(shared.get(), nb::make_tuple(values));
    std::optional<std::vector<Array>> results;
    if (given.is_none()) return results;
    results.emplace();
    for (const nb::handle result : given)
      results->push_back(view_of(result, "a result of the overriding function"));
    return results;
  };
  return {identity_of(op), compute};
}

/// Python's reference to a report, which hooks outlive.
struct SharedReport {
  std::shared_ptr<Report> report = std::make_shared<Report>();
};

nb::list entries_of(const SharedReport& shared) {
  nb::list entries;
  for (const auto& [p, count] : shared.report->entries()) {
    entries.append(
        nb::make_tuple(p.op, p.place, p.is_backward, p.batch, p.rows, p.inner, p.columns, count));
  }
  return entries;
}

void make_matmul_hook(MatmulHook* hook, const nb::object& multiply, nb::object keep,
                      bool forward_only, std::vector<std::string> allowed,
                      const SharedReport& shared) {
  new (hook) MatmulHook{multiply_of(multiply, std::move(keep)), forward_only, std::move(allowed),
                        shared.report};
}

MatmulHook labelled(MatmulHook hook, std::string label, bool is_backward) {
  hook.label = std::move(label);
  hook.is_backward = is_backward;
  return hook;
}

}  // namespace

void define_hooks(nb::module_& module) {
  nb::class_<SharedReport>(module, "Report")
      .def(nb::init<>())
      .def("entries", entries_of)
      .def("unreplaced", [](const SharedReport& shared) { return shared.report->unreplaced(); })
      .def_prop_ro("has_seen_a_call",
                   [](const SharedReport& shared) { return shared.report->has_seen_a_call(); })
      .def("clear", [](const SharedReport& shared) { shared.report->clear(); });
  nb::class_<MatmulHook>(module, "MatmulHook")
      .def("__init__", make_matmul_hook)
      .def("labelled", labelled)
      .def("miss", [](const MatmulHook& hook, const std::string& op, const std::string& reason) {
        hook.miss(op, reason);
      });
  nb::class_<OverrideHook>(module, "OverrideHook")
      .def("__init__", [](OverrideHook* hook, const Operator& op, nb::object function) {
        new (hook) OverrideHook(override_of(op, std::move(function)));
      });
  nb::class_<Hooks>(module, "Hooks")
      .def_static("named", [](const std::string& token) { return Hooks::named(token); })
      .def("__bool__", [](const Hooks& hooks) { return static_cast<bool>(hooks); })
      .def_prop_ro("token", &Hooks::token)
      .def("adding", [](const Hooks& hooks, const MatmulHook& hook) { return hooks.with(hook); })
      .def("adding", [](const Hooks& hooks, const OverrideHook& hook) { return hooks.with(hook); })
      .def("adding", [](const Hooks& hooks, const Hooks& inner) { return hooks.with(inner); })
      .def("includes", &Hooks::includes);
  module.def("current_hooks", current_hooks);
  module.def("set_current_hooks", set_current_hooks);
}

}  // namespace opwright::python
