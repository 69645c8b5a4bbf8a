#pragma once

#include <compare>
#include <cstdint>

namespace opwright {

/// A 128-bit hash of a sequence of words: wide enough to stand for the sequence itself.
struct Fingerprint {
  std::uint64_t low = 0x243f6a8885a308d3;
  std::uint64_t high = 0x13198a2e03707344;

  /// For a given word this permutes the state, so no input erases what came before it.
  constexpr void absorb(std::uint64_t word) {
    low = mix(low ^ word) + high;
    high = mix(high + word) ^ mix(low);
  }

  constexpr void absorb(const Fingerprint& other) {
    absorb(other.low);
    absorb(other.high);
  }

  friend auto operator<=>(const Fingerprint&, const Fingerprint&) = default;

 private:
  static constexpr std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }
};

}  // namespace opwright
