#include "hosts/kernel_clock.h"

#include <atomic>

namespace opwright {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<Clock::rep> total = 0;
thread_local int depth = 0;

}  // namespace

KernelClock::KernelClock() {
  ++depth;
}

KernelClock::~KernelClock() {
  if (--depth == 0) total.fetch_add((Clock::now() - start_).count(), std::memory_order_relaxed);
}

double KernelClock::seconds() {
  return std::chrono::duration<double>(Clock::duration(total)).count();
}

}  // namespace opwright
