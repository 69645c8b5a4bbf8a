#include "analysis/runs.h"

#include <gtest/gtest.h>

#include "place.h"

namespace opwright {
namespace {

TEST(Runs, CoverTheLoopInOrderWithoutADivision) {
  constexpr int kSeeds = 2000;
  int found = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    Place place(seed, Hazard::None);
    place.conditions.clear();
    if (place.samples.empty()) continue;
    const Loop& loop = place.loops.back();
    RandomIndices& random = place.random;
    const Expr line = make(Op::Add, {loop.variable * (random.leaf() + 1), random.integer(1)});
    const Expr divisor = random.leaf() + 2;
    const std::optional<Runs> runs = Runs::of(place.facts(), line / divisor, loop);
    if (!runs) continue;
    ++found;
    const Expr e = line / divisor * 1000 + line % divisor;
    const Expr eliminated = runs->eliminate(e);
    ASSERT_TRUE(uses(eliminated, runs->quotients().variable));

    const Assignment& outer = place.samples[0];
    std::int64_t next = integer_of(loop.begin, outer);
    for (const Assignment& at : iterations({runs->quotients(), runs->run()}, outer)) {
      ASSERT_EQ(integer_of(loop.variable, at), next++) << to_string(e) << place.describe(at);
      ASSERT_EQ(integer_of(eliminated, at), integer_of(e, at))
          << to_string(e) << place.describe(at);
    }
    ASSERT_EQ(next, integer_of(loop.end, outer)) << to_string(e) << place.describe(outer);
  }
  EXPECT_GT(found, kSeeds / 20);
}

}  // namespace
}  // namespace opwright
