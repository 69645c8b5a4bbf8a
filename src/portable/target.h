#pragma once

#include <string_view>

namespace opwright::portable {

/// What the host of a graph can do. The defaults ask the least of it.
struct Target {
  /// A compiler that fuses ops and rewrites their arithmetic. It takes the general primitives, with
  /// barriers against those rewrites. Any other host takes the simple ones (`portable/graph.h`).
  bool is_xla = false;
  /// If not, float32 stands in wherever no operand or result is float64.
  bool has_float64 = true;
  /// If not, the graph has no Branch or Loop. It takes the forms that serve ordinary data, and says
  /// whether they may not have: see `Graph::has_doubt`.
  bool has_control_flow = true;
  /// Whether a failed check fills the results. A host that raises need not pay for that.
  bool fills = true;
  /// Whether maxima and minima propagate NaN, and a sort puts it above every number.
  bool keeps_nan = false;
  /// Erf and Lgamma.
  bool has_special_functions = false;
  /// The host knows run-time floats as numbers, so what depends on them alone is a Constant.
  bool knows_scalars = false;

  /// What errors call the outcome.
  std::string_view name() const { return is_xla ? "StableHLO" : "whole-tensor ops"; }
};

}  // namespace opwright::portable
