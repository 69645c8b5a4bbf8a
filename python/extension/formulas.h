#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "ir/program.h"
#include "ir/traverse.h"

namespace opwright::python {

/// Rebuilds formulas for sizes from a framework's own symbolic sizes.
///
/// The core folds whatever uses only numbers. What is left goes to Python's operators on the
/// framework's symbols, and to its `min`, `max`, `not` and `select`.
class Formulas {
 public:
  /// `values` has a number, a symbolic size or None for each of `symbols`.
  Formulas(const std::vector<Symbol>& symbols, const nanobind::list& values,
           nanobind::dict primitives);

  /// Raises `NoFormulaError` if `e` is null, or needs an unknown value or another operation.
  nanobind::object operator()(const Expr& e);

 private:
  nanobind::object rebuilt(const Expr& e);
  nanobind::object applied(const Expr& e);

  nanobind::dict primitives_;
  Substitution numbers_;
  ExprMap<nanobind::object> done_;
};

}  // namespace opwright::python
