#include "transform/nest_sums.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/factors.h"
#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

constexpr std::int64_t kLongestWrittenOut = 8;
/// The factors that leave a short sum must cost this much.
constexpr int kHeavyCost = 12;
/// A long inner sum must be used this many times.
constexpr double kLeastReuse = 4;

/// A short sum is written out if its terms are cheap, and its shared factors costly and different
/// in each iteration of the other loops, so that nothing else could save them.
bool is_worth_writing_out(const Loops& loops, const Loop& loop, const SharedFactors& factors) {
  const Expr shared = factors.applied_to(variable("sum", factors.rest()->type));
  return as_integer(loop.extent()).value_or(INT64_MAX) <= kLongestWrittenOut &&
         cost_of(factors.rest()) < kHeavyCost && cost_of(shared) >= kHeavyCost &&
         loops_used(loops, shared).size() + 1 == loops.size();
}

/// The stage with the sum over one loop moved inward, and how many times less work that is.
std::pair<Stage, double> nested(Stage stage, std::size_t position) {
  const Loop loop = stage.loops[position];
  const auto is_free = [&](const Expr& e) { return !uses(e, loop.variable); };
  const double iterations = likely_iterations(stage.loops);
  double gain = iterations;
  for (Update& update : stage.updates) {
    const SharedFactors factors(update.value, is_free);
    if (!factors.any() || is_free(factors.rest()) || !is_free(update.guard) ||
        !std::ranges::all_of(update.index, is_free))
      return {{}, 0};
    Expr sum =
        reduce(Reduction::Sum, loop.variable, loop.begin, loop.end, boolean(true), factors.rest());
    if (is_worth_writing_out(stage.loops, loop, factors)) {
      sum = unrolled(sum, likely_extent(loop));
      gain = std::min(gain, likely_iterations({loop}));
    } else {
      const double reuse = iterations / likely_iterations(loops_used(stage.loops, factors.rest()));
      gain = std::min(gain, reuse >= kLeastReuse ? reuse : 0);
    }
    update.value = factors.applied_to(sum);
  }
  stage.loops.erase(stage.loops.begin() + static_cast<std::ptrdiff_t>(position));
  return {std::move(stage), gain};
}

}  // namespace

Program nest_sums(Program program) {
  const Facts facts(program);
  for (Stage& stage : program.stages) {
    if (stage.combine != Combine::Add || !is_float(stage.init->type)) continue;
    const auto is_regular = [&](const Loop& loop) {
      return is_static(loop, stage.loops) && facts.proves(lt(loop.begin, loop.end));
    };
    while (!stage.is_pointwise() && std::ranges::all_of(stage.loops, is_regular)) {
      std::pair<Stage, double> best{{}, 1};
      for (std::size_t i = 0; i < stage.loops.size(); ++i) {
        if (auto candidate = nested(stage, i); candidate.second > best.second)
          best = std::move(candidate);
      }
      if (best.second == 1) break;
      stage = std::move(best.first);
    }
  }
  return program;
}

}  // namespace opwright
