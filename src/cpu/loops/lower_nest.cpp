#include "cpu/loops/lower_nest.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "cpu/loops/flatten.h"
#include "cpu/loops/guards.h"
#include "cpu/loops/prefetch.h"
#include "cpu/loops/spills.h"
#include "cpu/schedule/costs.h"
#include "cpu/schedule/layouts.h"
#include "ir/traverse.h"

namespace opwright::loops {
namespace {

bool has_product(const Expr& value) {
  const auto is_arithmetic = [](const Expr& e) { return is_float(e->type) && e->op != Op::Read; };
  return std::ranges::any_of(nodes_of(value, is_arithmetic),
                             [](const Expr& e) { return e->op == Op::Mul || e->op == Op::Scale; });
}

/// How the terms of one write reach memory.
struct Route {
  /// How many loops enclose its store. With more loops in the nest, it has an accumulator.
  std::size_t level = 0;
  Expr total;
  /// Whether the vector loop runs within the accumulator's life, so that its lanes must be reduced.
  bool reduces_lanes = false;
  /// A float32 accumulator for a block of terms, which then joins the float64 `total`.
  Expr block;
  /// If the block is summed across lanes, a bound on how many terms each lane has had so far.
  Expr terms;
  /// If the write may spill, the variables that tell apart its stores to one element.
  Exprs counters;
};

class NestLowering {
 public:
  NestLowering(const VectorNest& plan, const Memory& memory, const Box& box, const Target& target)
      : plan_(plan), memory_(memory), target_(target) {
    const Facts facts = memory.facts().within(plan.nest.loops);
    nest_ = lower_accesses(plan.nest, memory, facts);
    const Loops whole = nest_.loops;
    for (Loop& loop : nest_.loops) loop = within(box, loop);
    if (plan.axis) nest_ = split_runs(memory.facts(), std::move(nest_), plan.axis);
    // A row may be a single vector, and cost less than a division.
    if (whole.size() > 1 && whole.back().variable == plan.axis && !plan.jammed && plan.is_cheap)
      nest_ = split_runs(memory.facts(), std::move(nest_), whole[whole.size() - 2].variable);
    find_block_level();
    window_level_ = std::max(long_level_, plan.axis ? level_of(plan.axis) : 0);
    // An element that has a `start` is stored even if no term counts.
    std::size_t floor = 0;
    for (const Write& write : nest_.writes) {
      const Write& source = plan.nest.writes[routes_.size()];
      routes_.push_back(route_of(write));
      if (memory[write.tensor].spills)
        routes_.back().counters = counters_of(source, routes_.back());
      if (write.start) floor = std::max(floor, routes_.back().level + 1);
    }
    tests_ = hoist_guards(nest_, plan, facts, floor);
    if (std::ranges::all_of(tests_, is_true)) flatten_rows(nest_, whole, plan);
  }

  Block run() {
    if (!plan_.splits_interior) return at_level(0);
    Loops window = plan_.nest.loops;
    std::erase_if(window,
                  [&](const Loop& loop) { return level_of(loop.variable) <= window_level_; });
    return {SplitInterior{window, at_level(0)}};
  }

 private:
  std::size_t level_of(const Expr& e) const { return level_in(nest_.loops, e); }

  /// The most iterations of a loop, or 0 if they depend on sizes.
  std::int64_t fixed_extent(const Loop& loop) const {
    const auto original = std::ranges::find(plan_.nest.loops, loop.variable, &Loop::variable);
    return original == plan_.nest.loops.end() ? 0 : constant_extent(*original).value_or(0);
  }

  /// Finds the innermost loop that a block of terms does not span whole.
  void find_block_level() {
    std::int64_t terms = 1;
    for (long_level_ = nest_.loops.size(); long_level_ > 0; --long_level_) {
      const std::int64_t extent = fixed_extent(nest_.loops[long_level_ - 1]);
      if (extent <= 0 || extent > costs::kShortSum / terms) break;
      terms *= extent;
    }
    block_steps_ = std::max<std::int64_t>(costs::kSumBlock / terms, 1);
  }

  Route route_of(const Write& write) const {
    Route route{std::max(level_of(write.index[0]), level_of(write.index[1]))};
    if (write.combine == Combine::Assign) route.level = nest_.loops.size();
    if (route.level == nest_.loops.size()) return route;
    const std::size_t vector_level = plan_.axis ? level_of(plan_.axis) : 0;
    route.reduces_lanes = vector_level > route.level;
    const DType type = write.value->type;
    const bool is_long_sum =
        write.combine == Combine::Add && type == DType::Float32 && long_level_ > route.level;
    route.total = variable("total", is_long_sum ? DType::Float64 : type);
    // Other terms cost little more to add in float64 at once, but products would lose their FMA.
    if (!is_long_sum || !has_product(write.value)) return route;
    if (vector_level < long_level_) {
      route.block = variable("block", type);
    } else if (vector_level == nest_.loops.size()) {
      route.block = variable("block", type);
      route.terms = variable("terms");
    }
    return route;
  }

  Exprs counters_of(const Write& source, const Route& route) const {
    const Loops& loops = plan_.nest.loops;
    Exprs fixed =
        determined_variables(Facts(memory_.program()).within(loops), loops, {&source.index, 1});
    // Lanes that are evenly spaced write different elements, so they may all spill at once.
    const auto spaces_lanes = [&](const Expr& index) {
      return constant_slope(index, plan_.axis) != 0;
    };
    if (plan_.axis && std::ranges::any_of(source.index, spaces_lanes)) fixed.push_back(plan_.axis);
    Exprs counters = variables_of(nest_.loops);
    counters.resize(route.level);
    return without(counters, fixed);
  }

  /// The store of a write, and any spill.
  Block stores(std::size_t i, const Expr& value, const Expr& guard) const {
    const Write& write = nest_.writes[i];
    const Store plain = store(write, value, guard);
    if (const auto spill = spill_after(plain, memory_[write.tensor], routes_[i].counters))
      return {plain, *spill};
    return {plain};
  }

  static Accumulate accumulate(const Write& write, const Route& route) {
    const Expr& name = route.block ? route.block : route.total;
    const Expr& term = write.value;
    if (write.combine == Combine::Add && term->op == Op::Mul && is_float(term->type))
      return {.name = name, .value = term[0], .guard = write.guard, .factor = term[1]};
    return {name, term, write.guard};
  }

  Store store(const Write& write, const Expr& value, const Expr& guard) const {
    const DType dtype = memory_.program().tensors[write.tensor].dtype;
    const Expr& base = memory_[write.tensor].base;
    if (!write.start)
      return {dtype, base, write.index[0], cast(widened(dtype), value), guard, write.combine};
    const Expr start = cast(value->type, write.start);
    const Expr element = select(guard, combined(write.combine, start, value), start);
    return {dtype,          base,           write.index[0], cast(widened(dtype), element),
            write.index[1], Combine::Assign};
  }

  Block innermost() const {
    Block block = prefetch_rows(plan_, memory_);
    for (std::size_t i = 0; i < routes_.size(); ++i) {
      const Write& write = nest_.writes[i];
      const Route& route = routes_[i];
      if (route.total) {
        block.emplace_back(accumulate(write, route));
      } else {
        append(block, stores(i, write.value, write.guard));
      }
    }
    // Spills come last, so that their branches do not stand between the stores.
    std::ranges::stable_partition(block, [](const Statement& statement) {
      return !std::holds_alternative<Spill>(statement);
    });
    return block;
  }

  static Block join_block(const Route& route) {
    const Expr sum = variable("block_sum", route.block->type);
    return {Fetch{sum, route.block, static_cast<bool>(route.terms)},
            Accumulate{route.total, sum, boolean(true)}};
  }

  Block empty_block(const Route& route) const {
    return {Declare{route.block, Combine::Add, plan_.lanes * plan_.unroll},
            Declare{route.terms, Combine::Add}};
  }

  /// A block that is summed across lanes may span many short rows, or a strip of a long one.
  Block vector_loop(For loop) const {
    loop.directive = Vectorised{plan_.lanes, plan_.unroll, target_.has_cheap_masks};
    const auto counts = [](const Route& route) { return static_cast<bool>(route.terms); };
    if (std::ranges::none_of(routes_, counts)) return {std::move(loop)};
    const int width = plan_.lanes * plan_.unroll;
    For strips{variable("strip"), loop.begin, loop.end, costs::kSumBlock * width};
    const Expr length = minimum(loop.end - strips.variable, strips.step);
    loop.begin = strips.variable;
    loop.end = strips.variable + length;
    strips.body.emplace_back(std::move(loop));

    for (const Route& route : routes_) {
      if (!route.terms) continue;
      const Expr terms = variable("terms");
      Block joining = join_block(route);
      append(joining, empty_block(route));
      append(strips.body,
             {Accumulate{route.terms, length / width + plan_.unroll, boolean(true)},
              Fetch{terms, route.terms}, If{le(costs::kSumBlock, terms), std::move(joining)}});
    }
    return {std::move(strips)};
  }

  /// The loop that `level` loops enclose, in blocks if some sum needs them.
  Block loop_at(std::size_t level) {
    const Loop& loop = nest_.loops[level];
    For plain{loop.variable, loop.begin, loop.end, 1, at_level(level + 1)};
    if (loop.variable == plan_.axis) return vector_loop(std::move(plain));
    const std::int64_t count = as_integer(loop.extent()).value_or(0);
    if (loop.variable == plan_.jammed) {
      plain.directive = Jammed{plan_.jam, plan_.transposes_reads};
    } else if (level + 1 == nest_.loops.size() && count > 0 &&
               count <= costs::kLongestUnrolledLoop && plan_.is_cheap) {
      plain.directive = Unrolled{};
    }
    const auto is_blocked = [](const Route& route) { return route.block && !route.terms; };
    if (!std::holds_alternative<Serial>(plain.directive) || level + 1 != long_level_ ||
        std::ranges::none_of(routes_, is_blocked))
      return {std::move(plain)};

    For blocks{variable("block_start"), loop.begin, loop.end, block_steps_};
    plain.begin = blocks.variable;
    plain.end = blocks.variable + minimum(loop.end - blocks.variable, block_steps_);
    blocks.body = {std::move(plain)};
    for (const Route& route : routes_) {
      if (!is_blocked(route)) continue;
      blocks.body.insert(blocks.body.begin(), Declare{route.block, Combine::Add});
      append(blocks.body, join_block(route));
    }
    return {std::move(blocks)};
  }

  /// All that `level` loops enclose.
  Block at_level(std::size_t level) {
    Block block =
        level == window_level_
            ? prefetch_streams(plan_, memory_, {nest_.loops.begin() + level, nest_.loops.end()})
            : Block{};
    append(block, level == nest_.loops.size() ? innermost() : loop_at(level));
    for (std::size_t i = 0; i < routes_.size(); ++i) {
      const Write& write = nest_.writes[i];
      const Route& route = routes_[i];
      if (!route.total || route.level != level) continue;
      const Expr value = variable("value", route.total->type);
      Block start = route.terms ? empty_block(route) : Block{};
      start.emplace_back(Declare{route.total, write.combine,
                                 route.reduces_lanes && !route.terms ? plan_.lanes : 1});
      block.insert(block.begin(), start.begin(), start.end());
      if (route.terms) append(block, join_block(route));
      block.emplace_back(Fetch{value, route.total, route.reduces_lanes});
      append(block, stores(i, value, write.start ? boolean(true) : write.index[1]));
    }
    return when(tests_[level], std::move(block));
  }

  const VectorNest& plan_;
  const Memory& memory_;
  const Target& target_;
  /// As `lower_accesses` gives it.
  Nest nest_;

  std::vector<Route> routes_;
  /// For each level, what is tested there.
  Exprs tests_;
  std::size_t long_level_ = 0;
  /// How many loops enclose the short ones within the vector loop.
  std::size_t window_level_ = 0;
  std::int64_t block_steps_ = 1;
};

}  // namespace

Block lower_nest(const VectorNest& plan, Memory memory, const Box& box, const Target& target) {
  Block block;
  memory.synchronise(block, expressions_of(plan.nest));
  append(block, NestLowering(plan, memory, box, target).run());
  return block;
}

}  // namespace opwright::loops
