#include "elaborate/carrying.h"
#include "elaborate/evaluator.h"
#include "elaborate/merging.h"

namespace opwright::elaboration {

const Effects& Evaluator::effects(const Tree& statement) {
  const auto found = effects_.find(&statement);
  return found != effects_.end() ? found->second : effects_[&statement] = effects_of(statement);
}

Exit Evaluator::run_for(const Tree& statement) {
  Frame* const frame = frame_;
  const std::size_t depth = context.loops.size();
  Exit exit;
  Consumer consumer{&statement.span, &statement[0]};
  consumer.item = [&](const Value& item, const Expr& guard) {
    const Override<Frame*> within(frame_, frame);
    const auto place = at(statement);
    // A copy, since a body that always raises leaves by an exception, and the loop may be empty.
    exit = after(exit, [&] {
      return branch(guard, [&] { return run_iteration(statement, item); }, [] { return Exit(); });
    });
    if (!exit.returned || context.loops.size() == depth) return;
    context.try_unrolling_from(depth);
    context.refuse(
        "this loop has a `return` in it, but its iterations may run in any order; use "
        "`any`, `all`, `argmax` or an accumulator, and return after the loop");
  };
  consumer.loop = [&](const Loop& loop, const Action& iteration) {
    carry_through(context, loop, effects(statement), frame->variables, iteration);
  };
  for_each(evaluate(statement[1]), consumer);
  return exit;
}

Exit Evaluator::run_iteration(const Tree& statement, const Value& item) {
  assign(statement[0], item);
  Exit exit = run(statement[2]);
  if (std::optional<Variables>& early = exit.variables_at_continue) {
    const Expr taken = is_false(exit.goes_on) ? boolean(true) : context.planned(exit.continued);
    frame_->variables = merged(context, taken, *std::move(early), frame_->variables);
  }
  if (!exit.returned) return {};
  return {.goes_on = exit.goes_on | exit.continued, .returned = exit.returned};
}

}  // namespace opwright::elaboration
