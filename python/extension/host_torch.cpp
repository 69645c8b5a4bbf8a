#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <utility>

#include "arguments.h"
#include "arrays/dlpack.h"
#include "bindings/thread_hooks.h"
#include "host.h"
#include "support/error.h"
#include "support/progress.h"
#include "torch/openmp.h"

namespace opwright::python {
namespace {

/// Whoever takes the tensor from a capsule renames it.
constexpr const char* kCapsuleName = "dltensor";

template <typename Number>
Array scalar_array(DType dtype, nb::handle value, const std::string& name) {
  const auto number = std::make_shared<Number>();
  if (!nb::try_cast(value, *number)) {
    throw Error(ErrorKind::Value, "`" + name + "` must be a number that fits in 64 bits");
  }
  return dense_array(number, dtype, {});
}

Array array_of(nb::handle operand, const std::string& name) {
  if (PyCapsule_IsValid(operand.ptr(), kCapsuleName) != 0) {
    const void* managed = PyCapsule_GetPointer(operand.ptr(), kCapsuleName);
    return dlpack::view_of(static_cast<const dlpack::ManagedTensor*>(managed)->tensor, name);
  }
  return PyLong_Check(operand.ptr()) ? scalar_array<std::int64_t>(DType::Int64, operand, name)
                                     : scalar_array<double>(DType::Float64, operand, name);
}

nb::object capsule_of(Array array) {
  const auto release_if_not_taken = [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kCapsuleName) == 0) return;
    auto* managed =
        static_cast<dlpack::ManagedTensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
    managed->release(managed);
  };
  PyObject* capsule =
      PyCapsule_New(dlpack::share(std::move(array)), kCapsuleName, release_if_not_taken);
  if (capsule == nullptr) throw nb::python_error();
  return nb::steal(capsule);
}

/// A backward pass rightly has the hooks of its forward one, wherever it runs.
void require_present_hooks(const BoundOp& op) {
  const auto is_backward = [](const Derivation& step) {
    return step.kind == Derivation::Kind::Adjoint || step.kind == Derivation::Kind::Resume;
  };
  if (op.hooks().includes(current_hooks()) ||
      std::ranges::any_of(op.description().derivations, is_backward))
    return;
  throw Error(ErrorKind::Value,
              "this graph holds an op that was traced outside the present `replace_matmul` or "
              "`override`, and it cannot be traced again; make it inside the scope");
}

/// Takes DLPack capsules and numbers, and gives capsules. The results are in our own pool of
/// memory, as PyTorch's allocator would pay for fresh pages at each call.
nb::list run_for_torch(std::string_view text, const nb::list& operands, int threads) {
  const BoundOp op = without_gil([&] { return BoundOp::load(text); });
  require_present_hooks(op);
  op.check_count(operands.size());
  std::vector<Array> arrays;
  arrays.reserve(operands.size());
  for (const nb::handle operand : operands) {
    arrays.push_back(array_of(operand, op.flat().signature().parameters[arrays.size()].name));
  }
  std::optional<runtime::BorrowedThreads> borrowed;
  if (const auto team = torch::openmp_threads(threads)) borrowed.emplace(*team);
  const CompileSubject subject(op.flat().signature().name);
  nb::list results;
  for (Array& result : without_gil([&] { return op.run(arrays); })) {
    results.append(capsule_of(std::move(result)));
  }
  return results;
}

/// The quick way, for a call that nothing traces or differentiates: `positional` are capsules. It
/// gives None if hooks apply, or if a tensor stands for anything but a tensor.
nb::object call_for_torch(const Operator& op, const nb::tuple& positional, const nb::dict& keywords,
                          int threads) {
  const Signature& signature = op.signature();
  if (current_hooks()) return nb::none();
  Arguments arguments;
  for (const nb::handle given : match_parameters(signature, positional, keywords)) {
    const Parameter& parameter = signature.parameters[arguments.size()];
    const bool takes_tensor =
        parameter.kind == ParameterKind::Tensor || parameter.kind == ParameterKind::OptionalTensor;
    if (!given && parameter.default_value &&
        (!takes_tensor || parameter.default_value->value.index() == 0)) {
      arguments.emplace_back(*parameter.default_value);
    } else if (given && takes_tensor && PyCapsule_IsValid(given.ptr(), kCapsuleName) != 0) {
      arguments.emplace_back(array_of(given, parameter.name));
    } else if (given && parameter.kind == ParameterKind::Attribute) {
      arguments.push_back(to_argument(signature, parameter, given));
    } else {
      return nb::none();
    }
  }
  std::optional<runtime::BorrowedThreads> borrowed;
  if (const auto team = torch::openmp_threads(threads)) borrowed.emplace(*team);
  const CompileSubject subject(signature.name);
  Results results = without_gil([&] { return op.call(arguments); });
  if (!results.is_tuple) return capsule_of(std::move(results.arrays[0]));
  nb::list capsules;
  for (Array& result : results.arrays) capsules.append(capsule_of(std::move(result)));
  return capsules;
}

}  // namespace

void define_torch(nb::module_& module) {
  module.def("run_for_torch", run_for_torch);
  module.def("call_for_torch", call_for_torch);
}

}  // namespace opwright::python
