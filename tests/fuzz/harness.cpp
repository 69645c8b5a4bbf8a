#include "harness.h"

#include <sys/time.h>

#include <csignal>

#include "support/error.h"
#include "support/interruption.h"

namespace opwright::fuzz {
namespace {

constexpr int kSecondsForAnInput = 10;

StopFlag out_of_time = false;

/// It counts processor time, which leaves the clock's timer to libFuzzer.
void restart_timer() {
  std::signal(SIGVTALRM, [](int) { out_of_time = true; });
  const itimerval timer{.it_value = {.tv_sec = kSecondsForAnInput}};
  setitimer(ITIMER_VIRTUAL, &timer, nullptr);
  out_of_time = false;
}

}  // namespace

bool succeeds(const std::function<void()>& action) {
  try {
    const Interruptible limited(out_of_time);
    action();
    return true;
  } catch (const Interrupted&) {
    return false;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return false;
  }
}

}  // namespace opwright::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT
  opwright::fuzz::restart_timer();
  opwright::fuzz::try_input({reinterpret_cast<const char*>(data), size});
  return 0;
}
