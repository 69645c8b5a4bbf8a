#include "signals.h"

#include <nanobind/nanobind.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace opwright::python {
namespace {

StopFlag interrupted = false;
std::atomic<void (*)(int)> pythons_handler = nullptr;

void on_interrupt(int number) {
  pythons_handler.load()(number);
  interrupted = true;
}

/// Each `signal.signal` puts Python's handler back, as a notebook does before each cell. The first
/// handler that is found is taken for that one. No other is wrapped, since it might be calling
/// ours.
void wrap_pythons_handler() {
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  const auto found = action.sa_handler;
  if ((action.sa_flags & SA_SIGINFO) != 0 || found == SIG_DFL || found == SIG_IGN) return;
  if (pythons_handler == nullptr) pythons_handler = found;
  if (found != pythons_handler) return;
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

const StopFlag& watch_for_interrupt() {
  // glibc has `gettid` only from 2.30 on.
  thread_local const bool is_main = syscall(SYS_gettid) == getpid();
  if (!is_main) return Interruptible::flag();
  wrap_pythons_handler();
  if (interrupted.exchange(false) && PyErr_CheckSignals() != 0) throw nanobind::python_error();
  return interrupted;
}

}  // namespace opwright::python
