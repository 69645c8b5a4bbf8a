#include <fmt/core.h>

#include <algorithm>

#include "elaborate/aliases.h"
#include "elaborate/evaluator.h"
#include "elaborate/operands.h"
#include "elaborate/sequences.h"
#include "elaborate/sorting.h"

namespace opwright::elaboration {
namespace {

using syntax::Kind;
using syntax::Tree;

Iterator* iterator_in(const Value& value, Iterator::Kind kind) {
  Iterator* const* iterator = value.as<Iterator*>();
  return iterator != nullptr && (*iterator)->kind == kind ? *iterator : nullptr;
}

/// Whether its items come from a tuple or a list, and so may differ in kind.
bool is_spelled(Context& context, const Value& iterable) {
  const auto nested = context.descend();
  Iterator* const* iterator = iterable.as<Iterator*>();
  if (iterator == nullptr) return iterable.sequence() != nullptr;
  return std::ranges::any_of((*iterator)->parts,
                             [&](const Value& part) { return is_spelled(context, part); });
}

/// The name in `target` that one of several axes goes to. Axes that share a name are numbered.
std::string name_for(const Tree* target, std::size_t axis, std::size_t axes) {
  const auto numbered = [](const Tree& name, std::size_t number) {
    return (name.is(Kind::Name) ? name.text : "i") + std::to_string(number);
  };
  if (target == nullptr) return numbered({}, axis);
  if (target->is(Kind::Name) && axes == 1) return target->text;
  const std::vector<Tree>& parts = target->parts;
  const std::size_t star = index_of(parts, Kind::Starred, &Tree::kind);
  if (star < parts.size() && axis >= star) {
    const std::size_t from_end = axes - axis;
    if (from_end >= parts.size() - star) return numbered(parts[star][0], axis - star);
    axis = parts.size() - from_end;
  }
  return axis < parts.size() && parts[axis].is(Kind::Name) ? parts[axis].text
                                                           : numbered(*target, axis);
}

/// A range with step 1 keeps its own bounds, which lets later passes see adjoining ranges.
Loop loop_over(const Context& context, const Progression* range, const Expr& count,
               const std::string& name) {
  Loop loop{variable(name), 0, count, context.span()};
  if (range != nullptr) {
    const bool is_clamped = count->op == Op::Max && is_constant(count[1], 0);
    const Expr gap = is_clamped ? count[0] : count;
    loop.begin = range->start;
    loop.end = gap->op == Op::Sub && gap[1] == range->start ? gap[0] : range->start + gap;
  }
  // Where the loop is not reached, data that has passed no check could make it endless.
  if (count->reads_memory) loop.end = select(context.path(), loop.end, loop.begin);
  return loop;
}

}  // namespace

Value Evaluator::iterator(Iterator::Kind kind, Values parts) {
  return {context.keep(
      Iterator{.kind = kind, .parts = std::move(parts), .depth = context.loops.size()})};
}

Value Evaluator::generator(const Tree& tree) {
  Value result = iterator(Iterator::Kind::Generator, {evaluate(tree[1][1])});
  Iterator& made = **result.as<Iterator*>();
  made.generator = &tree;
  made.scope = frame_;
  return result;
}

void Evaluator::consume(const Value& iterable) {
  Iterator* const* iterator = iterable.as<Iterator*>();
  if (iterator == nullptr) return;
  if (std::exchange((*iterator)->is_used, true) || context.loops.size() > (*iterator)->depth) {
    context.refuse(
        "this iterator is used more than once, and Python would find it empty the "
        "second time; make it where it is used, or make a list of it");
  }
}

Value Evaluator::indexable(const Value& iterable) {
  if (iterator_in(iterable, Iterator::Kind::Generator) != nullptr)
    return list_of(context, collect(iterable, kMaxNetwork));
  consume(iterable);
  length_of(context, iterable);
  return iterable;
}

void Evaluator::for_each(const Value& iterable, const Consumer& consumer) {
  consume(iterable);
  if (const Iterator* made = iterator_in(iterable, Iterator::Kind::Generator)) {
    const Frame& scope = *made->scope;
    Frame* frame =
        context.keep(Frame{made->scope, scope.in_library, {}, scope.caller, scope.callee});
    return for_each_generated(*made, frame, 1, consumer);
  }
  // A grid is unrolled as a whole or not at all, unless the plan names one of its axes.
  Consumer adjusted = consumer;
  const std::optional<std::int64_t> count = as_integer(length_of(context, iterable));
  if (!count || *count > consumer.unroll_up_to) adjusted.unroll_up_to = 1;
  if (const Iterator* grid = iterator_in(iterable, Iterator::Kind::Grid)) {
    adjusted.axes = grid->parts.size();
    Values index;
    return for_each_of_grid(grid->parts, adjusted, index);
  }
  for_each_of_axis(iterable, adjusted, 0,
                   [&](const Value& item) { consumer.item(item, consumer.guard); });
}

void Evaluator::for_each_of_axis(const Value& iterable, const Consumer& consumer, std::size_t axis,
                                 const std::function<void(const Value&)>& body) {
  const auto nested = context.descend();
  const LoopSite site{consumer.site, axis};
  const Expr count = length_of(context, iterable);
  const std::int64_t limit = context.is_unrolled(site) ? kMaxUnrolled : consumer.unroll_up_to;
  const std::int64_t fixed_count = as_integer(count).value_or(INT64_MAX);
  const bool is_short =
      context.plan.sequential.contains(site) && fixed_count <= kMaxShortScan / short_iterations_;
  if (as_integer(count) && (fixed_count <= limit || is_short || is_spelled(context, iterable))) {
    const Override<std::int64_t> within(
        short_iterations_,
        short_iterations_ * (is_short ? std::max<std::int64_t>(fixed_count, 1) : 1));
    // The body may change a list's length.
    for (std::int64_t k = 0; k < *as_integer(length_of(context, iterable)); ++k)
      body(item_at(context, iterable, k));
    return;
  }
  const Progression* range = iterable.as<Progression>();
  if (range != nullptr && !is_constant(range->step, 1)) range = nullptr;
  const Loop loop =
      loop_over(context, range, count, name_for(consumer.target, axis, consumer.axes));
  context.introduce(loop, site);
  const Pushed<Loop> open(context.loops, {loop});
  consumer.loop(loop, site, [&] {
    body(range != nullptr ? Value{computed_integer(loop.variable)}
                          : item_at(context, iterable, loop.variable));
  });
}

void Evaluator::for_each_of_grid(const Values& axes, const Consumer& consumer, Values& index) {
  if (index.size() == axes.size()) return consumer.item(context.tuple(index), consumer.guard);
  for_each_of_axis(axes[index.size()], consumer, index.size(), [&](const Value& item) {
    const Pushed<Value> chosen(index, {item});
    for_each_of_grid(axes, consumer, index);
  });
}

void Evaluator::for_each_generated(const Iterator& generator, Frame* frame, std::size_t clause,
                                   const Consumer& consumer) {
  const Override<Frame*> within(frame_, frame);
  const Tree& tree = *generator.generator;
  if (clause == tree.parts.size()) return consumer.item(evaluate(tree[0]), consumer.guard);
  const Tree& part = tree[clause];
  const auto place = at(part);
  const auto nested = context.descend();
  if (part.is(Kind::Filter)) {
    const Expr passes = test(part[0]);
    Consumer filtered = consumer;
    filtered.guard = consumer.guard & passes;
    const Action rest = [&] { for_each_generated(generator, frame, clause + 1, filtered); };
    if (is_true(passes)) return rest();
    if (!is_false(passes)) under(passes, rest);
    return;
  }
  Consumer inner = consumer;
  inner.site = &part.span;
  inner.axes = 1;
  inner.target = &part[0];
  inner.item = [&](const Value& item, const Expr& guard) {
    const Override<Frame*> again(frame_, frame);
    assign(part[0], item);
    Consumer filtered = consumer;
    filtered.guard = guard;
    for_each_generated(generator, frame, clause + 1, filtered);
  };
  for_each(clause == 1 ? generator.parts[0] : evaluate(part[1]), inner);
}

Yields Evaluator::collect(const Value& iterable, std::int64_t unroll_up_to, const Value& key) {
  Yields yields;
  const std::size_t depth = context.loops.size();
  Consumer consumer{context.place.span, nullptr, unroll_up_to};
  consumer.item = [&](const Value& item, const Expr& guard) {
    // An array is read while the loops that select it are open.
    const bool is_read = item.array() != nullptr && context.loops.size() > depth;
    const Value value = is_read ? value_of(context, read_array(context, *item.array())) : item;
    if (is_read && value.array() != nullptr)
      note_choice(value.array()->buffer, item.array()->buffer);
    Value order = key.is<Absent>() || key.is<None>() ? value : call(key, {{item}});
    yields.push_back({value, std::move(order), guard});
  };
  consumer.loop = [&](const Loop& loop, const LoopSite& /*site*/, const Action& iteration) {
    Yields outer = std::exchange(yields, {});
    under(boolean(true), iteration);
    if (!yields.empty())
      outer.push_back({.guard = boolean(true), .loop = loop, .inner = std::move(yields)});
    yields = std::move(outer);
  };
  for_each(iterable, consumer);
  order_unsigned_keys(yields);
  return yields;
}

Values Evaluator::spell_out(const Value& iterable) {
  const Value source = iterator_in(iterable, Iterator::Kind::Generator) != nullptr
                           ? list_of(context, collect(iterable, kMaxUnrolled))
                           : indexable(iterable);
  if (const Sequence* sequence = source.sequence()) {
    context.spend(sequence->items.size());
    return sequence->items;
  }
  const std::int64_t count = fixed(context, length_of(context, source), "the number of items here");
  if (count > kMaxUnrolled) {
    context.refuse(
        fmt::format("this would spell out {} items, and the limit is {}; use an array and a loop",
                    count, kMaxUnrolled));
  }
  Values items;
  for (std::int64_t k = 0; k < count; ++k) items.push_back(item_at(context, source, k));
  return items;
}

}  // namespace opwright::elaboration
