#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

/// Taking and releasing the GIL, on threads that may outlive the interpreter.
namespace opwright::python {

/// Python ends a thread that wants the GIL after it has begun to exit. It does so by unwinding the
/// stack, which aborts the process at the first destructor or catch-all. So the thread sleeps here
/// instead, until the process is gone.
template <typename Work>
auto or_sleep_at_exit(const Work& work) {
  try {
    return work();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    or_sleep_at_exit([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

/// On any thread. The interpreter must not be gone yet.
class HeldGil {
 public:
  HeldGil() : state_(or_sleep_at_exit([] { return PyGILState_Ensure(); })) {}
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

}  // namespace opwright::python
