#include "cpu/loops/guards.h"

#include <algorithm>
#include <utility>

#include "ir/traverse.h"

namespace opwright::loops {
namespace {

/// The tests of the reads that make a product zero where they fail. Among floats that is only so
/// for a Scale's first operand, as a zero fill times an infinity is NaN.
Expr factors_exist(const Expr& value, int depth = 0) {
  if (value->op == Op::Read) return value[2];
  if (value->op == Op::Scale) return factors_exist(value[0], depth + 1);
  if (value->op != Op::Mul || is_float(value->type) || depth > 4) return boolean(true);
  return factors_exist(value[0], depth + 1) & factors_exist(value[1], depth + 1);
}

constexpr std::int64_t kModestLimit = std::int64_t{1} << 48;

bool is_modest(const Facts& facts, const Expr& e) {
  const Range range = facts.range_of(e);
  return !range.may_wrap && -kModestLimit < range.low && range.high < kModestLimit;
}

Expr as_index_test(const Facts& facts, const Expr& e) {
  const bool is_negated = e->op == Op::Not && e->type == DType::Bool && e[0]->op == Op::Inside &&
                          e[0][1] == kModestLimit - 1;
  if (is_negated && is_modest(facts, 2 * e[0][0]))
    return inside(canonical(-1 - e[0][0]), kModestLimit - 1);
  if ((e->op != Op::Le && e->op != Op::Lt) || e[0]->type != DType::Int64 || e->reads_memory)
    return e;
  const Expr gap = e[1] - e[0] - (e->op == Op::Lt ? 1 : 0);
  return is_modest(facts, 2 * gap) ? inside(canonical(gap), kModestLimit - 1) : e;
}

/// Shortens a loop to where `term` holds, if it is `inside(slope * variable + offset, size)`.
bool shorten(const Facts& facts, Loop& loop, const Expr& term) {
  if (term->op != Op::Inside || uses(term[1], loop.variable)) return false;
  const std::optional<Affine> line = as_affine(term[0], loop.variable);
  const std::int64_t slope = line ? as_integer(line->slope).value_or(0) : 0;
  if (!line || slope == 0 || !is_modest(facts, slope) || !is_modest(facts, term[0]) ||
      !is_modest(facts, term[1]))
    return false;
  // Mirrored, a falling index is inside at the same places.
  const Expr offset = slope > 0 ? line->offset : term[1] - 1 - line->offset;
  const std::int64_t step = std::abs(slope);
  loop.begin = maximum(loop.begin, canonical(step - 1 - offset) / step);
  loop.end = minimum(loop.end, canonical(term[1] + step - 1 - offset) / step);
  return true;
}

/// Removes a term from the guards, and from the reads that only happen in the loop of `variable`.
void forget(Nest& nest, const Expr& term, const Expr& variable) {
  const auto without_term = [&](const Expr& condition) {
    return conjunction(without(flatten(Op::And, condition), {term}));
  };
  Rewriter untest([&](const Expr& e) {
    if (e->op != Op::Read || !variable || !uses(e[1], variable)) return e;
    return read(e->storage, e[0], e[1], without_term(e[2]));
  });
  for (Write& write : nest.writes) {
    write.guard = without_term(write.guard);
    write.value = untest(write.value);
  }
}

}  // namespace

Nest lower_accesses(const Nest& nest, const Memory& memory, const Facts& facts) {
  Nest result = map_expressions(nest, memory.lowering(nest.loops));
  Rewriter as_tests([&](const Expr& e) { return as_index_test(facts, e); });
  for (std::size_t i = 0; i < nest.writes.size(); ++i) {
    Write& write = result.writes[i];
    const Place place = memory.locate(write.tensor, nest.writes[i].index, write.index, nest.loops);
    // A gather's index is inside by the proof that makes it one, but that proof trusts arithmetic.
    write.index = {place.offset, place.exists};
    if (const Expr is_owned = std::exchange(write.is_owned, {})) {
      write.index[1] = write.index[1] & as_tests(is_owned);
      write.guard = write.guard & is_owned;
    }
    if (!write.start) write.guard = write.guard & place.exists;
    if (write.combine == Combine::Add) write.guard = write.guard & factors_exist(write.value);
    write.guard = as_tests(write.guard);
    write.value = as_tests(write.value);
  }
  return result;
}

std::size_t level_in(const Loops& loops, const Expr& e) {
  std::size_t level = loops.size();
  while (level > 0 && !uses(e, loops[level - 1].variable)) --level;
  return level;
}

Exprs hoist_guards(Nest& nest, const VectorNest& plan, const Facts& facts, std::size_t floor) {
  Exprs tests(nest.loops.size() + 1, boolean(true));
  for (const Expr& term : flatten(Op::And, nest.writes[0].guard)) {
    const auto has_term = [&](const Write& write) {
      return contains(flatten(Op::And, write.guard), term);
    };
    const std::size_t level = std::max(level_in(nest.loops, term), floor);
    if (term->op == Op::Constant || level > nest.loops.size() ||
        !std::ranges::all_of(nest.writes, has_term))
      continue;
    // Iterations that run at once share their inner loops and their branches.
    const auto differs = [&](const Expr& variable, const Expr& shortened) {
      return variable && variable != shortened && uses(term, variable);
    };
    Loop* loop =
        level > 0 && level == level_in(nest.loops, term) ? &nest.loops[level - 1] : nullptr;
    if (loop != nullptr && !differs(plan.axis, loop->variable) &&
        !differs(plan.jammed, loop->variable) && shorten(facts, *loop, term)) {
      forget(nest, term, loop->variable);
    } else if (!differs(plan.axis, {}) && !differs(plan.jammed, {})) {
      tests[level] = tests[level] & term;
      forget(nest, term, {});
    }
  }
  return tests;
}

}  // namespace opwright::loops
