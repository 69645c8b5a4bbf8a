#include "elaborate/accumulation.h"

#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

constexpr int kMaxCases = 2000;

/// What one iteration brings: `value`, if `guard` holds.
struct Contribution {
  Expr guard;
  Expr value;
};

/// Reads an expression as `carry` joined with a contribution. With no reduction, the contribution
/// takes the place of `carry`.
class RecurrenceMatcher {
 public:
  RecurrenceMatcher(Expr carry, std::optional<Reduction> reduction, bool skips_wraps = false)
      : carry_(std::move(carry)), reduction_(reduction), skips_wraps_(skips_wraps) {}

  std::optional<Contribution> operator()(const Expr& e) {
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    return done_[e] = decompose(e);
  }

 private:
  std::optional<Contribution> decompose(const Expr& e) {
    if (e == carry_) return Contribution{boolean(false), number(e->type, 0)};
    if (!uses(e, carry_)) {
      return reduction_ ? std::nullopt : std::optional(Contribution{boolean(true), e});
    }
    if (e->op == Op::Cast) return through_cast(e);
    if (skips_wraps_ && e->op == Op::Narrow && e->storage == DType::UInt32) return (*this)(e[0]);
    if (e->op == Op::Select) return through_select(e);
    if (!reduction_ || e->args.size() != 2 || uses(e[0], carry_) == uses(e[1], carry_)) return {};

    const bool first = uses(e[0], carry_);
    const bool subtracts = e->op == Op::Sub && first && reduction_ == Reduction::Sum;
    if (e->op != joining_op(*reduction_) && !subtracts) return {};
    const std::optional<Contribution> before = (*this)(e[first ? 0 : 1]);
    if (!before) return {};
    const Expr term = subtracts ? -e[1] : e[first ? 1 : 0];
    const Expr earlier = select(before->guard, before->value, identity_of(*reduction_, e->type));
    return Contribution{boolean(true), join_terms(*reduction_, earlier, term)};
  }

  /// A literal start takes the type of the first term that it meets. Casts that truncate are real.
  std::optional<Contribution> through_cast(const Expr& e) {
    if (!is_float(e->type) && e[0] != carry_) return {};
    if (!is_float(e->type) && (e->type == DType::Bool || carry_->type != DType::Bool)) return {};
    std::optional<Contribution> inner = (*this)(e[0]);
    if (inner) inner->value = cast(e->type, inner->value);
    return inner;
  }

  std::optional<Contribution> through_select(const Expr& e) {
    if (uses(e[0], carry_)) return {};
    const std::optional<Contribution> a = (*this)(e[1]);
    const std::optional<Contribution> b = (*this)(e[2]);
    if (!a || !b) return {};
    const Expr value = is_false(a->guard)   ? b->value
                       : is_false(b->guard) ? a->value
                                            : select(e[0], a->value, b->value);
    return Contribution{select(e[0], a->guard, b->guard), value};
  }

  Expr carry_;
  std::optional<Reduction> reduction_;
  bool skips_wraps_;
  ExprMap<std::optional<Contribution>> done_;
};

Expr last_written(const Expr& initial, const Contribution& write, const Loop& loop) {
  const Expr last = is_true(write.guard)
                        ? loop.end - 1
                        : reduce_over(Reduction::Max, loop, write.guard, loop.variable);
  return select(le(loop.begin, last), substitute(write.value, loop.variable, last), initial);
}

/// The overwriting of `carry` that `next` is where `comparison` holds, if it is none elsewhere.
std::optional<Contribution> write_if(const Expr& comparison, const Expr& carry, const Expr& next,
                                     const Exprs& others) {
  const auto write_when = [&](bool holds) {
    return RecurrenceMatcher(carry, std::nullopt)(substitute(next, comparison, boolean(holds)));
  };
  std::optional<Contribution> write = write_when(true);
  const std::optional<Contribution> otherwise = write_when(false);
  const bool fits = write && otherwise && is_false(otherwise->guard) &&
                    !uses_any(write->guard, others) && !uses_any(write->value, others);
  return fits ? write : std::nullopt;
}

bool is_connective(const Expr& e) {
  return e->op == Op::And || e->op == Op::Or || e->op == Op::Not;
}

/// Tries both values of one atom after another, and lets the constructors fold.
bool is_tautology(const Expr& formula, int& cases) {
  if (formula->op == Op::Constant || --cases < 0) return is_true(formula);
  Expr atom = formula;
  while (is_connective(atom)) atom = atom->args.back();
  return is_tautology(substitute(formula, atom, boolean(false)), cases) &&
         is_tautology(substitute(formula, atom, boolean(true)), cases);
}

/// Whether `conclusion` surely holds wherever `premise` does, by their `&`, `|` and `~` alone.
bool implies(const Expr& premise, const Expr& conclusion) {
  int cases = kMaxCases;
  return is_tautology(~premise | conclusion, cases);
}

/// A bool has two values, so what an iteration does to it can be read off.
std::optional<Expr> accumulated_flag(const Expr& initial, const Expr& carry, const Expr& next,
                                     const Loop& loop) {
  const Expr always = boolean(true);
  const Expr if_clear = substitute(next, carry, boolean(false));
  const Expr if_set = substitute(next, carry, always);
  if (implies(always, if_set)) return initial | reduce_over(Reduction::Max, loop, always, if_clear);
  if (implies(always, ~if_clear))
    return initial & reduce_over(Reduction::Min, loop, always, if_set);
  if (!implies(if_clear, if_set)) return {};
  return last_written(initial, {if_clear | ~if_set, if_clear}, loop);
}

}  // namespace

Expr reduce_over(Reduction reduction, const Loop& loop, const Expr& guard, const Expr& body) {
  if (is_false(guard)) return identity_of(reduction, body->type);
  return reduce(reduction, loop.variable, loop.begin, loop.end, guard, body, loop.span);
}

Expr join_terms(Reduction reduction, const Expr& a, const Expr& b) {
  if (a == identity_of(reduction, a->type)) return b;
  if (a->type == DType::Bool) return reduction == Reduction::Max ? a | b : a & b;
  return make(joining_op(reduction), {a, b});
}

std::optional<Search> search_by(const Expr& initial, const Expr& carry, const Expr& next,
                                const Loop& loop, const Exprs& others) {
  const Expr best = cast(next->type, carry);
  for (const Expr& e : nodes_of(next, [&](const Expr& part) { return uses(part, carry); })) {
    if ((e->op != Op::Lt && e->op != Op::Le) || (e[0] != best && e[1] != best)) continue;
    const Expr& value = e[e[0] == best ? 1 : 0];
    const std::optional<Contribution> write = write_if(e, carry, next, others);
    if (!write || write->value != value) continue;
    // At a tie, `>=` takes the last.
    const Expr place = e->op == Op::Lt ? loop.variable : loop.begin + loop.end - 1 - loop.variable;
    const auto at = [&](const Expr& part) { return substitute(part, loop.variable, place); };
    const Expr first = reduce(e[0] == best ? Reduction::ArgMax : Reduction::ArgMin, loop.variable,
                              loop.begin, loop.end, at(write->guard & ~is_nan(value)), at(value));
    const Expr winner = substitute(place, loop.variable, first);
    const Expr beats = Substitution(Exprs{carry, loop.variable}, Exprs{initial, winner})(e);
    return Search{e, write->guard, winner, le(loop.begin, first) & beats};
  }
  return std::nullopt;
}

std::optional<Expr> found_by(const Search& search, const Expr& initial, const Expr& carry,
                             const Expr& next, const Loop& loop, const Exprs& others) {
  const std::optional<Contribution> write = write_if(search.comparison, carry, next, others);
  if (!write || write->guard != search.guard) return std::nullopt;
  return select(search.is_found, substitute(write->value, loop.variable, search.winner),
                cast(next->type, initial));
}

std::optional<Expr> term_added(const Expr& carry, const Expr& next) {
  if (carry->type == DType::Bool) return std::nullopt;
  const std::optional<Contribution> each = RecurrenceMatcher(carry, Reduction::Sum)(next);
  if (!each) return std::nullopt;
  return select(each->guard, each->value, number(next->type, 0));
}

std::optional<Expr> accumulated(const Expr& initial, const Expr& carry, const Expr& next,
                                const Loop& loop, Wrapping wrapping) {
  if (next == carry) return initial;
  if (next->type == DType::Bool && carry->type == DType::Bool) {
    return accumulated_flag(initial, carry, next, loop);
  }
  const Expr start = cast(next->type, initial);
  for (const Reduction reduction :
       {Reduction::Sum, Reduction::Product, Reduction::Max, Reduction::Min}) {
    const bool is_modular = wrapping == Wrapping::Always && reduction <= Reduction::Product;
    if (const std::optional<Contribution> each =
            RecurrenceMatcher(carry, reduction, is_modular)(next)) {
      const Expr total =
          join_terms(reduction, start, reduce_over(reduction, loop, each->guard, each->value));
      return is_modular ? narrow(DType::UInt32, total) : total;
    }
    if (wrapping != Wrapping::AtMostAtFirst) continue;
    if (const std::optional<Contribution> each = RecurrenceMatcher(carry, reduction, true)(next)) {
      // The first iteration is peeled, as only it wraps.
      const Expr first =
          Substitution(Exprs{carry, loop.variable}, Exprs{initial, loop.begin})(next);
      const Loop rest{loop.variable, loop.begin + 1, loop.end, loop.span};
      const Expr total =
          join_terms(reduction, first, reduce_over(reduction, rest, each->guard, each->value));
      return select(lt(loop.begin, loop.end), total, start);
    }
  }
  const std::optional<Contribution> write = RecurrenceMatcher(carry, std::nullopt)(next);
  return write ? std::optional(last_written(start, *write, loop)) : std::nullopt;
}

}  // namespace opwright::elaboration
