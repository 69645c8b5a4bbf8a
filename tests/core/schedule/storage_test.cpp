#include "cpu/schedule/storage.h"

#include <gtest/gtest.h>

#include "cpu/schedule/choose.h"
#include "ir/verifier.h"

namespace opwright {
namespace {

/// Programs over square matrices, and what the scheduler decides about their memory.
class StorageOf : public testing::Test {
 protected:
  TensorId input(const char* name, DType dtype = DType::Float32) {
    return program.inputs.emplace_back(program.declare(name, dtype, {n, n}));
  }

  TensorId doubled(TensorId x) {
    const Expr element = program.load(x, {i, j});
    return program.define("doubled", DType::Float32, {n, n}, {i, j}, element + element, {});
  }

  /// `result[i, j] = start[i, j]`, and then `result[ids[i, j], j] += 1`.
  TensorId counted_onto(TensorId start, TensorId ids) {
    const TensorId result = program.declare("counted", DType::Float32, {n, n});
    const Exprs axes = axis_variables(2);
    program.stages.emplace_back(
        Compute{result,
                axes,
                program.load(start, axes),
                Combine::Add,
                {{i, 0, n}, {j, 0, n}},
                {{{program.load(ids, {i, j}), j}, number(DType::Float32, 1)}}});
    return result;
  }

  /// Of the rows of `keys`.
  TensorId sorted(TensorId keys) {
    const TensorId result = program.declare("order", DType::Int64, {n, n});
    program.stages.emplace_back(Sort{result, keys});
    return result;
  }

  Schedule schedule_for(std::vector<TensorId> results) {
    program.results = std::move(results);
    verify(program);
    return choose_schedule(program, {});
  }

  Expr n = variable("n");
  Expr i = variable("i");
  Expr j = variable("j");
  Program program{.symbols = {{n}}, .assumptions = {lt(0, n)}};
};

TEST_F(StorageOf, AChainOfScattersIsUpdatedInPlace) {
  const TensorId ids = input("ids", DType::Int64);
  const TensorId start = doubled(input("x"));
  const TensorId first = counted_onto(start, ids);
  const TensorId second = counted_onto(first, ids);
  const Schedule schedule = schedule_for({second});
  EXPECT_EQ(schedule.storage.in_place,
            (std::map<TensorId, TensorId>{{start, first}, {first, second}}));
  EXPECT_EQ(schedule.storage.home_of(start), second);
  EXPECT_TRUE(
      temporaries_of(with_storage(program, schedule.storage), schedule.storage, schedule.steps)
          .empty());
}

TEST_F(StorageOf, WhatIsStillNeededIsNotUpdatedInPlace) {
  const TensorId ids = input("ids", DType::Int64);
  const TensorId x = input("x");
  const TensorId start = doubled(x);
  const Schedule schedule =
      schedule_for({counted_onto(x, ids), counted_onto(start, ids), doubled(start)});
  EXPECT_TRUE(schedule.storage.in_place.empty());
}

TEST_F(StorageOf, AnInputInTheWrongLayoutGetsOneCopy) {
  const TensorId x = input("x");
  program.tensors[x].layout = {1, 0};
  const Schedule schedule = schedule_for({sorted(x), sorted(x)});
  ASSERT_EQ(schedule.storage.copies.size(), 1);
  const auto& [id, copy] = *schedule.storage.copies.begin();
  EXPECT_EQ(copy.original, x);
  EXPECT_EQ(tensors_written(schedule.steps.front()), std::vector{id});
  EXPECT_EQ(std::get<Sort>(schedule.steps.back()).keys, id);

  const Program stored = with_storage(program, schedule.storage);
  EXPECT_EQ(stored.tensors[x].layout, (Layout{1, 0}));
  EXPECT_EQ(stored.tensors.at(id).layout, (Layout{0, 1}));
  EXPECT_EQ(stored.tensors.at(id).shape, program.tensors[x].shape);
}

TEST_F(StorageOf, ATemporaryIsLaidOutForItsReader) {
  const TensorId inner = doubled(input("x"));
  const Schedule schedule = schedule_for(
      {program.define("y", DType::Float32, {n, n}, {i, j}, program.load(inner, {j, i}), {})});
  EXPECT_TRUE(schedule.storage.copies.empty());
  EXPECT_EQ(with_storage(program, schedule.storage).tensors[inner].layout, (Layout{1, 0}));
  EXPECT_EQ(program.tensors[inner].layout, (Layout{0, 1}));
}

TEST_F(StorageOf, AMatrixProductHasThreeTiles) {
  const TensorId a = input("a");
  const TensorId b = input("b");
  const TensorId y = program.declare("y", DType::Float32, {n, n});
  const Expr k = variable("k");
  program.stages.emplace_back(
      Compute{y,
              axis_variables(2),
              number(DType::Float32, 0),
              Combine::Add,
              {{i, 0, n}, {j, 0, n}, {k, 0, n}},
              {{{i, j}, program.load(a, {i, k}) * program.load(b, {k, j})}}});
  const Schedule schedule = schedule_for({y});
  ASSERT_EQ(schedule.steps.size(), 1);
  const auto& product = std::get<TiledProduct>(schedule.steps[0]);
  EXPECT_TRUE(product.left.reads_in_place && product.right.reads_in_place &&
              product.accumulates_in_place);
  EXPECT_EQ(schedule.storage.tiles.size(), 3);
  EXPECT_TRUE(schedule.storage.tiles.contains(product.sums));
  EXPECT_EQ(with_storage(program, schedule.storage).tensors.size(), program.tensors.size() + 3);
}

}  // namespace
}  // namespace opwright
