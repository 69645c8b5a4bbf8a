#include "elaborate/carrying.h"
#include "elaborate/evaluator.h"
#include "elaborate/growing_lists.h"
#include "elaborate/merging.h"
#include "elaborate/scan_variables.h"
#include "elaborate/scratch_arrays.h"

namespace opwright::elaboration {

const Effects& Evaluator::effects(const Tree& statement) {
  const auto found = effects_.find(&statement);
  return found != effects_.end() ? found->second : effects_[&statement] = effects_of(statement);
}

Exit Evaluator::run_for(const Tree& statement) {
  Frame* const frame = frame_;
  const std::size_t depth = context.loops.size();
  // Of the iterations so far, or within a loop, of its one.
  Exit exit;
  Consumer consumer{&statement.span, &statement[0]};
  consumer.item = [&](const Value& item, const Expr& guard) {
    const Override<Frame*> within(frame_, frame);
    const auto place = at(statement);
    const auto iteration = [&] {
      assign(statement[0], item);
      return run_iteration(statement[2]);
    };
    // A copy, since a body that always raises leaves by an exception, and the loop may be empty.
    exit = after(exit, [&] { return branch(guard, iteration, [] { return Exit(); }); });
    for (std::size_t k = depth; k < context.loops.size() && exit.may_leave_loop(); ++k) {
      context.try_ordering(context.loops[k].variable,
                           exit.returned ? "it has a `return`" : "it has a `break`", true);
    }
  };
  consumer.loop = [&](const Loop& loop, const LoopSite& site, const Action& iteration) {
    context.allow_order(loop, site);
    exit = after(std::exchange(exit, {}), [&] {
      if (!context.plan.sequential.contains(site)) {
        context.entry_conditions[loop.variable] = context.conditions;
        carry_through(context, loop, effects(statement), frame->variables, iteration);
        share_private_arrays(context);
        return Exit();
      }
      const auto step = [&] {
        iteration();
        return exit;
      };
      return run_scan(context, site, effects(statement), frame->variables, {}, step);
    });
  };
  const Value iterable = evaluate(statement[1]);
  const std::size_t grown = last_growth(iterable);
  for_each(iterable, consumer);
  if (last_growth(iterable) != grown)
    context.refuse("this loop changes the length of its own list; write it as a `while`");
  return finish_loop(std::move(exit), statement[3]);
}

std::optional<Exit> Evaluator::run_unrolled_while(const Tree& statement) {
  const LoopSite site{&statement.span, 0};
  const bool is_forced = context.is_unrolled(site);
  if (context.plan.sequential.contains(site) && !is_forced) return std::nullopt;
  const std::int64_t limit = is_forced ? kMaxUnrolled : kMaxShortScan / short_iterations_;
  const Override<std::int64_t> within(short_iterations_, kMaxShortScan);
  Exit exit;
  for (std::int64_t count = 0; is_true(exit.goes_on); ++count) {
    const Expr holds = test(statement[0]);
    if (is_false(holds)) return exit;
    if (is_forced) context.try_deciding(holds);
    if (!is_true(holds) || count == limit) break;
    exit = run_iteration(statement[1]);
    exit.goes_on = context.planned(exit.goes_on);
  }
  if (is_false(exit.goes_on)) return exit;
  if (is_forced) context.try_deciding(exit.goes_on);
  context.plan.unrolled.erase(site);
  context.plan.widened.clear();
  context.plan.sequential[site] = {"it is a `while`", statement.span, true};
  throw Replan();
}

Exit Evaluator::run_while(const Tree& statement) {
  if (std::optional<Exit> exit = run_unrolled_while(statement))
    return finish_loop(*std::move(exit), statement[2]);
  Exit exit;
  {
    const Pushed<Loop> open(context.loops, {{variable("trip"), 0, kEndless, context.span()}});
    exit = run_scan(
        context, {&statement.span, 0}, effects(statement), frame_->variables,
        [&] { return test(statement[0]); }, [&] { return run_iteration(statement[1]); });
  }
  return finish_loop(std::move(exit), statement[2]);
}

void Evaluator::land(Jump jump, const Expr& goes_on) {
  if (!jump.variables) return;
  const Expr taken = is_false(goes_on) ? boolean(true) : context.planned(jump.taken);
  frame_->variables = merged(context, taken, *std::move(jump.variables), frame_->variables);
}

Exit Evaluator::run_iteration(const Tree& body) {
  Exit exit = run(body);
  const Expr continued = exit.continues.taken;
  land(std::exchange(exit.continues, {}), exit.goes_on);
  exit.goes_on = exit.may_leave_loop() ? exit.goes_on | continued : boolean(true);
  return exit;
}

Exit Evaluator::finish_loop(Exit iterations, const Tree& otherwise) {
  Jump breaks = std::exchange(iterations.breaks, {});
  const Expr broke = breaks.taken;
  Exit exit = otherwise.parts.empty()
                  ? std::move(iterations)
                  : after(std::move(iterations), [&] { return run(otherwise); });
  land(std::move(breaks), exit.goes_on);
  const bool may_jump = exit.may_leave_loop() || exit.continues.variables;
  exit.goes_on = may_jump ? exit.goes_on | broke : boolean(true);
  return exit;
}

}  // namespace opwright::elaboration
