#include "hooks/overriding.h"

#include <fmt/core.h>

#include <functional>
#include <utility>

#include "arrays/views.h"
#include "call/invocation.h"
#include "elaborate/call_sites.h"
#include "hooks/hooks.h"

namespace opwright {
namespace {

/// What one iteration has of a tensor. `rank` of its axes are loops.
Array iteration_of(Array array, std::size_t rank, std::int64_t iteration) {
  for (std::size_t axis = rank; axis-- > 0; iteration /= array.shape[axis]) {
    array.data =
        static_cast<std::byte*>(array.data) + (iteration % array.shape[axis] * array.strides[axis]);
  }
  for (auto* list : {&array.shape, &array.strides})
    list->erase(list->begin(), list->begin() + static_cast<std::ptrdiff_t>(rank));
  return array;
}

Arguments arguments_of(const CallForm& form, const std::function<Array(int)>& array_of) {
  Arguments arguments;
  for (const Binding& binding : form.bindings) {
    const ParameterKind kind = form.signature.parameters[arguments.size()].kind;
    if (const auto* attribute = std::get_if<Attribute>(&binding)) {
      arguments.emplace_back(*attribute);
    } else if (const auto* list = std::get_if<std::vector<TensorId>>(&binding)) {
      std::vector<Array> arrays;
      for (const int position : *list) arrays.push_back(array_of(position));
      arguments.emplace_back(std::move(arrays));
    } else if (Array array = array_of(std::get<TensorId>(binding));
               array.shape.empty() &&
               (kind == ParameterKind::Int || kind == ParameterKind::Float)) {
      const Scalar value = read_element(array.data, array.dtype);
      Attribute& number =
          std::get<Attribute>(arguments.emplace_back(std::in_place_type<Attribute>));
      if (is_float(array.dtype)) {
        number.value = value.real;
      } else {
        number.value = value.integer;
      }
    } else {
      arguments.emplace_back(std::move(array));
    }
  }
  return arguments;
}

std::optional<std::vector<Array>> offer(const Hooks& hooks, const Fingerprint& op,
                                        const Arguments& arguments) {
  Hooks others = hooks;
  for (const auto& hook : hooks.all()) {
    const auto* taker = std::get_if<OverrideHook>(hook.get());
    if (taker == nullptr || taker->op != op) continue;
    others = others.without(*hook);
    if (auto results = taker->compute(arguments, others)) return results;
  }
  return std::nullopt;
}

void accept(const CallSite& site, std::size_t index, const Array& given, const Array& place) {
  const auto refuse = [&](ErrorKind kind, std::string_view wanted, std::string_view got) {
    throw Error(
        kind,
        fmt::format("result {} of the function that overrides `{}` must have {}, and has {}", index,
                    site.form->signature.name, wanted, got),
        site.span);
  };
  if (given.shape != place.shape)
    refuse(ErrorKind::Value, "shape " + format_shape(place.shape), format_shape(given.shape));
  if (is_float(given.dtype) != is_float(place.dtype) ||
      is_integer(given.dtype) != is_integer(place.dtype)) {
    refuse(ErrorKind::Type,
           is_float(place.dtype)     ? "a float dtype"
           : is_integer(place.dtype) ? "an integer dtype"
                                     : "dtype bool",
           name_of(given.dtype));
  }
  copy_elements(given, place);
}

}  // namespace

bool run_override(const Program& program, const CutCall& call, Workspace& workspace) {
  const CallSite& site = call.site;
  const Array& reached = workspace.arrays[site.reached];
  const std::size_t rank = reached.shape.size();
  std::vector<Array> results;
  for (Words& shape : shapes_of(program, site.results, workspace.symbols))
    results.push_back(
        new_array(program.tensors[site.results[results.size()]].dtype, std::move(shape)));

  for (std::int64_t i = 0; i < dense_bytes(DType::Bool, reached.shape); ++i) {
    if (read_element(iteration_of(reached, rank, i).data, DType::Bool).integer == 0) {
      for (const Array& result : results) fill_with_zeros(iteration_of(result, rank, i));
      continue;
    }
    const auto given =
        offer(workspace.hooks, site.op, arguments_of(*site.form, [&](int position) {
                return iteration_of(workspace.arrays[site.arguments[position]], rank, i);
              }));
    if (!given) return false;
    if (given->size() != results.size()) {
      throw Error(ErrorKind::Value,
                  fmt::format("`{}` has {} results, and the function that overrides it gave {}",
                              site.form->signature.name, results.size(), given->size()),
                  site.span);
    }
    for (std::size_t k = 0; k < results.size(); ++k)
      accept(site, k, (*given)[k], iteration_of(results[k], rank, i));
  }
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (call.fallbacks[k] >= 0) workspace.arrays[site.results[k]] = std::move(results[k]);
  }
  return true;
}

}  // namespace opwright
