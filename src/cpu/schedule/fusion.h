#pragma once

#include "cpu/schedule/schedule.h"

namespace opwright {

/// Loop fusion: joins steps that keep to the same rows of what they make, so that each chunk of
/// rows passes through all of them while it is in one core's cache.
///
///     m[i] max= x[i, j]                    for each chunk of i, on any thread:
///     s[i] += exp(x[i, j] - m[i])     ->       the three steps, on that chunk
///     y[i, j] = exp(x[i, j] - m[i]) / s[i]
///
/// It runs last, so it also joins fills and transposed copies to the steps that they serve.
std::vector<Step> fuse_steps(const Program& program, const Storage& storage,
                             const std::vector<Step>& steps);

}  // namespace opwright
