#pragma once

#include <atomic>
#include <memory>

#include "support/locks.h"

namespace opwright {

/// A value that is made once, by the first thread to need it.
template <typename T>
class Lazy {
 public:
  const T& get(const auto& make) const {
    if (const T* known = published_.load(std::memory_order_acquire)) return *known;
    const CompileLock compiling(this, {});
    if (!value_) value_.reset(new T(make()));
    published_.store(value_.get(), std::memory_order_release);
    return *value_;
  }

 private:
  mutable std::unique_ptr<const T> value_;
  mutable std::atomic<const T*> published_ = nullptr;
};

}  // namespace opwright
