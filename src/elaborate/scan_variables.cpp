#include "elaborate/scan_variables.h"

#include <algorithm>
#include <deque>

#include "analysis/access.h"
#include "elaborate/accumulation.h"
#include "elaborate/carrying.h"
#include "elaborate/loop_aliases.h"
#include "elaborate/operands.h"
#include "elaborate/scans.h"
#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

constexpr const char* kChanges =
    "changes from one iteration of this loop to the next, which only numbers and arrays can do, "
    "and "
    "tuples and lists of them";
constexpr const char* kChangesShape =
    "changes its shape or its kind from one iteration of this loop to the next; give it before the "
    "loop the shape that it has later";

constexpr const char* kRebound =
    "a loop binds its name anew, or another name to it. Change a copy, or use an array";

/// A number or an array that a scan carries.
struct CarriedValue {
  std::string name;
  Value before;
  Value stand_in;
  Field initial;
  Carry carry;
  /// For each way in which an iteration can end.
  Values lasts;
  /// Unset if the values cannot be carried.
  std::optional<Field> next;
  /// Why not.
  Value failure;
  Value after;
};

/// A value whose numbers and arrays are slots.
struct Tracked {
  Value before;
  Value stand_in;
  CarriedValue* slot = nullptr;
  std::vector<Tracked> items;
  Values lasts;
};

/// A way in which an iteration can end, with the variables that it leaves.
struct Ending {
  Expr condition;
  Variables variables;
  bool is_break = false;
};

class CarriedValues {
 public:
  CarriedValues(Context& context, std::size_t number)
      : context_(context), loop_(context.loops.back()), number_(number) {}

  /// Starts to carry a value into the first iteration.
  Tracked track(const std::string& name, const Value& before) {
    const auto nested = context_.descend();
    Tracked tracked{before, before};
    if (const Sequence* sequence = before.sequence()) {
      Values items;
      for (const Value& item : sequence->items) {
        tracked.items.push_back(track(name + "[" + std::to_string(items.size()) + "]", item));
        items.push_back(tracked.items.back().stand_in);
      }
      tracked.stand_in = context_.sequence(std::move(items), sequence->is_list);
      freeze(before);
      freeze(tracked.stand_in);
    } else if (before.is_numeric()) {
      tracked.slot = &add_slot(name, before, initial_of(name, before));
      tracked.stand_in = tracked.slot->stand_in;
    } else if (!before.is<Unusable>()) {
      tracked.stand_in = {
          Unusable{.why = kChanges, .obstacle = loop_.variable, .is_stand_in = true}};
    }
    return tracked;
  }

  /// The same for a value that only leaves the loop. `model` has its form, and it starts as zeros.
  Tracked track_output(const std::string& name, const Value& model) {
    const auto nested = context_.descend();
    Tracked tracked{model, model};
    if (const Sequence* sequence = model.sequence()) {
      for (const Value& item : sequence->items) tracked.items.push_back(track_output(name, item));
    } else if (model.is_numeric()) {
      Field field = peek(model);
      if (!is_invariant(field.shape)) return {{}, unusable(kChangesShape)};
      field.element.expr = number(field.element.expr->type, 0);
      tracked.slot = &add_slot(name, model.is<Number>() ? model : Value(), field);
    } else if (!model.is<None>()) {
      tracked.before = {};
      tracked.stand_in =
          model.is<Unusable>() ? Value{model.as<Unusable>()->touched()} : unusable(kChanges);
    }
    return tracked;
  }

  /// Takes what a value is at one of the endings.
  void note_last(Tracked& tracked, const Value& last) {
    tracked.lasts.push_back(last);
    freeze(last);
    if (tracked.slot != nullptr) tracked.slot->lasts.push_back(last);
    const Sequence* sequence = last.sequence();
    const bool matches = sequence != nullptr && sequence->items.size() == tracked.items.size();
    for (std::size_t k = 0; k < tracked.items.size(); ++k)
      note_last(tracked.items[k], matches ? sequence->items[k] : unusable(kChangesShape));
  }

  /// Makes the slots from `first` on take their lasts where `conditions` hold, and else stay.
  void advance(std::size_t first, const Exprs& conditions) {
    for (; first < slots_.size(); ++first) advance(slots_[first], conditions);
  }

  std::size_t size() const { return slots_.size(); }

  void check_aliases(std::size_t opened) const {
    // A store goes to whichever array the step before left in the name, even if nothing reads it.
    for (const CarriedValue& slot : slots_) {
      const View* array = slot.stand_in.array();
      if (array == nullptr || array->buffer->last_store == 0 || slot.lasts.empty()) continue;
      context_.require_usable(slot.lasts.front(), quoted(slot.name));
    }
    require_values_suffice(context_, rebindings(), opened);
  }

  /// Adds the carries to the scan. `others` are the body's expressions that are in no stage yet.
  void add_carries(Exprs others) {
    for (const Stage& stage : context_.program.stages) {
      for (const TensorId tensor : tensors_read(context_.program, stage))
        others.push_back(context_.program.load(tensor, {}));
    }
    for (const auto& [buffer, carry] : context_.scans.back().arrays)
      others.push_back(buffer->field.element.expr);
    std::vector<bool> is_used;
    for (const CarriedValue& slot : slots_) is_used.push_back(is_used_elsewhere(slot, others));
    for (std::size_t k = 0; CarriedValue& slot : slots_) add_carry_of(slot, is_used[k++]);
  }

  /// Once the scan is closed, and while its loop is still open.
  void read_results() {
    {
      const Override<Loops> closed(context_.loops,
                                   {context_.loops.begin(), context_.loops.end() - 1});
      for (CarriedValue& slot : slots_) slot.after = after(slot);
    }
    note_possible_aliases(context_, rebindings());
  }

  Value outcome(const Tracked& tracked) const {
    if (tracked.slot != nullptr) return tracked.slot->after;
    const auto is_kept = [&](const Value& last) { return last == tracked.stand_in; };
    if (tracked.before.is<Absent>()) return tracked.stand_in;
    const Sequence* sequence = tracked.before.sequence();
    if (sequence == nullptr)
      return std::ranges::all_of(tracked.lasts, is_kept) ? tracked.before : unusable(kChanges);
    Values items = mapped(tracked.items, [&](const Tracked& item) { return outcome(item); });
    const auto is_alike = [&](const Value& last) {
      return last.sequence() != nullptr && last.sequence()->items.size() == items.size();
    };
    if (!std::ranges::all_of(tracked.lasts, is_alike)) return unusable(kChangesShape);
    const Override<Loops> closed(context_.loops,
                                 {context_.loops.begin(), context_.loops.end() - 1});
    Value result = context_.sequence(std::move(items), sequence->is_list);
    freeze(result);
    return result;
  }

 private:
  Value unusable(const char* why) const { return {Unusable{why, loop_.variable}}; }

  /// A list is carried by its items, so a change to it would not show under its other names.
  void freeze(const Value& value) const {
    Sequence* list = value.sequence();
    if (list == nullptr) return;
    if (list->is_carried()) context_.refuse(std::string("a list cannot be changed if ") + kRebound);
    list->read_only = kRebound;
  }

  auto key_of(const std::string& name) const {
    return std::tuple(context_.plan.version(), number_, name);
  }

  /// A number or an array, without its counting as read.
  Field peek(const Value& value) const {
    const View* array = value.array();
    const std::size_t last_read = array != nullptr ? array->buffer->last_read : 0;
    Field field = field_of(context_, value, "a variable");
    if (array != nullptr) array->buffer->last_read = last_read;
    return field;
  }

  Field initial_of(const std::string& name, const Value& before) const {
    const Outside outside(context_, context_.scans.size() - 1);
    Field field = peek(before);
    const auto found = context_.plan.widened.find(key_of(name));
    if (found == context_.plan.widened.end()) return field;
    const Exprs shape = broadcast_shape(context_, field.shape, found->second.shape);
    return {shape, converted(broadcast_element(context_, field, shape),
                             promote(field.element.type, found->second.type))};
  }

  CarriedValue& add_slot(const std::string& name, const Value& before, const Field& initial) {
    CarriedValue& slot =
        slots_.emplace_back(CarriedValue{.name = name, .before = before, .initial = initial});
    slot.carry = declare_state(context_, initial, name);
    const Field field = field_in(slot, slot.carry.previous);
    if (before.is<Number>() && field.shape.empty()) {
      slot.stand_in = {field.element};
      return slot;
    }
    const View view = new_array(context_, field);
    view.buffer->name = name;
    if (const View* array = before.array()) {
      view.buffer->read_only = array->buffer->read_only;
      view.buffer->stands_in_for = array->buffer->stands_in_for;
      view.buffer->is_scalar = array->buffer->is_scalar;
    }
    if (field.element.expr->type == field.element.type.dtype)
      set_version(context_, *view.buffer, slot.carry.previous);
    slot.stand_in = {view};
    return slot;
  }

  Field field_in(const CarriedValue& slot, TensorId tensor) const {
    const Exprs& shape = slot.initial.shape;
    return {
        shape,
        {load_in_iteration(context_, tensor, axes(shape.size())), slot.initial.element.type, true}};
  }

  bool is_invariant(const Exprs& shape) const {
    const auto is_own = [&](TensorId tensor) {
      return context_.state.contains(tensor) && tensor >= first_tensor_;
    };
    return std::ranges::none_of(shape, [&](const Expr& e) { return uses(e, loop_.variable); }) &&
           std::ranges::none_of(tensors_read(shape), is_own);
  }

  /// Whether a value fits the slot. It throws Replan if the slot could be widened for it.
  bool fits(const CarriedValue& slot, const Field& value) const {
    const Field& held = slot.initial;
    const auto is_same = [&](const Expr& a, const Expr& b) {
      return is_surely(context_, eq(a, b));
    };
    const auto is_known = [&](const Expr& size) { return context_.sizes.knows(size); };
    const bool has_shape = std::ranges::equal(held.shape, value.shape, is_same);
    const bool grows =
        !has_shape && held.shape.empty() && std::ranges::all_of(value.shape, is_known);
    if (!has_shape && !grows) return false;
    const Type type = promote(held.element.type, value.element.type);
    if (has_shape && type == held.element.type) return true;
    const Widening wider{type, grows ? value.shape : Exprs()};
    const auto [entry, is_new] = context_.plan.widened.try_emplace(key_of(slot.name), wider);
    if (!is_new && entry->second.type == type && !grows) return false;
    entry->second.type = type;
    if (grows) entry->second.shape = value.shape;
    throw Replan();
  }

  void advance(CarriedValue& slot, const Exprs& conditions) const {
    Field next = field_in(slot, slot.carry.previous);
    for (std::size_t k = 0; k < conditions.size(); ++k) {
      const Value& last = slot.lasts[k];
      const std::optional<Field> value =
          last.is_numeric() ? std::optional(peek(last)) : std::nullopt;
      if (!value || !fits(slot, *value)) {
        slot.failure = last.is<Unusable>() ? last : unusable(kChangesShape);
        return;
      }
      const Expr element = converted(value->element, next.element.type).expr;
      next.element.expr = select(conditions[k], element, next.element.expr);
    }
    slot.next = next;
  }

  bool is_used_elsewhere(const CarriedValue& slot, Exprs others) const {
    for (const CarriedValue& other : slots_) {
      if (&other != &slot && other.next) others.push_back(other.next->element.expr);
    }
    return contains(tensors_read(others), slot.carry.previous);
  }

  void add_carry_of(CarriedValue& slot, bool is_used) {
    if (!slot.next) {
      if (is_used) context_.require_usable(slot.failure, quoted(slot.name));
      return;
    }
    const Expr previous = field_in(slot, slot.carry.previous).element.expr;
    if (slot.next->element.expr == previous && !is_used) return;
    const Expr sum = variable(slot.name, previous->type);
    const std::optional<Expr> term =
        is_used || wraps(slot.initial.element.type)
            ? std::nullopt
            : term_added(sum, substitute(slot.next->element.expr, previous, sum));
    if (!term || contains(tensors_read({*term}), slot.carry.previous))
      return add_carry(context_, slot.carry, slot.initial, *slot.next);

    // A mere sum starts from zero, so the loops around may still be parallel. In float64, its error
    // does not grow with the steps.
    const DType type = is_float(sum->type) ? DType::Float64 : sum->type;
    const Field zeros{slot.initial.shape, {number(type, 0), {type}}};
    slot.carry = declare_state(context_, zeros, slot.name);
    sums_.insert(&slot);
    Field next = field_in(slot, slot.carry.previous);
    next.element.expr = next.element.expr + cast(type, *term);
    add_carry(context_, slot.carry, zeros, next);
  }

  Value after(const CarriedValue& slot) const {
    if (!slot.next) return slot.failure;
    const View* array = slot.stand_in.array();
    const bool is_unchanged =
        slot.next->element.expr == field_in(slot, slot.carry.previous).element.expr;
    const auto is_kept = [&](const Value& last) { return last == slot.stand_in; };
    if (is_unchanged && !slot.before.is<Absent>() && std::ranges::all_of(slot.lasts, is_kept))
      return slot.before;
    Field field = is_unchanged ? slot.initial : field_in(slot, slot.carry.last);
    Expr& element = field.element.expr;
    const Expr& start = slot.initial.element.expr;
    if (sums_.contains(&slot)) element = start + cast(start->type, element);
    if (array == nullptr) return {field.element};
    const View view = new_array(context_, field);
    view.buffer->name = slot.name;
    view.buffer->is_scalar = array->buffer->is_scalar;
    return {view};
  }

  std::vector<Rebinding> rebindings() const {
    const auto view_in = [](const Value& value) {
      return value.array() != nullptr ? std::optional(*value.array()) : std::nullopt;
    };
    std::vector<Rebinding> names;
    for (const CarriedValue& slot : slots_) {
      if (slot.stand_in.array() == nullptr) continue;
      Rebinding name{slot.name, view_in(slot.before), *slot.stand_in.array()};
      for (const Value& last : slot.lasts) name.lasts.push_back(view_in(last));
      name.lasts.resize(2);
      if (slot.after != slot.before) name.after = view_in(slot.after).value_or(View());
      // It costs a condition on sizes, so it is asked only to keep the result from being read-only.
      const Expr runs = lt(loop_.begin, loop_.end);
      name.runs = name.before && !name.before->buffer->read_only.empty() &&
                  !name.before->buffer->is_constant && loop_.end != kEndless &&
                  context_.sizes.knows(runs) && context_.sizes.may_assume(runs);
      names.push_back(std::move(name));
    }
    return names;
  }

  Context& context_;
  Loop loop_;
  std::size_t number_;
  TensorId first_tensor_ = static_cast<TensorId>(context_.program.tensors.size());
  std::deque<CarriedValue> slots_;
  std::set<const CarriedValue*> sums_;
};

class SequentialLoop {
 public:
  SequentialLoop(Context& context, const LoopSite& site, Variables& variables)
      : context_(context),
        variables_(variables),
        active_(open_scan(context, site)),
        values_(context, context.scans_opened++) {}

  void track(const Changed& changed) {
    for (const std::string& name : changed.names) {
      names_[name] = values_.track(name, variables_[name]);
      variables_[name] = names_[name].stand_in;
    }
    for (const auto& [name, list] : changed.lists) {
      if (list->carried_depth + 1 != context_.loops.size()) continue;
      depths_.emplace_back(list->carried_depth, context_.loops.size());
      for (std::size_t k = 0; k < list->items.size(); ++k) {
        Value& item = list->items[k];
        items_.emplace_back(&item, values_.track(name + "[" + std::to_string(k) + "]", item));
        item = items_.back().second.stand_in;
      }
    }
  }

  Exit run(const std::function<Expr()>& test, const std::function<Exit()>& iteration) {
    const std::size_t opened = context_.clock;
    Expr holds = boolean(true);
    Exit exit;
    std::vector<Ending> endings;
    try {
      const Pushed<Expr> stepping(context_.conditions, flatten(Op::And, active_));
      if (test) holds = test();
      const Pushed<Expr> passed(context_.conditions, flatten(Op::And, holds));
      if (!is_false(holds)) exit = iteration();
      const Expr runs = active_ & holds;
      if (!is_false(exit.goes_on)) endings.push_back({runs, variables_});
      if (exit.breaks.variables)
        endings.push_back({runs & exit.breaks.taken, *exit.breaks.variables, true});
    } catch (const Unreachable&) {
      exit = {};
    }
    const Expr runs = active_ & holds;
    advance_variables(endings);
    values_.check_aliases(opened);

    const auto output = [&](const std::string& name, const Value& value, const Expr& condition) {
      const std::size_t first = values_.size();
      Tracked tracked = values_.track_output(name, value);
      values_.note_last(tracked, value);
      values_.advance(first, {runs & condition});
      return tracked;
    };
    const Expr returns = exit.returned ? ~exit.goes_on & ~exit.breaks.taken : boolean(false);
    const Value yes = bool_value(boolean(true));
    const Tracked broke = output("broke", yes, exit.breaks.taken);
    const Tracked has_returned = output("has_returned", yes, returns);
    const Tracked returned = output("returned", exit.returned.value_or(Value{None()}), returns);

    const Expr leaves = ~holds | ~exit.goes_on;
    values_.add_carries({leaves});
    close_scan(context_, leaves);
    values_.read_results();
    const bool always_runs = test && is_true(holds);
    const Variables at_break = assign_outcomes();

    Exit whole;
    const auto flag = [&](const Tracked& tracked) {
      return values_.outcome(tracked).as<Number>()->expr;
    };
    if (exit.breaks.variables) whole.breaks = {flag(broke), at_break};
    if (exit.returned) whole.returned = values_.outcome(returned);
    whole.goes_on = always_runs ? boolean(false) : ~flag(broke) & ~flag(has_returned);
    if (always_runs && !whole.may_leave_loop()) {
      context_.refuse("this loop never ends: it has no `break` and no `return`");
    }
    if (always_runs && !exit.returned) whole.breaks.taken = boolean(true);
    return whole;
  }

 private:
  void advance_variables(const std::vector<Ending>& endings) {
    const Exprs conditions = mapped(endings, &Ending::condition);
    for (auto& [name, tracked] : names_) {
      Values lasts;
      for (const Ending& ending : endings) lasts.push_back(ending.variables.at(name));
      if (tracked.before.is<Unusable>() && !without(lasts, {tracked.before}).empty())
        tracked = track_local(name, endings, lasts);
      for (const Value& last : lasts) values_.note_last(tracked, last);
    }
    for (auto& [item, tracked] : items_) {
      for (std::size_t k = 0; k < endings.size(); ++k) values_.note_last(tracked, *item);
    }
    values_.advance(0, conditions);
  }

  /// A name that is new in the loop is known after it, by the ways out that have set it. The other
  /// `lasts` become placeholders.
  Tracked track_local(const std::string& name, const std::vector<Ending>& endings, Values& lasts) {
    Value model = lasts.front().is<Unusable>() ? lasts.back() : lasts.front();
    locals_[name] = names_[name].before;
    for (std::size_t k = 0; k < lasts.size(); ++k) {
      if (lasts[k].is<Unusable>() || !is_alike(model, lasts[k])) {
        (endings[k].is_break ? unset_at_break_ : unset_at_end_).insert(name);
        lasts[k] = model;
      }
    }
    return values_.track_output(name, model);
  }

  static bool is_alike(const Value& a, const Value& b) {
    if (a.is<Number>() && b.is<Number>()) return a.as<Number>()->type == b.as<Number>()->type;
    return a == b ||
           (a.array() != nullptr && b.array() != nullptr && a.array()->type() == b.array()->type());
  }

  /// Assigns what the variables hold if the loop runs to its end, and gives what they do after a
  /// `break`.
  Variables assign_outcomes() {
    const Loop& loop = context_.loops.back();
    const Expr runs =
        loop.end == kEndless ? boolean(false) : context_.planned(lt(loop.begin, loop.end));
    for (const auto& [item, tracked] : items_) *item = values_.outcome(tracked);
    for (const auto& [name, tracked] : names_) variables_[name] = values_.outcome(tracked);
    Variables at_break = variables_;
    for (const auto& [name, before] : locals_) {
      if (variables_[name].is<Unusable>()) continue;
      const Value unset = local_to_loop(before, loop.variable);
      if (unset_at_break_.contains(name)) at_break[name] = unset;
      if (!is_true(runs)) variables_[name] = local_to_loop(before, runs);
      if (unset_at_end_.contains(name)) variables_[name] = unset;
    }
    return at_break;
  }

  Context& context_;
  Variables& variables_;
  Expr active_;
  CarriedValues values_;
  std::map<std::string, Tracked> names_;
  /// With what each held before the loop.
  Variables locals_;
  std::set<std::string> unset_at_end_;
  std::set<std::string> unset_at_break_;
  std::vector<std::pair<Value*, Tracked>> items_;
  std::deque<Override<std::size_t>> depths_;
};

}  // namespace

Exit run_scan(Context& context, const LoopSite& site, const Effects& effects, Variables& variables,
              const std::function<Expr()>& test, const std::function<Exit()>& iteration) {
  SequentialLoop loop(context, site, variables);
  loop.track(changed_by(effects, variables));
  return loop.run(test, iteration);
}

Value computed_once(Context& context, const Value& value, const std::string& name) {
  const View* array = value.array();
  if (context.scans.empty() || !value.is_numeric() ||
      context.loops.size() != context.scans.back().depth + 1 ||
      (array != nullptr && array->buffer->loops.size() != context.loops.size()))
    return value;
  const Field field = array != nullptr ? array->buffer->field : Field{{}, *value.as<Number>()};
  const Expr& e = field.element.expr;
  const auto is_used = [&](const Accumulator& carry) { return uses(e, carry.variable); };
  const auto is_state = [&](const Expr& term) {
    return term->op == Op::Load && context.state.contains(term->tensor) &&
           context.program.stage_of(term->tensor) == nullptr;
  };
  const auto gathers = [](const Expr& load) {
    return std::ranges::any_of(load->args, reads_memory);
  };
  // What needs no state may yet leave the scan, but hardly if data says where it lies.
  const bool stays =
      context.reads_state({e}) || std::ranges::any_of(loads_in({context.in_steps(e)}), gathers);
  // A sum that only accumulates must stay recognisable.
  if (!is_float(e->type) || cost_of(e) < kLeastStoredCost || !stays ||
      std::ranges::any_of(context.carries, is_used) ||
      (array == nullptr && std::ranges::any_of(flatten(Op::Add, e), is_state)))
    return value;
  if (array == nullptr) {
    const TensorId held = materialise(context, field, e->type, name);
    return {Number{load_in_iteration(context, held, {}), field.element.type, true}};
  }
  if (array->buffer->name.empty()) array->buffer->name = name;
  settle(context, *array->buffer);
  return value;
}

}  // namespace opwright::elaboration
