#include "hosts/example_sizes.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <ranges>
#include <set>

#include "ir/evaluate.h"
#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

constexpr int kMostMoves = 100;
constexpr std::int64_t kLargestSize = std::int64_t{1} << 30;
/// Every size up to this is tried, which finds the small divisors that a check may want.
constexpr std::int64_t kSmallSize = 8;

}  // namespace

void ExampleSizes::add(const Expr& symbol, Scalar value, bool is_known) {
  symbols_.push_back(symbol);
  values_.push_back(value);
  if (!is_known) unknown_.push_back(symbol);
}

bool ExampleSizes::repair_after(const Exprs& conditions) {
  // The last condition is the check that failed, unless a broadcast found two sizes to differ.
  return std::ranges::any_of(std::views::reverse(conditions), [&](const Expr& condition) {
    const bool differ =
        condition->op == Op::Not && condition[0]->op == Op::Eq && condition[0][1] != 1;
    return (differ || condition == conditions.back()) && avoid(condition);
  });
}

bool ExampleSizes::avoid(const Expr& failure) {
  if (!contains_unknown(failure)) return false;
  const std::vector<Scalar> before = values_;
  failures_.push_back(failure);
  if (search()) return true;
  failures_.pop_back();
  values_ = before;
  return false;
}

/// Takes the cheapest move against a failure that holds, and no move twice, until none holds.
bool ExampleSizes::search() {
  std::set<Move> made;
  while (made.size() < kMostMoves) {
    const auto holds = [&](const Expr& e) { return value_of(e, {symbols_.size(), 0}) != 0; };
    const auto failure = std::find_if(failures_.rbegin(), failures_.rend(), holds);
    if (failure == failures_.rend()) return true;
    std::optional<Move> best;
    int least = std::numeric_limits<int>::max();
    for (const Move& move : moves_against(*failure)) {
      const int cost = made.contains(move) ? least : cost_of(move, *failure);
      if (cost >= least) continue;
      least = cost;
      best = move;
    }
    if (!best) return false;
    made.insert(*best);
    values_[best->first].integer = best->second;
  }
  return false;
}

/// Counts the failures that would hold. A size of 1 is a last resort, since it may broadcast, and
/// the module would then serve no other.
int ExampleSizes::cost_of(Move move, const Expr& failure) const {
  int cost = move.second == 1 ? 5 : 0;
  for (const Expr& e : failures_) {
    if (value_of(e, move) != 0) cost += e == failure ? 8 : 2;
  }
  return cost;
}

/// The later symbols come first, as an op tends to hold its later arguments to its first.
std::vector<ExampleSizes::Move> ExampleSizes::moves_against(const Expr& failure) const {
  const Exprs parts = nodes_of(failure, [](const Expr& e) { return !e->has_reduce; });
  std::vector<Move> moves;
  for (std::size_t position = symbols_.size(); position-- > 0;) {
    const Expr& symbol = symbols_[position];
    if (is_known(position) || is_float(symbol->type) || !uses(failure, symbol)) continue;
    const auto add = [&](std::int64_t value) {
      const Move move{position, value};
      if (value > 0 && value <= kLargestSize && value != values_[position].integer &&
          std::ranges::count(moves, move) == 0)
        moves.push_back(move);
    };
    for (const Expr& part : parts) {
      if (!uses(part, symbol) || part->args.size() != 2 || part[0]->type != DType::Int64) continue;
      if (part->op == Op::Mod) {
        const std::int64_t divisor = value_of(part[1], {symbols_.size(), 0});
        add(std::clamp<std::int64_t>(divisor, 0, kLargestSize) * kFirstGuess);
      } else if (!is_comparison(part->op)) {
        continue;
      }
      const std::int64_t turn = crossing(part[0] - part[1], position);
      for (const std::int64_t value : {turn, turn + 1, turn - 1}) add(value);
    }
    for (std::int64_t value = kSmallSize; value > 0; --value) add(value);
  }
  return moves;
}

/// By bisection, a size at which `difference` loses the sign that it has at 1.
std::int64_t ExampleSizes::crossing(const Expr& difference, std::size_t position) const {
  const auto sign_at = [&](std::int64_t size) {
    return value_of(difference, {position, size}) <=> 0;
  };
  const auto first = sign_at(1);
  std::int64_t low = 1;
  std::int64_t high = 2;
  while (high < kLargestSize && sign_at(high) == first) low = std::exchange(high, 2 * high);
  if (high == kLargestSize) return -1;
  while (high - low > 1) {
    const std::int64_t middle = (low + high) / 2;
    (sign_at(middle) == first ? low : high) = middle;
  }
  return high;
}

/// After a move, which changes nothing if its position is past the last.
std::int64_t ExampleSizes::value_of(const Expr& e, Move move) const {
  ExprMap<Scalar> known;
  for (std::size_t i = 0; i < symbols_.size(); ++i) {
    if (uses(e, symbols_[i]))
      known[symbols_[i]] = i == move.first ? Scalar{move.second} : values_[i];
  }
  return evaluate(e, known).integer;
}

}  // namespace opwright
