#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// Values for a call's symbols, some of which are unknown. An op can be traced only at sizes that
/// pass its checks, and it shows those one failure at a time, so the unknown ones are searched for.
class ExampleSizes {
 public:
  /// What an unknown size is taken to be at first: not 0 or 1, and with many divisors.
  static constexpr std::int64_t kFirstGuess = 24;
  /// How many failed traces are worth a repair.
  static constexpr int kMostRepairs = 256;

  void add(const Expr& symbol, Scalar value, bool is_known);
  const std::vector<Scalar>& values() const { return values_; }
  bool is_known(std::size_t position) const { return !contains_unknown(symbols_[position]); }
  bool contains_unknown(const Expr& e) const { return uses_any(e, unknown_); }

  /// Changes unknown ints so that neither `failure` nor any given before holds. If it finds no way,
  /// it changes nothing and returns false.
  bool avoid(const Expr& failure);
  /// The same, for the conditions that a trace recorded before it failed.
  bool repair_after(const Exprs& conditions);

 private:
  /// A symbol's position, and a value for it.
  using Move = std::pair<std::size_t, std::int64_t>;

  std::int64_t value_of(const Expr& e, Move move) const;
  std::vector<Move> moves_against(const Expr& failure) const;
  std::int64_t crossing(const Expr& difference, std::size_t position) const;
  int cost_of(Move move, const Expr& failure) const;
  bool search();

  Exprs symbols_;
  Exprs unknown_;
  std::vector<Scalar> values_;
  Exprs failures_;
};

}  // namespace opwright
