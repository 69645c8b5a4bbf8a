#include "cli/npy.h"

#include <gtest/gtest.h>

#include <random>
#include <sstream>

#include "arrays/views.h"
#include "support/error.h"

namespace opwright::cli {
namespace {

// tests/native/test_command.py compares with NumPy. These tests are for the sanitizers.

const std::string kFile =
    npy_header(DType::Int16, std::vector<std::int64_t>{2, 3}) + "aabbccddeeff";

/// The elements, or else the error.
std::string read(const std::string& bytes) {
  std::istringstream stream(bytes);
  try {
    const Array array = row_major(read_npy(stream, "x.npy"));
    return {static_cast<const char*>(array.data),
            static_cast<std::size_t>(dense_bytes(array.dtype, array.shape))};
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Npy, EveryPrefixOfAFileIsRefused) {
  EXPECT_EQ(read(kFile), "aabbccddeeff");
  for (std::size_t size = 0; size < kFile.size(); ++size) {
    EXPECT_TRUE(read(kFile.substr(0, size)).starts_with("x.npy: it is ")) << size;
  }
}

TEST(Npy, ADamagedHeaderIsRefusedOrStillDescribesTheElements) {
  std::mt19937 random(1);
  constexpr std::string_view kLikely = "{}()[]'\",:-0123456789 L<>|fib\n\xff";
  int refused = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::string bytes = kFile;
    for (int edits = 1 + (trial % 3); edits > 0; --edits) {
      bytes[random() % 72] = kLikely[random() % kLikely.size()];
    }
    const std::string found = read(bytes);
    refused += found.starts_with("x.npy: ");
    ASSERT_TRUE(found.starts_with("x.npy: ") || found == "aabbccddeeff") << bytes;
  }
  EXPECT_GT(refused, 15000);
}

}  // namespace
}  // namespace opwright::cli
