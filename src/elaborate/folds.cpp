#include "elaborate/folds.h"

#include <algorithm>
#include <span>

#include "analysis/variables.h"
#include "elaborate/accumulation.h"
#include "elaborate/merging.h"
#include "elaborate/operands.h"
#include "elaborate/sequences.h"
#include "elaborate/sorting.h"
#include "elaborate/unsigned_long.h"
#include "ir/operation.h"
#include "ir/sites.h"
#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

bool has_loops(const Yields& yields) {
  return std::ranges::any_of(yields, [](const Yield& yield) { return yield.loop.has_value(); });
}

bool has_filters(const Yields& yields) {
  return std::ranges::any_of(yields, [](const Yield& yield) { return !is_true(yield.guard); });
}

/// Whether there is any item.
Expr any_in(const Yields& yields) {
  Expr any = boolean(false);
  for (const Yield& yield : yields) {
    if (!yield.loop) {
      any = any | yield.guard;
      continue;
    }
    const Loop& loop = *yield.loop;
    const Expr each = any_in(yield.inner);
    any = any | (uses(each, loop.variable) ? reduce_over(Reduction::Max, loop, boolean(true), each)
                                           : lt(loop.begin, loop.end) & each);
  }
  return any;
}

class Reducer {
 public:
  Reducer(Context& context, Reduction reduction) : context_(context), reduction_(reduction) {}

  /// Reads the items, for their common type and shape.
  void survey(const Yields& yields, const Exprs& variables) {
    for (const Yield& yield : yields) {
      if (yield.loop) {
        Exprs inner = variables;
        inner.push_back(yield.loop->variable);
        computed_ = true;
        survey(yield.inner, inner);
        continue;
      }
      const Field& field = fields_[&yield] =
          field_of(context_, yield.value, "an item of this reduction");
      for (const Expr& size : field.shape) require_uniform(size, variables);
      shape_ = broadcast_shape(context_, shape_, field.shape);
      type_ = type_ ? promote(*type_, field.element.type) : field.element.type;
      computed_ |= field.element.computed || !is_true(yield.guard);
    }
  }

  Field result(const Yields& yields) {
    const bool counts = reduction_ == Reduction::Sum || reduction_ == Reduction::Product;
    if (counts && (!type_ || type_->dtype == DType::Bool)) type_ = Type{DType::Int64, true};
    if (!type_) type_ = Type{DType::Float64, true};
    const Number total{joined(yields), *type_, computed_};
    return {shape_, counts ? as_term(total) : total};
  }

 private:
  void require_uniform(const Expr& size, const Exprs& variables) const {
    for (const Expr& variable : variables) {
      if (!uses(size, variable)) continue;
      context_.try_unrolling(variable);
      context_.refuse("the shape of these arrays depends on " + quoted(variable->name) +
                      "; reduce their elements instead, in a loop over the result");
    }
  }

  Expr element(const Yield& item) {
    return converted(broadcast_element(context_, fields_.at(&item), shape_), *type_).expr;
  }

  /// Whether a short list is spelled out is the compiler's choice, and may not decide what counts
  /// as a matrix product. So where a hook replaces products, the terms of a `sum` get their loop
  /// back:
  ///
  ///     a * b + c * d   ->   sum((a, c)[k] * (b, d)[k] for k in range(2))
  ///
  /// Gives nothing unless they are several multiplications of tensors' elements.
  Expr rerolled(const Yields& yields) {
    const Sites* sites = context_.program.sites.get();
    if (sites == nullptr || !sites->interest.products) return {};
    if (reduction_ != Reduction::Sum || yields.size() < 2 || has_loops(yields)) return {};
    Exprs guards;
    Exprs left;
    Exprs right;
    for (const Yield& yield : yields) {
      const Expr term = element(yield);
      if (term->op != Op::Mul || !term[0]->reads_memory || !term[1]->reads_memory) return {};
      guards.push_back(yield.guard);
      left.push_back(term[0]);
      right.push_back(term[1]);
    }
    const Expr position = variable("k");
    return reduce(Reduction::Sum, position, 0, std::ssize(yields), picked(guards, position),
                  picked(left, position) * picked(right, position));
  }

  Expr joined(const Yields& yields) {
    if (Expr sum = rerolled(yields)) return sum;
    const Expr identity = identity_of(reduction_, widened(type_->dtype));
    Expr total = identity;
    for (const Yield& yield : yields) {
      Expr term;
      if (!yield.loop) {
        term = select(yield.guard, element(yield), identity);
      } else if (yield.inner.size() == 1 && !yield.inner[0].loop) {
        term = reduce_over(reduction_, *yield.loop, yield.inner[0].guard, element(yield.inner[0]));
      } else {
        term = reduce_over(reduction_, *yield.loop, boolean(true), joined(yield.inner));
      }
      total = join_terms(reduction_, total, term);
    }
    return total;
  }

  Context& context_;
  Reduction reduction_;
  std::map<const Yield*, Field> fields_;
  Exprs shape_;
  std::optional<Type> type_;
  bool computed_ = false;
};

/// Items laid end to end, in terms of axis 0. Filters and ragged loops leave gaps.
struct Row {
  Expr length;
  Expr present;
  Number value;
  Number key;
  /// Where the items are arrays, of one shape: they are in terms of the axes from 1 on.
  std::vector<View> arrays;

  Exprs item_shape() const { return arrays.empty() ? Exprs() : arrays[0].shape; }

  Row substituted(Substitution substitution) const {
    Row row = *this;
    for (Expr* e : {&row.present, &row.value.expr, &row.key.expr}) *e = substitution(*e);
    return row;
  }
  Row at(const Expr& position) const { return substituted({axes(1), Exprs{position}}); }
};

constexpr const char* kItemsDiffer =
    "the items of a list of run-time length must have one shape; pad them to it";

Row row_of(Context& context, std::span<const Yield> yields, bool takes_arrays = false);

Row row_of_loop(Context& context, const Loop& loop, const Yields& inner, bool takes_arrays) {
  const Expr count = context.at_least_zero(loop.extent());
  const Pushed<Loop> within(context.loops, {loop});
  Row each = row_of(context, inner, takes_arrays);
  if (std::ranges::any_of(each.item_shape(), [&](const Expr& e) { return uses(e, loop.variable); }))
    context.refuse(kItemsDiffer);
  if (uses(each.length, loop.variable)) {
    each.present = lt(axis(0), each.length) & each.present;
    each.length = context.greatest(each.length, context.loops, context.path());
  }
  const Exprs from = {axis(0), loop.variable};
  const Exprs to = {axis(0) % each.length, loop.begin + axis(0) / each.length};
  Row row = each.substituted({from, to});
  row.length = count * each.length;
  return row;
}

Row row_of(Context& context, std::span<const Yield> yields, bool takes_arrays) {
  if (yields.empty()) return {0, boolean(true), python_number(0), python_number(0)};
  if (yields.size() > 1) {
    const Row a = row_of(context, yields.first(yields.size() / 2), takes_arrays);
    const Row b =
        row_of(context, yields.subspan(yields.size() / 2), takes_arrays).at(axis(0) - a.length);
    if (a.item_shape() != b.item_shape()) context.refuse(kItemsDiffer);
    std::vector<View> arrays = a.arrays;
    append(arrays, b.arrays);
    const Expr first = lt(axis(0), a.length);
    return {a.length + b.length, select(first, a.present, b.present),
            choose(first, a.value, b.value), choose(first, a.key, b.key), std::move(arrays)};
  }
  const Yield& yield = yields[0];
  if (yield.loop) return row_of_loop(context, *yield.loop, yield.inner, takes_arrays);
  if (!yield.value.is<Number>() || !yield.key.is<Number>()) {
    if (!context.loops.empty()) context.try_unrolling(context.loops.back().variable);
    context.try_deciding(yield.guard);
  }
  if (const View* array = yield.value.array();
      takes_arrays && array != nullptr && array->rank() > 0) {
    Exprs later = axes(array->rank() + 1);
    later.erase(later.begin());
    Number element = read_array(context, *array).element;
    element.expr = at_index(element.expr, later);
    return {1, yield.guard, element, python_number(0), {*array}};
  }
  return {1, yield.guard, number_of(context, yield.value, "an item of a list of run-time length"),
          number_of(context, yield.key, "the key of an item")};
}

/// How many of the first `end` places hold an item.
Expr count_present(const Row& row, const Expr& end) {
  if (is_true(row.present)) return end;
  const Expr place = variable("k");
  return reduce(Reduction::Sum, place, 0, end, row.at(place).present, 1);
}

/// Closes the gaps, by a stable sort that puts them last.
Row compacted(Context& context, const Row& row) {
  if (is_true(row.present)) return row;
  const View places = sort_by_stage(context, {{row.length}, python_number(~row.present)},
                                    computed_integer(axis(0)), 0, false);
  Row dense = row.at(read_array(context, places).element.expr);
  dense.length = count_present(row, row.length);
  dense.present = boolean(true);
  return dense;
}

Value as_long_list(const View& view) {
  view.buffer->is_list = true;
  return {view};
}

/// The items' keys, or one part of each where they are tuples, in their common type.
Exprs keys_of(Context& context, const Values& keys) {
  std::vector<Number> numbers;
  Type type{DType::Bool, true};
  for (const Value& key : keys) {
    numbers.push_back(number_of(context, key, "what is compared"));
    type = promote(type, numbers.back().type);
  }
  Exprs converted_keys;
  for (const Number& key : numbers) {
    converted_keys.push_back(
        cast(is_float(type.dtype) ? widened(type.dtype) : DType::Int64, key.expr));
  }
  return converted_keys;
}

/// One list of keys, or for tuples one for each of their parts, the most significant first.
std::vector<Exprs> key_columns(Context& context, const Yields& items) {
  const Sequence* first = items[0].key.sequence();
  std::vector<Exprs> columns;
  for (std::size_t part = 0; part < (first == nullptr ? 1 : first->items.size()); ++part) {
    Values keys;
    for (const Yield& item : items) {
      const Sequence* parts = item.key.sequence();
      if (first != nullptr && (parts == nullptr || parts->items.size() != first->items.size())) {
        context.mismatch("what is compared", "a tuple as long as the first", item.key);
      }
      keys.push_back(first == nullptr ? item.key : parts->items[part]);
    }
    columns.push_back(keys_of(context, keys));
  }
  return columns;
}

/// Sorts by each column in turn, the least significant first. An entry's payload is its place among
/// `items`, its position among those that are present, and its keys.
std::vector<SortEntry> sorted_entries(Context& context, const Yields& items, bool descending) {
  const std::vector<Exprs> columns = key_columns(context, items);
  std::vector<SortEntry> entries;
  Expr position = 0;
  for (std::int64_t i = 0; i < std::ssize(items); ++i) {
    entries.push_back({0, items[i].guard, {i, position}});
    for (const Exprs& column : columns) entries.back().payload.push_back(column[i]);
    position = position + cast(DType::Int64, items[i].guard);
  }
  for (std::size_t column = columns.size(); column-- > 0;) {
    for (SortEntry& entry : entries) {
      entry.key = entry.payload.back();
      entry.payload.pop_back();
    }
    sort_by_network(entries, descending);
  }
  return entries;
}

Value sorted_by_network(Context& context, const Yields& items, bool descending, bool as_positions) {
  Values unsorted;
  Type type{DType::Bool, true};
  bool are_keys = true;
  bool computed = false;
  Expr length = 0;
  for (const Yield& item : items) {
    unsorted.push_back(item.value);
    length = length + cast(DType::Int64, item.guard);
    are_keys = are_keys && item.value.is<Number>() && item.value == item.key;
    if (are_keys) type = promote(type, as_operand(*item.value.as<Number>()).type);
    computed = computed || (are_keys && item.value.as<Number>()->computed);
  }
  const Value source = context.list(std::move(unsorted));
  Values sorted;
  for (const SortEntry& entry : sorted_entries(context, items, descending)) {
    sorted.push_back(as_positions ? Value{computed_integer(entry.payload[1])}
                     : are_keys
                         ? Value{Number{cast(widened(type.dtype), entry.key), type, computed}}
                         : item_at(context, source, entry.payload[0]));
  }
  if (!has_filters(items)) return context.list(std::move(sorted));
  Yields spelled;
  for (const Value& value : sorted) spelled.push_back({value, value, boolean(true)});
  return as_long_list(new_array(context, {{length}, row_of(context, spelled).value}));
}

Winner winner_among(Context& context, Reduction reduction, const Yields& items) {
  const std::vector<Exprs> columns = key_columns(context, items);
  if (columns.size() != 1) context.mismatch("what is compared", "a number", items[0].key);
  const Exprs& keys = columns[0];
  Winner winner{items[0].guard, 0, items[0].value};
  Expr best = keys[0];
  Expr position = 0;
  for (std::size_t i = 1; i < items.size(); ++i) {
    position = position + cast(DType::Int64, items[i - 1].guard);
    const Expr wins = items[i].guard & (~winner.found | displaces(reduction, keys[i], best));
    best = select(wins, keys[i], best);
    winner = {winner.found | items[i].guard, select(wins, position, winner.position),
              merged(context, wins, items[i].value, winner.value)};
  }
  return winner;
}

bool is_unsigned_long(const Value& value) {
  if (const Sequence* sequence = value.sequence())
    return std::ranges::any_of(sequence->items, is_unsigned_long);
  const Number* scalar = value.as<Number>();
  return value.is_numeric() &&
         (scalar != nullptr ? scalar->type : value.array()->type()).dtype == DType::UInt64;
}

bool has_unsigned_keys(const Yields& yields, Value Yield::* part) {
  return std::ranges::any_of(yields, [&](const Yield& yield) {
    return is_unsigned_long(yield.*part) || has_unsigned_keys(yield.inner, part);
  });
}

void to_signed_order(Yields& yields, Value Yield::* part) {
  for (Yield& yield : yields) {
    to_signed_order(yield.inner, part);
    if (yield.loop) continue;
    const Value& key = yield.*part;
    if (!key.is<Number>() || is_float(key.as<Number>()->type.dtype)) {
      yield.*part = {Unusable{"is compared with a uint64, and is no integer"}};
    } else {
      yield.*part = {as_key(converted(*key.as<Number>(), {DType::UInt64}))};
    }
  }
}

}  // namespace

void order_unsigned_keys(Yields& yields) {
  if (has_unsigned_keys(yields, &Yield::key)) to_signed_order(yields, &Yield::key);
}

Value fold(Context& context, Reduction reduction, const Yields& yields, const Value& otherwise) {
  const Expr any = otherwise.is<Absent>() ? boolean(true) : context.planned(any_in(yields));
  if (is_false(any)) return otherwise;
  if (reduction >= Reduction::Max && has_unsigned_keys(yields, &Yield::value)) {
    Yields keys = yields;
    to_signed_order(keys, &Yield::value);
    const Number best = number_of(context, fold(context, reduction, keys, {}), "an item");
    return merged(context, any, {Number{in_signed_order(best.expr), {DType::UInt64}, true}},
                  otherwise);
  }
  Reducer reducer(context, reduction);
  reducer.survey(yields, {});
  const Field total = reducer.result(yields);
  if (total.element.expr->variables.empty()) context.try_unrolling(total.element.expr);
  if (otherwise.is<Number>() && total.shape.empty()) {
    return {choose(any, total.element, as_operand(*otherwise.as<Number>()))};
  }
  return merged(context, any, value_of(context, total), otherwise);
}

Winner winner_of(Context& context, Reduction reduction, const Yields& yields) {
  if (yields.empty()) return {boolean(false), -1, {None()}};
  if (!has_loops(yields)) return winner_among(context, reduction, yields);
  const Row row = row_of(context, yields);
  const Expr place = variable("k");
  const Row each = row.at(place);
  const Expr key =
      is_float(each.key.type.dtype) ? each.key.expr : cast(DType::Int64, each.key.expr);
  const Expr best = reduce(reduction, place, 0, row.length, each.present, key);
  Number value = row.at(best).value;
  value.computed = true;
  return {le(0, best), count_present(row, best), {value}};
}

Value list_of(Context& context, const Yields& yields) {
  if (!has_loops(yields) && !has_filters(yields)) {
    Values items = mapped(yields, &Yield::value);
    return context.list(std::move(items));
  }
  // A filter on sizes alone, as in `[n for n in x.shape if n > 1]`, is meant for compile time.
  for (const Yield& yield : yields) {
    if (!yield.loop) context.try_deciding(yield.guard);
  }
  const Row row = compacted(context, row_of(context, yields, true));
  const Field field{joined({{row.length}, row.item_shape()}), row.value};
  if (row.arrays.empty()) return as_long_list(new_array(context, field));
  return as_long_list(ambiguous_copy(
      context, field, row.arrays,
      "a list of run-time length holds its arrays by value. Put a `.copy()` in the list"));
}

Value sorted_list(Context& context, const Yields& yields, bool descending, bool as_positions) {
  if (yields.empty()) return context.list({});
  if (!has_loops(yields) && yields.size() <= kMaxNetwork)
    return sorted_by_network(context, yields, descending, as_positions);
  const Row row = compacted(context, row_of(context, yields));
  const Number values = as_positions ? computed_integer(axis(0)) : row.value;
  return as_long_list(sort_by_stage(context, {{row.length}, row.key}, values, 0, descending));
}

}  // namespace opwright::elaboration
