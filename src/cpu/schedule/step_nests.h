#pragma once

#include <optional>

#include "cpu/schedule/nest.h"
#include "cpu/schedule/storage.h"

namespace opwright {

/// Loop fusion within one step of a scan: `nest` with the writes of `next` after its own, if the
/// two run over the same loops, read the same data, and need nothing of each other's but in the
/// same iteration. The adjoint of a step has many such nests, which then compute what they share
/// once.
///
/// Both must update their tensors where they are, with no `start`.
std::optional<Nest> fuse_nests(const Program& program, const Storage& storage, Nest nest,
                               Nest next);

}  // namespace opwright
