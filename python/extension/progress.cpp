#include "progress.h"

#include <string>
#include <utility>

#include "arrays.h"
#include "gil.h"
#include "support/progress.h"

namespace opwright::python {
namespace {

ProgressDisplay display_by(nb::object function) {
  return [function = share(std::move(function))](std::string_view line) {
    if (!nb::is_alive()) return;
    const HeldGil gil;
    const std::string text(line);
    PyObject* result =
        or_sleep_at_exit([&] { return PyObject_CallFunction(function.get(), "s", text.c_str()); });
    // A display that fails is no reason to disturb the work.
    if (result == nullptr) PyErr_Clear();
    Py_XDECREF(result);
  };
}

void set_progress(double seconds, nb::object function) {
  show_progress(std::chrono::duration<double>(seconds),
                function.is_none() ? ProgressDisplay() : display_by(std::move(function)));
}

}  // namespace

void define_progress(nb::module_& module) {
  module.def("show_progress", set_progress, nb::arg(), nb::arg().none());
}

}  // namespace opwright::python
