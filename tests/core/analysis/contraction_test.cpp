#include "analysis/contraction.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "analysis/product.h"
#include "analysis/variables.h"
#include "ir/printer.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

class Contractions : public testing::Test {
 protected:
  /// An element of a new tensor.
  Expr at(const Exprs& index) {
    return program.load(program.declare("x", DType::Float64, Exprs(index.size(), 8)), index);
  }

  std::optional<MatrixProduct> tiled(const Expr& value, const Expr& guard = boolean(true)) {
    const Expr result = at({b, i, j});
    return match_product(program, {result->tensor,
                                   axis_variables(3),
                                   number(value->type, 0),
                                   Combine::Add,
                                   loops,
                                   {{result->args, value, guard}}});
  }

  Program program;
  Expr b = variable("b");
  Expr i = variable("i");
  Expr j = variable("j");
  Expr k = variable("k");
  Loops loops = {{b, 0, 8}, {i, 0, 8}, {j, 0, 8}, {k, 0, 8}};
};

TEST_F(Contractions, SortTheLoopsByWhatUsesThem) {
  const Expr x = at({b, i, k});
  const Expr w = at({b, k, j});
  const Expr row = at({i});
  const Expr both = at({i, j});
  const Term term = Term::of({{}, x * w * row * both, lt(k, j)}, variables_of(loops));
  const std::vector<Contraction> all = contractions_of(term, loops, {k});
  const auto found = std::ranges::find_if(all, &Contraction::has_rows_and_columns);
  ASSERT_NE(found, all.end());
  EXPECT_EQ(variables_of(found->batch), Exprs{b});
  EXPECT_EQ(variables_of(found->rows), Exprs{i});
  EXPECT_EQ(variables_of(found->columns), Exprs{j});
  EXPECT_EQ(variables_of(found->inner), Exprs{k});
  EXPECT_EQ(found->left.parts(), (Exprs{x, row}));
  EXPECT_EQ(found->right.parts(), (Exprs{w, lt(k, j)}));
  EXPECT_EQ(found->outer.parts(), Exprs{both});
}

TEST_F(Contractions, DealEachPartOnceAndKeepEachOperandFromTheOthersLoops) {
  std::size_t count = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    Term term{DType::Float64};
    for (unsigned n = 2 + (random() % 7); n > 0; --n) {
      Exprs index = variables_of(loops);
      std::erase_if(index, [&](const Expr&) { return random() % 2 == 0; });
      if (random() % 4 == 0) {
        term.conditions.push_back(is_nan(at(index)));
      } else {
        term.factors.push_back({at(index)});
      }
    }
    for (const Contraction& each : contractions_of(term, loops, {k})) {
      ++count;
      ASSERT_TRUE(std::ranges::is_permutation(
          joined({each.left.parts(), each.right.parts(), each.outer.parts()}), term.parts()));
      ASSERT_EQ(each.batch.size() + each.rows.size() + each.columns.size(), 3U);
      ASSERT_EQ(each.shared(each.inner), Exprs{k});
      ASSERT_FALSE(each.outer.uses(k));
      ASSERT_TRUE(variables_in(each.columns, each.left.parts()).empty());
      ASSERT_TRUE(variables_in(each.rows, each.right.parts()).empty());
    }
  }
  EXPECT_GT(count, 300U);
}

TEST_F(Contractions, TilesKeepTheSourcesGroupingWhereItServes) {
  const Expr x = at({b, i, k});
  const Expr w = at({k, j});
  const Expr g = at({k});
  for (const Expr& value : {x * w, (x * g) * w, x * (g * w), -(w * x)}) {
    const MatrixProduct product = tiled(value).value_or(MatrixProduct{});
    EXPECT_EQ(variables_of(product.rows), (Exprs{b, i})) << to_string(program, value);
    EXPECT_FALSE(product.regroups || product.skips_terms) << to_string(program, value);
  }
  for (const Expr& value : {x * w * g, x * w / g, x * w * at({i, j})})
    EXPECT_TRUE(tiled(value).value_or(MatrixProduct{}).regroups) << to_string(program, value);
  EXPECT_TRUE(tiled(x * w, lt(k, i)).value_or(MatrixProduct{}).skips_terms);
  EXPECT_TRUE(tiled(make(Op::Scale, {x, w})).value_or(MatrixProduct{}).skips_terms);
  EXPECT_FALSE(tiled(x * at({b, i, k, j})));
  EXPECT_FALSE(tiled(x + w));
}

TEST_F(Contractions, SharedFactorsComeOffATermWithoutANewProduct) {
  const Expr x = at({k});
  const Expr y = at({k});
  const Expr s = at({i});
  const Expr u = at({i});
  const auto around = [&](const Expr& value, bool may_regroup) {
    return Term::around(
        {{}, value}, [&](const Expr& e) { return !uses(e, k); },
        [&](const Expr&) { return may_regroup; });
  };
  EXPECT_EQ(around(s * (u * (x * y)) / u, false).product(), x * y * u * s / u);
  EXPECT_EQ(around(x * s * y, false).parts(), Exprs{x * s * y});
  EXPECT_EQ(around(x * s * y, true).parts(), (Exprs{x, s, y}));
  // The zero in `s` must cancel `y`.
  EXPECT_EQ(around(x * make(Op::Scale, {s, y}), true).factors.size(), 1U);
}

}  // namespace
}  // namespace opwright
