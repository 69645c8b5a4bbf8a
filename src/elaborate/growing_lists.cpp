#include "elaborate/growing_lists.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "analysis/variables.h"
#include "elaborate/aliases.h"
#include "elaborate/builtins.h"
#include "elaborate/sequences.h"
#include "elaborate/stacking.h"

namespace opwright::elaboration {
namespace {

Expr count_in(Builder& builder, const View& counter) {
  return read_array(builder, counter).element.expr;
}

/// How often this place may be reached for one list. Null unless sizes alone tell.
Expr most_visits(Context& context, const Buffer& items) {
  Expr visits = 1;
  for (std::size_t k = items.loops.size(); k < context.loops.size(); ++k) {
    const Loops outer(context.loops.begin(),
                      context.loops.begin() + static_cast<std::ptrdiff_t>(k));
    const Expr extent = context.loops[k].extent();
    const std::optional<Expr> most =
        context.sizes.knows(extent) ? extent : context.facts_within({}).extreme(extent, outer, 1);
    if (!most || *most == kEndless || !context.sizes.knows(*most)) return {};
    visits = visits * maximum(*most, 0);
  }
  return visits;
}

void hold(Context& context, const Value& value) {
  if (const Sequence* sequence = value.sequence()) {
    for (const Value& item : sequence->items) hold(context, item);
  } else if (const View* array = value.as<View>(); array != nullptr && array->rank() > 0) {
    hold_in_list(context, array->buffer);
  }
}

void append(Context& context, const View& list, const Value& value) {
  Growth& growth = *list.buffer->growth;
  const Field item = stacked(context, value);
  hold(context, value);
  ListForm& form = context.plan.growing.at(growth.site);
  const DType dtype = promote_as_numpy(form.dtype, item.element.type.dtype);
  if (std::exchange(form.dtype, dtype) != dtype) throw Replan();
  const Text cause =
      "the items of a list that grows at run time must have one shape, but they have " +
      shown(form.shape) + " and " + shown(item.shape);
  if (item.shape.size() != form.shape.size()) context.fail(ErrorKind::Value, cause);
  for (std::size_t k = 0; k < item.shape.size(); ++k)
    context.check(ne(item.shape[k], form.shape[k]), ErrorKind::Value, cause);

  const Expr position = count_in(context, growth.length);
  const Number longer = computed_integer(position + 1);
  store(context, list.mapped(form.shape, joined({{position}, axes(form.shape.size())})),
        Combine::Assign, item.element);
  store(context, growth.peak, Combine::Max, longer);
  store(context, growth.length, Combine::Assign, longer);
  const Expr visits = growth.bound ? most_visits(context, *list.buffer) : Expr();
  growth.bound = visits ? growth.bound + visits : visits;
}

Value append_item(const BuiltinCall& call) {
  append(call.context, *call[0].as<View>(), call[1]);
  return {None()};
}

Value extend(const BuiltinCall& call) {
  for (const Value& item : call.evaluator.spell_out(call[1]))
    append(call.context, *call[0].as<View>(), item);
  return {None()};
}

Value pop(const BuiltinCall& call) {
  Context& context = call.context;
  const Value list = up_to_date(context, call[0]);
  const Value item = subscript_sequence(context, list, integer_value(-1), "the list");
  store(context, list.as<View>()->buffer->growth->length, Combine::Assign,
        computed_integer(list.as<View>()->shape[0] - 1));
  return item;
}

constexpr auto kMethods = std::to_array<Builtin>({
    {"append", "self item", append_item},
    {"extend", "self iterable", extend},
    {"pop", "self", pop},
});

/// The load of a tensor that a copy of the program's stages computes, or null if `wanted` needs one
/// of `open`.
Expr computed_ahead(Program& program, TensorId wanted, const std::set<TensorId>& open) {
  Program trial = program;
  trial.results = {wanted};
  trial.checks.clear();
  trial.gradient_rules.clear();
  trial = prune(std::move(trial));
  if (std::ranges::any_of(open, [&](TensorId tensor) { return trial.stage_of(tensor) != nullptr; }))
    return {};
  Redirects copies;
  for (const Stage& stage : trial.stages) {
    Stage copy = duplicate(program, stage, copies);
    program.stages.push_back(std::move(copy));
  }
  return program.load(copies.at(wanted), {});
}

}  // namespace

std::span<const Builtin> growing_list_methods() {
  return kMethods;
}

bool is_growing(const Value& value) {
  return value.is<View>() && value.as<View>()->buffer->growth;
}

Value new_list(Context& context, Values items) {
  const ArraySite site{context.place.span, context.place.caller};
  const auto form = context.plan.growing.find(site);
  if (form == context.plan.growing.end()) {
    Value list = context.list(std::move(items));
    list.sequence()->site = site;
    return list;
  }
  const auto counter = [&](std::string name) {
    View view = new_array(context, {{}, {0, {DType::Int64}}});
    view.buffer->name = std::move(name);
    return view;
  };
  const auto growth = std::make_shared<Growth>(
      Growth{site, counter("length"), counter("peak"),
             context.program.declare("capacity", DType::Int64, {}), 0, context.span()});
  // One for all the lists that are made here.
  growth->peak.buffer->loops = {};
  growth->peak.buffer->conditions = {};
  growth->peak.buffer->scans = 0;
  context.growths.push_back(growth);
  const auto [dtype, shape] = form->second;
  const View list =
      new_array(context, {joined({{context.program.load(growth->capacity, {})}, shape}),
                          {number(widened(dtype), 0), {dtype}}});
  list.buffer->is_list = true;
  list.buffer->growth = growth;
  for (const Value& item : items) append(context, list, item);
  return {list};
}

void grow_if_needed(Context& context, const Sequence& list, const Value& item) {
  const Expr path = context.path_since(list.conditions);
  if (!list.is_list || list.site.first == nullptr || !list.read_only.empty() ||
      (context.loops.size() <= list.depth && is_true(path)))
    return;
  if (!path->reads_memory) {
    context.try_unrolling_from(list.depth);
    for (const Expr& condition : context.conditions) {
      if (!contains(list.conditions, condition)) context.try_deciding(condition);
    }
  }
  const Field first = stacked(context, item);
  for (const Expr& size : first.shape) {
    if (context.sizes.knows(size)) continue;
    context.refuse(
        "the items of a list that grows at run time must have a shape that is the same throughout; "
        "append their elements one by one");
  }
  context.plan.growing[list.site] = {first.element.type.dtype, first.shape};
  throw Replan();
}

Value up_to_date(Context& context, Value value) {
  if (context.growths.empty()) return value;
  const auto nested = context.descend();
  const auto update = [&](Values& held) {
    context.spend(held.size() / 16 + 1);
    for (Value& item : held) item = up_to_date(context, item);
  };
  if (Sequence* sequence = value.sequence()) update(sequence->items);
  // `reversed` has taken the length already.
  if (const auto* iterator = value.as<Iterator*>();
      iterator != nullptr && (*iterator)->kind != Iterator::Kind::Reversed)
    update((*iterator)->parts);
  if (is_growing(value)) {
    View& list = std::get<View>(value.held);
    list.shape[0] = count_in(context, list.buffer->growth->length);
  }
  return value;
}

std::size_t last_growth(const Value& iterable) {
  if (is_growing(iterable)) return iterable.as<View>()->buffer->growth->length.buffer->last_store;
  std::size_t last = 0;
  if (iterable.is<Iterator*>()) {
    for (const Value& part : (*iterable.as<Iterator*>())->parts)
      last = std::max(last, last_growth(part));
  }
  return last;
}

void settle_capacities(Context& context) {
  Program& program = context.program;
  std::set<TensorId> open;
  for (const auto& growth : context.growths) {
    open.insert(growth->capacity);
    program.stages.emplace_back(
        Compute{.result = growth->capacity, .init = 0, .span = growth->span});
  }
  for (const auto& growth : context.growths) {
    const TensorId peak = settle(context, *growth->peak.buffer);
    const Expr counted = computed_ahead(program, peak, open);
    if (!counted && !growth->bound) {
      throw Error(ErrorKind::Compile,
                  "how long this list gets depends on its own items, and on a loop whose count the "
                  "shapes do not bound; store to an array from `zeros`, with a count of your own",
                  growth->span);
    }
    program.compute_of(growth->capacity)->init = counted ? counted : growth->bound;
    open.erase(growth->capacity);
    if (!counted) continue;
    program.checks.push_back(
        {.failure = lt(counted, program.load(peak, {})),
         .message = "this list's loops were run once to count its items, and then gave more",
         .span = growth->span});
  }
}

}  // namespace opwright::elaboration
