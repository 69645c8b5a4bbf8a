#pragma once

#include "ir/program.h"

namespace opwright {

/// Sorts the rows of a product by the matrix that data chooses for each, into blocks that have one
/// matrix. That makes it a batch of ordinary products.
///
///     y[t, n] += x[t, k] * w[expert[t], k, n]
///         ->   p[b, r, n] += x[item[b, r], k] * w[key[b], k, n];   y[t, n] += p[place[t], n]
///
/// A block is padded with rows that a guard skips, and there are at most as many blocks more than
/// the rows need as there are matrices. So it applies where the rows are likely to be far more.
Program group_products(Program program);

}  // namespace opwright
