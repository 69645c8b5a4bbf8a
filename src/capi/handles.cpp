#include "capi/handles.h"

#include <fmt/core.h>

#include <bit>
#include <unordered_map>

#include "capi/errors.h"
#include "support/locks.h"

namespace opwright::capi {
namespace {

/// Handles look like aligned addresses outside the first pages, as some languages' runtimes demand.
constexpr std::uintptr_t kFirstHandle = std::uintptr_t{1} << 44;
constexpr std::uintptr_t kHandleStep = 16;

struct Table {
  struct Entry {
    std::shared_ptr<const void> object;
    std::string_view type;
  };
  std::unordered_map<std::uintptr_t, Entry> entries;
  std::uintptr_t next = kFirstHandle;

  auto find(const void* handle, std::string_view name) {
    const auto number = std::bit_cast<std::uintptr_t>(required(handle, name));
    const auto found = entries.find(number);
    if (found != entries.end()) return found;
    const bool was_given = number >= kFirstHandle && number < next && number % kHandleStep == 0;
    misuse(fmt::format("`{}` {}", name,
                       was_given ? "has been released" : "is not a handle that opwright gave"));
  }
};

/// Under `lock_tables`. Never destroyed, as a caller's destructors may release handles at exit.
Table& table() {
  static auto* const handles = new Table;
  return *handles;
}

}  // namespace

void* add_object(std::shared_ptr<const void> object, std::string_view type) {
  const auto lock = lock_tables();
  const std::uintptr_t number = table().next;
  Table::Entry& entry = table().entries[number];
  entry = {std::move(object), type};
  table().next += kHandleStep;
  return std::bit_cast<void*>(number);
}

std::shared_ptr<const void> find_object(const void* handle, std::string_view type,
                                        std::string_view name) {
  const auto lock = lock_tables();
  const Table::Entry& entry = table().find(handle, name)->second;
  if (entry.type != type) misuse(fmt::format("`{}` must be {}, and is {}", name, type, entry.type));
  return entry.object;
}

Adopted::~Adopted() {
  if (deleter_ != nullptr) deleter_(context_);
}

void Adopted::arm(opwright_deleter deleter, void* context) noexcept {
  deleter_ = deleter;
  context_ = context;
}

}  // namespace opwright::capi

using namespace opwright;
using namespace opwright::capi;

opwright_status opwright_release(const void* handle) {
  return guard([&] {
    if (handle == nullptr) return;
    // The object dies after the lock is dropped, since a caller's deleter may call opwright.
    std::shared_ptr<const void> object;
    const auto lock = lock_tables();
    const auto found = table().find(handle, "handle");
    object = std::move(found->second.object);
    table().entries.erase(found);
  });
}

size_t opwright_handle_count() {
  std::size_t count = 0;
  guard([&] {
    const auto lock = lock_tables();
    count = table().entries.size();
  });
  return count;
}
