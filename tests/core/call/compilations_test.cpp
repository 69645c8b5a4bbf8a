/// Who compiles what, when threads call an op at once. The tests hold threads inside the tracer, so
/// none depends on how fast anything is.

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <latch>
#include <thread>

#include "call/variant.h"
#include "support/interruption.h"

namespace opwright {
namespace {

/// `x * factor`, with a key for each factor. `on_trace` is told how many traces came before.
class WatchedOp {
 public:
  explicit WatchedOp(const std::function<void(int)>& on_trace)
      : op_(std::make_shared<Operator::State>(
            plain_.signature(), [this, on_trace](Header header, Specialisation& sizes) {
              on_trace(traces_++);
              return plain_.state().trace(std::move(header), sizes);
            })) {}

  int traces() const { return traces_; }

  float operator()(std::int64_t factor) const {
    const Array two = dense_array(std::make_shared<float>(2.0F), DType::Float32, {1});
    return *static_cast<const float*>(op_.call({two, Attribute{factor}}).arrays[0].data);
  }

  std::future<float> start(std::int64_t factor) const {
    return std::async(std::launch::async, std::cref(*this), factor);
  }

 private:
  Operator plain_ = parse_operators({"import opwright as ow\nfrom opwright.lang import *\n@ow.op\n"
                                     "def f(x: Tensor, *, factor):\n  return x * factor"})
                        .at(0);
  std::atomic<int> traces_ = 0;
  Operator op_;
};

/// Holds the first trace until it is let go.
struct Gate {
  std::latch entered{1};
  std::latch open{1};

  void operator()(int earlier) {
    if (earlier > 0) return;
    entered.count_down();
    open.wait();
  }
};

TEST(Compilations, AnotherKeyCompilesAndRunsWhileOneIsUnderWay) {
  Gate gate;
  const WatchedOp op(std::ref(gate));
  std::future<float> held = op.start(3);
  gate.entered.wait();
  std::future<float> other = op.start(5);
  // The limit only turns a deadlock into a failure.
  EXPECT_EQ(other.wait_for(std::chrono::minutes(2)), std::future_status::ready);
  gate.open.count_down();
  EXPECT_EQ(other.get(), 10);
  EXPECT_EQ(held.get(), 6);
}

TEST(Compilations, OneKeyIsTracedAndCompiledOnce) {
  Gate gate;
  const WatchedOp op(std::ref(gate));
  const std::int64_t before = compilation_count();
  std::vector<std::future<float>> calls(6);
  for (std::future<float>& call : calls) call = op.start(3);
  gate.entered.wait();
  gate.open.count_down();
  for (std::future<float>& call : calls) EXPECT_EQ(call.get(), 6);
  EXPECT_EQ(op.traces(), 1);
  EXPECT_EQ(compilation_count(), before + 1);
}

TEST(Compilations, ALockThatWaitsCanBeInterruptedAndOnlyItsOwnKeyWaits) {
  const int owner = 0;
  const int another_owner = 0;
  const CompileLock held(&owner, {1});
  std::jthread([&] {
    const StopFlag stop = true;
    const Interruptible watching(stop);
    EXPECT_THROW(CompileLock(&owner, {1}), Interrupted);
    EXPECT_NO_THROW(CompileLock(&owner, {2}));
    EXPECT_NO_THROW(CompileLock(&another_owner, {1}));
  }).join();
}

TEST(Compilations, AFailureIsItsOwnCallersAndTheNextTakesOver) {
  Gate gate;
  const WatchedOp op([&](int earlier) {
    gate(earlier);
    if (earlier == 0) throw Interrupted();
  });
  std::future<float> first = op.start(3);
  gate.entered.wait();
  std::future<float> second = op.start(3);
  gate.open.count_down();
  EXPECT_THROW(first.get(), Interrupted);
  EXPECT_EQ(second.get(), 6);
}

TEST(Compilations, AForkWaitsForOneThatIsUnderWay) {
  Gate gate;
  const WatchedOp op(std::ref(gate));
  std::future<float> held = op.start(3);
  gate.entered.wait();
  // A new lock has to wait from the moment that the fork does, which shows when to open the gate.
  const std::jthread opener([&] {
    const StopFlag stop = true;
    const Interruptible watching(stop);
    try {
      while (true) const CompileLock probe;
    } catch (const Interrupted&) {
      gate.open.count_down();
    }
  });
  const pid_t child = fork();
  if (child == 0) _exit(op(3) == 6 && op.traces() == 1 && op(5) == 10 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(held.get(), 6);
}

}  // namespace
}  // namespace opwright
