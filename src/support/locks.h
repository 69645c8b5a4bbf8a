#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

/// The two locks of the core. `fork` waits for both, so a child inherits nothing half done.
namespace opwright {

/// Held briefly, to read or add to a table that calls look in. It is never held while compiling, so
/// a call that has its kernel waits for no compilation.
std::unique_lock<std::mutex> lock_tables();

/// Held while anything is traced or compiled. Any number of threads may hold one, but only one at a
/// time for each `key` of each `owner`: the others wait, and then find what it made. They can be
/// interrupted meanwhile, and take over if it fails.
///
/// A thread may take one within another, for what its work depends on. No user's code runs under
/// one, so the dependencies have no circle. It must begin and end outside `lock_tables`.
class CompileLock {
 public:
  /// For work whose result is not shared. It keeps out only `fork`.
  CompileLock() : CompileLock(nullptr, {}) {}
  CompileLock(const void* owner, std::vector<std::int64_t> key);
  CompileLock(const CompileLock&) = delete;
  CompileLock& operator=(const CompileLock&) = delete;
  ~CompileLock();

 private:
  const void* owner_;
  std::vector<std::int64_t> key_;
};

}  // namespace opwright
