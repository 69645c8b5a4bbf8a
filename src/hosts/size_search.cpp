#include "hosts/size_search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>

#include "ir/evaluate.h"
#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

constexpr int kMostAttempts = 10000;
/// Every size up to this is tried, which finds the small divisors that a check may want.
constexpr int kSmall = 8;
constexpr double kLargestOrdinary = 1 << 20;
constexpr double kLargest = 0x1p52;

void add_terms(const Expr& condition, Exprs& terms) {
  for (const Expr& term : flatten(Op::And, condition)) {
    if (term->op != Op::Not || term[0]->op != Op::Or) {
      terms.push_back(term);
      continue;
    }
    for (const Expr& refuted : term[0]->args) add_terms(~refuted, terms);
  }
}

/// As `n == m` does. If one move cannot mend such a term, two will hardly do so.
bool compares_leaves(const Expr& term) {
  const Expr& test = term->op == Op::Not ? term[0] : term;
  return std::ranges::all_of(test->args, [](const Expr& e) { return e->args.empty(); });
}

/// A new value for one symbol.
struct Move {
  std::size_t symbol = 0;
  double value = 0;
  bool mends = false;
  /// How many terms are false after it.
  std::ptrdiff_t broken = 0;

  auto cost() const {
    return std::tuple(!mends, value < 1 || value > kLargestOrdinary, value == 1, broken);
  }
};

/// A backtracking search that assigns each symbol at most once, cheapest move first.
class Search {
 public:
  Search(const std::vector<Symbol>& symbols, const Exprs& free, const Exprs& conditions,
         std::vector<Scalar> start)
      : symbols_(symbols), values_(std::move(start)) {
    for (const Symbol& symbol : symbols) is_free_.push_back(contains(free, symbol.variable));
    for (const Expr& condition : conditions) add_terms(condition, terms_);
    // Evaluating a reduction takes as long as its range is.
    if (std::ranges::any_of(terms_, has_reduce)) largest_ = kLargestOrdinary;
  }

  const std::vector<Scalar>& values() const { return values_; }

  /// Mends the first term that is false, and then those that this leaves false.
  bool solve() {
    ExprMap<Scalar> known = bind_symbols(symbols_, values_);
    const auto broken = std::ranges::find_if(
        terms_, [&](const Expr& term) { return evaluate(term, known).integer == 0; });
    if (broken == terms_.end()) return true;
    if (attempts_ >= kMostAttempts) return false;
    for (const Move& move : moves_for(*broken)) {
      const Scalar before = std::exchange(values_[move.symbol], scalar_of(move));
      is_free_[move.symbol] = false;
      if (solve()) return true;
      is_free_[move.symbol] = true;
      values_[move.symbol] = before;
    }
    return false;
  }

 private:
  Scalar scalar_of(const Move& move) const {
    return is_float(symbols_[move.symbol].variable->type)
               ? Scalar{.real = move.value}
               : Scalar{.integer = static_cast<std::int64_t>(move.value)};
  }

  ExprMap<Scalar> after(const Move& move) const {
    ExprMap<Scalar> known = bind_symbols(symbols_, values_);
    known[symbols_[move.symbol].variable] = scalar_of(move);
    return known;
  }

  static double value_of(const Expr& e, ExprMap<Scalar>& known) {
    const Scalar value = evaluate(e, known);
    return is_float(e->type) ? value.real : static_cast<double>(value.integer);
  }

  /// The later symbols come first, as an op tends to hold its later arguments to its first.
  std::vector<Move> moves_for(const Expr& term) {
    std::vector<std::size_t> used;
    for (std::size_t i = symbols_.size(); i-- > 0;) {
      if (is_free_[i] && uses(term, symbols_[i].variable)) used.push_back(i);
    }
    // A term such as `h * w == 49` may take a move of each symbol.
    const bool may_take_two = used.size() > 1 && !compares_leaves(term);
    std::vector<Move> moves;
    for (const std::size_t i : used) {
      for (const double value : candidates(term, i)) {
        ++attempts_;
        Move move{i, value};
        ExprMap<Scalar> known = after(move);
        const auto is_false = [&](const Expr& e) { return evaluate(e, known).integer == 0; };
        move.mends = !is_false(term);
        if (!move.mends && !may_take_two) continue;
        move.broken = std::ranges::count_if(terms_, is_false);
        moves.push_back(move);
      }
    }
    std::ranges::stable_sort(moves, {}, &Move::cost);
    return moves;
  }

  /// Values near those where a comparison in the term turns, and near those of its parts.
  std::vector<double> candidates(const Expr& term, std::size_t i) const {
    const auto& [symbol, is_size] = symbols_[i];
    ExprMap<Scalar> known = bind_symbols(symbols_, values_);
    const double current = value_of(symbol, known);
    const double step = period_of(symbol, known);
    std::vector<double> found;
    const auto add = [&](double centre) {
      for (double value : {centre, centre + 1, centre - 1, step * std::ceil(centre / step),
                           2 * centre, centre / 2}) {
        if (!is_float(symbol->type)) value = std::floor(value);
        if (std::fabs(value) <= largest_ && (value >= 0 || !is_size) && value != current &&
            !contains(found, value))
          found.push_back(value);
      }
    };
    if (step > 1) add(step * kExampleSize);
    const Exprs parts = nodes_of(term, [](const Expr& e) { return e->op != Op::Reduce; });
    for (const Expr& part : parts) {
      if (!uses(part, symbol) || (!is_comparison(part->op) && part->op != Op::Mod)) continue;
      if (const std::optional<double> turn = crossing(part[0], part[1], i)) add(*turn);
      const double gap = value_of(part[0], known) - value_of(part[1], known);
      add(current + gap);
      add(current - gap);
    }
    for (const Expr& part : parts) add(value_of(part, known));
    for (int value = kSmall; value >= 0; --value) add(value);
    return found;
  }

  /// The least common multiple of the divisors that the terms take remainders of `symbol` by.
  double period_of(const Expr& symbol, ExprMap<Scalar>& known) const {
    std::int64_t multiple = 1;
    for (const Expr& e : nodes_of(terms_, [](const Expr& e) { return e->op != Op::Reduce; })) {
      if (e->op != Op::Mod || !uses(e[0], symbol) || uses(e[1], symbol)) continue;
      const double divisor = value_of(e[1], known);
      if (divisor >= 1 && divisor * static_cast<double>(multiple) <= kLargest)
        multiple = std::lcm(multiple, static_cast<std::int64_t>(divisor));
    }
    return static_cast<double>(multiple);
  }

  /// By bisection, a value of a symbol at which `a` and `b` lose the order that they have at 1.
  std::optional<double> crossing(const Expr& a, const Expr& b, std::size_t symbol) const {
    const auto order_at = [&](double value) {
      ExprMap<Scalar> known = after({symbol, value});
      return value_of(a, known) <=> value_of(b, known);
    };
    const auto first = order_at(1);
    double low = 1;
    double high = 2;
    while (order_at(high) == first) {
      if (high >= std::min(largest_, 0x1p30)) return std::nullopt;
      low = std::exchange(high, 2 * high);
    }
    while (high - low > 1) {
      const double middle = (low + high) / 2;
      (order_at(middle) == first ? low : high) = middle;
    }
    return high;
  }

  const std::vector<Symbol>& symbols_;
  std::vector<Scalar> values_;
  std::vector<bool> is_free_;
  Exprs terms_;
  double largest_ = kLargest;
  int attempts_ = 0;
};

}  // namespace

std::optional<std::vector<Scalar>> find_sizes(const std::vector<Symbol>& symbols, const Exprs& free,
                                              const Exprs& conditions,
                                              const std::vector<Scalar>& start) {
  // An early choice can use up the attempts, so a second search starts from the other end.
  for (const Exprs& ordered : {conditions, Exprs(conditions.rbegin(), conditions.rend())}) {
    if (Search search(symbols, free, ordered, start); search.solve()) return search.values();
  }
  return std::nullopt;
}

}  // namespace opwright
