#pragma once

#include "ir/program.h"

/// Passes over a rectangular program that give a loop of its own to what an index computes. A
/// gather then becomes a reshape, and a sum over gathered weights a matrix product.
namespace opwright::portable {

/// Applies `split_quotients` to every stage, wherever the blocks are proved to divide a loop.
/// `sizes` are the symbols that may stand in a shape.
Program split_even_blocks(Program program, const Exprs& sizes);

/// Runs over all of a few matrices that data chooses among, if that makes the tensors smaller.
///
///     y[t, k] += x[t, c] * w[kind[t], c, k]
///       ->   if e == kind[t]: y[t, k] += x[t, c] * w[e, c, k]
///
/// The other matrices' terms are skipped by that guard, and so bring no NaN. A choice outside the
/// axis reads zeros, which an infinity makes NaN, so a stage before this one adds those terms.
Program mask_choices(Program program);

}  // namespace opwright::portable
