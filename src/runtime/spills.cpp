#include <array>
#include <cmath>
#include <new>
#include <unordered_map>

#include "runtime/abi.h"

namespace opwright::runtime {
namespace {

/// An element that is less than this many times the term has had few terms, and stays.
constexpr float kLeastRatio = 128;
constexpr std::size_t kLine = 16;
constexpr std::size_t kShards = 16;

}  // namespace

/// What has been moved out of float32 elements, by the cache line that they are in.
struct Spills {
  using Sums = std::array<double, kLine>;

  struct Shard {
    std::mutex mutex;
    std::unordered_map<float*, Sums> lines;
    bool has_failed = false;
  };

  std::array<Shard, kShards> shards;
};

namespace {

/// Keeps one line locked, as the lanes of a vector are most often neighbours.
class Cursor {
 public:
  explicit Cursor(Spills& spills) : spills_(spills) {}

  void move_out(float* element) {
    const std::uintptr_t number = reinterpret_cast<std::uintptr_t>(element) / sizeof(float);
    float* line = element - (number % kLine);
    if (line != line_) open(line, spills_.shards[number / kLine % kShards]);
    if (sums_ == nullptr) return;
    (*sums_)[number % kLine] += *element;
    *element = 0;
  }

 private:
  void open(float* line, Spills::Shard& shard) {
    lock_ = {};
    lock_ = std::unique_lock(shard.mutex);
    line_ = line;
    try {
      sums_ = &shard.lines[line];
    } catch (const std::bad_alloc&) {
      sums_ = nullptr;
      shard.has_failed = true;
    }
  }

  Spills& spills_;
  std::unique_lock<std::mutex> lock_;
  float* line_ = nullptr;
  Spills::Sums* sums_ = nullptr;
};

}  // namespace

Spills* ow_open_spills(KernelState* call) {
  try {
    const std::scoped_lock lock(call->blocks_mutex);
    return call->spills.emplace_back(std::make_shared<Spills>()).get();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void ow_spill(Spills* spills, float* base, const std::int64_t* offsets, std::int64_t stride,
              const float* terms, std::int64_t count) {
  Cursor cursor(*spills);
  for (std::int64_t lane = 0; lane < count; ++lane) {
    if (terms[lane] == 0) continue;
    float* element = base + (offsets == nullptr ? lane * stride : offsets[lane]);
    if (std::abs(*element) > kLeastRatio * std::abs(terms[lane])) cursor.move_out(element);
  }
}

std::int64_t ow_settle(KernelState* call, Spills* spills) {
  bool has_failed = false;
  for (const Spills::Shard& shard : spills->shards) {
    has_failed |= shard.has_failed;
    for (const auto& [line, sums] : shard.lines) {
      for (std::size_t i = 0; i < kLine; ++i) {
        if (sums[i] != 0) line[i] = static_cast<float>(sums[i] + line[i]);
      }
    }
  }
  const std::scoped_lock lock(call->blocks_mutex);
  std::erase_if(call->spills, [&](const auto& open) { return open.get() == spills; });
  return has_failed ? kOutOfMemory : kSucceeded;
}

}  // namespace opwright::runtime
