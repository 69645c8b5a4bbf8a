#pragma once

#include <optional>

#include "runtime/parallel.h"

namespace opwright::torch {

/// PyTorch's OpenMP team, which has `count` threads. They spin for milliseconds after each of its
/// own ops, so threads of ours would have to fight them for the cores.
///
/// Nothing if PyTorch was built without OpenMP, or in the child of a fork, where a team of more
/// than one would wait for ever.
std::optional<runtime::HostThreads> openmp_threads(int count);

}  // namespace opwright::torch
