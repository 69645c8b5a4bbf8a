#include "ir/specialisation.h"

#include <algorithm>

#include "ir/evaluate.h"

namespace opwright {

Specialisation::Specialisation(const std::vector<Symbol>& symbols, std::span<const Scalar> values)
    : values_(bind_symbols(symbols, values)) {
  for (const Symbol& symbol : symbols) symbols_.push_back(symbol.variable->id);
  std::ranges::sort(symbols_);
}

bool Specialisation::knows(const Expr& e) const {
  return !e->reads_memory && std::ranges::includes(symbols_, e->variables);
}

Scalar Specialisation::peek(const Expr& e) const {
  ExprMap<Scalar> known = values_;
  return evaluate(e, known);
}

bool Specialisation::decide(const Expr& condition) {
  const bool holds = peek(condition).integer != 0;
  const Expr fact = holds ? condition : ~condition;
  if (!is_true(fact) && !contains(conditions_, fact)) conditions_.push_back(fact);
  return holds;
}

std::int64_t Specialisation::exact(const Expr& e) {
  const std::int64_t value = peek(e).integer;
  decide(eq(e, value));
  return value;
}

std::optional<std::int64_t> Specialisation::exact_within(const Expr& e, std::int64_t low,
                                                         std::int64_t high) {
  if (uses_any(e, open_)) return std::nullopt;
  const Expr within = le(low, e) & le(e, high);
  if (peek(within).integer != 0) return exact(e);
  decide(within);
  return std::nullopt;
}

}  // namespace opwright
