#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "elaborate/views.h"
#include "syntax/tree.h"

namespace opwright::elaboration {

struct Builtin;
struct Frame;
struct Function;
struct Iterator;
struct Sequence;
struct Value;

/// An argument that was left out.
struct Absent {
  bool operator==(const Absent&) const = default;
};
struct None {
  bool operator==(const None&) const = default;
};
struct Ellipsis {
  bool operator==(const Ellipsis&) const = default;
};

/// A builtin, or a method with its object.
struct Primitive {
  const Builtin* builtin = nullptr;
  const Value* self = nullptr;
  bool operator==(const Primitive&) const = default;
};

struct Namespace {
  std::string name;
  bool operator==(const Namespace&) const = default;
};

/// A library module's import, which is resolved at its first use.
struct Imported {
  std::string module;
  std::string name;
  bool operator==(const Imported&) const = default;
};

/// What `finfo` and `iinfo` give.
struct Limits {
  DType dtype;
  bool operator==(const Limits&) const = default;
};

/// A union of types, by their spellings: "Tensor", "None", "list[Tensor]".
struct Annotation {
  std::vector<std::string> types;
  bool operator==(const Annotation&) const = default;
};

struct Exception {
  ErrorKind kind;
  Text message;
  bool operator==(const Exception&) const = default;
};

/// A `bytes` literal.
struct Table {
  const std::string* bytes;
  bool operator==(const Table&) const = default;
};

/// Stands for a value that cannot be compiled. It is an error only if it is used.
struct Unusable {
  /// Completes a sentence that starts with the value's name.
  std::string why;
  /// A loop's variable or a condition, which would not be in the way if it were a constant.
  Expr obstacle;
  /// What went wrong in the statement that was to define it.
  std::shared_ptr<const Error> error;
  /// Whether it would also do for the obstacle's loop to be sequential.
  bool is_state = false;
  /// Whether it is what a loop's body found in a name, which the body has yet to bind anew.
  bool is_stand_in = false;
  /// What the name holds once it may have been bound anew.
  Unusable touched() const { return {why, obstacle, error, is_state}; }
  bool operator==(const Unusable& other) const {
    return why == other.why && obstacle == other.obstacle && is_stand_in == other.is_stand_in;
  }
};

/// What an expression of the language gives at compile time. Pointers are into the Context.
struct Value {
  std::variant<Absent, None, Ellipsis, Number, View, Text, DType, Slice, Progression, Sequence*,
               Iterator*, const Function*, Primitive, Namespace, Imported, Limits, Annotation,
               Exception, Table, Unusable>
      held;

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&held);
  }
  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(held);
  }
  /// Null unless it is a tuple, or a list whose length is fixed.
  Sequence* sequence() const { return is<Sequence*>() ? *as<Sequence*>() : nullptr; }
  /// Null unless it is an array proper.
  const View* array() const {
    return is<View>() && !as<View>()->buffer->is_list ? as<View>() : nullptr;
  }
  /// The array that `+=` would change, where it does not bind the name anew.
  const View* updated_array() const {
    const View* view = array();
    return view != nullptr && !(view->buffer->is_scalar && view->rank() == 0) ? view : nullptr;
  }
  /// Whether it is a list whose length is known only at run time, or is too great to spell out.
  bool is_long_list() const { return is<View>() && as<View>()->buffer->is_list; }
  bool is_numeric() const { return is<Number>() || array() != nullptr; }
  /// Whether it is a number, or an array of rank 0.
  bool is_scalar() const { return is<Number>() || (array() != nullptr && array()->rank() == 0); }
  /// Whether the two are surely one and the same.
  bool operator==(const Value&) const = default;
};

using Values = std::vector<Value>;
using Variables = std::map<std::string, Value, std::less<>>;

/// A tuple or a list.
struct Sequence {
  Values items;
  bool is_list = false;
  /// How many loops were open, and which conditions held, where it was made.
  std::size_t depth = 0;
  Exprs conditions;
  /// How many loops may be open when an item is replaced: more than `depth`, if they carry it.
  std::size_t carried_depth = 0;
  /// Why a list takes no changes, if it does not.
  std::string read_only;
  /// Of a list that the text spells out.
  ArraySite site;

  /// By the builder's clock.
  std::size_t made = 0;

  /// Whether an open loop changes its items.
  bool is_carried() const { return carried_depth > depth; }
};

/// What Python can iterate over only once.
struct Iterator {
  enum class Kind : std::uint8_t { Generator, Grid, Zip, Enumerate, Reversed };

  Kind kind;
  /// The arguments. A generator has its first iterable, which Python evaluates at once.
  Values parts;
  const syntax::Tree* generator = nullptr;
  Frame* scope = nullptr;
  /// How many loops were open where it was made.
  std::size_t depth = 0;
  bool is_used = false;
};

struct Function {
  const syntax::Tree* tree = nullptr;
  Frame* scope = nullptr;
  /// One for each parameter.
  Values defaults;
  bool is_op = false;
  const Function* gradient = nullptr;
};

/// The variables of a module, a call or a comprehension.
struct Frame {
  Frame* parent = nullptr;
  bool in_library = false;
  Variables variables;
  /// As in Place.
  const Span* caller = nullptr;
  std::string_view callee;
  /// The variables at each `return` that may have been taken.
  std::vector<Variables> at_returns;
};

Value integer_value(std::int64_t integer);
Value real_value(double real);
Value bool_value(const Expr& condition);

/// "a tuple", "None", "an array of shape (2, 3)": for errors.
Text describe(const Value& value);

}  // namespace opwright::elaboration
