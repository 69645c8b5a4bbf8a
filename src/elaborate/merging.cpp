#include "elaborate/merging.h"

#include <algorithm>

#include "elaborate/growing_lists.h"
#include "elaborate/operands.h"

namespace opwright::elaboration {
namespace {

constexpr const char* kChosen =
    "a run-time condition chose between it and another. Store to a `.copy()` instead";

Exprs selected(const Expr& condition, Exprs a, const Exprs& b) {
  for (std::size_t k = 0; k < a.size(); ++k) a[k] = select(condition, a[k], b[k]);
  return a;
}

Value merged_views(Context& context, const Expr& condition, const View& a, const View& b) {
  Exprs shape = a.shape;
  for (std::size_t k = 0; k < shape.size(); ++k) {
    if (!is_surely(context, eq(shape[k], b.shape[k])))
      shape[k] = select(condition, shape[k], b.shape[k]);
  }
  if (a.buffer == b.buffer) {
    return {
        View{a.buffer, shape, selected(condition, a.index, b.index), a.contiguous && b.contiguous}};
  }
  const Number element =
      choose(condition, read_array(context, a).element, read_array(context, b).element);
  const View copy = a.type() == b.type() && !a.buffer->is_list
                        ? chosen_copy(context, {shape, element}, {a, b})
                        : ambiguous_copy(context, {shape, element}, {a, b}, kChosen);
  copy.buffer->is_list = a.buffer->is_list;
  return {copy};
}

Value merged_sequences(Context& context, const Expr& condition, Sequence& a, Sequence& b) {
  if (a.is_carried() || b.is_carried())
    return {
        Unusable{"may be a list that this loop changes. Choose a copy, `list(...)`", condition}};
  Values items;
  for (std::size_t i = 0; i < a.items.size(); ++i) {
    items.push_back(merged(context, condition, a.items[i], b.items[i]));
    if (items.back().is<Unusable>()) return items.back();
  }
  Value result = context.sequence(std::move(items), a.is_list);
  a.read_only = b.read_only = result.sequence()->read_only = kChosen;
  return result;
}

/// Deciding a condition on sizes keeps an array's identity, where merging would copy it.
bool is_decidable(const Context& context, const Expr& condition) {
  return context.sizes.knows(condition) && !condition->has_reduce;
}

}  // namespace

Value merged(Context& context, const Expr& condition, const Value& a, const Value& b) {
  if (is_false(condition)) return b;
  if (is_true(condition) || a == b) return a;
  const auto nested = context.descend();
  if (a.is<Unusable>() || b.is<Unusable>()) {
    Unusable unusable = (a.is<Unusable>() ? a : b).as<Unusable>()->touched();
    if (!unusable.obstacle && !(a.is<Unusable>() && b.is<Unusable>())) {
      unusable = {
          "has a value on only one side of a run-time condition; give it one before the `if`",
          condition};
    }
    return {unusable};
  }
  if (a.is<Number>() && b.is<Number>() && a.as<Number>()->type == b.as<Number>()->type) {
    return {choose(condition, *a.as<Number>(), *b.as<Number>())};
  }
  if (a.is_scalar() && b.is_scalar() && (a.is<Number>() || b.is<Number>())) {
    return {choose(condition, number_of(context, a, "a"), number_of(context, b, "b"))};
  }
  if (a.is<Progression>() && b.is<Progression>()) {
    const Progression& p = *a.as<Progression>();
    const Progression& q = *b.as<Progression>();
    return {Progression{select(condition, p.start, q.start), select(condition, p.step, q.step),
                        select(condition, p.count, q.count)}};
  }
  Sequence* left = a.sequence();
  Sequence* right = b.sequence();
  const bool decidable = is_decidable(context, condition);
  if (left != nullptr && right != nullptr && left->is_list == right->is_list &&
      left->items.size() == right->items.size() && !(left->is_list && decidable)) {
    return merged_sequences(context, condition, *left, *right);
  }
  if (a.is<View>() && b.is<View>() && a.as<View>()->rank() == b.as<View>()->rank() &&
      a.is_long_list() == b.is_long_list() && !decidable) {
    return merged_views(context, condition, *up_to_date(context, a).as<View>(),
                        *up_to_date(context, b).as<View>());
  }
  std::string why =
      "is " + describe(a).characters + " on one side of a run-time condition and " +
      describe(b).characters +
      " on the other. Only numbers, and arrays of one rank, can be chosen at run time";
  std::ranges::replace(why, Text::kDetail, '?');
  return {Unusable{std::move(why), condition}};
}

Variables merged(Context& context, const Expr& condition, Variables a, const Variables& b) {
  const Value unbound{Unusable{"has no value yet"}};
  for (const auto& [name, value] : b) a.try_emplace(name, unbound);
  for (auto& [name, value] : a) {
    const auto other = b.find(name);
    value = merged(context, condition, value, other == b.end() ? unbound : other->second);
  }
  return a;
}

}  // namespace opwright::elaboration
