#pragma once

#include <string>

#include "portable/graph.h"

namespace opwright::stablehlo {

/// A graph that was lowered for XLA, as a module whose `main` is its body. The graph's conditions
/// are asserted when the shapes are refined.
std::string print(const portable::Graph& graph);

}  // namespace opwright::stablehlo
