#include "analysis/access.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "ir/printer.h"
#include "place.h"

namespace opwright {
namespace {

constexpr int kSeeds = 4000;

using Element = std::vector<std::int64_t>;

/// A random stage whose indices are mostly digits in a mixed radix, some of them slightly wrong.
struct Scatter {
  explicit Scatter(int seed) : random{Dice(seed)} {
    Dice& dice = random.dice;
    program.symbols = {{variable("N")}, {variable("M")}};
    for (const Symbol& symbol : program.symbols) {
      random.leaves.push_back(symbol.variable);
      symbols = symbols.with(symbol.variable, dice.between(0, 4));
    }
    Exprs index(dice.between(1, 2), 0);
    Exprs shape(index.size(), 1);
    for (const char* name : {"i", "j", "k"}) {
      const Expr begin = dice.one_in(6) ? random.leaf() : 0;
      const Loop loop{variable(name), begin, random.leaf()};
      stage.loops.push_back(loop);
      if (dice.one_in(4)) random.leaves.push_back(loop.variable);
      if (dice.one_in(4)) continue;
      const std::int64_t axis = dice.between(0, std::ssize(index) - 1);
      const Expr radix = dice.one_in(4) ? random.integer(1) : loop.extent();
      const Expr digit = dice.one_in(4) ? loop.end - 1 - loop.variable : loop.variable;
      index[axis] = index[axis] * radix + digit;
      if (is_static(loop, stage.loops)) shape[axis] = shape[axis] * maximum(loop.extent(), begin);
    }
    stage.result = program.declare("y", DType::Int64, shape);
    stage.updates = {{index, 1}};
    while (dice.one_in(3)) {
      index[0] = index[0] + dice.between(-1, 2);
      stage.updates.push_back({index, 1});
    }
    stage.axes = axis_variables(shape.size());
    stage.init = 0;
    program.stages = {stage};
  }

  /// The iterations that touch each element, once for each update that does.
  std::map<Element, std::vector<Assignment>> touches() const {
    std::map<Element, std::vector<Assignment>> all;
    for (const Assignment& at : iterations(stage.loops, symbols)) {
      for (const Update& update : stage.updates) {
        Element element;
        for (const Expr& e : update.index) element.push_back(integer_of(e, at));
        all[element].push_back(at);
      }
    }
    return all;
  }

  RandomIndices random;
  Program program;
  Compute stage;
  Assignment symbols;
};

TEST(Access, IterationsThatMeetAgreeOnTheDeterminedVariables) {
  std::size_t found = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Scatter scatter(seed);
    const Facts facts = Facts(scatter.program).within(scatter.stage.loops);
    const Exprs determined = determined_variables(facts, scatter.stage);
    found += determined.size();
    for (const auto& [element, points] : scatter.touches()) {
      for (const Assignment& at : points) {
        for (const Expr& v : determined) {
          ASSERT_EQ(integer_of(v, at), integer_of(v, points[0]))
              << v->name << " in " << to_string(scatter.program);
        }
      }
    }
  }
  EXPECT_GT(found, kSeeds / 2);
}

TEST(Access, ACollisionFreeStageTouchesNoElementTwice) {
  int found = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Scatter scatter(seed);
    if (!is_collision_free(scatter.program, scatter.stage)) continue;
    ++found;
    for (const auto& [element, points] : scatter.touches()) {
      ASSERT_EQ(points.size(), 1) << to_string(scatter.program);
    }
  }
  EXPECT_GT(found, kSeeds / 50);
}

TEST(Access, AGatherNamesEveryElementOnce) {
  int found = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    Scatter scatter(seed);
    const Exprs& shape = scatter.program.tensors[0].shape;
    const auto is_size = [&](const Expr& e) {
      return !uses_any(e, variables_of(scatter.stage.loops)) && holds(le(0, e), scatter.symbols);
    };
    if (!std::ranges::all_of(shape, is_size) || !is_gather(scatter.program, scatter.stage))
      continue;
    std::erase_if(scatter.stage.loops, [&](const Loop& loop) {
      return std::ranges::none_of(scatter.stage.updates[0].index,
                                  [&](const Expr& e) { return uses(e, loop.variable); });
    });
    ++found;
    std::int64_t elements = 1;
    for (const Expr& size : shape) elements *= integer_of(size, scatter.symbols);
    ASSERT_EQ(scatter.touches().size(), elements) << to_string(scatter.program);
    for (const auto& [element, points] : scatter.touches()) {
      ASSERT_EQ(points.size(), 1) << to_string(scatter.program);
      ASSERT_TRUE(holds(inside_all(scatter.stage.updates[0].index, shape), points[0]));
    }
  }
  EXPECT_GT(found, kSeeds / 100);
}

TEST(Access, TwoLoopsThatMayBothRunBackwardsMakeNoGather) {
  const Expr n = variable("n");
  const Expr i = variable("i");
  const Expr j = variable("j");
  const auto flattens_a_square = [&](const Expr& side) {
    Program program{.symbols = {{n}}, .has_modest_arithmetic = true};
    return is_gather(program, {.result = program.declare("y", DType::Int64, {side * side}),
                               .loops = {{i, 0, side}, {j, 0, side}},
                               .updates = {{{i * side + j}, 1}}});
  };
  EXPECT_TRUE(flattens_a_square(n));
  EXPECT_FALSE(flattens_a_square(n - 3));
}

}  // namespace
}  // namespace opwright
