#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "capi/errors.h"
#include "capi/handles.h"
#include "hosts/typed_call.h"

/// From the interface's values to the core's.
namespace opwright::capi {

/// An array of the caller's, which may be null only if it is empty.
template <typename T>
std::span<const T> span_of(const T* items, std::size_t count, std::string_view name) {
  return {count == 0 ? items : required(items, name), count};
}

/// Throws an index error. `name` is that of the handle that holds the items.
void check_index(std::size_t index, std::size_t size, std::string_view name);

template <typename T>
const T& item_at(const std::vector<T>& items, std::size_t index, std::string_view name) {
  check_index(index, items.size(), name);
  return items[index];
}

Array array_of(const opwright_tensor* tensor, std::string_view name, Needs needs);

Argument argument_of(const Signature& signature, const Parameter& parameter,
                     const opwright_value& value, Needs needs);

Arguments arguments_of(const Signature& signature, const opwright_value* values, std::size_t count,
                       Needs needs = Needs::Ranks);

GradientRequest request_of(const Signature& signature, const opwright_wrt* wrt, std::size_t count);

}  // namespace opwright::capi
