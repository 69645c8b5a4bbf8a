#include "elaborate/context.h"

#include <fmt/core.h>

namespace opwright::elaboration {
namespace {

constexpr std::size_t kMaxSteps = 1000000;
constexpr std::size_t kMaxStepsOfAllAttempts = 4 * kMaxSteps;
constexpr int kMaxDepth = 300;
constexpr std::size_t kBytesInStep = 128;

}  // namespace

Value Context::sequence(Values items, bool is_list) {
  spend_on_copying(items);
  return {keep(
      Sequence{std::move(items), is_list, loops.size(), conditions, loops.size(), {}, {}, clock})};
}

Value Context::tuple_of_sizes(const Exprs& shape) {
  Values items;
  for (const Expr& size : shape) items.push_back({computed_integer(size)});
  return tuple(std::move(items));
}

TensorId Context::tensor_of(const Table& table) {
  const auto [entry, is_new] = tables_.try_emplace(table.bytes);
  if (!is_new) return entry->second;
  const auto bytes = std::make_shared<std::string>(*table.bytes);
  const std::int64_t size = std::ssize(*bytes);
  entry->second = program.declare("table", DType::UInt8, {size});
  program.tensors.back().contents = std::make_shared<const Array>(
      dense_array(std::shared_ptr<void>(bytes, bytes->data()), DType::UInt8, {size}));
  return entry->second;
}

void Context::spend(std::size_t steps) {
  if (steps > kMaxSteps - steps_) {
    give_up(
        fmt::format("the op takes more than {} steps to unroll; keep long sequences in arrays, "
                    "and not in tuples or lists",
                    kMaxSteps));
  }
  if (steps_of_all_attempts() > kMaxStepsOfAllAttempts) {
    give_up(
        "the op has too many loops that must each be unrolled; index arrays in them, and not "
        "tuples or lists");
  }
  steps_ += steps;
  steps_of_all_attempts() += steps;
}

void Context::spend_on_copying(const Value& value) {
  if (const Text* text = value.as<Text>())
    spend((text->characters.size() / kBytesInStep) + text->details.size());
}

void Context::spend_on_copying(const Values& values) {
  spend(values.size());
  for (const Value& value : values) spend_on_copying(value);
}

Override<int> Context::descend() {
  spend(1);
  if (depth_ >= kMaxDepth) {
    give_up(
        fmt::format("calls, blocks, expressions and lists are nested more than {} deep here; "
                    "compute the inner parts first",
                    kMaxDepth));
  }
  return {depth_, depth_ + 1};
}

void Context::require_usable(const Value& value, std::string_view name) const {
  const Unusable* unusable = value.as<Unusable>();
  if (unusable == nullptr) return;
  if (unusable->error) throw Error(*unusable->error);
  if (const Expr& obstacle = unusable->obstacle) {
    if (unusable->is_state) try_ordering(obstacle, fmt::format("{} {}", name, unusable->why));
    if (obstacle->type == DType::Bool) try_deciding(obstacle);
    try_unrolling(obstacle);
  }
  refuse(fmt::format("{} {}", name, unusable->why));
}

void Context::mismatch(std::string_view what, std::string_view wanted, const Value& value) const {
  require_usable(value, what);
  fail(ErrorKind::Type, fmt::format("{} must be {}, but it is ", what, wanted) + describe(value));
}

}  // namespace opwright::elaboration
