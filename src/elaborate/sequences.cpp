#include "elaborate/sequences.h"

#include <span>

#include "elaborate/aliases.h"
#include "elaborate/merging.h"
#include "elaborate/operands.h"

namespace opwright::elaboration {
namespace {

/// A balanced choice among `items`, the first of which stands at `first`.
Value pick(Context& context, std::span<const Value> items, std::int64_t first,
           const Expr& position) {
  if (items.size() == 1) return items[0];
  const std::int64_t half = std::ssize(items) / 2;
  const Value low = pick(context, items.first(half), first, position);
  const Value high = pick(context, items.subspan(half), first + half, position);
  return merged(context, lt(position, first + half), low, high);
}

Value item_of_sequence(Context& context, const Sequence& sequence, Expr position) {
  context.try_unrolling(position);
  if (sequence.items.empty()) throw Unreachable();
  if (!as_integer(position)) {
    Value item = pick(context, sequence.items, 0, position);
    if (!item.is<Unusable>()) return item;
    position = fixed(context, position, "an index among items of different kinds");
  }
  const std::int64_t at = *as_integer(position);
  if (at < 0 || at >= std::ssize(sequence.items)) throw Unreachable();
  return sequence.items[at];
}

Value item_of_iterator(Context& context, const Iterator& iterator, const Expr& position) {
  const Values& parts = iterator.parts;
  Values items(parts.size());
  switch (iterator.kind) {
    case Iterator::Kind::Reversed:
      return item_at(context, parts[0], length_of(context, parts[0]) - 1 - position);
    case Iterator::Kind::Enumerate:
      items = {{computed_integer(parts[1].as<Number>()->expr + position)},
               item_at(context, parts[0], position)};
      break;
    case Iterator::Kind::Zip:
      for (std::size_t k = 0; k < parts.size(); ++k)
        items[k] = item_at(context, parts[k], position);
      break;
    case Iterator::Kind::Grid: {
      Expr rest = position;
      for (std::size_t k = parts.size(); k-- > 0;) {
        const Expr length = length_of(context, parts[k]);
        items[k] = item_at(context, parts[k], k == 0 ? rest : rest % length);
        rest = rest / length;
      }
      break;
    }
    case Iterator::Kind::Generator: internal_error("a generator is indexed");
  }
  return context.tuple(std::move(items));
}

Expr checked_position(Context& context, const Value& object, const Value& index,
                      const std::string& name) {
  const Expr given = integer_of(context, index, "an index into " + quoted(name));
  if (object.sequence() != nullptr) context.try_unrolling(given);
  const Expr length = length_of(context, object);
  const Expr position =
      context.non_negative(given) ? given : select(lt(given, 0), given + length, given);
  const Expr outside = ~inside(position, length);
  const Text cause = "index " + shown(given) + " is out of range for " + quoted(name) +
                     ", which has length " + shown(length);
  if (is_true(outside) || is_constant(length, 0)) context.raise(ErrorKind::Index, cause);
  context.check(outside, ErrorKind::Index, cause);
  return position;
}

Value sliced(Context& context, const Value& object, const Slice& slice) {
  const Progression taken = resolve_slice(context, slice, length_of(context, object));
  if (const Progression* range = object.as<Progression>()) {
    return {Progression{range->start + range->step * taken.start, range->step * taken.step,
                        taken.count}};
  }
  if (const View* view = object.as<View>()) {
    Exprs shape = view->shape;
    Exprs at = axes(shape.size());
    shape[0] = taken.count;
    at[0] = taken.start + taken.step * axis(0);
    const View part = view->mapped(shape, at);
    const View copy = new_array(context, read_array(context, part));
    copy.buffer->is_list = true;
    note_items(copy.buffer, view->buffer);
    return {copy};
  }
  const Sequence* sequence = object.sequence();
  if (sequence == nullptr)
    context.mismatch("what is sliced", "an array, a tuple, a list or a range", object);
  const std::int64_t count =
      fixed(context, taken.count, "the length of a slice of a tuple or a list");
  Values items;
  for (std::int64_t k = 0; k < count; ++k)
    items.push_back(item_at(context, object, taken.start + taken.step * k));
  return context.sequence(std::move(items), sequence->is_list);
}

void require_changeable(const Context& context, const Sequence& list, std::size_t depth) {
  if (!list.is_list)
    context.fail(ErrorKind::Type, "a tuple cannot be changed; use a list or an array");
  if (!list.read_only.empty()) context.refuse("this list cannot be changed: " + list.read_only);
  require_unskipped(context, list.made);
  if (context.loops.size() <= depth) return;
  context.try_unrolling_from(depth);
  context.refuse(
      "this list is changed in a loop of run-time length, where a list that starts as `[...]` can "
      "only `append`, `extend` and `pop()`; or store to an array from `zeros`");
}

}  // namespace

Progression range_of(Context& context, const Expr& start, const Expr& stop, const Expr& step) {
  context.check(eq(step, 0), ErrorKind::Value, "a range's step must not be zero");
  const auto count = [&](const Expr& gap, const Expr& stride) {
    const Expr length = context.at_least_zero(gap);
    return is_constant(stride, 1) ? length : (length - 1) / stride + 1;
  };
  const Expr up = count(stop - start, step);
  if (context.non_negative(step)) return {start, step, up};
  return {start, step, select(lt(step, 0), count(start - stop, -step), up)};
}

Expr length_of(Context& context, const Value& iterable) {
  const auto nested = context.descend();
  if (const Sequence* sequence = iterable.sequence()) return std::ssize(sequence->items);
  if (const Progression* range = iterable.as<Progression>()) return range->count;
  if (const Table* table = iterable.as<Table>()) return std::ssize(*table->bytes);
  if (const View* view = iterable.as<View>(); view != nullptr && view->rank() > 0)
    return view->shape[0];
  if (!iterable.is<Iterator*>()) {
    context.mismatch("this", "a range, a grid, a tuple, a list or an array with an axis", iterable);
  }
  const Iterator& iterator = **iterable.as<Iterator*>();
  const bool multiplies = iterator.kind == Iterator::Kind::Grid;
  if (!multiplies && iterator.kind != Iterator::Kind::Zip)
    return length_of(context, iterator.parts[0]);
  Expr length;
  for (const Value& part : iterator.parts) {
    const Expr next = length_of(context, part);
    length = !length ? next : multiplies ? length * next : minimum(length, next);
  }
  return length ? length : Expr(multiplies ? 1 : 0);
}

Value item_at(Context& context, const Value& iterable, const Expr& position) {
  const auto nested = context.descend();
  if (const Sequence* sequence = iterable.sequence())
    return item_of_sequence(context, *sequence, position);
  if (const Progression* range = iterable.as<Progression>()) {
    return {computed_integer(range->start + range->step * position)};
  }
  if (const Table* table = iterable.as<Table>()) {
    const std::int64_t at = as_integer(position).value_or(-1);
    if (at >= 0 && at < std::ssize(*table->bytes))
      return integer_value(static_cast<unsigned char>((*table->bytes)[at]));
    return {computed_integer(context.program.load(context.tensor_of(*table), {position}))};
  }
  if (const View* view = iterable.as<View>()) {
    Exprs at = axes(view->rank() - 1);
    at.insert(at.begin(), position);
    View row = view->mapped({view->shape.begin() + 1, view->shape.end()}, at);
    row.contiguous = view->contiguous;
    if (row.rank() > 0 && view->buffer->is_list) {
      const View item = ambiguous_copy(context, read_array(context, row), {},
                                       "it is an item of a list of run-time length");
      note_items(item.buffer, view->buffer);
      return {item};
    }
    return row.rank() > 0 ? Value{row} : Value{as_operand(read_array(context, row).element)};
  }
  return item_of_iterator(context, **iterable.as<Iterator*>(), position);
}

Value subscript_sequence(Context& context, const Value& object, const Value& index,
                         const std::string& name) {
  if (object.sequence() == nullptr && !object.is<Progression>() && !object.is<Table>() &&
      !object.is_long_list()) {
    context.mismatch(quoted(name), "an array, a tuple or a list to be indexed", object);
  }
  if (const Slice* slice = index.as<Slice>()) return sliced(context, object, *slice);
  return item_at(context, object, checked_position(context, object, index, name));
}

void change_item(Context& context, const Value& list, const Value& index, const std::string& name,
                 const std::function<Value(const Value&)>& change) {
  if (list.sequence() == nullptr && !list.is_long_list()) {
    context.mismatch(quoted(name), "an array or a list to be stored to", list);
  }
  const Expr position = checked_position(context, list, index, name);
  if (const View* view = list.as<View>()) {
    const Value value = change(item_at(context, list, position));
    const Number item = number_of(context, value, "an item of " + quoted(name));
    if (promote(view->type(), item.type) != view->type() &&
        !(is_float(item.type.dtype) && is_float(view->type().dtype))) {
      context.mismatch("an item of " + quoted(name), "of the same kind as the others", value);
    }
    store(context, view->mapped({}, {position}), Combine::Assign, item);
    return;
  }
  Sequence& sequence = *list.sequence();
  if (sequence.is_list && context.loops.size() > sequence.carried_depth) {
    context.try_ordering(
        context.loops[sequence.carried_depth].variable,
        "an item of " + quoted(name) + " is carried from one iteration to the next");
  }
  require_changeable(context, sequence, sequence.carried_depth);
  const Expr path = context.path_since(sequence.conditions);
  context.spend(sequence.items.size() / 16);
  for (std::int64_t k = 0; k < std::ssize(sequence.items); ++k) {
    Value& item = sequence.items[k];
    const Expr here = eq(position, k);
    if (is_false(here)) continue;
    const Pushed<Expr> chosen(context.conditions, {here});
    item = merged(context, path & here, change(item), item);
  }
}

Values& items_to_change(Context& context, Sequence& list) {
  require_changeable(context, list, list.depth);
  if (is_true(context.path_since(list.conditions))) return list.items;
  for (const Expr& condition : context.conditions) {
    if (!contains(list.conditions, condition)) context.try_deciding(condition);
  }
  context.refuse(
      "this list is changed under a run-time condition; build it with a comprehension "
      "that has a filter: `[e for i in range(n) if condition]`");
}

}  // namespace opwright::elaboration
