#pragma once

#include <algorithm>
#include <span>

#include "ir/evaluate.h"

namespace opwright {

/// A program that is right for the calls whose symbols meet some conditions.
struct SpecialisedProgram {
  Program program;
  Exprs conditions;

  bool serves(std::span<const Scalar> symbols) const {
    ExprMap<Scalar> known = bind_symbols(program.symbols, symbols);
    return std::ranges::all_of(conditions,
                               [&](const Expr& e) { return evaluate(e, known).integer != 0; });
  }
};

}  // namespace opwright
