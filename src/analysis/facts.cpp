#include "analysis/facts.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "ir/traverse.h"

namespace opwright {
namespace {

using Wide = __int128;
constexpr std::int64_t kModestStep = std::int64_t{1} << 31;

Range hull(std::initializer_list<Wide> corners, bool may_wrap) {
  const auto [low, high] = std::minmax(corners);
  if (low < Range{}.low || high > Range{}.high) return {.may_wrap = true};
  return {static_cast<std::int64_t>(low), static_cast<std::int64_t>(high), may_wrap};
}

Range range_of_dtype(DType dtype) {
  if (is_long(dtype)) return {};
  if (dtype == DType::Bool) return {0, 1};
  const std::int64_t count = std::int64_t{1} << (8 * bytes_of(dtype));
  if (is_unsigned(dtype)) return {0, count - 1};
  return {-count / 2, (count / 2) - 1};
}

Wide floor_quotient(Wide a, Wide b) {
  return (a / b) - (a % b < 0 ? 1 : 0);
}

Range range_of_operation(Op op, Range a, Range b) {
  const bool wraps = a.may_wrap || b.may_wrap;
  const Wide low = a.low;
  const Wide high = a.high;
  switch (op) {
    case Op::Add: return hull({low + b.low, high + b.high}, wraps);
    case Op::Sub: return hull({low - b.high, high - b.low}, wraps);
    case Op::Mul: return hull({low * b.low, low * b.high, high * b.low, high * b.high}, wraps);
    case Op::Neg: return hull({-low, -high}, wraps);
    case Op::Abs: return a.low == Range{}.low ? Range{} : hull({0, std::max(-low, high)}, false);
    case Op::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::FloorDiv:
      if (b.low < 0) return {};
      if (b.low == 0) return hull({low, high, 0}, false);
      return hull({floor_quotient(low, b.low), floor_quotient(low, b.high),
                   floor_quotient(high, b.low), floor_quotient(high, b.high)},
                  false);
    case Op::Mod: return b.low < 0 ? Range{} : Range{0, std::max<std::int64_t>(b.high - 1, 0)};
    case Op::And:
      if (a.low < 0 && b.low < 0) return {};
      return {0, std::min(a.low < 0 ? b.high : a.high, b.low < 0 ? a.high : b.high)};
    case Op::ShiftRight: return hull({low, high, 0}, false);
    default: return {};
  }
}

bool is_modest(const Polynomial& p) {
  return std::ranges::all_of(p.terms(), [](const Polynomial::Term& term) {
    return -kModestStep < term.coefficient && term.coefficient < kModestStep;
  });
}

bool is_integer_comparison(const Expr& e) {
  return e->op >= Op::Lt && e->op <= Op::Inside && e[0]->type == DType::Int64;
}

/// The negation of a condition with the `~` moved one step inward, if that is possible.
Expr negation(const Expr& e) {
  if (e->op == Op::And) return ~e[0] | ~e[1];
  if (e->op == Op::Or) return ~e[0] & ~e[1];
  if (!is_integer_comparison(e)) return {};
  switch (e->op) {
    case Op::Lt: return le(e[1], e[0]);
    case Op::Le: return lt(e[1], e[0]);
    case Op::Eq: return ne(e[0], e[1]);
    case Op::Ne: return eq(e[0], e[1]);
    default: return lt(e[0], 0) | le(e[1], e[0]);
  }
}

}  // namespace

/// A search for a proof that a polynomial is not negative. Each step takes the innermost atom and
/// puts one of its bounds in its place.
class Facts::Proof {
 public:
  Proof(const Facts& facts, int steps) : facts_(facts), steps_(steps) {}

  bool nonnegative(const Polynomial& p, int detours = 2) {
    if (p.has_wrapped()) return false;
    if (const auto constant = p.as_constant()) return *constant >= 0;
    if (--steps_ < 0 || !is_modest(p - p.constant_term())) return false;
    if (follows_from_ranges(p)) return true;
    for (const Polynomial& fact : facts_.nonnegative_) {
      if (fact.terms().size() > p.terms().size() + 1) continue;
      const Polynomial excess = p - fact;
      if (!excess.has_wrapped() && excess.as_constant().value_or(-1) >= 0) return true;
    }

    const Expr atom = innermost_atom(p);
    const auto [slope, rest] = p.divide({{atom}, 1});
    // `sign` is 1 where the atom's lower bound matters.
    for (const int sign : {1, -1}) {
      if (nonnegative(slope * sign, 0)) return eliminate(atom, slope, rest, sign, detours);
    }
    return false;
  }

 private:
  bool follows_from_ranges(const Polynomial& p) const {
    Range sum{0, 0};
    for (const Polynomial::Term& term : p.terms()) {
      Range product{term.coefficient, term.coefficient};
      for (const Expr& atom : term.atoms) {
        const Range range = facts_.range_of(atom);
        product = range_of_operation(Op::Mul, product, {range.low, range.high});
      }
      sum = range_of_operation(Op::Add, sum, product);
    }
    return sum.low >= 0;
  }

  Expr innermost_atom(const Polynomial& p) const {
    const auto rank = [&](const Expr& atom) {
      std::size_t level = facts_.loops_.size();
      while (level > 0 && !uses(atom, facts_.loops_[level - 1].variable)) --level;
      return std::pair(level, atom->depth);
    };
    Expr best;
    for (const Polynomial::Term& term : p.terms()) {
      for (const Expr& atom : term.atoms) {
        if (!best || rank(best) <= rank(atom)) best = atom;
      }
    }
    return best;
  }

  bool eliminate(const Expr& atom, const Polynomial& slope, const Polynomial& rest, int sign,
                 int detours) {
    const auto with = [&](const Expr& bound) {
      return nonnegative((slope * facts_.exact_polynomial(bound)) + rest, detours);
    };
    const auto loop = std::ranges::find(facts_.loops_, atom, &Loop::variable);
    if (loop != facts_.loops_.end()) {
      const Polynomial bound = sign > 0 ? facts_.exact_polynomial(loop->begin)  //
                                        : facts_.exact_polynomial(loop->end) - 1;
      if (nonnegative((slope * bound) + rest, detours)) return true;
    } else if (atom->op == Op::Min || atom->op == Op::Max) {
      const bool either = (atom->op == Op::Max) == (sign > 0);
      if (either ? with(atom[0]) || with(atom[1]) : with(atom[0]) && with(atom[1])) return true;
    } else if (atom->op == Op::Select) {
      if (with(atom[1]) && with(atom[2])) return true;
    } else if (atom->op == Op::FloorDiv || atom->op == Op::Mod) {
      const Polynomial divisor = facts_.exact_polynomial(atom[1]);
      if (nonnegative(divisor - 1, 0) &&
          eliminate_division(atom, divisor, slope, rest, sign, detours))
        return true;
    }

    const Range range = facts_.range_of(atom);
    if (sign > 0 && range.low < 0 && has_nonnegative_operands(atom) && with(0)) return true;
    const std::int64_t limit = sign > 0 ? range.low : range.high;
    if (std::abs(limit / 2) < kModestStep / 4 && with(limit)) return true;
    return detours > 0 && std::ranges::any_of(facts_.nonnegative_, [&](const Polynomial& fact) {
             const auto [unit, others] = fact.divide({{atom}, 1});
             return unit.as_constant() == sign &&
                    nonnegative((slope * others * -sign) + rest, detours - 1);
           });
  }

  /// For the atoms whose sign follows from their operands'. A divisor of zero gives zero.
  bool has_nonnegative_operands(const Expr& atom) {
    const auto holds = [&](const Expr& e) { return nonnegative(facts_.exact_polynomial(e), 1); };
    if (atom->op == Op::Mod) return holds(atom[1]);
    if (atom->op == Op::FloorDiv) return holds(atom[0]) && holds(atom[1]);
    return atom->op == Op::Reduce && atom->reduction == Reduction::Sum &&
           facts_.is_trusted(atom, Polynomial::atom(atom)) && holds(atom[4]);
  }

  bool eliminate_division(const Expr& atom, const Polynomial& divisor, const Polynomial& slope,
                          const Polynomial& rest, int sign, int detours) {
    if (atom->op == Op::Mod)
      return nonnegative(sign > 0 ? rest : (slope * (divisor - 1)) + rest, detours);
    // A bound on divisor * atom.
    const Polynomial multiple =
        facts_.exact_polynomial(atom[0]) - (sign > 0 ? divisor - 1 : Polynomial());
    if (divisor.terms().size() == 1) {
      const auto [quotient, remainder] = slope.divide(divisor.terms()[0]);
      if (remainder.terms().empty()) return nonnegative((quotient * multiple) + rest, detours);
    }
    // An integer p is not negative if divisor * p exceeds -divisor.
    return nonnegative((slope * multiple) + (rest * divisor) + divisor - 1, detours);
  }

  const Facts& facts_;
  int steps_;
};

Facts::Facts(const Program& program) : program_(&program), strict_(!program.has_modest_arithmetic) {
  for (const Symbol& symbol : program.symbols) {
    if (symbol.is_size) given_ranges_[symbol.variable].low = 0;
  }
  for (const Expr& assumption : program.assumptions) assume(assumption);
  if (!program.steps.empty()) *this = within(program.steps);
}

Facts Facts::within(const Loops& loops) const {
  Facts inner = *this;
  for (Loop loop : loops) {
    // The loop is not empty here, so an end that was kept from falling below it did not.
    if (loop.end->op == Op::Max && contains(loop.end->args, loop.begin)) {
      loop.end = loop.end[loop.end[0] == loop.begin ? 1 : 0];
    }
    const std::int64_t low = inner.range_of(loop.begin).low;
    const std::int64_t end = inner.range_of(loop.end).high;
    inner.given_ranges_[loop.variable] = {low, end > low ? end - 1 : low};
    if (!strict_ && inner.is_counted(loop.begin) && inner.is_counted(loop.end))
      inner.counters_.push_back(loop.variable);
    inner.loops_.push_back(std::move(loop));
  }
  return inner;
}

void Facts::assume(const Expr& condition) {
  if (!true_conditions_.insert(condition).second) return;
  if (condition->op == Op::And) {
    assume(condition[0]);
    assume(condition[1]);
  } else if (condition->op == Op::Not) {
    if (const Expr pushed = negation(condition[0])) assume(pushed);
  } else if (is_integer_comparison(condition)) {
    const Polynomial left = exact_polynomial(condition[0]);
    const Polynomial gap = exact_polynomial(condition[1]) - left;
    if (condition->op == Op::Inside) assume_nonnegative(left);
    if (condition->op == Op::Eq) assume_nonnegative(gap * -1);
    if (condition->op == Op::Le || condition->op == Op::Eq) assume_nonnegative(gap);
    if (condition->op == Op::Lt || condition->op == Op::Inside) assume_nonnegative(gap - 1);
  }
}

void Facts::assume_nonnegative(const Polynomial& p) {
  const std::int64_t constant = p.constant_term();
  if (p.has_wrapped() || p.as_constant() ||
      std::abs(constant / 2) > kModestStep * (kModestStep / 2))
    return;
  const Polynomial varying = p - constant;
  const Polynomial::Term& term = varying.terms()[0];
  if (varying.terms().size() > 1 || term.atoms.size() > 1 || !is_modest(varying) ||
      std::abs(term.coefficient) != 1) {
    nonnegative_.push_back(p);
    return;
  }
  Range& range = given_ranges_[term.atoms[0]];
  if (term.coefficient > 0) {
    range.low = std::max(range.low, -constant);
  } else {
    range.high = std::min(range.high, constant);
  }
  ranges_.clear();
}

Range Facts::derive_range(const Expr& e) const {
  if (e->type != DType::Int64) return e->type == DType::Bool ? Range{0, 1} : Range{};
  switch (e->op) {
    case Op::Constant: return {e->value.integer, e->value.integer};
    case Op::Load:
      // During elaboration, a placeholder loads from no tensor.
      return e->tensor < 0 ? Range{} : range_of_dtype(program_->tensors[e->tensor].dtype);
    case Op::Narrow: return range_of_dtype(e->storage);
    case Op::Cast: return range_of(e[0]);
    case Op::Select: {
      const Range a = range_of(e[1]);
      const Range b = range_of(e[2]);
      return {std::min(a.low, b.low), std::max(a.high, b.high)};
    }
    default:
      if (e->op < Op::Select) return {};
      return range_of_operation(e->op, range_of(e->args.front()), range_of(e->args.back()));
  }
}

Range Facts::range_of(const Expr& e) const {
  if (const auto found = ranges_.find(e); found != ranges_.end()) return found->second;
  Range range = derive_range(e);
  if (const auto given = given_ranges_.find(e); given != given_ranges_.end()) {
    range.low = std::max(range.low, given->second.low);
    range.high = std::min(range.high, given->second.high);
  }
  return ranges_[e] = range;
}

/// Whether `e` is made of sizes, scalars and the variables of loops over them, by operations whose
/// results are no larger than their operands' sum or product.
bool Facts::is_counted(const Expr& e) const {
  if (e->reads_memory || e->has_reduce) return false;
  const auto is_integer = [](const Expr& node) { return node->type == DType::Int64; };
  return std::ranges::all_of(nodes_of(e, is_integer), [&](const Expr& node) {
    if (node->op == Op::Cast) return node[0]->type == DType::Bool;
    if (node->op != Op::Variable)
      return node->op == Op::Constant || (node->op >= Op::Select && node->op <= Op::Max);
    const auto loop = std::ranges::find(loops_, node, &Loop::variable);
    return loop == loops_.end() || contains(counters_, node);
  });
}

bool Facts::is_trusted(const Expr& e, const Polynomial& p) const {
  return trust_ ? trust_(e, loops_) : !strict_ && is_modest(p) && is_counted(e);
}

Polynomial Facts::exact_polynomial(const Expr& e) const {
  Polynomial p = Polynomial::of(e);
  if (p.has_wrapped()) return Polynomial::atom(e);
  return !range_of(e).may_wrap || is_trusted(e, p) ? p : Polynomial::atom(e);
}

bool Facts::proves_nonnegative(const Polynomial& p, int steps) const {
  return Proof(*this, steps).nonnegative(p);
}

bool Facts::proves(const Expr& condition) const {
  if (condition->op == Op::Constant) return is_true(condition);
  if (true_conditions_.contains(condition)) return true;
  if (condition->op == Op::And || condition->op == Op::Or) {
    // Only comparisons are followed further, as a shared tree of conditions can be very large.
    const auto holds = [&](const Expr& term) { return term->depth < 24 && proves(term); };
    const Exprs terms = flatten(condition->op, condition);
    return condition->op == Op::And ? std::ranges::all_of(terms, holds)
                                    : std::ranges::any_of(terms, holds);
  }
  if (condition->op == Op::Not) {
    const Expr pushed = negation(condition[0]);
    return pushed && proves(pushed);
  }
  if (!is_integer_comparison(condition)) return false;
  const Range a = range_of(condition[0]);
  const Range b = range_of(condition[1]);
  if (condition->op == Op::Inside)
    return proves(le(0, condition[0])) && proves(lt(condition[0], condition[1]));
  if (a.high < b.low) return condition->op != Op::Eq;
  const Polynomial left = exact_polynomial(condition[0]);
  const Polynomial right = exact_polynomial(condition[1]);
  if (!is_modest(left) || !is_modest(right)) return false;
  const Polynomial gap = right - left;
  switch (condition->op) {
    case Op::Le: return proves_nonnegative(gap);
    case Op::Lt: return proves_nonnegative(gap - 1);
    case Op::Eq: return proves_nonnegative(gap) && proves_nonnegative(gap * -1);
    default: return proves_nonnegative(gap - 1) || proves_nonnegative((gap * -1) - 1);
  }
}

bool Facts::proves_equal(const Expr& a, const Expr& b) const {
  return proves(eq(a, b));
}

std::optional<int> Facts::direction(const Expr& e, const Expr& variable) const {
  if (!uses(e, variable)) return 0;
  if (e == variable) return 1;
  int all = 0;
  const auto agrees = [&](std::optional<int> part) {
    if (!part || *part * all < 0) return false;
    if (*part != 0) all = *part;
    return true;
  };
  if (e->op == Op::Min || e->op == Op::Max) {
    if (agrees(direction(e[0], variable)) && agrees(direction(e[1], variable))) return all;
    return std::nullopt;
  }
  if (e->op == Op::FloorDiv && !uses(e[1], variable) && proves(lt(0, e[1])))
    return direction(e[0], variable);

  const Polynomial p = exact_polynomial(e);
  for (const Polynomial::Term& term : p.terms()) {
    const auto moves = [&](const Expr& atom) { return uses(atom, variable); };
    const auto atom = std::ranges::find_if(term.atoms, moves);
    if (atom == term.atoms.end()) continue;
    if (*atom == e || std::ranges::count_if(term.atoms, moves) > 1) return std::nullopt;
    const Polynomial slope = Polynomial(term).divide({{*atom}, 1}).quotient;
    const int sign = proves_nonnegative(slope) ? 1 : proves_nonnegative(slope * -1) ? -1 : 0;
    const std::optional<int> inner = direction(*atom, variable);
    if (sign == 0 || !inner || !agrees(sign * *inner)) return std::nullopt;
  }
  return all;
}

std::optional<Expr> Facts::extreme(Expr e, const Loops& loops, int sign) const {
  for (const Loop& loop : std::views::reverse(loops)) {
    const std::optional<int> way = direction(e, loop.variable);
    if (!way) return std::nullopt;
    e = substitute(e, loop.variable, *way * sign > 0 ? loop.end - 1 : loop.begin);
  }
  return e;
}

}  // namespace opwright
