// The C++20 interface of opwright: a wrapper of opwright.h that is all in this header. docs/cpp.md
// is its manual. Copies of an object share one handle, and every failure is an `opwright::Error`.
#ifndef OPWRIGHT_OPWRIGHT_HPP_
#define OPWRIGHT_OPWRIGHT_HPP_

#include <opwright/opwright.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace opwright::inline v1 {

class Error : public std::runtime_error {
 public:
  explicit Error(const opwright_error& error)
      : std::runtime_error(error.message),
        status(error.status),
        cause(error.cause),
        file(error.file),
        line(error.line),
        column(error.column) {}
  Error(opwright_status kind, const std::string& why)
      : Error({kind, why.c_str(), why.c_str(), "", 0, 0}) {}

  opwright_status status;
  std::string cause;
  std::string file;
  int line;
  int column;
};

namespace detail {

/// What a matmul function threw, on its way across the C interface.
inline thread_local std::exception_ptr thrown;

inline void check(opwright_status status) {
  if (status == OPWRIGHT_OK) return;
  const std::exception_ptr original = std::exchange(thrown, nullptr);
  if (status == OPWRIGHT_HOOK_ERROR && original) std::rethrow_exception(original);
  throw Error(*opwright_last_error());
}

template <typename Handle>
std::shared_ptr<Handle> own(Handle* handle) {
  return {handle, opwright_release};
}

/// Calls a function whose last parameter receives a handle.
template <typename Handle, typename Function, typename... Given>
std::shared_ptr<Handle> make(Function function, Given... given) {
  Handle* handle = nullptr;
  check(function(given..., &handle));
  return own(handle);
}

/// Calls a function whose last parameter receives anything else.
template <typename Result, typename Function, typename... Given>
Result get(Function function, Given... given) {
  Result result{};
  check(function(given..., &result));
  return result;
}

template <typename Function, typename... Given>
std::string text(Function function, Given... given) {
  const std::unique_ptr<char, void (*)(char*)> owned(get<char*>(function, given...),
                                                     opwright_free_text);
  return owned.get();
}

inline const char* c_string(const std::string& text) {
  if (text.find('\0') == std::string::npos) return text.c_str();
  throw Error(OPWRIGHT_VALUE_ERROR, "a name or a string holds a zero byte");
}

}  // namespace detail

// NOLINTNEXTLINE(performance-enum-size)
enum class DType : opwright_dtype {
  Bool = OPWRIGHT_BOOL,
  Int8 = OPWRIGHT_INT8,
  Int16 = OPWRIGHT_INT16,
  Int32 = OPWRIGHT_INT32,
  Int64 = OPWRIGHT_INT64,
  UInt8 = OPWRIGHT_UINT8,
  UInt16 = OPWRIGHT_UINT16,
  UInt32 = OPWRIGHT_UINT32,
  UInt64 = OPWRIGHT_UINT64,
  Float16 = OPWRIGHT_FLOAT16,
  BFloat16 = OPWRIGHT_BFLOAT16,
  Float32 = OPWRIGHT_FLOAT32,
  Float64 = OPWRIGHT_FLOAT64,
};

/// Specialise it for a 16-bit float type of your own.
template <typename T>
inline constexpr std::optional<DType> dtype_of =
    std::same_as<T, bool>                         ? std::optional(DType::Bool)
    : std::same_as<T, std::int8_t>                ? std::optional(DType::Int8)
    : std::same_as<T, std::int16_t>               ? std::optional(DType::Int16)
    : std::same_as<T, std::int32_t>               ? std::optional(DType::Int32)
    : std::signed_integral<T> && sizeof(T) == 8   ? std::optional(DType::Int64)
    : std::same_as<T, std::uint8_t>               ? std::optional(DType::UInt8)
    : std::same_as<T, std::uint32_t>              ? std::optional(DType::UInt32)
    : std::same_as<T, std::uint16_t>              ? std::optional(DType::UInt16)
    : std::unsigned_integral<T> && sizeof(T) == 8 ? std::optional(DType::UInt64)
    : std::same_as<T, float>                      ? std::optional(DType::Float32)
    : std::same_as<T, double>                     ? std::optional(DType::Float64)
                                                  : std::nullopt;

template <typename T>
concept Element = dtype_of<T>.has_value();

template <typename Range>
concept Elements = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                   Element<std::ranges::range_value_t<Range>>;

using Shape = std::vector<std::int64_t>;
inline constexpr std::int64_t unknown_size = OPWRIGHT_UNKNOWN_SIZE;

class Tensor {
 public:
  /// An empty handle, which no call takes. As a cotangent it stands for zero.
  Tensor() = default;
  explicit Tensor(std::shared_ptr<opwright_tensor> handle) : handle_(std::move(handle)) {}

  static Tensor zeros(DType dtype, const Shape& shape) {
    return make(opwright_tensor_new, code(dtype), rank_of(shape), shape.data(), nullptr);
  }

  static Tensor placeholder(DType dtype, const Shape& shape) {
    return make(opwright_tensor_placeholder, code(dtype), rank_of(shape), shape.data());
  }

  /// A copy of row-major elements.
  template <Elements Range>
  static Tensor copy(const Range& elements, const Shape& shape) {
    const opwright_view view = view_of(elements, shape);
    return make(opwright_tensor_new, view.dtype, view.rank, view.shape, view.data);
  }

  /// A view of row-major elements, which must outlive it and what `frozen` makes of it.
  template <Elements Range>
    requires std::ranges::borrowed_range<Range>
  static Tensor borrow(Range&& elements, const Shape& shape) {
    return wrap(view_of(elements, shape));
  }

  /// A view with any strides. It keeps `owner`, if there is one, for as long as it needs the
  /// memory.
  static Tensor wrap(const opwright_view& view, std::shared_ptr<const void> owner = {}) {
    using Owner = std::shared_ptr<const void>;
    auto kept = std::make_unique<Owner>(std::move(owner));
    const auto drop = [](void* context) { delete static_cast<Owner*>(context); };
    auto* handle = detail::get<opwright_tensor*>(opwright_tensor_wrap, &view, +drop, kept.get());
    std::ignore = kept.release();
    return Tensor(detail::own(handle));
  }

  /// These take over `managed`, unless they throw. One of another major version is deleted then
  /// too.
  static Tensor from_dlpack(DLManagedTensor* managed) {
    return make(opwright_tensor_from_dlpack, managed);
  }
  static Tensor from_dlpack(DLManagedTensorVersioned* managed) {
    return make(opwright_tensor_from_dlpack_versioned, managed);
  }

  /// The same memory, with your promise not to write to it, so that a pullback makes no copy.
  [[nodiscard]] Tensor frozen() const { return make(opwright_tensor_freeze, handle()); }

  [[nodiscard]] DLManagedTensor* to_dlpack() const {
    return detail::get<DLManagedTensor*>(opwright_tensor_to_dlpack, handle());
  }
  [[nodiscard]] DLManagedTensorVersioned* to_dlpack_versioned() const {
    return detail::get<DLManagedTensorVersioned*>(opwright_tensor_to_dlpack_versioned, handle());
  }

  /// Valid as long as this tensor.
  opwright_view view() const { return detail::get<opwright_view>(opwright_tensor_view, handle()); }
  DType dtype() const { return static_cast<DType>(view().dtype); }
  Shape shape() const {
    const opwright_view all = view();
    return {all.shape, all.shape + all.rank};
  }

  /// A copy of the elements in row-major order. `T` must match the dtype.
  template <Element T>
  std::vector<T> to_vector() const {
    if (dtype() != dtype_of<T>) {
      throw Error(OPWRIGHT_TYPE_ERROR, std::string("the tensor holds ") +
                                           opwright_dtype_name(code(dtype())) + ", not " +
                                           opwright_dtype_name(code(*dtype_of<T>)));
    }
    // A vector of bool holds bits.
    constexpr bool is_bool = std::same_as<T, bool>;
    std::vector<std::conditional_t<is_bool, char, T>> items(view().data ? count_of(shape()) : 0);
    detail::check(opwright_tensor_read(handle(), items.data(), std::span(items).size_bytes()));
    if constexpr (is_bool) {
      return {items.begin(), items.end()};
    } else {
      return items;
    }
  }

  const opwright_tensor* handle() const { return handle_.get(); }

 private:
  template <typename Function, typename... Given>
  static Tensor make(Function function, Given... given) {
    return Tensor(detail::make<opwright_tensor>(function, given...));
  }

  static opwright_dtype code(DType dtype) { return static_cast<opwright_dtype>(dtype); }
  static std::int32_t rank_of(const Shape& shape) {
    return static_cast<std::int32_t>(shape.size());
  }

  /// It wraps round only for a shape that the library then refuses.
  static std::size_t count_of(const Shape& shape) {
    std::size_t count = 1;
    for (const std::int64_t size : shape) count *= static_cast<std::size_t>(size);
    return count;
  }

  template <typename Range>
  static opwright_view view_of(const Range& elements, const Shape& shape) {
    using T = std::ranges::range_value_t<Range>;
    if (count_of(shape) != std::ranges::size(elements)) {
      throw Error(
          OPWRIGHT_VALUE_ERROR,
          "the shape does not fit " + std::to_string(std::ranges::size(elements)) + " elements");
    }
    return {const_cast<T*>(std::ranges::data(elements)), code(*dtype_of<T>), rank_of(shape),
            shape.data(), nullptr};
  }

  std::shared_ptr<opwright_tensor> handle_;
};

/// What a call passes for a parameter. It keeps alive all that it refers to.
class Value {
 public:
  Value(std::nullopt_t) : value_(opwright_none_value(nullptr)) {}
  template <std::same_as<bool> T>
  Value(T flag) : value_(opwright_bool_value(nullptr, flag)) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Value(T integer) : value_(opwright_int_value(nullptr, static_cast<std::int64_t>(integer))) {
    if (integer > 0 && value_.as.integer < 0) {
      throw Error(OPWRIGHT_VALUE_ERROR, std::to_string(integer) + " does not fit in 64 bits");
    }
  }
  template <std::floating_point T>
  Value(T real) : value_(opwright_float_value(nullptr, static_cast<double>(real))) {}
  Value(DType dtype) : value_(opwright_dtype_value(nullptr, static_cast<opwright_dtype>(dtype))) {}
  Value(const Tensor& tensor)
      : value_(opwright_tensor_value(nullptr, tensor.handle())),
        kept_(std::make_shared<Tensor>(tensor)) {}

  template <std::convertible_to<std::string_view> Text>
    requires(!std::same_as<Text, std::nullptr_t>)
  Value(const Text& text) {
    const auto copy = std::make_shared<std::string>(std::string_view(text));
    value_ = opwright_string_value(nullptr, detail::c_string(*copy));
    kept_ = copy;
  }

  /// A tuple, or a list of tensors.
  template <typename Item>
  Value(const std::vector<Item>& items) {
    const auto tuple =
        std::make_shared<std::pair<std::vector<Value>, std::vector<opwright_value>>>();
    auto& [owners, values] = *tuple;
    for (const Item& item : items) values.push_back(owners.emplace_back(item).value_);
    value_ = opwright_tuple_value(nullptr, values.data(), static_cast<std::uint32_t>(items.size()));
    kept_ = tuple;
  }

  /// Valid as long as this value and `name`.
  opwright_value named(const char* name) const {
    opwright_value value = value_;
    value.name = name;
    return value;
  }

 private:
  opwright_value value_{};
  std::shared_ptr<const void> kept_;
};

template <typename... Items>
Value tuple(const Items&... items) {
  std::vector<Value> values;
  (values.emplace_back(items), ...);
  return values;
}

/// A value by position, or by name: `"stride"_a = 2`.
struct Argument {
  template <typename T>
    requires(!std::same_as<T, Argument> && std::convertible_to<const T&, Value>)
  Argument(const T& positional) : value(positional) {}
  Argument(std::string parameter, Value given)
      : name(std::move(parameter)), value(std::move(given)) {}

  std::string name;
  Value value;
};

using Arguments = std::vector<Argument>;

inline namespace literals {

struct Keyword {
  std::string_view name;
  Argument operator=(Value value) const { return {std::string(name), std::move(value)}; }
};

constexpr Keyword operator""_a(const char* name, std::size_t length) {
  return {{name, length}};
}

}  // namespace literals

/// A parameter to differentiate by.
struct Wrt {
  Wrt(const char* parameter) : name(parameter) {}
  Wrt(std::string parameter) : name(std::move(parameter)) {}

  std::string name;
  std::uint32_t flags = 0;
};

/// Asks for a gradient as rows and values.
inline Wrt row_sparse(std::string parameter) {
  Wrt wrt(std::move(parameter));
  wrt.flags = OPWRIGHT_ROW_SPARSE;
  return wrt;
}

struct Gradient {
  std::string name;
  Tensor values;
  /// For a row-sparse gradient, the rows that `values` holds.
  std::optional<Tensor> rows;
};

/// In the order of the parameters, with one for each tensor of a list.
struct Gradients : std::vector<Gradient> {
  /// The gradient of a parameter, or of its tensor number `item`.
  const Gradient& of(std::string_view name, std::size_t item = 0) const {
    for (const Gradient& gradient : *this) {
      if (gradient.name == name && item-- == 0) return gradient;
    }
    throw Error(OPWRIGHT_VALUE_ERROR, "there is no such gradient of `" + std::string(name) + "`");
  }
};

namespace detail {

using List = std::shared_ptr<opwright_list>;

inline std::vector<Tensor> tensors_of(const List& list) {
  std::vector<Tensor> tensors(get<std::size_t>(opwright_list_size, list.get()));
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    tensors[i] = Tensor(make<opwright_tensor>(opwright_list_get, list.get(), i));
  }
  return tensors;
}

inline std::vector<opwright_value> values_of(const Arguments& arguments) {
  std::vector<opwright_value> values;
  for (const auto& [name, value] : arguments) {
    values.push_back(value.named(name.empty() ? nullptr : c_string(name)));
  }
  return values;
}

/// It has room for one even if it is empty, since a null array asks for every gradient.
inline std::vector<opwright_wrt> request_of(const std::vector<Wrt>& wrt) {
  std::vector<opwright_wrt> request;
  request.reserve(wrt.size() + 1);
  for (const Wrt& one : wrt) request.push_back({c_string(one.name), one.flags});
  return request;
}

}  // namespace detail

/// The backward half of one call.
class Pullback {
 public:
  explicit Pullback(std::shared_ptr<opwright_pullback> handle) : handle_(std::move(handle)) {}

  /// Takes a cotangent for each result.
  Gradients operator()(const std::vector<Tensor>& cotangents) const {
    std::vector<const opwright_tensor*> handles;
    for (const Tensor& cotangent : cotangents) handles.push_back(cotangent.handle());
    const auto list = detail::make<opwright_list>(opwright_pull_back, handle_.get(), handles.data(),
                                                  handles.size());
    Gradients gradients;
    for (const Tensor& values : detail::tensors_of(list)) {
      const std::size_t i = gradients.size();
      const Tensor rows(detail::make<opwright_tensor>(opwright_list_rows, list.get(), i));
      gradients.push_back({detail::get<const char*>(opwright_list_name, list.get(), i), values,
                           rows.handle() != nullptr ? std::optional(rows) : std::nullopt});
    }
    return gradients;
  }

 private:
  std::shared_ptr<opwright_pullback> handle_;
};

/// A function that takes `wrt` differentiates by all the float tensors if it is left out.
class Op {
 public:
  explicit Op(std::shared_ptr<opwright_op> handle) : handle_(std::move(handle)) {}

  static Op library(const std::string& name) {
    return Op(detail::make<opwright_op>(opwright_library_op, detail::c_string(name)));
  }

  /// Valid as long as this op.
  const opwright_signature& signature() const {
    return *detail::get<const opwright_signature*>(opwright_op_signature, handle());
  }

  std::vector<Tensor> run(const Arguments& arguments) const {
    return results(opwright_run, arguments);
  }

  /// `run`, for an op that has one result.
  template <typename... Given>
  Tensor operator()(const Given&... given) const {
    const std::vector<Tensor> all = run({Argument(given)...});
    if (all.size() == 1) return all.front();
    throw Error(OPWRIGHT_TYPE_ERROR, "`" + std::string(signature().name) + "` has " +
                                         std::to_string(all.size()) + " results; call `run`");
  }

  /// A placeholder for each result.
  std::vector<Tensor> infer(const Arguments& arguments) const {
    return results(opwright_infer, arguments);
  }

  std::pair<std::vector<Tensor>, Pullback> vjp(const Arguments& arguments) const {
    return vjp(arguments, nullptr, 0);
  }
  std::pair<std::vector<Tensor>, Pullback> vjp(const Arguments& arguments,
                                               const std::vector<Wrt>& wrt) const {
    return vjp(arguments, detail::request_of(wrt).data(), wrt.size());
  }

  /// Takes tangents by name. Gives the results, and their tangents.
  std::pair<std::vector<Tensor>, std::vector<Tensor>> jvp(const Arguments& arguments,
                                                          const Arguments& tangents) const {
    opwright_list* values = nullptr;
    opwright_list* pushed = nullptr;
    detail::check(opwright_jvp(handle(), detail::values_of(arguments).data(), arguments.size(),
                               detail::values_of(tangents).data(), tangents.size(), &values,
                               &pushed));
    const std::pair lists(detail::own(values), detail::own(pushed));
    return {detail::tensors_of(lists.first), detail::tensors_of(lists.second)};
  }

  Op adjoint() const { return adjoint(nullptr, 0); }
  Op adjoint(const std::vector<Wrt>& wrt) const {
    return adjoint(detail::request_of(wrt).data(), wrt.size());
  }

  std::string explain(const Arguments& arguments) const { return explain(arguments, nullptr, 0); }
  std::string explain(const Arguments& arguments, const std::vector<Wrt>& wrt) const {
    return explain(arguments, detail::request_of(wrt).data(), wrt.size());
  }

  std::string stablehlo(const Arguments& arguments) const {
    return detail::text(opwright_stablehlo, handle(), detail::values_of(arguments).data(),
                        arguments.size());
  }

  const opwright_op* handle() const { return handle_.get(); }

 private:
  std::vector<Tensor> results(decltype(&opwright_run) function, const Arguments& arguments) const {
    return detail::tensors_of(detail::make<opwright_list>(
        function, handle(), detail::values_of(arguments).data(), arguments.size()));
  }

  std::pair<std::vector<Tensor>, Pullback> vjp(const Arguments& arguments, const opwright_wrt* wrt,
                                               std::size_t count) const {
    opwright_list* values = nullptr;
    opwright_pullback* backward = nullptr;
    detail::check(opwright_vjp(handle(), detail::values_of(arguments).data(), arguments.size(), wrt,
                               count, &values, &backward));
    const std::pair owned(detail::own(values), detail::own(backward));
    return {detail::tensors_of(owned.first), Pullback(owned.second)};
  }

  Op adjoint(const opwright_wrt* wrt, std::size_t count) const {
    return Op(detail::make<opwright_op>(opwright_adjoint, handle(), wrt, count));
  }

  std::string explain(const Arguments& arguments, const opwright_wrt* wrt,
                      std::size_t count) const {
    return detail::text(opwright_explain, handle(), detail::values_of(arguments).data(),
                        arguments.size(), wrt, count);
  }

  std::shared_ptr<opwright_op> handle_;
};

class Module {
 public:
  /// `file` names the text in errors.
  static Module parse(std::string_view text, const std::string& file = "<text>") {
    return Module(detail::make<opwright_module>(opwright_parse, text.data(), text.size(),
                                                detail::c_string(file)));
  }
  static Module library() { return Module(detail::make<opwright_module>(opwright_library)); }

  Op operator[](const std::string& name) const {
    return Op(
        detail::make<opwright_op>(opwright_module_find, handle_.get(), detail::c_string(name)));
  }

  std::vector<Op> ops() const {
    std::vector<Op> all;
    const auto size = detail::get<std::size_t>(opwright_module_size, handle_.get());
    for (std::size_t i = 0; i < size; ++i) {
      all.emplace_back(detail::make<opwright_op>(opwright_module_get, handle_.get(), i));
    }
    return all;
  }

 private:
  explicit Module(std::shared_ptr<opwright_module> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<opwright_module> handle_;
};

/// While it lives, a function or an op computes every matrix product of this thread's calls.
/// What the function throws reaches the caller of the op.
class [[nodiscard]] ReplaceMatmul {
 public:
  using Function = std::function<void(const opwright_view& a, const opwright_view& b,
                                      const opwright_view& product)>;

  explicit ReplaceMatmul(const Op& op, std::uint32_t flags = 0) {
    detail::check(opwright_push_matmul_op(op.handle(), flags));
  }
  explicit ReplaceMatmul(Function function, std::uint32_t flags = 0) {
    auto kept = std::make_unique<Function>(std::move(function));
    const auto drop = [](void* context) { delete static_cast<Function*>(context); };
    detail::check(opwright_push_matmul(call, +drop, kept.get(), flags));
    std::ignore = kept.release();
  }
  ReplaceMatmul(const ReplaceMatmul&) = delete;
  ReplaceMatmul& operator=(const ReplaceMatmul&) = delete;
  ~ReplaceMatmul() { opwright_pop_matmul(); }

 private:
  static const char* call(void* context, const opwright_view* a, const opwright_view* b,
                          const opwright_view* product) noexcept {
    try {
      (*static_cast<Function*>(context))(*a, *b, *product);
      return nullptr;
    } catch (...) {
      detail::thrown = std::current_exception();
      return "it threw an exception";
    }
  }
};

inline void empty_pool() {
  opwright_empty_pool();
}

inline int thread_count() {
  return detail::get<std::int32_t>(opwright_thread_count);
}

inline void set_thread_count(int count) {
  detail::check(opwright_set_thread_count(count));
}

}  // namespace opwright::inline v1

#endif  // OPWRIGHT_OPWRIGHT_HPP_
