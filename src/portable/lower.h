#pragma once

#include <string>
#include <vector>

#include "portable/graph.h"
#include "portable/samples.h"
#include "portable/target.h"

namespace opwright::portable {

/// An argument of the graph.
struct Operand {
  DType dtype = DType::Float32;
  /// A size is a constant, or the symbol that stands for it.
  Exprs shape;
  /// What the operand is: one of the program's inputs, the value of a symbol, or neither.
  TensorId input = -1;
  Expr scalar;
  BatchAxes batches;
};

/// What a host asks of a graph's results.
struct Options {
  /// Each int64 result is given as an int32, with a check that it fits.
  bool narrows_integers = false;
  /// Whether the checks have flags: see `Graph::checks`.
  enum class Flags : std::uint8_t { None, OneForAll, OneForEach } flags = Flags::None;
};

/// What a graph's body is to take and give.
struct Interface {
  std::string name;
  Span span;
  std::vector<Operand> operands;
  /// For each of the program's results.
  std::vector<BatchAxes> result_batches;
  /// What the program takes for granted of the symbols.
  Exprs conditions;
  Options options;
};

/// The graph that computes a program's results.
///
/// The conditions on what the host knows are the host's to test. Any other counts as a check
/// (`portable/failures.h`). Throws a compile error for what has no static shape.
Graph lower(Program program, const Interface& interface, const Target& target);

}  // namespace opwright::portable
