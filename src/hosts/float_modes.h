#pragma once

#include <cfenv>

namespace opwright {

/// While it lives, this thread rounds to nearest and keeps subnormal numbers, which the threads of
/// TensorFlow and XLA flush to zero. So an op gives the same bits in every host, and so does a
/// kernel that was compiled on such a thread.
class StandardFloatModes {
 public:
  StandardFloatModes() {
    std::fegetenv(&hosts_);
    std::fesetenv(FE_DFL_ENV);
  }
  StandardFloatModes(const StandardFloatModes&) = delete;
  StandardFloatModes& operator=(const StandardFloatModes&) = delete;
  ~StandardFloatModes() { std::fesetenv(&hosts_); }

 private:
  std::fenv_t hosts_{};
};

}  // namespace opwright
