/// Each pass by itself: that it does its work, and that the interpreter sees no difference.

#include <gtest/gtest.h>

#include <algorithm>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/estimate.h"
#include "analysis/scan_rows.h"
#include "analysis/simplify.h"
#include "compile/pipeline.h"
#include "examples.h"
#include "ir/scan.h"
#include "ir/traverse.h"
#include "transform/absorb_copies.h"
#include "transform/bodies.h"
#include "transform/checks.h"
#include "transform/enumerate_choices.h"
#include "transform/factorise.h"
#include "transform/gather_reads.h"
#include "transform/hoist_factors.h"
#include "transform/hoist_from_scans.h"
#include "transform/inline_stages.h"
#include "transform/invert_writes.h"
#include "transform/isolate_products.h"
#include "transform/lift.h"
#include "transform/make_pointwise.h"
#include "transform/nest_sums.h"
#include "transform/privatise_sums.h"
#include "transform/share_stages.h"
#include "transform/specialise.h"
#include "transform/split_quotients.h"
#include "transform/straighten_windows.h"
#include "transform/unroll_corners.h"

namespace opwright {
namespace {

using Transform = std::function<Program(Program)>;

/// A pass's input and output, which have been held to the same results.
struct Rewrite {
  Rewrite(Sample& sample, Program input, const Transform& pass)
      : before(std::move(input)), after(pass(before)) {
    sample.expect_same(before, after);
  }
  Rewrite(Sample& sample, const Transform& pass) : Rewrite(sample, sample.specialised(), pass) {}

  /// How much a pass has raised some count.
  std::int64_t change_in(const auto& count) const { return count(after) - count(before); }

  Program before;
  Program after;
};

Sample sample_of(const char* name) {
  return Sample(examples().at(name));
}

std::int64_t stages(const Program& program) {
  return std::ssize(program.stages);
}

auto stages_where(const auto& test) {
  return
      [test](const Program& program) { return std::ranges::count_if(computes_of(program), test); };
}

auto nodes_where(const auto& test) {
  return [test](const Program& program) {
    Exprs roots;
    for (const Stage& stage : program.stages)
      std::ranges::copy(expressions_of(stage), std::back_inserter(roots));
    return std::ranges::count_if(nodes_of(roots), test);
  };
}

auto nodes(Op op) {
  return nodes_where([op](const Expr& e) { return e->op == op; });
}

const Compute& result_of(const Program& program, std::size_t position = 0) {
  return *program.compute_of(program.results[position]);
}

TEST(Specialise, MakesAWindowConstant) {
  Sample sample = sample_of("filter");
  const Rewrite rewrite(sample, sample.elaborated(),
                        [&](Program p) { return specialise(std::move(p), sample.sizes()); });
  EXPECT_EQ(constant_extent(result_of(rewrite.before).loops[1]), std::nullopt);
  EXPECT_EQ(constant_extent(result_of(rewrite.after).loops[1]), 3);
  EXPECT_EQ(constant_extent(result_of(rewrite.after).loops[0]), std::nullopt);
}

TEST(DischargeChecks, LeavesOnlyThoseOnData) {
  for (const auto& [name, left] : {std::pair("filter", 0U), {"bad_index", 1U}}) {
    Sample sample = sample_of(name);
    const Rewrite rewrite(sample, specialise(sample.elaborated(), sample.sizes()), [&](Program p) {
      return discharge_checks(std::move(p), sample.sizes());
    });
    EXPECT_FALSE(rewrite.before.checks.empty());
    EXPECT_EQ(rewrite.after.checks.size(), left);
  }
}

TEST(ScreenChecks, PutsAStageBeforeTheSearchForAFailure) {
  Sample sample = sample_of("bad_index");
  const Rewrite rewrite(sample, screen_checks);
  EXPECT_EQ(rewrite.change_in(stages), 1);
  EXPECT_EQ(tensors_read({rewrite.after.checks[0].failure}).size(), 2U);
}

const Scan& last_scan(const Program& program) {
  const auto is_scan = [](const Stage& stage) { return std::holds_alternative<Scan>(stage); };
  return std::get<Scan>(*std::find_if(program.stages.rbegin(), program.stages.rend(), is_scan));
}

std::int64_t sums_in_step(const Program& program) {
  return std::ranges::count_if(last_scan(program).body, [](const Stage& stage) {
    const auto* compute = std::get_if<Compute>(&stage);
    return compute != nullptr && compute->loops.size() == 3;
  });
}

TEST(HoistFromScans, LeavesOnlyTheProductOfTheState) {
  Sample sample = sample_of("recurrent_layer");
  const Rewrite rewrite(sample, everywhere(sample.specialised(), lift), hoist_from_scans);
  EXPECT_EQ(sums_in_step(rewrite.before), 2);
  EXPECT_EQ(sums_in_step(rewrite.after), 1);
}

TEST(SinkFromScans, TakesTheGradientOfAWeightOutOfTheSteps) {
  Sample sample = sample_of("recurrent_layer");
  const Program gradient = sample.gradient_of(prepare(sample.elaborated(), sample.sizes()));
  EXPECT_EQ(Rewrite(sample, gradient, sink_from_scans).change_in(sums_in_step), -1);
}

TEST(PrivatiseSums, MakesTheRowsIndependent) {
  Sample sample = sample_of("decay");
  const Program gradient = sample.gradient_of(prepare(sample.elaborated(), sample.sizes()));
  const Rewrite rewrite(sample, gradient, privatise_sums);
  EXPECT_TRUE(rows_of(rewrite.before, last_scan(rewrite.before)).loops.empty());
  EXPECT_EQ(rows_of(rewrite.after, last_scan(rewrite.after)).loops.size(), 1U);
}

TEST(GatherStaleReads, LetsAWholeChainBeUpdatedInPlace) {
  Sample sample = sample_of("swaps");
  const auto is_in_place = [](const Program& program) {
    const Scan& scan = last_scan(program);
    const Redirects sources = in_place_sources(program, scan);
    return std::ranges::all_of(chained_tensors(scan), [&](TensorId version) {
      return sources.contains(version) || carry_of(scan, version) != nullptr;
    });
  };
  const Rewrite rewrite(sample, gather_stale_reads);
  EXPECT_FALSE(is_in_place(rewrite.before));
  EXPECT_TRUE(is_in_place(rewrite.after));
}

TEST(StraightenWindows, GivesAClippedWindowItsFullLength) {
  Sample sample = sample_of("clipped_window");
  const Rewrite rewrite(
      sample, [&](Program p) { return straighten_windows(std::move(p), sample.sizes()); });
  EXPECT_EQ(constant_extent(result_of(rewrite.before).loops[1]), std::nullopt);
  EXPECT_EQ(constant_extent(result_of(rewrite.after).loops[1]), 5);
}

TEST(SplitGroups, TakesTheQuotientOutOfAnIndex) {
  Sample sample = sample_of("groups");
  const Rewrite rewrite(sample,
                        [&](Program p) { return split_groups(std::move(p), sample.sizes()); });
  const auto loads_by_quotient =
      nodes_where([](const Expr& e) { return e->op == Op::Load && e[0]->op == Op::FloorDiv; });
  EXPECT_EQ(rewrite.change_in(loads_by_quotient), -1);
  EXPECT_EQ(result_of(rewrite.after).loops.size(), 4U);
}

TEST(EnumerateChoices, LeavesNoIndexFromData) {
  Sample sample = sample_of("choice");
  const auto gathers =
      nodes_where([](const Expr& e) { return e->op == Op::Load && e[0]->reads_memory; });
  EXPECT_EQ(Rewrite(sample, enumerate_choices).change_in(gathers), -1);
}

TEST(UnrollCorners, WritesOutTheNeighboursOfAPlace) {
  Sample sample = sample_of("interpolation");
  const Rewrite rewrite(sample, unroll_corners);
  EXPECT_EQ(result_of(rewrite.after).loops.size(), 1U);
  EXPECT_EQ(rewrite.change_in(nodes(Op::Load)), 1);
}

TEST(NestSums, MakesTheGradientOfAChainCubic) {
  Sample sample = sample_of("chain_of_products");
  const Rewrite rewrite(sample, sample.gradient_of(sample.specialised()), nest_sums);
  EXPECT_LT(2 * sample.arithmetic_of(lift(rewrite.after)), sample.arithmetic_of(rewrite.before));
}

TEST(Lift, GivesAReductionAStage) {
  Sample sample = sample_of("normalisation");
  const Rewrite rewrite(sample, lift);
  EXPECT_EQ(rewrite.change_in(stages), 1);
  EXPECT_EQ(rewrite.change_in(nodes(Op::Reduce)), -1);
}

TEST(Lift, ComputesACostlyInvariantOnce) {
  Sample sample = sample_of("scaled_rows");
  const Rewrite rewrite(sample, lift);
  EXPECT_EQ(sample.arithmetic_of(rewrite.before), 2 * 20 * 6);
  EXPECT_EQ(sample.arithmetic_of(rewrite.after), (20 * 6) + 6);
}

TEST(MakePointwise, DropsLoopsThatVisitEachElementOnce) {
  Sample sample = sample_of("temporary");
  const auto nests = stages_where([](const Compute& stage) { return !stage.is_pointwise(); });
  EXPECT_EQ(Rewrite(sample, make_pointwise).change_in(nests), -1);
}

TEST(InlineStages, RemovesATemporaryThatIsReadOnce) {
  Sample sample = sample_of("temporary");
  const Rewrite rewrite(sample, make_pointwise(sample.specialised()), inline_stages);
  EXPECT_EQ(stages(rewrite.before), 2);
  EXPECT_EQ(stages(rewrite.after), 1);
}

TEST(InlineStages, KeepsACostlyValueThatIsReadOften) {
  Sample sample = sample_of("scaled_rows");
  EXPECT_EQ(Rewrite(sample, lift(sample.specialised()), inline_stages).change_in(stages), 0);
}

TEST(ShareStages, ComputesASumOnce) {
  Sample sample = sample_of("same_sum_twice");
  EXPECT_EQ(Rewrite(sample, share_stages).change_in(stages), -1);
}

TEST(ShareStages, DoesSoBesideAGradientRuleAndKeepsItsBoundary) {
  Sample sample = sample_of("same_sum_under_a_rule");
  const Rewrite rewrite(sample, share_stages);
  EXPECT_EQ(rewrite.change_in(stages), -1);
  sample.expect_same(sample.gradient_of(rewrite.before), sample.gradient_of(rewrite.after));
}

TEST(ShareStages, SortsOnceInEachDirection) {
  Sample sample = sample_of("same_sort_twice");
  const auto sorts = [](const Program& p) {
    return stages(p) - std::ranges::distance(computes_of(p));
  };
  const Rewrite rewrite(sample, share_stages);
  EXPECT_EQ(sorts(rewrite.before), 3);
  EXPECT_EQ(sorts(rewrite.after), 2);
}

TEST(SeparateProducts, LeavesOneProductInAStage) {
  Sample sample = sample_of("two_products");
  EXPECT_EQ(Rewrite(sample, separate_products).change_in(stages), 1);
}

TEST(Factorise, ScattersTheAdjointOfAnOperandOncePerElement) {
  Sample sample = sample_of("sampled_product");
  const Rewrite rewrite(sample, factorise);
  EXPECT_EQ(rewrite.change_in(stages), 1);
  EXPECT_EQ(result_of(sample.gradient_of(rewrite.before)).loops.size(), 3U);
  EXPECT_EQ(result_of(sample.gradient_of(rewrite.after)).loops.size(), 2U);
}

TEST(InvertWrites, TurnsAScatterByAShiftIntoAGather) {
  Sample sample = sample_of("filter");
  const Rewrite rewrite(sample, sample.gradient_of(sample.specialised()), invert_writes);
  EXPECT_FALSE(is_gather(rewrite.before, result_of(rewrite.before)));
  EXPECT_TRUE(is_gather(rewrite.after, result_of(rewrite.after)));
}

TEST(SplitScatteredProducts, MultipliesBeforeItScatters) {
  Sample sample = sample_of("strided_convolution");
  const Rewrite rewrite(sample, prune(sample.gradient_of(sample.specialised())),
                        split_scattered_products);
  EXPECT_EQ(rewrite.change_in(stages), 1);
  EXPECT_EQ(result_of(rewrite.after).updates[0].value->op, Op::Load);
}

TEST(HoistFactors, AppliesAFactorOfAnAdjointsSumOnce) {
  Sample sample = sample_of("scaled_rows");
  const Rewrite rewrite(sample, sample.gradient_of(sample.specialised()), hoist_factors);
  EXPECT_FALSE(result_of(rewrite.before, 1).is_pointwise());
  EXPECT_TRUE(result_of(rewrite.after, 1).is_pointwise());
  EXPECT_LT(sample.arithmetic_of(rewrite.after), sample.arithmetic_of(rewrite.before));
}

TEST(AbsorbCopies, WritesAProductTransposed) {
  Sample sample = sample_of("transposed_product");
  const Rewrite rewrite(sample, inline_stages(lift(sample.specialised())), absorb_copies);
  EXPECT_EQ(stages(rewrite.before), 2);
  EXPECT_EQ(stages(rewrite.after), 1);
}

}  // namespace
}  // namespace opwright
