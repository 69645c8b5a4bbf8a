#include <algorithm>

#include "elaborate/builtins.h"
#include "elaborate/evaluator.h"
#include "elaborate/indexing.h"
#include "elaborate/operands.h"
#include "elaborate/operators.h"
#include "elaborate/scan_variables.h"
#include "elaborate/sequences.h"

namespace opwright::elaboration {
namespace {

using syntax::Kind;
using syntax::Tree;

struct Term {
  std::string_view operation;
  const Tree* tree;
};

/// Reads `value` as `target + a - b ...`, with the target at any place among the terms.
bool find_terms(const Tree& target, const Tree& value, std::vector<Term>& terms) {
  if (same_code(target, value)) return true;
  if (!value.is(Kind::Binary) || (value.text != "+" && value.text != "-")) return false;
  if (find_terms(target, value[0], terms)) {
    terms.push_back({value.text, &value[1]});
    return true;
  }
  if (value.text != "+" || !find_terms(target, value[1], terms)) return false;
  terms.push_back({value.text, &value[0]});
  return true;
}

bool is_plain_argument(const Tree& tree) {
  return !tree.is(Kind::Keyword) && !tree.is(Kind::Starred);
}

/// Whether evaluating it twice is harmless.
bool is_path(const Tree& tree) {
  return tree.is(Kind::Name) || (tree.is(Kind::Attribute) && is_path(tree[0])) ||
         (tree.is(Kind::Subscript) && is_path(tree[0]) &&
          (is_path(tree[1]) || tree[1].is(Kind::Integer)));
}

bool has_call(const Tree& tree) {
  return tree.is(Kind::Call) || std::ranges::any_of(tree.parts, has_call);
}

bool is_shape(const Context& context, const Value& value) {
  return value.sequence() != nullptr &&
         std::ranges::all_of(value.sequence()->items, [&](const Value& item) {
           const Number* size = item.as<Number>();
           return size != nullptr && size->computed && context.sizes.knows(size->expr);
         });
}

std::optional<Combine> combine_of(const Value& function) {
  const Primitive* primitive = function.as<Primitive>();
  if (primitive == nullptr || primitive->self != nullptr) return std::nullopt;
  const std::string_view name = primitive->builtin->name;
  if (name == "max" || name == "maximum") return Combine::Max;
  if (name == "min" || name == "minimum") return Combine::Min;
  return std::nullopt;
}

}  // namespace

void Evaluator::run_assign(const Tree& statement) {
  if (statement.parts.size() == 2 && run_as_accumulation(statement[1], statement[0])) return;
  const Value value = computed_once(context, evaluate(statement[0]), spelling_of(statement[1]));
  for (const Tree& target : std::span(statement.parts).subspan(1)) assign(target, value);
}

/// `y[i] = y[i] + e` and `y[i] = max(y[i], e)` do not read `y`: they combine, in any order.
bool Evaluator::run_as_accumulation(const Tree& target, const Tree& value) {
  if (!target.is(Kind::Subscript) || !is_path(target[0])) return false;
  const Value object = evaluate(target[0]);
  const View* array = object.array();
  const auto stores = [&](const Span* term) {
    return term->source == value.span.source && value.span.begin <= term->begin &&
           term->end <= value.span.end;
  };
  if (array == nullptr || std::ranges::any_of(context.plan.storing_terms, stores)) return false;

  if (std::vector<Term> terms;
      array->type().dtype != DType::Bool && find_terms(target, value, terms) && !terms.empty()) {
    const View place = place_of(*array, target);
    Value total = term_of(context, terms[0].operation, evaluate_term(place, *terms[0].tree));
    for (const Term& term : std::span(terms).subspan(1)) {
      total = binary(context, term.operation, total,
                     term_of(context, "+", evaluate_term(place, *term.tree)));
    }
    update_place(context, place, "+", total);
    return true;
  }
  if (!value.is(Kind::Call) || value.parts.size() != 3 || !is_path(value[0]) ||
      !std::ranges::all_of(value.parts, is_plain_argument))
    return false;
  const bool is_first = same_code(target, value[1]);
  const std::optional<Combine> combine =
      is_first || same_code(target, value[2]) ? combine_of(evaluate(value[0])) : std::nullopt;
  if (!combine) return false;
  const View place = place_of(*array, target);
  store_value(context, place, *combine, evaluate_term(place, value[is_first ? 2 : 1]));
  return true;
}

/// Nor does `if e > y[i]: y[i] = e`, which differs from `max` only in that it skips a NaN.
bool Evaluator::run_as_extremum(const Tree& statement) {
  const Tree& test = statement[0];
  const std::vector<Tree>& body = statement[1].parts;
  if (context.loops.empty() || !test.is(Kind::Comparison) || test.parts.size() != 2 ||
      (test[1].text != "<" && test[1].text != ">") || has_call(test) || body.size() != 1 ||
      !body[0].is(Kind::Assign) || body[0].parts.size() != 2 || !statement[2].parts.empty())
    return false;
  const Tree& target = body[0][1];
  const bool is_first = same_code(target, test[0]);
  if (!target.is(Kind::Subscript) || !same_code(target, is_first ? test[0] : test[1][0]) ||
      !same_code(body[0][0], is_first ? test[1][0] : test[0]))
    return false;
  const Value object = evaluate(target[0]);
  const Value value = evaluate(body[0][0]);
  if (object.array() == nullptr || !value.is<Number>()) return false;
  const Number& term = *value.as<Number>();
  const Type type = object.array()->type();
  // An integer that the store would wrap is compared as it is.
  const bool fits = is_float(type.dtype)
                        ? promote(type, term.type) == type
                        : is_integer(term.type.dtype) && term.type.dtype != DType::UInt64 &&
                              (type.dtype == DType::Int64 || term.type.origin == type.dtype);
  const Value index = evaluate(target[1]);
  const auto is_number = [](const Value& item) { return item.is<Number>(); };
  const Values items = index.sequence() != nullptr ? index.sequence()->items : Values{index};
  if (!fits || items.size() != object.array()->rank() || !std::ranges::all_of(items, is_number))
    return false;
  const View place = place_of(*object.array(), target);
  const Combine combine = (test[1].text == "<") == is_first ? Combine::Max : Combine::Min;
  const auto where = at(body[0]);
  under(~is_nan(term.expr), [&] { store_value(context, place, combine, value); });
  return true;
}

void Evaluator::run_augment(const Tree& statement) {
  const Tree& target = statement[0];
  const std::string& operation = statement.text;
  const auto updated = [&](const Value& old) {
    const Value operand = evaluate(statement[1]);
    Sequence* list = old.sequence();
    if (const View* array = old.updated_array()) {
      update_place(context, *array, operation, operand);
    } else if (list != nullptr && list->is_list) {
      const Value more = operation == "+" ? context.list(spell_out(operand)) : operand;
      items_to_change(context, *list) = binary(context, operation, old, more).sequence()->items;
    } else {
      return binary(context, operation, old, operand);
    }
    return old;
  };
  if (!target.is(Kind::Subscript)) return assign(target, updated(evaluate(target)));

  const Value object = evaluate(target[0]);
  if (const View* array = object.array()) {
    const View place = place_of(*array, target);
    if (!context.plan.storing_terms.contains(&statement[1].span))
      return update_place(context, place, operation, evaluate_term(place, statement[1]));
    // Python loads an element before the term, but a slice is a view, which sees its stores.
    const Value old = place.rank() == 0 || place.is_gathered
                          ? value_of(context, read_array(context, place))
                          : Value{place};
    const Value term = evaluate(statement[1]);
    return store_value(context, place, Combine::Assign, binary(context, operation, old, term));
  }
  const Value index = evaluate(target[1]);
  const std::string name = spelling_of(target[0]);
  const Value old = subscript_sequence(context, object, index, name);
  if (old.is<Number>()) {
    const Value operand = evaluate(statement[1]);
    change_item(context, object, index, name,
                [&](const Value& item) { return binary(context, operation, item, operand); });
  } else if (const Value value = updated(old); old.updated_array() == nullptr) {
    change_item(context, object, index, name, [&](const Value&) { return value; });
  }
}

/// Python would have loaded the element before such a store, and an accumulation never loads it.
Value Evaluator::evaluate_term(const View& place, const Tree& term) {
  const std::size_t last_store = place.buffer->last_store;
  Value value = evaluate(term);
  if (place.buffer->last_store != last_store &&
      context.plan.storing_terms.insert(&term.span).second)
    throw Replan();
  return value;
}

View Evaluator::place_of(const View& array, const Tree& target) {
  const auto place = at(target);
  const std::string name = spelling_of(target[0]);
  return place_in(context, array, without_masks(array, evaluate(target[1]), name), name);
}

void Evaluator::assign(const Tree& target, const Value& value) {
  if (target.is(Kind::Name)) {
    if (const View* view = value.as<View>(); view != nullptr && view->buffer->name.empty())
      view->buffer->name = target.text;
    frame_->variables[target.text] = value;
    return;
  }
  if (!target.is(Kind::Subscript)) {
    const auto place = at(target);
    if (!target.is(Kind::Tuple) && !target.is(Kind::List))
      context.refuse("only a name, an element or a slice can be assigned to");
    return unpack(target, value);
  }
  const Value object = evaluate(target[0]);
  if (const View* array = object.array()) {
    const std::string name = spelling_of(target[0]);
    const auto place_of_value = [&] {
      const auto place = at(target);
      const Value index = evaluate(target[1]);
      return store_under_mask(context, *array, index, value, name)
                 ? std::nullopt
                 : std::optional(
                       place_in(context, *array, without_masks(*array, index, name), name));
    };
    if (const std::optional<View> place = place_of_value())
      store_value(context, *place, Combine::Assign, value);
    return;
  }
  change_item(context, object, evaluate(target[1]), spelling_of(target[0]),
              [&](const Value&) { return value; });
}

void Evaluator::unpack(const Tree& targets, const Value& value) {
  const std::vector<Tree>& parts = targets.parts;
  const auto star = std::ranges::find(parts, Kind::Starred, &Tree::kind);
  const std::size_t wanted = parts.size() - (star == parts.end() ? 0 : 1);
  const auto mismatch = [&](const Expr& length) {
    const Text given = value.sequence() != nullptr ? " of " + text_of(context, value, true) : "";
    return "cannot unpack the " + shown(length) + " items" + given + " into " +
           (star == parts.end() ? "" : "at least ") + counted(wanted, "name", "names") +
           (is_shape(context, value) ? "; pass an array with that many axes (`x[None]` adds one), "
                                       "or name each axis that it has"
                                     : "");
  };

  Values items;
  if (star == parts.end() && (value.is<View>() || value.is<Progression>())) {
    const Expr length = length_of(context, value);
    context.check(ne(length, std::ssize(parts)), ErrorKind::Value, mismatch(length));
    for (std::int64_t k = 0; k < std::ssize(parts); ++k)
      items.push_back(item_at(context, value, k));
  } else {
    items = spell_out(value);
  }
  if (items.size() < wanted || (star == parts.end() && items.size() > wanted)) {
    context.raise(ErrorKind::Value, mismatch(std::ssize(items)));
  }
  auto next = items.begin();
  for (const Tree& part : parts) {
    if (!part.is(Kind::Starred)) {
      assign(part, *next++);
      continue;
    }
    const auto first =
        std::exchange(next, next + static_cast<std::ptrdiff_t>(items.size() - wanted));
    assign(part[0], context.list({first, next}));
  }
}

}  // namespace opwright::elaboration
