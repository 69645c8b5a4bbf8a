#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

namespace opwright::runtime {

/// An array that ends where an inaccessible page begins, so that an overrun crashes the test.
template <typename T>
class Guarded {
 public:
  explicit Guarded(std::int64_t count) : length_((count * sizeof(T) / kPage + 2) * kPage) {
    mapping_ = static_cast<std::byte*>(
        mmap(nullptr, length_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(mapping_ + length_ - kPage, kPage, PROT_NONE);
    data_ = reinterpret_cast<T*>(mapping_ + length_ - kPage) - count;
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(mapping_, length_); }

  T* data() const { return data_; }
  T& operator[](std::int64_t index) const { return data_[index]; }

 private:
  static constexpr std::size_t kPage = 65536;

  std::size_t length_;
  std::byte* mapping_;
  T* data_;
};

}  // namespace opwright::runtime
