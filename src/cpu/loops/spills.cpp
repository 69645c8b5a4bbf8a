#include "cpu/loops/spills.h"

#include <ranges>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "cpu/schedule/costs.h"

namespace opwright::loops {
namespace {

/// Odd, with its bits well mixed: 2^64 over the golden ratio.
constexpr auto kMultiplier = static_cast<std::int64_t>(0x9E3779B97F4A7C15);
constexpr int kSampleBits = 8;
static_assert(costs::kShortSum == 1 << kSampleBits);

/// The top bits of a quadratic form, which are evenly spread along every arithmetic progression.
Expr is_sampled(const Exprs& counters) {
  Expr key = kMultiplier;
  Expr weight = kMultiplier;
  for (const Expr& counter : counters) {
    weight = weight * kMultiplier;
    key = key + counter * weight;
  }
  return eq(make(Op::ShiftRight, {key * key, 64 - kSampleBits}), 0);
}

}  // namespace

bool may_grow(const Program& program, const Nest& nest, const Write& write) {
  if (write.start || write.combine != Combine::Add || write.value->type != DType::Float32)
    return false;
  // The loops within the last that the index uses add to an accumulator.
  Loops long_loops;
  std::int64_t terms = 1;
  bool encloses = false;
  for (const Loop& loop : std::views::reverse(nest.loops)) {
    encloses |= write.is_indexed_by(loop.variable);
    if (!encloses) continue;
    const std::int64_t extent = constant_extent(loop).value_or(0);
    if (extent > 0 && extent <= costs::kShortSum / terms) {
      terms *= extent;
    } else {
      long_loops.insert(long_loops.begin(), loop);
    }
  }
  const Facts facts = Facts(program).within(nest.loops);
  return determined_variables(facts, long_loops, {&write.index, 1}).size() < long_loops.size();
}

Expr open_spills(Block& block, const Context& context) {
  Expr table = invoke(block, "ow_open_spills", {context.call});
  require_memory(block, table);
  return table;
}

void settle_spills(Block& block, const Context& context, const Expr& table) {
  propagate(block, invoke(block, "ow_settle", {context.call, table}));
}

std::optional<Spill> spill_after(Store store, const Buffer& buffer, Exprs counters) {
  if (!buffer.spills || store.combine != Combine::Add) return std::nullopt;
  if (buffer.round) counters.insert(counters.begin(), buffer.round);
  if (counters.empty()) return std::nullopt;
  store.guard = store.guard & is_sampled(counters);
  return Spill{std::move(store), buffer.spills};
}

}  // namespace opwright::loops
