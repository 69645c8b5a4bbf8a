#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <fmt/core.h>
#include <numpy/arrayobject.h>

#include <memory>
#include <utility>

#include "arrays/immutable.h"
#include "gil.h"
#include "support/error.h"

namespace opwright::python {
namespace {

static_assert(std::is_same_v<npy_intp, std::int64_t>, "shapes are handed to NumPy as they are");

nb::object checked(void* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

PyArrayObject* as_ndarray(nb::handle value) {
  return reinterpret_cast<PyArrayObject*>(value.ptr());
}

PyArray_Descr* as_descriptor(nb::handle value) {
  return reinterpret_cast<PyArray_Descr*>(value.ptr());
}

std::string name_of_type(PyTypeObject* type) {
  return nb::str(checked(PyType_GetName(type))).c_str();
}

DType supported_dtype(PyArray_Descr* descriptor, std::string_view name) {
  switch (descriptor->type_num) {
    case NPY_BOOL: return DType::Bool;
    case NPY_BYTE: return DType::Int8;
    case NPY_SHORT: return DType::Int16;
    case NPY_INT: return DType::Int32;
    case NPY_LONG:
    case NPY_LONGLONG: return DType::Int64;
    case NPY_UBYTE: return DType::UInt8;
    case NPY_USHORT: return DType::UInt16;
    case NPY_UINT: return DType::UInt32;
    case NPY_ULONG:
    case NPY_ULONGLONG: return DType::UInt64;
    case NPY_HALF: return DType::Float16;
    case NPY_FLOAT: return DType::Float32;
    case NPY_DOUBLE: return DType::Float64;
    default: break;
  }
  if (name_of_type(descriptor->typeobj).ends_with("bfloat16")) return DType::BFloat16;
  throw Error(
      ErrorKind::Type,
      fmt::format("{} has dtype {}, which is not supported; use float16, bfloat16, float32, "
                  "float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64 or bool",
                  name, nb::str(nb::handle(&descriptor->ob_base)).c_str()));
}

nb::object descriptor_of(DType dtype) {
  const auto builtin = [](int number) { return checked(PyArray_DescrFromType(number)); };
  switch (dtype) {
    case DType::Bool: return builtin(NPY_BOOL);
    case DType::Int8: return builtin(NPY_INT8);
    case DType::Int16: return builtin(NPY_INT16);
    case DType::Int32: return builtin(NPY_INT32);
    case DType::Int64: return builtin(NPY_INT64);
    case DType::UInt8: return builtin(NPY_UINT8);
    case DType::UInt16: return builtin(NPY_UINT16);
    case DType::UInt32: return builtin(NPY_UINT32);
    case DType::UInt64: return builtin(NPY_UINT64);
    case DType::Float16: return builtin(NPY_FLOAT16);
    case DType::Float32: return builtin(NPY_FLOAT32);
    case DType::Float64: return builtin(NPY_FLOAT64);
    case DType::BFloat16: break;
  }
  return nb::module_::import_("opwright._dtypes").attr("bfloat16").attr("dtype");
}

/// Marks the base of an array whose memory nothing else refers to.
constexpr const char* kResultName = "opwright.result";

nb::object wrap(Array array, const char* base_name) {
  using Owner = std::shared_ptr<void>;
  nb::capsule base(new Owner(std::move(array.owner)), base_name,
                   [](void* owner) noexcept { delete static_cast<Owner*>(owner); });
  nb::object result = checked(
      PyArray_NewFromDescr(&PyArray_Type, as_descriptor(descriptor_of(array.dtype).release()),
                           static_cast<int>(array.shape.size()), array.shape.data(),
                           array.strides.data(), array.data, NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_ndarray(result), base.release().ptr()) < 0) throw nb::python_error();
  return result;
}

/// A read-only view of memory that something else may write to does not count.
bool cannot_change(PyArrayObject* array) {
  if (PyArray_ISWRITEABLE(array)) return false;
  PyObject* base = PyArray_BASE(array);
  if (base == nullptr) return PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA) != 0;
  if (PyArray_Check(base)) return cannot_change(as_ndarray(base));
  return PyBytes_Check(base) || PyCapsule_IsValid(base, kResultName) != 0;
}

}  // namespace

std::shared_ptr<PyObject> share(nb::object object) {
  return {object.release().ptr(), [](PyObject* owned) {
            if (!nb::is_alive()) return;
            const HeldGil gil;
            Py_DECREF(owned);
          }};
}

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

bool is_ndarray(nb::handle value) {
  return PyArray_Check(value.ptr());
}

std::string class_name_of(nb::handle value) {
  const bool is_numpys = PyArray_CheckExact(value.ptr()) || PyArray_IsScalar(value.ptr(), Generic);
  return (is_numpys ? "numpy." : "") + name_of_type(Py_TYPE(value.ptr()));
}

std::optional<DType> python_like_scalar(nb::handle value) {
  const PyTypeObject* type = Py_TYPE(value.ptr());
  if (type == &PyBoolArrType_Type) return DType::Bool;
  if (type == &PyInt64ArrType_Type) return DType::Int64;
  if (type == &PyDoubleArrType_Type) return DType::Float64;
  return std::nullopt;
}

Array view_of(nb::handle value, std::string_view name) {
  if (is_ndarray(value) && !PyArray_CheckExact(value.ptr()) && nb::hasattr(value, "_mask")) {
    throw Error(ErrorKind::Type,
                fmt::format("{} is a masked array, and an op would ignore the mask; pass "
                            "`.filled(value)`",
                            name));
  }
  nb::object object = nb::borrow(value);
  if (!is_ndarray(value) || !PyArray_ISNOTSWAPPED(as_ndarray(value))) {
    object =
        checked(PyArray_CheckFromAny(value.ptr(), nullptr, 0, 0, NPY_ARRAY_NOTSWAPPED, nullptr));
  }
  PyArrayObject* array = as_ndarray(object);
  if (!is_ndarray(value) && (PyArray_ISOBJECT(array) || PyArray_ISFLEXIBLE(array))) {
    throw Error(ErrorKind::Type,
                fmt::format("{} must be an array of numbers, not {}", name, class_name_of(value)));
  }
  const int rank = PyArray_NDIM(array);
  Array view{.data = PyArray_DATA(array),
             .dtype = supported_dtype(PyArray_DESCR(array), name),
             .shape = {PyArray_DIMS(array), PyArray_DIMS(array) + rank},
             .strides = {PyArray_STRIDES(array), PyArray_STRIDES(array) + rank},
             .owner = share(std::move(object))};
  return cannot_change(array) ? immutable(std::move(view)) : std::move(view);
}

nb::object to_numpy(Array array) {
  return wrap(std::move(array), nullptr);
}

nb::object result_to_numpy(Array array) {
  return wrap(std::move(array), kResultName);
}

nb::object to_read_only_numpy(Array array) {
  nb::object result = to_numpy(std::move(array));
  PyArray_CLEARFLAGS(as_ndarray(result), NPY_ARRAY_WRITEABLE);
  return result;
}

std::optional<DType> as_dtype(nb::handle value) {
  if (nb::hasattr(value, "_opwright_dtype")) {
    return dtype_named(nb::str(value.attr("_opwright_dtype")).c_str());
  }
  const auto is = [&](PyTypeObject& type) {
    return value.ptr() == reinterpret_cast<PyObject*>(&type);
  };
  const bool is_scalar_type =
      is(PyBool_Type) || is(PyLong_Type) || is(PyFloat_Type) ||
      (value.is_type() &&
       PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(value.ptr()), &PyGenericArrType_Type) != 0);
  if (!is_scalar_type && !PyArray_DescrCheck(value.ptr())) return std::nullopt;
  PyArray_Descr* descriptor = nullptr;
  PyArray_DescrConverter(value.ptr(), &descriptor);
  return supported_dtype(as_descriptor(checked(descriptor)), "an attribute");
}

std::optional<nb::object> as_item(nb::handle value) {
  if (!PyArray_CheckScalar(value.ptr())) return std::nullopt;
  nb::object item = value.attr("item")();
  if (!PyLong_Check(item.ptr()) && !PyFloat_Check(item.ptr())) return std::nullopt;
  return item;
}

}  // namespace opwright::python
