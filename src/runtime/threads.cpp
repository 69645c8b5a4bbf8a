#include "runtime/threads.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "runtime/quota.h"
#include "support/error.h"

namespace opwright::runtime {
namespace {

/// 0 until the first use.
std::atomic<int> chosen_count = 0;

/// A setting that is no positive number is ignored, since a kernel cannot report it.
int default_count() {
  const char* setting = std::getenv("OPWRIGHT_NUM_THREADS");
  const long requested = setting == nullptr ? 0 : std::strtol(setting, nullptr, 10);
  return static_cast<int>(
      std::min<long>(requested > 0 ? requested : available_cpus(), kMostThreads));
}

}  // namespace

int thread_count() {
  int count = chosen_count;
  if (count == 0) chosen_count.compare_exchange_strong(count, default_count());
  return chosen_count;
}

bool try_set_thread_count(std::int64_t count) {
  if (count < 1 || count > kMostThreads) return false;
  chosen_count = static_cast<int>(count);
  return true;
}

void set_thread_count(int count) {
  if (try_set_thread_count(count)) return;
  throw Error(ErrorKind::Value, fmt::format("the number of threads must be from 1 to {}, not {}",
                                            kMostThreads, count));
}

}  // namespace opwright::runtime
