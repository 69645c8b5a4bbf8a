#pragma once

#include "ir/program.h"

namespace opwright {

/// Common subexpressions across stages: a costly value that several compute gets a stage.
///
///     r[i] += p(i, j);  c[j] += p(i, j) / r[i];  ...   ->   t[i, j] = p(i, j);  r[i] += t[i, j];
///     ...
///
/// The elaborator inlines every elementwise array, so without this a loop that rescales an array
/// would cost the square of its count, and its gradient the cube. As with `lift`, a stored value is
/// computed where a guard would have skipped it, and read only where it was.
Program store_shared(Program program);

/// The same at a much lower price, for the values that outgrow the inputs and the results. The CPU
/// takes those a chunk at a time, so they stay in its cache.
Program store_shared_in_chunks(Program program);

}  // namespace opwright
