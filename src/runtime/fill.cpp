#include <array>
#include <cstring>

#include "runtime/abi.h"
#include "runtime/parallel.h"

namespace opwright::runtime {
namespace {

/// Several times what a thread writes while another wakes.
constexpr std::int64_t kBytesPerTask = std::int64_t{512} << 10;

/// `bits` repeated across a word.
std::uint64_t repeat(std::uint64_t bits, int bytes) {
  for (int width = 8 * bytes; width < 64; width *= 2) {
    bits &= (std::uint64_t{1} << width) - 1;
    bits |= bits << width;
  }
  return bits;
}

void fill_bytes(char* destination, std::int64_t bytes, std::uint64_t word) {
  if (word == repeat(word, 1)) {
    std::memset(destination, static_cast<int>(word & 0xff), bytes);
    return;
  }
  std::array<std::uint64_t, 8> line{};
  line.fill(word);
  constexpr std::int64_t kLine = sizeof line;
  std::int64_t done = 0;
  for (; done + kLine <= bytes; done += kLine) std::memcpy(destination + done, line.data(), kLine);
  std::memcpy(destination + done, line.data(), bytes - done);
}

}  // namespace

void ow_fill(void* destination, std::int64_t dtype, std::int64_t count, std::int64_t bits) {
  const int bytes = bytes_of(static_cast<DType>(dtype));
  const std::uint64_t word = repeat(bits, bytes);
  parallel_ranges(count * bytes, kBytesPerTask, [&](std::int64_t begin, std::int64_t end) {
    fill_bytes(static_cast<char*>(destination) + begin, end - begin, word);
  });
}

}  // namespace opwright::runtime
