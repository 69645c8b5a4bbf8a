#include "elaborate/evaluator.h"
#include "elaborate/merging.h"
#include "elaborate/operands.h"
#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

using syntax::Kind;
using syntax::Tree;

template <typename T>
std::optional<T> merged_if_both(Context& context, const Expr& condition, const std::optional<T>& a,
                                const std::optional<T>& b) {
  if (a && b) return merged(context, condition, *a, *b);
  return a ? a : b;
}

Exit merged_exits(Context& context, const Expr& condition, const Exit& a, const Exit& b) {
  const auto merged_jumps = [&](const Jump& then, const Jump& otherwise) {
    return Jump{select(condition, then.taken, otherwise.taken),
                merged_if_both(context, condition, then.variables, otherwise.variables)};
  };
  return {select(condition, a.goes_on, b.goes_on), merged_jumps(a.continues, b.continues),
          merged_jumps(a.breaks, b.breaks),
          merged_if_both(context, condition, a.returned, b.returned)};
}

/// Runs `rest`, which the paths with the variables `skipping` do not. An array of this iteration
/// that a store in it leaves unreadable is still whole for them. A null stands for no path.
void run_apart(Context& context, std::initializer_list<Variables*> skipping,
               const Variables& variables, const std::function<void()>& rest) {
  std::vector<Variables::value_type*> intact;
  for (Variables* path : skipping) {
    if (path == nullptr) continue;
    for (auto& variable : *path) {
      const View* array = variable.second.array();
      if (array != nullptr && !array->buffer->is_unreadable &&
          array->buffer->loops.size() == context.loops.size())
        intact.push_back(&variable);
    }
  }
  rest();
  for (auto* variable : intact) {
    auto& [name, value] = *variable;
    const View array = *value.array();
    if (!array.buffer->is_unreadable || value == variables.at(name)) continue;
    const Override<bool> as_then(array.buffer->is_unreadable, false);
    value = {chosen_copy(context, read_array(context, array), {array})};
  }
}

/// " (`n` is 3, `x.shape` is (2, 4))", for the operands of a comparison that are not literals.
Text actual_values(Context& context, const Tree& comparison, const Values& operands) {
  Text text;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const std::string spelling = spelling_of(i == 0 ? comparison[0] : comparison[i][0]);
    const Text value = text_of(context, operands[i], true);
    const bool is_literal =
        spelling.find_first_of("\"'") != std::string::npos || value.characters == spelling;
    if (!is_literal)
      text = text + (text.characters.empty() ? " (" : ", ") + quoted(spelling) + " is " + value;
  }
  return text.characters.empty() ? text : text + ")";
}

}  // namespace

Exit Evaluator::run(const Tree& statement) {
  try {
    return dispatch(statement);
  } catch (const Error& error) {
    // The IR's own limits know no place in the text.
    if (error.position().line > 0) throw;
    throw Error(error.kind(), error.cause(), statement.span);
  }
}

Exit Evaluator::dispatch(const Tree& statement) {
  const auto place = at(statement);
  const auto nested = context.descend();
  Exit exit;
  switch (statement.kind) {
    case Kind::Block:
      for (const Tree& part : statement.parts)
        exit = after(std::move(exit), [&] { return run(part); });
      break;
    case Kind::If:
      if (run_as_extremum(statement)) break;
      return branch(
          test(statement[0]), [&] { return run(statement[1]); }, [&] { return run(statement[2]); });
    case Kind::For: return run_for(statement);
    case Kind::Return:
      // Not within braces: GCC 12 destroys a nested aggregate twice if a later member throws.
      exit.returned = evaluate(statement[0]);
      context.spend(frame_->variables.size() / 16);
      frame_->at_returns.push_back(frame_->variables);
      exit.goes_on = boolean(false);
      break;
    case Kind::While: return run_while(statement);
    case Kind::Continue:
      return {.goes_on = boolean(false), .continues = {boolean(true), frame_->variables}};
    case Kind::Break:
      return {.goes_on = boolean(false), .breaks = {boolean(true), frame_->variables}};
    case Kind::Evaluate: evaluate_loosely(statement[0]); break;
    case Kind::Assign: run_assign(statement); break;
    case Kind::Augment: run_augment(statement); break;
    case Kind::Assert: run_assert(statement[0], statement[1]); break;
    case Kind::Raise: run_raise(statement);
    case Kind::Function: frame_->variables[statement.text] = define(statement); break;
    case Kind::Import:
    case Kind::ImportFrom: run_import(statement); break;
    case Kind::Unsupported: context.refuse(statement.text);
    default: internal_error("an expression stands for a statement");
  }
  return exit;
}

Exit Evaluator::branch(const Expr& condition, const Step& then, const Step& otherwise) {
  if (condition->op == Op::Constant) return is_true(condition) ? then() : otherwise();
  Variables& variables = frame_->variables;
  context.spend(variables.size() / 4);
  Variables before = variables;
  Exit a;
  Exit b;
  bool has_a = false;
  bool has_b = false;
  run_apart(context, {&before}, variables, [&] { has_a = under(condition, [&] { a = then(); }); });
  Variables after_a = std::exchange(variables, std::move(before));
  run_apart(context, {&after_a}, variables,
            [&] { has_b = under(~condition, [&] { b = otherwise(); }); });
  if (!has_a && !has_b) throw Unreachable();

  // A side that raises ends the op, so what follows needs no condition for it.
  if (!has_b || (has_a && is_false(b.goes_on))) {
    variables = std::move(after_a);
  } else if (has_a && !is_false(a.goes_on)) {
    variables = merged(context, condition, std::move(after_a), variables);
  }
  return has_a && has_b ? merged_exits(context, condition, a, b) : has_a ? a : b;
}

Exit Evaluator::after(Exit first, const Step& next) {
  const Expr reached = context.planned(first.goes_on);
  if (is_true(reached)) return next();
  first.goes_on = boolean(false);
  Exit second;
  if (is_false(reached)) return first;
  bool ends = false;
  const auto path_of = [](Jump& jump) { return jump.variables ? &*jump.variables : nullptr; };
  run_apart(context, {path_of(first.continues), path_of(first.breaks)}, frame_->variables,
            [&] { ends = under(reached, [&] { second = next(); }); });
  return ends ? merged_exits(context, reached, second, first) : first;
}

void Evaluator::run_assert(const Tree& condition, const Tree& message) {
  const auto place = at(condition);
  if (condition.is(Kind::Logical) && condition.text == "and") {
    const auto nested = context.descend();
    run_assert(condition[0], message);
    run_assert(condition[1], message);
    return;
  }
  Values operands;
  if (condition.is(Kind::Comparison)) operands.push_back(evaluate(condition[0]));
  const Expr holds = operands.empty()
                         ? test(condition)
                         : truth(context, compare(condition, Value(operands[0]), 1, &operands));
  if (is_true(holds)) return;

  Text cause = "the assertion " + quoted(spelling_of(condition)) + " failed";
  if (!message.is(Kind::Absent))
    under(~holds, [&] { cause = text_of(context, evaluate(message), false); });
  cause = cause + actual_values(context, condition, operands);
  if (is_false(holds)) context.raise(ErrorKind::Value, cause);
  // One check to a term, so that later passes can take each equality of sizes as a fact.
  for (const Expr& term : flatten(Op::And, holds)) {
    context.check(term->op == Op::Eq ? ne(term[0], term[1]) : ~term, ErrorKind::Value, cause);
  }
}

void Evaluator::run_raise(const Tree& statement) {
  Value raised = evaluate(statement[0]);
  if (raised.is<Primitive>()) raised = call(raised, {});
  const Exception* exception = raised.as<Exception>();
  if (exception == nullptr)
    context.mismatch("what is raised", "an exception, such as ValueError(...)", raised);
  context.raise(exception->kind, exception->message);
}

}  // namespace opwright::elaboration
