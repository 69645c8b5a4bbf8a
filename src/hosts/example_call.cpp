#include "hosts/example_call.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "hosts/size_search.h"

namespace opwright {
namespace {

constexpr int kMostRepairs = 256;
constexpr std::int64_t kLargestExample = std::int64_t{1} << 30;

Header header_of(const BoundOp& op, std::span<const TensorType> operands, const Hooks& hooks) {
  std::vector<TensorType> ones;
  for (const TensorType& type : operands) ones.push_back({type.dtype, Words(type.shape.size(), 1)});
  const Signature& signature = op.flat().signature();
  const Arguments arguments = op.arguments_like(ones);
  return declare_call(signature, arguments, Invocation(signature, arguments, hooks));
}

}  // namespace

ExampleCall::ExampleCall(const BoundOp& op, std::span<const TensorType> operands,
                         const Hooks& hooks)
    : header_(header_of(op, operands, hooks)) {
  const auto add = [&](std::optional<Scalar> value, DType given) {
    const Expr& symbol = symbols()[values_.size()].variable;
    const bool is_real = is_float(symbol->type);
    if (value && is_real && !is_float(given)) value = {.real = static_cast<double>(value->integer)};
    values_.push_back(value.value_or(is_real ? Scalar{.real = 1} : Scalar{kExampleSize}));
    if (!value) unknown_.push_back(symbol);
    if (!value && !is_real) required_.push_back(le(1, symbol) & le(symbol, kLargestExample));
  };
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const TensorType& type = operands[i];
    for (const std::int64_t size : type.shape)
      add(size < 0 ? std::nullopt : std::optional(Scalar{size}), DType::Int64);
    if (!std::holds_alternative<TensorId>(header_.bindings[i])) add(type.value, type.dtype);
  }
}

Substitution ExampleCall::known_values() const {
  Substitution known;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const Expr& symbol = symbols()[i].variable;
    if (is_known(symbol)) known.add(symbol, constant(symbol->type, values_[i]));
  }
  return known;
}

void ExampleCall::take_examples(std::span<const TensorType> operands) {
  std::vector<Scalar> values;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (const std::int64_t size : operands[i].shape) values.push_back({size});
    if (!std::holds_alternative<TensorId>(header_.bindings.at(i)))
      values.push_back(operands[i].value.value_or(Scalar{kExampleSize, 1}));
  }
  if (values.size() != values_.size())
    throw Error(ErrorKind::Value, "the examples do not match the operands");
  values_ = std::move(values);
  is_real_ = true;
}

Program ExampleCall::search(const std::function<Program(Specialisation&)>& trace) {
  for (int repairs = 0;; ++repairs) {
    Specialisation sizes(symbols(), values_);
    for (const auto& [symbol, is_size] : symbols()) {
      if (!is_known(symbol)) {
        sizes.leave_open(symbol);
      } else if (symbol->type == DType::Int64) {
        sizes.exact(symbol);
      }
    }
    try {
      Program program = trace(sizes);
      conditions_ = sizes.conditions();
      return program;
    } catch (const Error&) {
      conditions_ = sizes.conditions();
      if (is_real_ || repairs == kMostRepairs || !repair()) throw;
    }
  }
}

bool ExampleCall::repair() {
  // The last condition is the check that failed, unless a broadcast found two sizes to differ.
  return std::ranges::any_of(std::views::reverse(conditions_), [&](const Expr& condition) {
    const bool differ =
        condition->op == Op::Not && condition[0]->op == Op::Eq && condition[0][1] != 1;
    return (differ || condition == conditions_.back()) && avoid(condition);
  });
}

bool ExampleCall::avoid(const Expr& failure) {
  if (is_known(failure)) return false;
  required_.push_back(~failure);
  const std::optional<std::vector<Scalar>> found =
      find_sizes(symbols(), unknown_, required_, values_);
  if (found) {
    values_ = *found;
  } else {
    required_.pop_back();
  }
  return found.has_value();
}

}  // namespace opwright
