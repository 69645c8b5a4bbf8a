#pragma once

#include <span>
#include <vector>

#include "gpu/schedule/nest.h"

/// A kernel must not trap, which would leave the device unusable, and the host must not wait for
/// it. So checks become stages. A failure fills the results, and is written to an *error record*
/// that the host looks at later.
namespace opwright::gpu {

/// The record's first word is zero, or else `key_of` the check that failed. Then come its details:
/// the integers in the first half, and the floats, as float64, in the second.
constexpr int kRecordWords = 64;

/// Never zero, and the same in every process. It holds no text.
std::int64_t key_of(const Check& check);
/// The values for `error_of`.
std::vector<Scalar> details_in(std::span<const std::int64_t> record, const Check& check);

struct Failure {
  /// Whether any check has failed: a constant, or a load.
  Expr holds = boolean(false);
  /// Writes the record, unless it holds an earlier error.
  std::optional<Nest> report;
  /// The record as int64 and as float64.
  std::vector<TensorId> records;
};

/// Replaces the program's checks by stages. `inherited` says whether an earlier call has failed,
/// whose checks this one relies on.
///
/// Stages run after a failure too. Their accesses are masked, but a bound from bad data could keep
/// a loop running for ever. So such a loop is clamped to the axis that a check holds it to, and any
/// other is empty once an earlier check has failed, as is a scan that is or holds such a loop. No
/// check reads a result afterwards.
Failure lower_checks(Context& context, const Expr& inherited);

/// Has the writes to `results` store `filler_of` their dtype where `failed`.
void fill_on_failure(const Program& program, std::span<const TensorId> results, const Expr& failed,
                     std::vector<Task>& tasks);

}  // namespace opwright::gpu
