// Calls of an op, and the lists that they give.

#include <fmt/core.h>

#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "bindings/thread_hooks.h"
#include "call/binding.h"
#include "capi/tensors.h"
#include "capi/values.h"
#include "hosts/stablehlo.h"
#include "hosts/typed_call.h"
#include "support/error.h"

namespace opwright::capi {
namespace {

/// What a caller asks for.
struct Request {
  Operator op;
  Arguments arguments;
  Context context{.hooks = current_hooks()};

  Request(const opwright_op* handle, const opwright_value* values, std::size_t count, Needs needs)
      : op(use(handle, "op")->op), arguments(arguments_of(op.signature(), values, count, needs)) {}
};

ListObject list_of(Results results) {
  ListObject list{.is_tuple = results.is_tuple};
  for (Array& array : results.arrays) list.entries.push_back({std::move(array)});
  return list;
}

ListObject list_of(const Signature& signature, Gradients computed) {
  ListObject list;
  for (auto& [parameter, values, rows] : computed.gradients) {
    for (Array& array : values) {
      list.entries.push_back({std::move(array), signature.parameters[parameter].name, rows});
    }
  }
  return list;
}

Arguments tangents_of(const Request& call, std::span<const opwright_value> given) {
  const Signature& signature = call.op.signature();
  Arguments tangents(call.arguments.size());
  for (const opwright_value& value : given) {
    const int index = parameter_named(signature, required(value.name, "tangents[i].name"));
    const Parameter& parameter = signature.parameters[index];
    if (!std::holds_alternative<Attribute>(tangents[index])) {
      refuse_call(signature, fmt::format("got two tangents for `{}`", parameter.name));
    }
    tangents[index] = argument_of(signature, parameter, value, Needs::Elements);
    if (std::holds_alternative<Attribute>(call.arguments[index])) {
      throw Error(ErrorKind::Type,
                  fmt::format("`{}` was not given a tensor, so it has no tangent", parameter.name));
    }
    if (tangents[index].index() != call.arguments[index].index()) {
      throw Error(ErrorKind::Type, fmt::format("the tangent of `{}` must be a tensor, or a list of "
                                               "them, as its argument is",
                                               parameter.name));
    }
  }
  return tangents;
}

char* copy_text(const std::string& text) {
  void* copy = std::malloc(text.size() + 1);
  if (copy == nullptr) throw std::bad_alloc();
  return static_cast<char*>(std::memcpy(copy, text.c_str(), text.size() + 1));
}

}  // namespace
}  // namespace opwright::capi

using namespace opwright;
using namespace opwright::capi;

opwright_status opwright_run(const opwright_op* op, const opwright_value* arguments, size_t count,
                             opwright_list** results) {
  return produce(results)([&] {
    const Request call(op, arguments, count, Needs::Elements);
    give(results, list_of(call.op.call(call.arguments, call.context)));
  });
}

opwright_status opwright_infer(const opwright_op* op, const opwright_value* arguments, size_t count,
                               opwright_list** results) {
  return produce(results)([&] {
    const Request call(op, arguments, count, Needs::Ranks);
    const TypedCall typed = bind_call(call.op, call.arguments, call.context.hooks);
    const ResultTypes inferred = typed.op.result_types(typed.operands);
    ListObject list{.is_tuple = inferred.is_tuple, .has_placeholders = true};
    for (const TensorType& type : inferred.types) {
      list.entries.push_back({placeholder(type.dtype, type.shape)});
    }
    give(results, std::move(list));
  });
}

opwright_status opwright_vjp(const opwright_op* op, const opwright_value* arguments, size_t count,
                             const opwright_wrt* wrt, size_t wrt_count, opwright_list** results,
                             opwright_pullback** pullback) {
  return produce(results, pullback)([&] {
    const Request call(op, arguments, count, Needs::Elements);
    auto [values, backward] =
        call.op.vjp(call.arguments, request_of(call.op.signature(), wrt, wrt_count), call.context);
    auto list = make_handle<opwright_list>(list_of(std::move(values)));
    give(pullback, {call.op, std::move(backward)});
    *results = list.release();
  });
}

opwright_status opwright_pull_back(const opwright_pullback* pullback,
                                   const opwright_tensor* const* cotangents, size_t count,
                                   opwright_list** gradients) {
  return produce(gradients)([&] {
    const auto object = use(pullback, "pullback");
    std::vector<std::optional<Array>> arrays;
    for (const opwright_tensor* cotangent : span_of(cotangents, count, "cotangents")) {
      const std::string name = fmt::format("cotangents[{}]", arrays.size());
      arrays.emplace_back();
      if (cotangent != nullptr) arrays.back() = array_of(cotangent, name, Needs::Elements);
    }
    give(gradients, list_of(object->op.signature(), object->pullback(arrays)));
  });
}

opwright_status opwright_jvp(const opwright_op* op, const opwright_value* arguments, size_t count,
                             const opwright_value* tangents, size_t tangent_count,
                             opwright_list** results, opwright_list** result_tangents) {
  return produce(results, result_tangents)([&] {
    const Request call(op, arguments, count, Needs::Elements);
    auto [values, pushed] =
        call.op.jvp(call.arguments, tangents_of(call, span_of(tangents, tangent_count, "tangents")),
                    call.context);
    auto list = make_handle<opwright_list>(list_of(std::move(values)));
    give(result_tangents, list_of(std::move(pushed)));
    *results = list.release();
  });
}

opwright_status opwright_explain(const opwright_op* op, const opwright_value* arguments,
                                 size_t count, const opwright_wrt* wrt, size_t wrt_count,
                                 char** text) {
  return produce(text)([&] {
    const Request call(op, arguments, count, Needs::Sizes);
    std::optional<GradientRequest> request;
    if (wrt_count > 0) {
      request = request_of(call.op.signature(), wrt, wrt_count);
    } else if (wrt == nullptr) {
      request = all_gradients(call.arguments);
    }
    *text = copy_text(call.op.explain(call.arguments, request));
  });
}

opwright_status opwright_stablehlo(const opwright_op* op, const opwright_value* arguments,
                                   size_t count, char** text) {
  return produce(text)([&] {
    const Request call(op, arguments, count, Needs::Ranks);
    const TypedCall typed = bind_call(call.op, call.arguments, call.context.hooks);
    *text = copy_text(to_stablehlo(typed.op, typed.operands).text);
  });
}

void opwright_free_text(char* text) {
  std::free(text);
}

opwright_status opwright_list_size(const opwright_list* list, size_t* size) {
  return guard([&] { *required(size, "size") = use(list, "list")->entries.size(); });
}

opwright_status opwright_list_is_tuple(const opwright_list* list, int32_t* is_tuple) {
  return guard([&] { *required(is_tuple, "is_tuple") = use(list, "list")->is_tuple ? 1 : 0; });
}

opwright_status opwright_list_get(const opwright_list* list, size_t index,
                                  opwright_tensor** tensor) {
  return produce(tensor)([&] {
    const auto object = use(list, "list");
    give(tensor,
         tensor_object(item_at(object->entries, index, "list").array, object->has_placeholders));
  });
}

opwright_status opwright_list_name(const opwright_list* list, size_t index, const char** name) {
  return produce(name)(
      [&] { *name = item_at(use(list, "list")->entries, index, "list").name.c_str(); });
}

opwright_status opwright_list_rows(const opwright_list* list, size_t index,
                                   opwright_tensor** rows) {
  return produce(rows)([&] {
    const auto object = use(list, "list");
    const std::optional<Array>& found = item_at(object->entries, index, "list").rows;
    if (found) give(rows, tensor_object(*found));
  });
}
