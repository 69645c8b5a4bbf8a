#include "transform/checks.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "analysis/simplify.h"
#include "ir/traverse.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

/// Whether the terms of a failure contradict each other, as an `if` does the index check under it.
bool is_impossible(Facts facts, const Exprs& terms) {
  for (const Expr& term : terms) {
    if (facts.proves(~term)) return true;
    facts.assume(term);
  }
  return false;
}

/// A condition without the loops' variables that holds only if the index is always inside.
std::optional<Expr> inside_throughout(const Facts& facts, const Expr& test, const Loops& loops) {
  const std::optional<Expr> least = facts.extreme(test[0], loops, -1);
  const std::optional<Expr> greatest = facts.extreme(test[0], loops, 1);
  if (!least || !greatest || uses_any(test[1], variables_of(loops))) return std::nullopt;
  return le(0, *least) & le(*least, *greatest) & lt(*greatest, test[1]);
}

/// Removes the loops that only repeat the check.
void drop_idle_loops(const Facts& facts, Check& check) {
  for (std::size_t i = check.loops.size(); i-- > 0;) {
    const Loop loop = check.loops[i];
    const auto needs = [&](const Expr& e) { return uses(e, loop.variable); };
    if (std::ranges::any_of(expressions_of(check), needs)) continue;
    check.loops.erase(check.loops.begin() + static_cast<std::ptrdiff_t>(i));
    const Expr runs = lt(loop.begin, loop.end);
    if (!facts.proves(runs)) check.failure = runs & check.failure;
  }
}

/// Whether the check always passes. It may add an assumption to say so.
bool discharge(Program& program, Check& check, Specialisation& sizes) {
  check = simplify(program, std::move(check));
  const Facts outside(program);
  const Facts facts = outside.within(check.loops);
  const Exprs terms = flatten(Op::And, check.failure);
  if (is_impossible(facts, terms)) return true;
  drop_idle_loops(outside, check);

  // A guard on loop variables may be all that keeps the index inside, and only for some sizes.
  const auto is_known = [&](const Expr& e) { return sizes.knows(e); };
  if (terms.empty() || !is_index_test(terms.back()) ||
      !std::all_of(terms.begin(), terms.end() - 1,
                   [&](const Expr& e) { return is_known(e) || e->reads_memory; })) {
    return check.loops.empty() && is_known(check.failure) && sizes.may_assume(~check.failure);
  }
  const std::optional<Expr> safe = inside_throughout(facts, terms.back()[0], check.loops);
  if (!safe || !is_known(*safe)) return false;
  const Expr assumption = Simplifier(outside)(*safe);
  if (!sizes.may_assume(assumption)) return false;
  program.assumptions.push_back(assumption);
  return true;
}

/// Replaces the innermost loop by a test of its ends, where the index is monotonic in it. Besides
/// saving time, this keeps a wild bound from data from being walked to its end.
void test_ends(const Facts& facts, Loops& loops, Expr& failure) {
  const Loop last = loops.back();
  Exprs terms = flatten(Op::And, failure);
  if (terms.empty() || !is_index_test(terms.back())) return;
  const std::optional<Expr> safe = inside_throughout(facts, terms.back()[0], {last});
  terms.pop_back();
  if (!safe || uses(conjunction(terms), last.variable)) return;
  failure = conjunction(terms) & lt(last.begin, last.end) & ~*safe;
  loops.pop_back();
}

}  // namespace

Program discharge_checks(Program program, Specialisation& sizes) {
  std::vector<Check> remaining;
  for (Check check : std::vector(program.checks)) {
    const auto repeats = [&](const Check& earlier) {
      return earlier.failure == check.failure &&
             variables_of(earlier.loops) == variables_of(check.loops);
    };
    if (!discharge(program, check, sizes) && std::ranges::none_of(remaining, repeats)) {
      remaining.push_back(std::move(check));
    }
  }
  std::ranges::stable_partition(
      remaining, [](const Check& check) { return tensors_read(expressions_of(check)).empty(); });
  program.checks = std::move(remaining);
  return simplify(std::move(program));
}

Expr filler_of(DType dtype) {
  if (is_float(dtype)) return number(widened(dtype), NAN);
  if (dtype == DType::Bool) return boolean(true);
  if (is_unsigned(dtype)) return narrow(dtype, -1);
  return std::numeric_limits<std::int64_t>::min() >> (64 - (8 * bytes_of(dtype)));
}

Program screen_checks(Program program) {
  for (Check& check : program.checks) {
    if (check.loops.empty()) continue;
    Loops loops = check.loops;
    Expr suspect = check.failure;
    test_ends(Facts(program).within(check.loops), loops, suspect);
    Compute screen =
        reduction_stage(program, "may_fail", {}, Combine::Max, loops, {{{}, suspect}}, check.span);
    check.failure = program.load(screen.result, {}) & check.failure;
    program.stages.emplace_back(std::move(screen));
  }
  return prune(std::move(program));
}

}  // namespace opwright
