#include "cpu/loops/prefetch.h"

#include <algorithm>
#include <ranges>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "cpu/schedule/costs.h"
#include "cpu/schedule/layouts.h"
#include "ir/traverse.h"

namespace opwright::loops {

namespace {

/// Loads and stores alike, but for those within a reduction, whose variable is not bound outside.
Exprs outer_accesses(const Program& program, const Nest& nest) {
  Exprs accesses = accesses_of(program, nest);
  for (const Expr& reduction : reductions_in(expressions_of(nest)))
    std::erase_if(accesses, [&](const Expr& access) { return uses(access, reduction[0]); });
  return accesses;
}

/// Whether a loop comes back to the same elements soon enough that they stay in the cache.
bool is_reused(const Nest& nest, const Expr& access) {
  const auto first = std::ranges::find_if(
      nest.loops, [&](const Loop& loop) { return uses(access, loop.variable); });
  return std::any_of(nest.loops.begin(), first,
                     [](const Loop& loop) { return estimate(loop) > costs::kLongestUnrolledLoop; });
}

/// The loop along which an access is to be prefetched, or null.
Expr direction_ahead(const VectorNest& plan, const Tensor& tensor, const Expr& access) {
  const Nest& nest = plan.nest;
  const auto next = std::ranges::find(nest.loops, plan.axis, &Loop::variable) + 1;
  const bool has_rows = next != nest.loops.end() && !as_integer(next->extent()) &&
                        is_rectangular(*next, nest.loops) && uses(access, next->variable);
  const std::int64_t stride = stride_along(tensor, access->args, plan.axis).value_or(-1);
  // A column of scalars takes a new cache line with each row.
  if (stride == 0)
    return has_rows && !stride_along(tensor, access->args, next->variable) ? next->variable
                                                                           : Expr();
  if (stride < 0 || !is_dense_stride(stride)) return {};
  // A strip of columns is walked down its rows.
  return has_rows && nest.is_indexed_by(next->variable) == nest.is_indexed_by(plan.axis)
             ? next->variable
             : plan.axis;
}

/// The index at the far corner of a window.
Exprs leading_index(const Facts& facts, Exprs index, const Loops& window) {
  for (Expr& e : index) {
    for (const Loop& loop : std::views::reverse(window))
      e = substitute(e, loop.variable,
                     facts.direction(e, loop.variable) == -1 ? loop.begin : loop.end - 1);
  }
  return index;
}

}  // namespace

bool is_covered(const Block& block, const Prefetch& next, std::int64_t bytes) {
  const std::int64_t reach = bytes / bytes_of(next.dtype);
  return std::ranges::any_of(block, [&](const Statement& statement) {
    const auto* made = std::get_if<Prefetch>(&statement);
    if (made == nullptr || made->base != next.base) return false;
    const std::int64_t gap = as_integer(canonical(next.offset - made->offset)).value_or(reach);
    return -reach < gap && gap < reach;
  });
}

Block prefetch_streams(const VectorNest& plan, const Memory& memory, const Loops& window) {
  if (!plan.axis || plan.transposes_reads) return {};
  const Program& program = memory.program();
  Block block;
  for (const Expr& access : outer_accesses(program, plan.nest)) {
    const Tensor& tensor = program.tensors[access->tensor];
    const Buffer& buffer = memory[access->tensor];
    // A quotient stays on one place for a while, and is costly to find again.
    const auto is_indirect = [](const Expr& e) {
      return e->op == Op::Load || e->op == Op::FloorDiv || e->op == Op::Mod;
    };
    const Expr down = direction_ahead(plan, tensor, access);
    if (!down || buffer.is_cached || std::ranges::any_of(nodes_of(access->args), is_indirect) ||
        is_reused(plan.nest, access))
      continue;
    const Exprs index = leading_index(memory.facts(), access->args, window);
    const Expr here = memory.locate(access->tensor, index, index, plan.nest.loops).offset;
    const Expr offset = down != plan.axis
                            ? substitute(here, down, down + costs::kStreamAheadRows)
                            : here + costs::kStreamAheadBytes / bytes_of(tensor.dtype);
    const Prefetch prefetch{tensor.dtype, buffer.base, offset, true};
    if (!is_covered(block, prefetch, costs::kStreamAheadBytes)) block.emplace_back(prefetch);
  }
  return block;
}

Block prefetch_rows(const VectorNest& plan, const Memory& memory) {
  if (!plan.axis) return {};
  const Program& program = memory.program();
  const Nest& nest = plan.nest;
  Block block;
  for (const Expr& access : outer_accesses(program, nest)) {
    const Tensor& tensor = program.tensors[access->tensor];
    const auto row =
        std::ranges::find(access->args, Op::Load, [](const Expr& index) { return index->op; });
    if (row == access->args.end() || stride_along(tensor, access->args, plan.axis) != 1) continue;
    const Loops loops = loops_used(nest.loops, *row);

    // Beyond a chunk there is no memory, though the tensor goes on.
    const auto is_chunk = [&](TensorId read) {
      return std::ranges::any_of(memory[read].origin, [](const Expr& e) { return e != 0; });
    };
    if (loops.empty() || std::ranges::any_of(tensors_read({*row}), is_chunk)) continue;
    Exprs index = access->args;
    index[row - access->args.begin()] =
        substitute(*row, loops.back().variable, loops.back().variable + costs::kPrefetchDistance);
    const Place place =
        memory.locate(access->tensor, index, memory.lower(index, nest.loops), nest.loops);
    block.emplace_back(Prefetch{tensor.dtype, memory[access->tensor].base, place.offset});
  }
  return block;
}

}  // namespace opwright::loops
