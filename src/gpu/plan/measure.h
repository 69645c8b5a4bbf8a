#pragma once

#include "ir/program.h"

namespace opwright::gpu {

struct Measured {
  Program program;
  /// Whether its results are sizes, and not those of the whole program.
  bool measures = false;
};

/// A host can allocate a temporary only once it has read what data its size depends on. This makes
/// symbols of such numbers, in rounds, until the program has `symbols` in all. If more are needed,
/// it gives the program that computes those of the next round, and makes the checks that it can.
Measured up_to_next_size(Program program, std::size_t symbols);

}  // namespace opwright::gpu
