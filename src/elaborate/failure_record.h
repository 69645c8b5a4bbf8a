#pragma once

#include <map>
#include <memory>
#include <optional>

#include "elaborate/builder.h"

/// A scan raises nothing. A check that depends on its state writes its number and its details to
/// carries, if it is the first of its row to fail, and an ordinary check of those follows the scan:
///
///     for t in range(T):               for t in range(T):
///         k = table[k]          ->         if failure == 0 and ~inside(k, n): failure, index = 1,
///         k
///                                          k = table[k]
///                                      if failure == 1: raise IndexError(index)
namespace opwright::elaboration {

struct FailureRecord {
  std::shared_ptr<Buffer> number;
  /// By type, and by position among a check's details.
  std::map<std::pair<DType, std::size_t>, std::shared_ptr<Buffer>> details;
  std::vector<Check> checks;
};

/// Gives the check in a form that needs no state, if it has one. Otherwise it records it.
std::optional<Check> record_unless_stateless(Builder& builder, Check check);
/// Whether this row has failed a check so far.
Expr has_failed(Builder& builder);
/// Adds the checks that follow the outermost scan.
void raise_recorded(Builder& builder, const FailureRecord& record);

}  // namespace opwright::elaboration
