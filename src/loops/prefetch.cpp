#include "loops/prefetch.h"

#include <algorithm>

#include "analysis/access.h"
#include "ir/traverse.h"
#include "schedule/costs.h"
#include "schedule/layouts.h"

namespace opwright::loops {

Block prefetches_for(const VectorNest& plan, const Memory& memory) {
  if (!plan.axis) return {};
  const Program& program = memory.program();
  const Nest& nest = plan.nest;
  Exprs accesses = loads_in(expressions_of(nest));
  for (const Write& write : nest.writes)
    accesses.push_back(program.load(write.tensor, write.index));

  Block block;
  for (const Expr& access : accesses) {
    const Tensor& tensor = program.tensors[access->tensor];
    const auto row =
        std::ranges::find(access->args, Op::Load, [](const Expr& index) { return index->op; });
    if (row == access->args.end() || stride_along(tensor, access->args, plan.axis) != 1) continue;
    const Loops loops = loops_used(nest.loops, *row);
    // An access within a reduction has a variable that is not bound out here.
    const auto is_inner = [&](const Expr& e) { return e->op == Op::Reduce && uses(access, e[0]); };
    // Beyond a chunk there is no memory, though the tensor goes on.
    const auto is_chunk = [&](TensorId read) {
      return std::ranges::any_of(memory[read].origin, [](const Expr& e) { return e != 0; });
    };
    if (loops.empty() || std::ranges::any_of(tensors_read({*row}), is_chunk) ||
        std::ranges::any_of(nodes_of(expressions_of(nest)), is_inner))
      continue;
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
