#include "runtime/memory.h"

#include <fmt/core.h>

#include <atomic>

#include "runtime/blocks.h"
#include "support/error.h"

namespace opwright::runtime {
namespace {

std::atomic<std::int64_t> scratch_bytes = 0;
std::atomic<std::int64_t> peak_scratch_bytes = 0;

}  // namespace

std::shared_ptr<void> allocate_shared(std::int64_t bytes) {
  void* block = acquire_block(bytes);
  if (block == nullptr) {
    throw Error(ErrorKind::Memory, fmt::format("cannot allocate {} bytes", bytes));
  }
  return {block, ReleaseBlock{}};
}

void count_scratch(std::int64_t change) {
  if (change == 0) return;
  const std::int64_t now = scratch_bytes += change;
  std::int64_t peak = peak_scratch_bytes;
  while (now > peak && !peak_scratch_bytes.compare_exchange_weak(peak, now)) {
  }
}

MemoryUse memory_use() {
  return {.peak_scratch_bytes = peak_scratch_bytes, .pooled_bytes = pooled_bytes()};
}

void reset_peak_scratch() {
  peak_scratch_bytes = scratch_bytes.load();
}

}  // namespace opwright::runtime
