#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "opwright/opwright.h"

namespace opwright::capi {

/// A failure that only this interface has, so the core has no kind for it.
class Failure : public std::runtime_error {
 public:
  Failure(opwright_status status, const std::string& cause)
      : std::runtime_error(cause), status_(status) {}

  opwright_status status() const { return status_; }

 private:
  opwright_status status_;
};

[[noreturn]] void misuse(const std::string& cause);

/// Gives `pointer`, or throws if it is null. `name` is that of the C parameter.
template <typename T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) misuse(fmt::format("`{}` is NULL", name));
  return pointer;
}

/// Makes the exception in flight this thread's last error.
opwright_status record_exception() noexcept;

/// Runs the body of a function of the interface. No exception leaves it.
template <typename Body>
opwright_status guard(const Body& body) noexcept {
  try {
    body();
    return OPWRIGHT_OK;
  } catch (...) {
    return record_exception();
  }
}

/// The same for a function that gives pointers, which are required, and are null if it fails:
///
///     return produce(tensor)([&] { give(tensor, ...); });
template <typename... Out>
auto produce(Out**... outputs) noexcept {
  ((outputs != nullptr ? void(*outputs = nullptr) : void()), ...);
  const bool has_all = ((outputs != nullptr) && ...);
  return [has_all](const auto& body) noexcept {
    return guard([&] {
      if (!has_all) misuse("the address to store a result at is NULL");
      body();
    });
  };
}

}  // namespace opwright::capi
