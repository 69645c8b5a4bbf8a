#pragma once

#include "ir/program.h"

namespace opwright::stablehlo {

/// Makes a program one that whole-tensor ops can express. Every loop and reduction runs from zero
/// to a size, no stage assigns, and no reduction is an ArgMax or an ArgMin. The checks become
/// further results: *failures*, which are bools of rank 0.
///
/// A loop with other bounds runs over all that they could be, under a guard. Ranges that lie end to
/// end become one flat loop, which finds each iteration's range by a search:
///
///     for b: for j in range(s[b], s[b + 1])   ->   for j in range(len(ids)), with b = segment(j)
///
/// A range from data is taken to lie within an axis that its variable indexes, and adjoining ranges
/// not to run backwards; a failure says if that is not so. Throws if a loop has no such axis.
/// `sizes` are the symbols that may stand in a shape.
Program make_rectangular(Program program, const Exprs& sizes);

}  // namespace opwright::stablehlo
