// Modules, ops and their signatures.

#include <deque>
#include <utility>

#include "call/annotations.h"
#include "call/binding.h"
#include "call/library.h"
#include "capi/tensors.h"
#include "capi/values.h"
#include "support/error.h"
#include "support/locks.h"

namespace opwright::capi {
namespace {

/// A signature in the header's structures. Names and strings point into the op's own.
class Described {
 public:
  explicit Described(const Signature& op) : annotations_(annotations_of(op)) {
    for (const Parameter& parameter : op.parameters) {
      const std::optional<Attribute>& otherwise = parameter.default_value;
      parameters_.push_back({parameter.name.c_str(), kind_of(parameter.kind),
                             annotations_.parameters[parameters_.size()].c_str(),
                             otherwise ? values_of({&*otherwise, 1}) : nullptr});
      pointers_.push_back(&parameters_.back());
    }
    signature = {op.name.c_str(),
                 op.docstring.c_str(),
                 annotations_.result.c_str(),
                 op.span.source->text.c_str(),
                 pointers_.size(),
                 pointers_.data()};
  }
  Described(const Described&) = delete;
  Described& operator=(const Described&) = delete;

  opwright_signature signature{};

 private:
  static opwright_parameter_kind kind_of(ParameterKind kind) {
    switch (kind) {
      case ParameterKind::Tensor: return OPWRIGHT_TENSOR_PARAMETER;
      case ParameterKind::OptionalTensor: return OPWRIGHT_OPTIONAL_TENSOR_PARAMETER;
      case ParameterKind::TensorList: return OPWRIGHT_TENSOR_LIST_PARAMETER;
      case ParameterKind::Int: return OPWRIGHT_INT_PARAMETER;
      case ParameterKind::Float: return OPWRIGHT_FLOAT_PARAMETER;
      case ParameterKind::Any: return OPWRIGHT_ANY_PARAMETER;
      case ParameterKind::Attribute: break;
    }
    return OPWRIGHT_ATTRIBUTE_PARAMETER;
  }

  const opwright_value* values_of(std::span<const Attribute> attributes) {
    std::vector<opwright_value> values;
    for (const Attribute& attribute : attributes) values.push_back(value_of(attribute));
    return values_.emplace_back(std::move(values)).data();
  }

  opwright_value value_of(const Attribute& attribute) {
    return match(
        attribute.value, [](std::monostate) { return opwright_none_value(nullptr); },
        [](bool flag) { return opwright_bool_value(nullptr, flag); },
        [](std::int64_t whole) { return opwright_int_value(nullptr, whole); },
        [](double real) { return opwright_float_value(nullptr, real); },
        [](const std::string& text) { return opwright_string_value(nullptr, text.c_str()); },
        [](DType dtype) { return opwright_dtype_value(nullptr, dtype_to(dtype)); },
        [&](const std::vector<Attribute>& items) {
          return opwright_tuple_value(nullptr, values_of(items), items.size());
        });
  }

  Annotations annotations_;
  std::deque<std::vector<opwright_value>> values_;
  std::deque<opwright_parameter> parameters_;
  std::vector<const opwright_parameter*> pointers_;
};

const opwright_signature* signature_of(const OpObject& object) {
  auto lock = lock_tables();
  if (!object.signature) {
    lock.unlock();
    const auto described = std::make_shared<const Described>(object.op.signature());
    lock.lock();
    if (!object.signature) object.signature = {described, &described->signature};
  }
  return object.signature.get();
}

}  // namespace
}  // namespace opwright::capi

using namespace opwright;
using namespace opwright::capi;

opwright_status opwright_parse(const char* text, size_t length, const char* file,
                               opwright_module** module) {
  return produce(module)([&] {
    const std::span<const char> bytes = span_of(text, length, "text");
    Source source{.text = {bytes.begin(), bytes.end()}};
    if (file != nullptr) source.origins.push_back({.file = file});
    give(module, {parse_operators(std::move(source))});
  });
}

opwright_status opwright_library(opwright_module** module) {
  return produce(module)([&] {
    ModuleObject library;
    for (const std::string& name : library_names()) library.ops.push_back(library_operator(name));
    give(module, std::move(library));
  });
}

opwright_status opwright_library_op(const char* name, opwright_op** op) {
  return produce(op)([&] { give(op, {library_operator(required(name, "name"))}); });
}

opwright_status opwright_module_size(const opwright_module* module, size_t* size) {
  return guard([&] { *required(size, "size") = use(module, "module")->ops.size(); });
}

opwright_status opwright_module_get(const opwright_module* module, size_t index, opwright_op** op) {
  return produce(op)([&] { give(op, {item_at(use(module, "module")->ops, index, "module")}); });
}

opwright_status opwright_module_find(const opwright_module* module, const char* name,
                                     opwright_op** op) {
  return produce(op)(
      [&] { give(op, {operator_named(use(module, "module")->ops, required(name, "name"))}); });
}

opwright_status opwright_op_signature(const opwright_op* op, const opwright_signature** signature) {
  return produce(signature)([&] { *signature = signature_of(*use(op, "op")); });
}

opwright_status opwright_adjoint(const opwright_op* op, const opwright_wrt* wrt, size_t wrt_count,
                                 opwright_op** adjoint) {
  return produce(adjoint)([&] {
    const Operator primal = use(op, "op")->op;
    const GradientRequest request = request_of(primal.signature(), wrt, wrt_count);
    if (!request.sparse.empty()) {
      throw Error(ErrorKind::Value,
                  "an adjoint op cannot give row-sparse gradients; a pullback can");
    }
    give(adjoint, {primal.adjoint(request.parameters)});
  });
}
