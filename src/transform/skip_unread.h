#pragma once

#include "ir/program.h"

namespace opwright {

/// Computes a temporary only in the triangle that its readers use.
///
///     s[i, j] += q[i, d] * k[j, d]              ->   if j <= i: s[i, j] += q[i, d] * k[j, d]
///     m[i] max= select(j <= i, s[i, j], -inf)
///
/// A pointwise stage that is costly in one triangle and constant in the other becomes a guarded
/// assignment too, whose loops a back end can shorten. The elements that are skipped keep their
/// start, and nothing that matters reads them.
Program skip_unread(Program program);

}  // namespace opwright
