#include "ir/verifier.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

namespace opwright {
namespace {

/// Each test damages one part of this:
///
///     squares[a] = x[a] * x[a]
///     sums[i // 2] += squares[i]
class Verify : public testing::Test {
 protected:
  Verify() {
    program.symbols = {{n}};
    program.inputs = {x};
    const Expr a = variable("a");
    const Expr element = program.load(x, {a});
    squares = program.define("squares", DType::Float32, {n}, {a}, element * element, {});
    sums = program.declare("sums", DType::Float32, {n});
    program.stages.emplace_back(Compute{.result = sums,
                                        .axes = axis_variables(1),
                                        .init = number(DType::Float32, 0),
                                        .combine = Combine::Add,
                                        .loops = {{i, 0, n}},
                                        .updates = {{{i / 2}, program.load(squares, {i})}}});
    program.checks.push_back({.loops = {{i, 0, n}}, .failure = is_nan(program.load(x, {i}))});
    program.results = {sums};
  }

  Compute& stage() { return std::get<Compute>(program.stages[1]); }
  Update& update() { return stage().updates[0]; }

  void expect_fault(const char* cause) const {
    std::string message = "no fault";
    try {
      verify(program);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::Internal);
      message = error.what();
    }
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, message);
  }

  Program program;
  Expr n = variable("n");
  Expr i = variable("i");
  TensorId x = program.declare("x", DType::Float32, {n});
  TensorId squares;
  TensorId sums;
};

TEST_F(Verify, AcceptsASoundProgram) {
  EXPECT_NO_THROW(verify(program));
}

TEST_F(Verify, RefusesStagesOutOfOrder) {
  std::swap(program.stages[0], program.stages[1]);
  expect_fault("read before");
}

TEST_F(Verify, RefusesAStageThatReadsItself) {
  update().value = program.load(sums, {i});
  expect_fault("read before");
}

TEST_F(Verify, RefusesAStoreToAnInput) {
  stage().result = x;
  expect_fault("defined twice");
}

TEST_F(Verify, RefusesAnAxisVariableInAnUpdate) {
  update().index = stage().axes;
  expect_fault("not bound");
}

TEST_F(Verify, RefusesALoopBoundedByItsOwnVariable) {
  stage().loops[0].end = i;
  expect_fault("not bound");
}

TEST_F(Verify, RefusesALoopOverASymbol) {
  stage().loops.push_back({n, 0, 2});
  expect_fault("bound twice");
}

TEST_F(Verify, RefusesACheckOutsideItsLoop) {
  program.checks[0].loops.clear();
  expect_fault("not bound");
}

TEST_F(Verify, RefusesAValueOfAnotherType) {
  update().value = number(DType::Float64, 1);
  expect_fault("wrong type");
}

TEST_F(Verify, RefusesAnUpdateOfAnotherRank) {
  update().index = {i, i};
  expect_fault("rank");
}

TEST_F(Verify, RefusesALoadOfAnotherRank) {
  update().value = load(squares, DType::Float32, {i, i});
  expect_fault("does not match its tensor");
}

TEST_F(Verify, RefusesAccumulationInSixteenBits) {
  program.tensors[sums].dtype = DType::Float16;
  expect_fault("16 bits");
}

TEST_F(Verify, RefusesALoweredReadInAStage) {
  update().index = {read(DType::Int64, n, i, boolean(true))};
  expect_fault("out of its place");
}

TEST_F(Verify, RefusesASortOfAnotherRank) {
  program.stages.emplace_back(Sort{program.declare("order", DType::Int64, {n, n}), x});
  expect_fault("does not match its keys");
}

TEST_F(Verify, RefusesASortBeforeItsKeys) {
  program.stages.emplace(program.stages.begin(),
                         Sort{program.declare("order", DType::Int64, {n}), sums});
  expect_fault("read before");
}

TEST_F(Verify, RefusesACallWhoseFallbackHasAnotherDtype) {
  const TensorId result = program.declare("result", DType::Float64, {n});
  program.stages.emplace_back(Extern{std::make_shared<Callee>(), {x}, {result}, {sums}});
  expect_fault("does not match its fallbacks");
}

TEST_F(Verify, RefusesAnInputAsAResult) {
  program.results = {x};
  expect_fault("no stage of its own");
}

TEST_F(Verify, RefusesARepeatedResult) {
  program.results = {sums, sums};
  expect_fault("no stage of its own");
}

}  // namespace
}  // namespace opwright
