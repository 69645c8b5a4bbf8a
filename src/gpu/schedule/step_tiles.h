#pragma once

#include <span>

#include "gpu/schedule/recurrence.h"

namespace opwright::gpu {

/// How the programs of a recurrence share its rows.
struct RowTiles {
  Group grid;
  /// The rows of a block.
  int height = 1;
  /// The elements of a job's block.
  int tile = 1;
};

/// Steps wait for memory, so programs are small and many: the more a row has to do in a step, the
/// fewer rows they take. Rows that are a side of a product come in the least block that tensor
/// cores take. A job loses its product if the blocks do not suit it.
RowTiles tile_rows(const Context& context, const Loops& rows, std::span<Job* const> jobs);

/// Makes the job's scopes, and blocks them within the program's rows.
void tile_job(const Context& context, const RowTiles& rows, const Registers& registers, Job& job);

}  // namespace opwright::gpu
