/// Many threads in the core at once. These tests are meant for ThreadSanitizer above all.

#include <gtest/gtest.h>

#include <latch>
#include <string>
#include <thread>

#include "hosts/bound_op.h"
#include "runtime/threads.h"
#include "support/error.h"
#include "support/interruption.h"

namespace opwright {
namespace {

constexpr int kThreads = 6;
constexpr std::int64_t kLength = 300000;

Operator parsed(const std::string& body) {
  return parse_operators({"import opwright as ow\nfrom opwright.lang import *\n@ow.op\n"
                          "def f(x: Tensor, n: int):\n  " +
                          body})
      .at(0);
}

Array ones(std::int64_t length) {
  const auto values = std::make_shared<std::vector<float>>(length, 1.0F);
  return dense_array({values, values->data()}, DType::Float32, {length});
}

Arguments with(const Array& x, std::int64_t n) {
  return {x, Attribute{n}};
}

float last_of(const Array& array) {
  return static_cast<const float*>(array.data)[array.shape.empty() ? 0 : array.shape[0] - 1];
}

/// Runs `work(thread)` on each of several threads, which start together.
template <typename Work>
void together(const Work& work) {
  runtime::set_thread_count(3);
  std::latch ready(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      ready.arrive_and_wait();
      work(thread);
    });
  }
}

TEST(ManyThreads, ShareAnOpThatNoneHasCompiled) {
  const Operator op = parsed("return (x * x * n).sum()");
  together([&](int thread) {
    for (std::int64_t round = 0; round < 20; ++round) {
      const std::int64_t length = round % 2 == 0 ? kLength + thread : round;
      const auto [results, pullback] = op.vjp(with(ones(length), 2), {});
      ASSERT_EQ(last_of(results.arrays[0]), 2 * length);
      const std::vector<std::optional<Array>> cotangents = {results.arrays[0]};
      ASSERT_EQ(last_of(pullback(cotangents).gradients[0].values[0]), 8 * length);
    }
  });
}

TEST(ManyThreads, CompileLoadAndDropOpsOfTheirOwnWhileTheThreadCountChanges) {
  const Array x = ones(kLength);
  together([&](int thread) {
    for (int round = 0; round < 4; ++round) {
      const Operator op = parsed("return x * n + " + std::to_string(thread + round));
      runtime::set_thread_count(1 + ((thread + round) % 4));
      const BoundOp loaded = BoundOp::load(BoundOp::bind(op, {{"x"}, {"n"}}).text());
      ASSERT_EQ(last_of(op.call(with(x, 3)).arrays[0]), 3 + thread + round);
      ASSERT_EQ(last_of(loaded.flat().call(with(x, 4)).arrays[0]), 4 + thread + round);
    }
  });
}

TEST(ManyThreads, GetOnlyTheirOwnErrors) {
  const Operator op = parsed("return x + x[n]");
  const Array x = ones(kLength);
  together([&](int thread) {
    for (int round = 0; round < 20; ++round) {
      const bool is_bad = (thread + round) % 2 == 0;
      try {
        EXPECT_EQ(last_of(op.call(with(x, is_bad ? kLength + thread : 0)).arrays[0]), 2);
        EXPECT_FALSE(is_bad);
      } catch (const Error& error) {
        EXPECT_TRUE(error.cause().starts_with("index " + std::to_string(kLength + thread)));
      }
    }
  });
}

TEST(ManyThreads, OneIsInterruptedAndTheOthersGoOn) {
  const Operator op = parsed("return sum(x[0] * (i % 2) for i in range(n))");
  const Array x = ones(9);
  op.call(with(x, 1000));
  StopFlag stop = false;
  together([&](int thread) {
    if (thread == 0) {
      const Interruptible watching(stop);
      EXPECT_THROW(op.call(with(x, std::int64_t{1} << 50)), Interrupted);
      return;
    }
    for (int round = 0; round < 20; ++round) {
      ASSERT_EQ(last_of(op.call(with(x, 1000000)).arrays[0]), 500000);
      if (round == 10) stop = true;
    }
  });
}

}  // namespace
}  // namespace opwright
