#include <gtest/gtest.h>

#include "cpu/loops/interior.h"
#include "cpu/loops/polls.h"
#include "cpu/loops/printer.h"
#include "cpu/loops/unroll.h"
#include "cpu/loops/vectorise.h"
#include "cpu/loops/verifier.h"
#include "kernels.h"

namespace opwright::loops {
namespace {

class Listing : public testing::Test, public SmallKernels {
 protected:
  /// The text of `body`, which must be well formed, without what every kernel has around it.
  std::string text_of(Block body) const {
    const Kernel kernel = kernel_of(std::move(body));
    verify(kernel);
    const std::string text = to_string(kernel);
    const std::size_t begin = text.find('\n', text.find("words[2]"));
    return text.substr(begin, text.rfind("    return -1") - begin);
  }
};

using LoopPrinter = Listing;
using LoopPasses = Listing;

TEST_F(LoopPrinter, ShowsAWholeKernel) {
  EXPECT_EQ(to_string(kernel_of({For{i, 0, n, 1, {store(i, x_at(i + 1, inside(i + 1, n)))}}})),
            R"(def kernel(call, words):
    n = words[0]
    x = words[1]
    y = words[2]
    for i in range(n):
        y[i] = x[i + 1 if inside(i + 1, n)]
    return -1
)");
}

TEST_F(LoopPrinter, ShowsEveryKindOfStatement) {
  Store add = store(lane, value, 2);
  add.combine = Combine::Add;
  add.guard = lt(lane, n);
  const Expr status = variable("status");
  const Block task = {
      Poll{},
      Lanes{lane, 2},
      Declare{total, Combine::Add, 2},
      SplitInterior{
          {{j, 0, 3}},
          {For{j, 1, n, 2, {Accumulate{total, x_at(lane), lt(j, 3), 2, x_at(j)}}, Unrolled{}}}},
      Transpose{{value, variable("value", DType::Float32)}, {x_at(lane), x_at(n + lane)}},
      add,
      Spill{add, n},
      Prefetch{DType::Int8, x, i},
      Fetch{variable("sum", DType::Float32), total, true}};
  EXPECT_EQ(text_of({Parallel{status, i, n, variable("scratch"), 64, task, "y"},
                     If{eq(status, kSucceeded), {Invoke{j, "ow_fill", {y, n}}}, {Return{status}}}}),
            R"(
    status = parallel for i in range(n) with scratch of 64 bytes:  # y
        poll()
        lane = lanes(2)
        total = accumulator(float32 x 2)
        with split_interior(j):
            for j in range(1, n, 2):  # unroll
                if j < 3: total = fma(x[lane], x[j], total)
        value, value_2 = transpose(x[lane], x[n + lane])
        if lane < n: y[lane] += value
        if lane < n: spill(y[lane], value, n)
        prefetch(x:int8[i])
        sum = reduce_lanes(total)
    if status == -1:
        j = ow_fill(y, n)
    else:
        return status
)");
}

TEST_F(LoopPrinter, NamesWhatIsLongAndShared) {
  Expr offset = n;
  for (int doublings = 0; doublings < 40; ++doublings) offset = offset * offset + 1;
  EXPECT_LT(text_of({store(offset, x_at(offset))}).size(), 2000);

  const Expr place = maximum(n * 1000 + 1000, n * n);
  EXPECT_EQ(text_of({store(place, x_at(place))}), R"(
    %0 = max(n * 1000 + 1000, n * n)
    y[%0] = x[%0]
)");
  EXPECT_EQ(text_of({If{lt(0, place), {store(0, x_at(place * place))}}}), R"(
    if 0 < max(n * 1000 + 1000, n * n):
        %0 = max(n * 1000 + 1000, n * n)
        y[0] = x[%0 * %0]
)");
}

TEST_F(LoopPasses, UnrollingCopiesBothArmsAndWhatTheBodyBinds) {
  const If branch{lt(0, n), {store(i, value)}, {store(i, -value)}};
  EXPECT_EQ(text_of(unroll({For{i, 0, 2, 1, {Let{value, x_at(i)}, branch}, Unrolled{}}})), R"(
    value = x[0]
    if 0 < n:
        y[0] = value
    else:
        y[0] = -value
    value_2 = x[1]
    if 0 < n:
        y[1] = value_2
    else:
        y[1] = -value_2
)");
}

TEST_F(LoopPasses, UnrolledCopiesMayBranchApart) {
  const If branch{lt(0, i) & lt(i, n), {store(i, x_at(i))}};
  EXPECT_EQ(text_of(unroll({For{i, 0, 3, 1, {branch}, Unrolled{}}})), R"(
    if 1 < n:
        y[1] = x[1]
    if 2 < n:
        y[2] = x[2]
)");
}

TEST_F(LoopPasses, JammedIterationsShareTheInnerLoop) {
  const Block body = {Declare{total, Combine::Max},
                      For{j, 0, n, 1, {Accumulate{total, x_at(j + i), boolean(true)}}},
                      Fetch{value, total}, store(i, value)};
  EXPECT_EQ(text_of(unroll_and_jam({For{i, 0, 2, 1, body, Jammed{2}}})), R"(
    total = accumulator(float32)
    total_2 = accumulator(float32)
    for j in range(n):
        total max= x[j]
        total_2 max= x[j + 1]
    value = fetch(total)
    value_2 = fetch(total_2)
    y[0] = value
    y[1] = value_2
)");
}

TEST_F(LoopPasses, WhatCannotBeExpandedIsAnError) {
  const Block diverges = {If{lt(i, n), {store(i, x_at(i))}}};
  EXPECT_THROW(unroll_and_jam({For{i, 0, 4, 1, diverges, Jammed{2}}}), Error);
  EXPECT_THROW(text_of(vectorise({For{i, 0, n, 1, diverges, Vectorised{4}}})), Error);
  EXPECT_THROW(vectorise({For{i, 0, n, 1, {Return{i}}, Vectorised{4}}}), Error);
}

TEST_F(LoopPasses, TheLastVectorIsMasked) {
  const Block body = {If{lt(9, n), {store(i, x_at(i))}, {store(i, x_at(0))}}};
  EXPECT_EQ(text_of(vectorise({For{i, 0, n, 1, body, Vectorised{4, 1, true}}})), R"(
    lane = lanes(4)
    for first in range(0, n, 4):
        if 9 < n:
            if inside(lane, n - first): y[first + lane] = x[first + lane if inside(lane, n - first)]
        else:
            if inside(lane, n - first): y[first + lane] = x[0]
)");
}

TEST_F(LoopPasses, TheInteriorHasNoTests) {
  const Expr sum = x_at(i - 1, inside(i - 1, n)) + x_at(i + 1, inside(i + 1, n));
  EXPECT_EQ(text_of(split_interiors({SplitInterior{{}, {For{i, 0, n, 1, {store(i, sum)}}}}})), R"(
    for i in range(n):
        if inside(i + -1, n) & inside(i + 1, n):
            interior = x
            y[i] = interior[i - 1] + interior[i + 1]
        else:
            y[i] = x[i - 1 if inside(i - 1, n)] + x[i + 1 if inside(i + 1, n)]
)");
}

TEST_F(LoopPasses, OnlyLoopsThatMayRunLongPoll) {
  const For walk{j, 0, n, 1, {store(j, x_at(j))}};
  const For cycle{j, 0, n, 1, {store(j % 4, x_at(0))}};
  const For brief{j, 0, 9, 1, {store(0, x_at(0))}};
  EXPECT_EQ(text_of(insert_polls({For{i, 0, 2, 1, {walk}}, cycle, brief})), R"(
    for i in range(2):
        for j in range(n):
            y[j] = x[j]
        poll()
    for j in range(n):
        y[j % 4] = x[0]
        poll()
    for j in range(9):
        y[0] = x[0]
)");
}

}  // namespace
}  // namespace opwright::loops
