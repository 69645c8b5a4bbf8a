#include "elaborate/carrying.h"

#include <algorithm>
#include <deque>

#include "elaborate/accumulation.h"
#include "elaborate/aliases.h"
#include "elaborate/loop_aliases.h"
#include "elaborate/operands.h"
#include "elaborate/scratch_arrays.h"
#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

constexpr const char* kScan = "is carried from one iteration to the next";

/// The tensor that an array's stand-in loads from. It never reaches the program.
constexpr TensorId kNoTensor = -1;

/// A variable, or an item of a list.
struct Slot {
  std::string name;
  Sequence* list = nullptr;
  std::size_t item = 0;

  Value before;
  Value stand_in;
  /// For a number or an array: its value on entry, and the variable that marks its stand-in.
  Field initial;
  Expr mark;
  /// An array's whole element on entry, to tell whether the loop stores to it by another name.
  Expr contents;
};

class LoopCarried {
 public:
  LoopCarried(Context& context, const Loop& loop, Variables& variables)
      : context_(context), loop_(loop), variables_(variables) {}

  void add_variable(const std::string& name) { add({name}); }

  void add_items(const std::string& name, Sequence& list) {
    if (list.carried_depth + 1 != context_.loops.size() ||
        !std::ranges::all_of(list.items, &Value::is<Number>))
      return;
    depths_.emplace_back(list.carried_depth, context_.loops.size());
    for (std::size_t i = 0; i < list.items.size(); ++i)
      add({name + "[" + std::to_string(i) + "]", &list, i});
  }

  void run(const std::function<void()>& iteration) {
    bool ends = true;
    try {
      const Pushed<Accumulator> carried(context_.carries, carries_);
      iteration();
    } catch (const Unreachable&) {
      ends = false;
    }
    if (ends) find_searches();
    for (const Slot& slot : slots_)
      place_of(slot) = ends ? outcome(slot, place_of(slot)) : slot.before;
    note_possible_aliases(context_, rebindings_);
  }

 private:
  Value& place_of(const Slot& slot) {
    return slot.list != nullptr ? slot.list->items[slot.item] : variables_[slot.name];
  }

  Value as_state(bool is_stand_in = false) const {
    return {Unusable{kScan, loop_.variable, nullptr, true, is_stand_in}};
  }

  void add(Slot slot) {
    Value& place = place_of(slot);
    slot.before = place;
    if (const Number* scalar = place.as<Number>()) {
      slot.initial = {{}, as_operand(*scalar)};
      slot.mark = variable(slot.name, scalar->expr->type);
      place = {Number{slot.mark, slot.initial.element.type, true}};
    } else if (const View* array = place.array()) {
      slot.initial = read_array(context_, *array);
      slot.contents = array->buffer->field.element.expr;
      slot.mark = variable(slot.name);
      const View view = new_array(context_, {array->shape, {element_of(slot), array->type()}});
      view.buffer->name = slot.name;
      view.buffer->read_only = "it is what an earlier iteration left in this name";
      view.buffer->stands_in_for = loop_.variable;
      view.buffer->is_scalar = array->buffer->is_scalar;
      place = {view};
    } else if (!place.is<Unusable>()) {
      place = as_state(true);
    }
    slot.stand_in = place;
    if (slot.mark) carries_.push_back({slot.mark, slot.name, loop_.variable});
    slots_.push_back(std::move(slot));
  }

  /// An array's stand-in is a load, so that reading it at any other index gives another expression.
  static Expr element_of(const Slot& slot) {
    Exprs index = axes(slot.initial.shape.size());
    index.push_back(slot.mark);
    return load(kNoTensor, slot.initial.element.type.dtype, std::move(index));
  }

  bool is_uniform(const Expr& size) const {
    return !uses(size, loop_.variable) &&
           std::ranges::none_of(
               carries_, [&](const Accumulator& carry) { return uses(size, carry.variable); });
  }

  /// Whether the loop made an array of its own, of a shape that the first iteration gives too.
  bool is_fresh(const Slot& slot, const View& next) const {
    const auto is_scratch = [&](const auto& buffer) { return is_private(context_, buffer); };
    if (next.buffer->loops.size() < context_.loops.size() ||
        std::ranges::any_of(with_aliases(next.buffer), is_scratch) ||
        !std::ranges::all_of(next.shape, [&](const Expr& size) { return is_uniform(size); }))
      return false;
    const View* before = slot.before.array();
    return before == nullptr ||
           (before->buffer->field.element.expr == slot.contents &&
            std::ranges::equal(before->shape, next.shape, [&](const Expr& a, const Expr& b) {
              return is_surely(context_, eq(a, b));
            }));
  }

  Exprs marks_besides(const Expr& mark) const {
    return without(mapped(carries_, &Accumulator::variable), {mark});
  }

  void find_searches() {
    for (const Slot& slot : slots_) {
      const Number* last = place_of(slot).as<Number>();
      if (last == nullptr || !slot.before.is<Number>()) continue;
      const std::optional<Search> search = search_by(slot.initial.element.expr, slot.mark,
                                                     last->expr, loop_, marks_besides(slot.mark));
      if (search) searches_.push_back(*search);
    }
  }

  Value outcome(const Slot& slot, const Value& last) {
    if (last == slot.stand_in) return slot.before;
    if (slot.before.is<Unusable>()) return local_to_loop(slot.before, loop_.variable);
    if (!slot.mark || !last.is_numeric()) return last.is<Unusable>() ? last : as_state();
    const View* array = last.array();
    const bool is_array = array != nullptr && array->rank() > 0;
    if (is_array ? !is_fresh(slot, *array) : !slot.initial.shape.empty()) return as_state();

    Field next = field_of(context_, last, slot.name);
    const Type type = promote(slot.initial.element.type, next.element.type);
    Expr change = converted(next.element, type).expr;
    Expr carry = slot.mark;
    if (slot.contents) {
      carry = variable(slot.name, slot.initial.element.expr->type);
      change = substitute(change, element_of(slot), carry);
    }
    const Exprs others = marks_besides(carry);
    const bool is_cast = context_.cast_carries.contains(slot.mark);
    const Wrapping wrapping = wraps(type) ? Wrapping::Always
                              : is_cast   ? Wrapping::AsWritten
                                          : Wrapping::AtMostAtFirst;
    std::optional<Expr> total =
        uses_any(change, others)
            ? std::nullopt
            : accumulated(slot.initial.element.expr, carry, change, loop_, wrapping);
    for (const Search& search : searches_) {
      if (!total) total = found_by(search, slot.initial.element.expr, carry, change, loop_, others);
    }
    if (!total) return as_state();
    if (is_cast) context_.note_uint32_cast(*total);

    next.element = {cast(change->type, *total), type, true};
    const Override<Loops> closed(context_.loops,
                                 {context_.loops.begin(), context_.loops.end() - 1});
    const Value result = value_of(context_, next);
    return is_array ? with_aliases_noted(slot, *array, result) : result;
  }

  /// `result` is a new array, where Python may leave the name with one that has other names too.
  Value with_aliases_noted(const Slot& slot, const View& last, const Value& result) {
    const View* before = slot.before.array();
    Rebinding name{.name = slot.name,
                   .stand_in = {std::make_shared<Buffer>()},
                   .lasts = {last},
                   .after = *result.array()};
    if (before != nullptr) {
      name.before = *before;
      name.stand_in = *slot.stand_in.array();
      const Expr runs = lt(loop_.begin, loop_.end);
      if (context_.sizes.knows(runs) && !before->buffer->is_constant) {
        if (before->buffer->read_only.empty() && !context_.sizes.decide(runs)) return slot.before;
        name.runs = before->buffer->read_only.empty() || context_.sizes.may_assume(runs);
      }
    }
    rebindings_.push_back(std::move(name));
    return result;
  }

  Context& context_;
  const Loop& loop_;
  Variables& variables_;
  std::vector<Slot> slots_;
  std::vector<Accumulator> carries_;
  std::vector<Search> searches_;
  std::vector<Rebinding> rebindings_;
  std::deque<Override<std::size_t>> depths_;
};

}  // namespace

void carry_through(Context& context, const Loop& loop, const Effects& effects, Variables& variables,
                   const std::function<void()>& iteration) {
  LoopCarried carried(context, loop, variables);
  const Changed changed = changed_by(effects, variables);
  for (const std::string& name : changed.names) carried.add_variable(name);
  for (const auto& [name, list] : changed.lists) carried.add_items(name, *list);
  carried.run(iteration);
}

Value local_to_loop(const Value& before, const Expr& obstacle) {
  const Unusable* earlier = before.as<Unusable>();
  if (earlier != nullptr && earlier->is_state) return {earlier->touched()};
  return {Unusable{
      "is set only inside a loop, which may not run at all; give it a value before the loop",
      obstacle}};
}

Changed changed_by(const Effects& effects, Variables& variables) {
  Changed changed;
  for (const std::string& name : effects.bound)
    variables.try_emplace(name, Value{Unusable{"has no value yet"}});
  for (auto& [name, value] : variables) {
    const bool is_list = value.sequence() != nullptr && value.sequence()->is_list;
    if (effects.bound.contains(name) ||
        (effects.augmented.contains(name) && value.updated_array() == nullptr && !is_list)) {
      changed.names.push_back(name);
    } else if (effects.indexed.contains(name) && is_list) {
      changed.lists.emplace_back(name, value.sequence());
    }
  }
  return changed;
}

}  // namespace opwright::elaboration
