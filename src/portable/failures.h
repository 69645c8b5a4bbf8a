#pragma once

#include "portable/samples.h"

/// Checks become bool tensors. Where the host cannot raise, a call that fails one is given results
/// that nobody would believe.
namespace opwright::portable {

/// Whether a check has failed, for each sample of the batches that it depends on.
struct Failure {
  TensorId tensor = -1;
  BatchAxes batches;
  Check check;
};

/// Adds a check that each int64 result fits in 32 bits, and makes that its dtype.
Program narrow_results(Program program, const Span& span);

/// Replaces the checks by stages, in their order.
std::vector<Failure> take_checks(Program& program, const Samples& samples);

/// Replaces each result by one that is filled where a check fails, as JAX's
/// gathers fill theirs: with NaN, the least signed value, the greatest unsigned one, or True.
///
/// A result that has a batch's axis is filled for the failed samples alone. `batches` has an entry
/// for each result.
void fill_on_failure(Program& program, const std::vector<Failure>& failures,
                     const std::vector<BatchAxes>& batches);

/// Whether any of `failures` holds at `samples`, which has an index for some batches, and at any
/// sample of the others.
Expr has_failed(const Program& program, const std::vector<Failure>& failures,
                const std::map<int, Expr>& samples);

}  // namespace opwright::portable
