#include "hooks.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>
#include <optional>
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

MatrixSide side_named(const std::string& name) {
  if (name != "a" && name != "b") throw Error(ErrorKind::Value, R"(an operand is "a" or "b")");
  return name == "a" ? MatrixSide::Left : MatrixSide::Right;
}

/// The fields of `ow.Product`.
nb::tuple tuple_of_product(const Report::Product& p, std::int64_t runs) {
  std::optional<std::string> weight;
  if (p.weight) weight = p.weight == MatrixSide::Left ? "a" : "b";
  return nb::make_tuple(p.op, p.place, p.is_backward, p.batch, p.rows, p.inner, p.columns, runs,
                        p.layer, weight);
}

/// Python's way to the operands of a product. It may keep this after they are gone, or give it to
/// another thread. The lock is never awaited with the GIL held.
class Operands {
 public:
  /// Ends the loan when it is destroyed.
  using Loan = std::shared_ptr<void>;

  Loan lend(const ProductCall& call) {
    state_->call = &call;
    return {nullptr, [state = state_](void*) {
              const std::scoped_lock lock(state->mutex);
              state->call = nullptr;
            }};
  }

  std::pair<double, double> range(const std::string& name) const {
    const MatrixSide side = side_named(name);
    const ReleasedGil released;
    const std::scoped_lock lock(state_->mutex);
    if (state_->call == nullptr) {
      throw Error(ErrorKind::Value,
                  "the operands of this product are gone; ask for their range before the function "
                  "of `replace_matmul` returns");
    }
    const ValueRange found = state_->call->range_of(side);
    return {found.least, found.greatest};
  }

 private:
  struct State {
    std::mutex mutex;
    const ProductCall* call = nullptr;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// A Python function for `replace_matmul`. `function(a, b, c)` fills `c`.
struct PythonMultiply {
  std::shared_ptr<PyObject> function;
  /// Whether it also takes the product's fields and its `Operands`.
  bool takes_product = false;
  /// Whether it is known to keep no reference to `a` or `b`, which then need no copy.
  bool only_borrows = false;

  void operator()(const Array& a, const Array& b, const Array& c, const ProductCall& call) const {
    const HookScope scope(*call.others);
    Array left = only_borrows ? a : lasting(a);
    Array right = only_borrows ? b : lasting(b);
    std::optional<Operands> operands;
    const Operands::Loan loan = takes_product ? operands.emplace().lend(call) : nullptr;
    require_python();
    const HeldGil gil;
    const nb::object x = to_read_only_numpy(std::move(left));
    const nb::object y = to_read_only_numpy(std::move(right));
    call_back(function.get(),
              operands
                  ? nb::make_tuple(x, y, to_numpy(c), tuple_of_product(call.product, 1), *operands)
                  : nb::make_tuple(x, y, to_numpy(c)));
  }
};

/// `keep` owns the function at `address`.
MatmulReplacement multiply_in_c(const nb::object& address, nb::object keep) {
  const auto function = reinterpret_cast<MatmulFunction>(PyLong_AsVoidPtr(address.ptr()));
  return [multiply = multiply_by(function, nullptr), kept = share(std::move(keep))](
             const Array& a, const Array& b, const Array& c, const ProductCall& call) {
    const HookScope scope(*call.others);
    // A function from ctypes takes the GIL itself.
    or_sleep_at_exit([&] { multiply(a, b, c); });
  };
}

/// `given` is an operator, the address of a C function, or a `PythonMultiply`.
MatmulReplacement multiply_of(const nb::object& given, nb::object keep) {
  if (nb::isinstance<Operator>(given)) return multiply_by(nb::cast<const Operator&>(given));
  if (nb::isinstance<nb::int_>(given)) return multiply_in_c(given, std::move(keep));
  return nb::cast<const PythonMultiply&>(given);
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
  for (const auto& [product, count] : shared.report->entries())
    entries.append(tuple_of_product(product, count));
  return entries;
}

void make_matmul_hook(MatmulHook* hook, const nb::object& multiply, nb::object keep,
                      bool forward_only, std::vector<std::string> allowed,
                      const SharedReport& shared) {
  new (hook) MatmulHook{multiply_of(multiply, std::move(keep)), forward_only, std::move(allowed),
                        shared.report};
}

MatmulHook labelled(MatmulHook hook, std::string label, bool is_backward, std::string layer,
                    const std::string& weight) {
  hook.label = std::move(label);
  hook.is_backward = is_backward;
  hook.layer = std::move(layer);
  hook.weight = weight.empty() ? std::nullopt : std::optional(side_named(weight));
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
  nb::class_<Operands>(module, "Operands").def("range", &Operands::range);
  nb::class_<PythonMultiply>(module, "PythonMultiply")
      .def("__init__",
           [](PythonMultiply* self, nb::object function, bool takes_product, bool only_borrows) {
             new (self) PythonMultiply{share(std::move(function)), takes_product, only_borrows};
           });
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
