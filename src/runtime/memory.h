#pragma once

#include <cstdint>
#include <memory>

namespace opwright::runtime {

/// Uninitialised, 64-byte aligned memory; not null for 0 bytes. Large blocks return to a bounded
/// pool, so that the next call does not pay for fresh pages. Throws a memory error.
std::shared_ptr<void> allocate_shared(std::int64_t bytes);

struct MemoryUse {
  /// The most that kernels' temporaries and tasks' scratch have held at once. Results are apart.
  std::int64_t peak_scratch_bytes = 0;
  std::int64_t pooled_bytes = 0;
};

MemoryUse memory_use();
void reset_peak_scratch();

}  // namespace opwright::runtime
