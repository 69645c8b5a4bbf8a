#include "export/witness.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/evaluate.h"
#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

constexpr int kMostAttempts = 4000;
constexpr double kLargestSmall = 1 << 20;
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

class Search {
 public:
  Search(const std::vector<Symbol>& symbols, const Exprs& conditions, std::vector<Scalar> start)
      : symbols_(symbols), values_(std::move(start)), is_settled_(symbols.size()) {
    for (const Expr& condition : conditions) add_terms(condition, terms_);
    // Evaluating a reduction takes as long as its range is.
    if (std::ranges::any_of(terms_, [](const Expr& e) { return e->has_reduce; }))
      largest_ = kLargestSmall;
  }

  const std::vector<Scalar>& values() const { return values_; }

  /// Mends the first term that is broken, and then those that this leaves broken.
  bool mend() {
    ExprMap<Scalar> known = bind_symbols(symbols_, values_);
    const auto broken = std::ranges::find_if(
        terms_, [&](const Expr& term) { return evaluate(term, known).integer == 0; });
    if (broken == terms_.end()) return true;
    for (std::size_t i = 0; i < symbols_.size(); ++i) {
      if (is_settled_[i] || !uses(*broken, symbols_[i].variable)) continue;
      const Scalar before = values_[i];
      is_settled_[i] = true;
      for (const double candidate : candidates(*broken, symbols_[i], known)) {
        if (attempts_++ >= kMostAttempts) break;
        values_[i] = is_float(symbols_[i].variable->type)
                         ? Scalar{.real = candidate}
                         : Scalar{.integer = static_cast<std::int64_t>(candidate)};
        ExprMap<Scalar> tried = bind_symbols(symbols_, values_);
        if (evaluate(*broken, tried).integer != 0 && mend()) return true;
      }
      is_settled_[i] = false;
      values_[i] = before;
    }
    return false;
  }

 private:
  /// Values near those of the term's parts, and those that would close the gap of a comparison.
  std::vector<double> candidates(const Expr& term, const Symbol& symbol,
                                 ExprMap<Scalar>& known) const {
    const auto value_of = [&](const Expr& e) {
      const Scalar value = evaluate(e, known);
      return is_float(e->type) ? value.real : static_cast<double>(value.integer);
    };
    const double current = value_of(symbol.variable);
    std::set<double> found;
    const auto add = [&](double centre) {
      for (const double value : {centre - 1, centre, centre + 1, 2 * centre}) {
        if (std::fabs(value) <= largest_ && (value >= 0 || !symbol.is_size)) found.insert(value);
      }
    };
    add(1);
    for (const Expr& part : nodes_of(term, [](const Expr& e) { return !e->has_reduce; })) {
      add(value_of(part));
      if (!is_comparison(part->op)) continue;
      const double gap = value_of(part[0]) - value_of(part[1]);
      add(current + gap);
      add(current - gap);
    }
    std::vector<double> ordered(found.begin(), found.end());
    std::ranges::sort(ordered, {}, [&](double value) {
      return std::tuple(value < 1 || value > kLargestSmall, std::fabs(value - current), value);
    });
    return ordered;
  }

  const std::vector<Symbol>& symbols_;
  Exprs terms_;
  std::vector<Scalar> values_;
  std::vector<bool> is_settled_;
  double largest_ = kLargest;
  int attempts_ = 0;
};

}  // namespace

std::optional<std::vector<Scalar>> find_witness(const std::vector<Symbol>& symbols,
                                                const Exprs& conditions,
                                                std::vector<Scalar> start) {
  Search search(symbols, conditions, std::move(start));
  return search.mend() ? std::optional(search.values()) : std::nullopt;
}

}  // namespace opwright
