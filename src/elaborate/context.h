#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "elaborate/value.h"

namespace opwright::elaboration {

/// A Builder, with the objects that values point to and a bound on the work that a text can cause.
class Context : public Builder {
 public:
  using Builder::Builder;

  std::vector<std::shared_ptr<Growth>> growths;
  /// The indices of the masks met so far. See masks.cpp.
  std::vector<std::pair<Exprs, Value>> masks;

  /// Objects live as long as the context, so they may refer to each other freely.
  template <typename T>
  T* keep(T object) {
    const auto owner = std::make_shared<T>(std::move(object));
    objects_.push_back(owner);
    return owner.get();
  }

  Value tuple(Values items) { return sequence(std::move(items), false); }
  Value list(Values items) { return sequence(std::move(items), true); }
  Value sequence(Values items, bool is_list);
  Value tuple_of_sizes(const Exprs& shape);
  /// The tensor that holds a table.
  TensorId tensor_of(const Table& table);

  /// Throws once the text has taken too many steps.
  void spend(std::size_t steps);
  /// A str is the only value whose copies cost more as it grows.
  void spend_on_copying(const Value& value);
  void spend_on_copying(const Values& values);
  /// A step of a recursion, for as long as the result lives. Throws before the stack runs out.
  [[nodiscard]] Override<int> descend();

  /// Throws if `value` is Unusable.
  void require_usable(const Value& value, std::string_view name) const;
  /// A type error: "`what` must be `wanted`, but it is ...".
  [[noreturn]] void mismatch(std::string_view what, std::string_view wanted,
                             const Value& value) const;

 private:
  std::vector<std::shared_ptr<void>> objects_;
  std::map<const std::string*, TensorId> tables_;
  std::size_t steps_ = 0;
  int depth_ = 0;
};

}  // namespace opwright::elaboration
