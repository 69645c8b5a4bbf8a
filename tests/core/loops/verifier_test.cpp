#include "cpu/loops/verifier.h"

#include <gtest/gtest.h>

#include "kernels.h"

namespace opwright::loops {
namespace {

class LoopVerifier : public testing::Test, public SmallKernels {
 protected:
  /// Empty if the kernel is well formed.
  std::string fault_of(Block body) const {
    try {
      verify(kernel_of(std::move(body)));
      return "";
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::Internal);
      return error.what();
    }
  }

  void expect_fault(const char* fault, Block body) const {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, fault, fault_of(std::move(body)));
  }

  static Parallel tasks(Block body) {
    return {variable("status"), variable("task"), 2, variable("scratch"), 0, std::move(body)};
  }

  Declare declare{total, Combine::Add};
};

TEST_F(LoopVerifier, AcceptsCopiesOfALoopAndAnAccumulatorThatIsEmptied) {
  const For sum{i, 0, n, 1, {Accumulate{total, x_at(i), boolean(true)}}};
  EXPECT_EQ(fault_of({tasks({declare, sum, declare, sum, Fetch{value, total}, store(0, value)})}),
            "");
}

TEST_F(LoopVerifier, KeepsVariablesToTheirScopes) {
  expect_fault("not bound", {store(i, x_at(0))});
  expect_fault("not bound", {For{i, 0, n}, store(i, x_at(0))});
  expect_fault("not bound", {For{i, 0, i + 1}});
  expect_fault("not bound", {If{lt(0, n), {Let{i, n}}, {store(i, x_at(0))}}});
  expect_fault("bound twice", {For{i, 0, n, 1, {For{i, 0, n}}}});
  expect_fault("no variable", {Let{n + 1, n}});
}

TEST_F(LoopVerifier, KeepsAccumulatorsApartFromValues) {
  expect_fault("without a fetch", {declare, store(0, total)});
  expect_fault("no accumulator", {Let{total, x_at(0)}, Fetch{value, total}});
  expect_fault("not bound", {Accumulate{total, x_at(0), boolean(true)}});
  expect_fault("changes its width", {declare, Declare{total, Combine::Add, 4}});
  expect_fault("captures", {declare, tasks({Fetch{value, total}})});
}

TEST_F(LoopVerifier, ChecksTypes) {
  expect_fault("wrong type", {store(0, n)});
  expect_fault("wrong type", {If{n}});
  expect_fault("right type", {Let{i, x_at(0)}});
  expect_fault("no float32 sum", {Spill{store(0, x_at(0)), x}});
  expect_fault("lacks an operand", {Return{}});
  expect_fault("does not advance", {For{i, 0, n, 0}});
  expect_fault("not lowered", {store(0, load(0, DType::Float32, {n}))});
}

TEST_F(LoopVerifier, ChecksWidths) {
  const Lanes four{lane, 4};
  EXPECT_EQ(fault_of({four, store(lane, x_at(lane), 4), store(lane, x_at(0), 4)}), "");
  expect_fault("wrong width", {four, store(lane, x_at(lane), 8)});
  expect_fault("wrong width", {four, Let{j, lane + 1}, For{i, 0, j}});
  expect_fault("wrong width", {four, If{lt(lane, n)}});
  expect_fault("two widths", {four, Lanes{j, 8}, store(lane + j, x_at(0), 8)});
  expect_fault("power of two", {Lanes{lane, 3}});
  expect_fault("captures", {four, tasks({store(lane, x_at(0), 4)})});
  expect_fault("not square", {four, Transpose{{value}, Exprs(4, x_at(lane))}});

  const Declare wide{total, Combine::Add, 4};
  EXPECT_EQ(fault_of({wide, Fetch{value, total, true}, store(0, value)}), "");
  expect_fault("wrong width", {wide, Fetch{value, total}, store(0, value)});
}

}  // namespace
}  // namespace opwright::loops
