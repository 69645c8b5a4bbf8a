#include "watch.h"

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <utility>

namespace opwright::python {
namespace {

namespace nb = nanobind;

/// A list may have changed in place, so `then` holds copies of the lists within it.
bool is_same(PyObject* then, PyObject* now) {
  if (then == now) return true;
  if (const bool is_tuple = PyTuple_Check(then); is_tuple || PyList_Check(then)) {
    if (!(is_tuple ? PyTuple_Check(now) : PyList_Check(now)) || Py_SIZE(then) != Py_SIZE(now))
      return false;
    const auto item = is_tuple ? PyTuple_GetItem : PyList_GetItem;
    for (Py_ssize_t i = 0; i < Py_SIZE(then); ++i) {
      if (!is_same(item(then, i), item(now, i))) return false;
    }
    return true;
  }
  if (Py_TYPE(then) != Py_TYPE(now)) return false;
  if (PyFloat_Check(then)) {
    return std::bit_cast<std::int64_t>(PyFloat_AsDouble(then)) ==
           std::bit_cast<std::int64_t>(PyFloat_AsDouble(now));
  }
  return (PyLong_CheckExact(then) || PyUnicode_CheckExact(then)) &&
         PyObject_RichCompareBool(then, now, Py_EQ) == 1;
}

nb::object global_of(PyObject* globals, PyObject* name) {
  PyObject* value = PyDict_GetItem(globals, name);
  return nb::borrow(value != nullptr ? value : PyDict_GetItem(PyEval_GetBuiltins(), name));
}

nb::object attribute_of(PyObject* holder, PyObject* name) {
  PyObject* value = PyObject_GetAttr(holder, name);
  if (value == nullptr) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
    PyErr_Clear();
  }
  return nb::steal(value);
}

/// `entries` is flat: a holder, a name and a value for each. A name that has gone keeps its value.
template <typename LookUp>
bool any_rebound(const nb::tuple& entries, const LookUp& look_up) {
  // A property may run code that replaces the entries.
  const nb::object kept = nb::borrow(entries.ptr());
  const auto item = [&](Py_ssize_t i) { return PyTuple_GetItem(kept.ptr(), i); };
  for (Py_ssize_t i = 0; i + 2 < Py_SIZE(kept.ptr()); i += 3) {
    const nb::object now = look_up(item(i), item(i + 1));
    if (now && !is_same(item(i + 2), now.ptr())) return true;
  }
  return false;
}

struct Watch {
  nb::tuple globals;
  nb::tuple attributes;
  int changes = 0;
  nb::str version{"0"};

  void follow(nb::tuple new_globals, nb::tuple new_attributes) {
    globals = std::move(new_globals);
    attributes = std::move(new_attributes);
  }

  nb::str current_version() {
    if (any_rebound(globals, global_of) || any_rebound(attributes, attribute_of)) {
      version = nb::str(std::to_string(++changes).c_str());
      follow({}, {});
    }
    return version;
  }
};

PyObject* get_version(PyObject* self, void* /*closure*/) {
  if (!nb::inst_ready(self)) Py_RETURN_NONE;
  try {
    return nb::inst_ptr<Watch>(self)->current_version().release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
    return nullptr;
  }
}

/// A module's globals hold the op that holds them.
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (!nb::inst_ready(self)) return 0;
  Py_VISIT(nb::inst_ptr<Watch>(self)->globals.ptr());
  Py_VISIT(nb::inst_ptr<Watch>(self)->attributes.ptr());
  return 0;
}

int clear(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<Watch>(self)->follow({}, {});
  return 0;
}

}  // namespace

void define_watch(nb::module_& module) {
  // `torch.compile` takes such a descriptor for plain data, and so reads it again in its guards. It
  // would make an int symbolic, but not a string.
  static std::array<PyGetSetDef, 2> descriptors{{{.name = "version", .get = get_version}}};
  static std::array<PyType_Slot, 4> slots{{{Py_tp_getset, descriptors.data()},
                                           {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                                           {Py_tp_clear, reinterpret_cast<void*>(clear)}}};
  nb::class_<Watch>(module, "Watch", nb::type_slots(slots.data()))
      .def(nb::init<>())
      .def("follow", &Watch::follow);
}

}  // namespace opwright::python
