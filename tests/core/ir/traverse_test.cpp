#include "ir/traverse.h"

#include <gtest/gtest.h>

#include "evaluation.h"
#include "random_indices.h"

namespace opwright {
namespace {

// Reductions bind the very variables that are replaced, and that the replacements use.
TEST(Substitution, IsSimultaneousAndCapturesNothing) {
  const Exprs variables = {variable("i"), variable("j"), variable("k")};
  for (int seed = 0; seed < 3000; ++seed) {
    RandomIndices random{.dice = Dice(seed), .leaves = variables, .binders = variables};
    const Expr e = make(Op::Add, {random.integer(2), random.reduction(2)});
    Assignment at;
    for (const Expr& v : variables) at = at.with(v, random.dice.between(-3, 5));
    Assignment replaced = at;
    Substitution substitution;
    for (const Expr& v : variables) {
      if (random.dice.one_in(3)) continue;
      const Expr replacement = random.integer(1);
      substitution.add(v, replacement);
      replaced = replaced.with(v, integer_of(replacement, at));
    }
    ASSERT_EQ(integer_of(substitution(e), at), integer_of(e, replaced))
        << to_string(e) << " became " << to_string(substitution(e));
  }
}

TEST(Substitution, ReplacesALargerExpressionOnlyWhereItsVariablesAreFree) {
  const Expr i = variable("i");
  const Expr q = variable("q");
  const Expr shadowed = reduce(Reduction::Sum, i, 0, 4, boolean(true), i / 2);
  EXPECT_TRUE(substitute(i / 2 + shadowed, i / 2, q) == q + shadowed);
}

TEST(Traversal, VisitsASharedNodeOnce) {
  const Expr i = variable("i");
  Expr tower = i;
  for (int level = 0; level < 100; ++level) tower = tower * tower;
  const Exprs nodes = nodes_of(tower);
  ASSERT_EQ(nodes.size(), 101);
  EXPECT_TRUE(nodes.front() == i && nodes.back() == tower);
  EXPECT_EQ(as_integer(substitute(tower, i, -1)), 1);

  int visits = 0;
  Rewriter counting([&](const Expr& e) {
    ++visits;
    return e;
  });
  counting(tower);
  EXPECT_EQ(visits, 101);
}

}  // namespace
}  // namespace opwright
