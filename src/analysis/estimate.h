#pragma once

#include <optional>

#include "ir/program.h"

namespace opwright {

/// A fact: how often the loop runs, if that is the same in every call.
std::optional<std::int64_t> constant_extent(const Loop& loop);
/// The same for a nest.
std::optional<double> constant_iterations(const Loops& loops);

// Guesses, for costs alone: a constant's value, and for any other size a typical one of its class
// (`size_classes.h`), or of all sizes. They may choose between programs of one meaning, and nothing
// may rely on them, or on two of them agreeing.

std::int64_t estimate(const Expr& size);
std::int64_t estimate(const Loop& loop);
/// Of the iterations.
double estimate(const Loops& loops);
/// Of the elements of an array of this shape.
double estimate_elements(const Exprs& shape);
/// Of the elements in memory.
double estimate(const Tensor& tensor);

/// Whether the environment variable OPWRIGHT_RANDOM_ESTIMATES is set. Every estimate is then a
/// random number, from that seed, which lets tests hold that no result depends on them.
bool has_random_estimates();

}  // namespace opwright
