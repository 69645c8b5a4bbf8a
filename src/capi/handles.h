#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "call/operator.h"
#include "opwright/opwright.h"

/// A handle is a number that is never used again, and not an address. A table holds what it stands
/// for, so a stale one is an error, and a thread may release what another is still using.
namespace opwright::capi {

struct TensorObject {
  static constexpr std::string_view kName = "a tensor";

  Array array;
  bool is_placeholder = false;
  /// As DLPack's flag said.
  bool is_read_only = false;
  /// In elements.
  std::vector<std::int64_t> strides;
};

struct ListObject {
  static constexpr std::string_view kName = "a list";

  struct Entry {
    Array array;
    std::string name;
    std::optional<Array> rows;
  };
  std::vector<Entry> entries;
  bool is_tuple = true;
  bool has_placeholders = false;
};

struct OpObject {
  static constexpr std::string_view kName = "an op";

  Operator op;
  /// Made at its first use, under `lock_tables`.
  mutable std::shared_ptr<const opwright_signature> signature;
};

struct ModuleObject {
  static constexpr std::string_view kName = "a module";

  std::vector<Operator> ops;
};

struct PullbackObject {
  static constexpr std::string_view kName = "a pullback";

  Operator op;
  Pullback pullback;
};

// What each of the header's types stands for.
TensorObject object_for(const opwright_tensor*);
ListObject object_for(const opwright_list*);
OpObject object_for(const opwright_op*);
ModuleObject object_for(const opwright_module*);
PullbackObject object_for(const opwright_pullback*);

template <typename Handle>
using Object = decltype(object_for(std::declval<const Handle*>()));

/// `type` is an object's `kName`.
void* add_object(std::shared_ptr<const void> object, std::string_view type);
std::shared_ptr<const void> find_object(const void* handle, std::string_view type,
                                        std::string_view name);

struct Release {
  void operator()(const void* handle) const { opwright_release(handle); }
};

/// A new handle, which is released again unless it reaches the caller.
template <typename Handle>
std::unique_ptr<Handle, Release> make_handle(Object<Handle> object) {
  void* handle =
      add_object(std::make_shared<const Object<Handle>>(std::move(object)), Object<Handle>::kName);
  return std::unique_ptr<Handle, Release>(static_cast<Handle*>(handle));
}

template <typename Handle>
void give(Handle** output, Object<Handle> object) {
  *output = make_handle<Handle>(std::move(object)).release();
}

/// What a live handle stands for, or else throws. `name` is for errors.
template <typename Handle>
std::shared_ptr<const Object<Handle>> use(const Handle* handle, std::string_view name) {
  return std::static_pointer_cast<const Object<Handle>>(
      find_object(handle, Object<Handle>::kName, name));
}

/// Owns a caller's context, but only from `arm` on: a function that fails leaves it to the caller.
class Adopted {
 public:
  Adopted() = default;
  Adopted(const Adopted&) = delete;
  Adopted& operator=(const Adopted&) = delete;
  ~Adopted();

  void arm(opwright_deleter deleter, void* context) noexcept;

 private:
  opwright_deleter deleter_ = nullptr;
  void* context_ = nullptr;
};

}  // namespace opwright::capi
