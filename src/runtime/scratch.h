#pragma once

#include <cstdint>

#include "runtime/blocks.h"

namespace opwright::runtime {

/// A loan of this thread's scratch, which stays at one address, and so in this core's cache, from
/// job to job. A nested job finds it lent out, and gets a block of its own.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  /// Null on failure only.
  void* get() const;

 private:
  std::int64_t bytes_;
  Block block_;
};

}  // namespace opwright::runtime
