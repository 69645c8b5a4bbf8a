#include "runtime/memory.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cstring>
#include <limits>
#include <vector>

#include "runtime/abi.h"
#include "runtime/blocks.h"
#include "support/error.h"

namespace opwright::runtime {
namespace {

std::int64_t page_faults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

TEST(Memory, BlocksAreAlignedAndWhole) {
  for (const std::int64_t bytes :
       {0, 1, 63, 65535, 65536, 131072, (2 << 20) - 4000, 2 << 20, 5 << 20}) {
    std::vector<std::shared_ptr<void>> blocks;
    for (int i = 0; i < 8; ++i) {
      void* block = blocks.emplace_back(allocate_shared(bytes)).get();
      ASSERT_NE(block, nullptr);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % 64, 0);
      std::memset(block, 0xff, bytes);
    }
    for (const auto& block : blocks) EXPECT_EQ(size_of_block(block.get()), bytes);
  }
}

TEST(Memory, ImpossibleSizesAreErrors) {
  for (const std::int64_t bytes : {-1L, 1L << 55, std::numeric_limits<std::int64_t>::max()}) {
    EXPECT_THROW(allocate_shared(bytes), Error);
    KernelState call;
    EXPECT_EQ(ow_allocate(&call, bytes), nullptr);
  }
}

TEST(Memory, ALargeBlockFaultsOnlyOnce) {
  constexpr std::int64_t kBytes = 40 << 20;
  std::memset(allocate_shared(kBytes).get(), 1, kBytes);
  const std::int64_t before = page_faults();
  for (int i = 0; i < 5; ++i) std::memset(allocate_shared(kBytes - i).get(), 1, kBytes - i);
  EXPECT_LT(page_faults() - before, 10);
}

TEST(Memory, ThePoolIsBounded) {
  std::vector<std::shared_ptr<void>> blocks(12);
  for (auto& block : blocks) block = allocate_shared(pool_capacity() / 8);
  blocks.clear();
  EXPECT_GT(memory_use().pooled_bytes, pool_capacity() / 2);
  EXPECT_LE(memory_use().pooled_bytes, pool_capacity());
}

TEST(Memory, PeakCountsTemporariesAndScratchButNotResults) {
  reset_peak_scratch();
  const auto result = allocate_shared(1 << 20);
  {
    KernelState call;
    ow_release(&call, ow_allocate(&call, 700));
    ow_allocate(&call, 300);
    ow_parallel([](const std::int64_t*, std::int64_t, void*) { return kSucceeded; }, nullptr, 1,
                500);
    EXPECT_EQ(call.blocks.size(), 1);
  }
  EXPECT_EQ(memory_use().peak_scratch_bytes, 800);
  reset_peak_scratch();
  EXPECT_EQ(memory_use().peak_scratch_bytes, 0);
}

}  // namespace
}  // namespace opwright::runtime
