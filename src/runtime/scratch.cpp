#include "runtime/scratch.h"

#include <array>
#include <utility>

namespace opwright::runtime {
namespace {

/// A thread keeps scratch up to this size; more goes back to the bounded pool.
constexpr std::int64_t kMostKeptScratch = std::int64_t{16} << 20;

Block& kept() {
  thread_local Block block;
  return block;
}

}  // namespace

Scratch::Scratch(std::int64_t bytes) : bytes_(bytes) {
  if (bytes <= 0) return;
  block_ = std::move(kept());
  if (!block_ || size_of_block(block_.get()) < bytes) block_.reset(acquire_block(bytes));
  if (block_) count_scratch(bytes);
}

Scratch::~Scratch() {
  if (!block_) return;
  count_scratch(-bytes_);
  if (size_of_block(block_.get()) <= kMostKeptScratch) kept() = std::move(block_);
}

void* Scratch::get() const {
  alignas(kAlignment) static std::array<char, kAlignment> nothing;
  return bytes_ == 0 ? nothing.data() : block_.get();
}

}  // namespace opwright::runtime
