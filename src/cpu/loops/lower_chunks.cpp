#include "cpu/loops/lower_chunks.h"

#include "cpu/loops/grid.h"
#include "cpu/loops/spills.h"
#include "cpu/schedule/layouts.h"

namespace opwright::loops {
namespace {

/// The size of a chunk follows from the tensors' sizes alone, since sums may be cut by it.
Side chunk_side(Block& block, const Chunked& chunked, const Context& context) {
  Loops loops;
  Expr rows = real(1);
  for (const Expr& extent : chunked.extents) {
    loops.push_back({variable("row"), 0, context.memory.lower(extent)});
    rows = rows * real(maximum(loops.back().end, 1));
  }
  Expr bytes = real(1);
  for (const TensorId tensor : chunked.streamed) bytes = bytes + context.memory.bytes_for(tensor);
  const costs::Grains& grains = context.target.grains;
  const std::int64_t budget = chunked.is_independent ? grains.own_chunk_bytes : grains.chunk_bytes;
  const Expr wanted = let(block, "rows", clamp(times(real(budget) * rows, bytes), 1, INT32_MAX));
  // Whole vectors and whole jams, where that changes the size little.
  const Expr granule = select(le(32, wanted), 16, select(le(8, wanted), 4, 1));
  return side_of(block, loops, wanted, granule);
}

Expr task_count(Block& block, const Chunked& chunked, const Expr& chunks) {
  if (!chunked.is_independent) return 1;
  const Expr threads = invoke(block, "ow_thread_count", {});
  const Expr is_even =
      le(minimum(threads * costs::kFewestChunksPerThread, costs::kMostParts), chunks) |
      eq(chunks % threads, 0);
  return select(is_even, chunks, 1);
}

/// The part of a whole tensor that is in `box`, which is one run of its memory.
Buffer run_within(Block& block, const Memory& memory, TensorId tensor, const std::vector<int>& axes,
                  const Box& box) {
  Buffer buffer = memory[tensor];
  Expr offset = 0;
  buffer.elements = buffer.strides[axes.back()];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    buffer.origin[axes[i]] = box[i].begin;
    offset = offset + box[i].begin * buffer.strides[axes[i]];
    buffer.elements = buffer.elements * box[i].extent();
  }
  buffer.base =
      let(block, "run", buffer.base + offset * bytes_of(memory.program().tensors[tensor].dtype));
  return buffer;
}

/// Gives the float32 sums that run across chunks one table for all of them. Null if there are none.
Expr share_spills(Block& block, const Chunked& chunked, const Expr& chunk, Context& context) {
  Expr table;
  for (const Step& step : chunked.steps) {
    for (const TensorId tensor : tensors_written(step)) {
      if (chunked.produced.contains(tensor) ||
          context.memory.program().tensors[tensor].dtype != DType::Float32)
        continue;
      if (!table) table = open_spills(block, context);
      context.memory[tensor].spills = table;
      context.memory[tensor].round = chunk;
    }
  }
  return table;
}

}  // namespace

Block lower_chunks(const Chunked& chunked, const Storage& storage, Context context,
                   LowerStep lower_step) {
  const Program& program = context.memory.program();
  Block block;
  const Side side = chunk_side(block, chunked, context);
  Grid chunks(block);
  chunks.cut(side);
  Grid tasks(block);
  tasks.cut_into({variable("chunk"), 0, chunks.count()}, task_count(block, chunked, chunks.count()),
                 1);
  if (chunked.is_independent) context.peers = chunks.count();

  Parallel parallel{variable("status"), variable("task"), tasks.count(), variable("scratch")};
  parallel.name = "chunks";
  const Loop own = tasks.box(parallel.body, parallel.task)[0];
  For each{own.variable, own.begin, own.end};
  context.box = chunks.box(each.body, own.variable);

  const Expr spills = share_spills(block, chunked, own.variable, context);
  Expr scratch_bytes = real(0);
  std::map<TensorId, Expr> slots;
  for (const auto& [tensor, produced] : chunked.produced) {
    Tensor chunk = program.tensors[tensor];
    if (!produced.is_transient) {
      if (leads(produced.axes, chunk))
        context.memory.place(
            tensor, run_within(each.body, context.memory, tensor, produced.axes, context.box));
      continue;
    }
    chunk.shape = context.memory.lower(chunk.shape, {});
    Buffer buffer{.origin = Exprs(chunk.shape.size(), Expr(0)),
                  .is_cached = chunked.is_independent};
    for (std::size_t i = 0; i < produced.axes.size(); ++i) {
      chunk.shape[produced.axes[i]] = side.sizes[i];
      buffer.origin[produced.axes[i]] = context.box[i].begin;
    }
    buffer.elements = elements_in(chunk.shape);
    const Expr bytes = bytes_in(chunk.dtype, chunk.shape);
    const auto [slot, is_new] =
        slots.try_emplace(storage.home_of(tensor), cast(DType::Int64, scratch_bytes));
    // A spare line keeps tensors of one size from meeting in the same sets of the cache.
    if (is_new)
      scratch_bytes = let(block, "scratch_bytes",
                          scratch_bytes + (make(Op::Ceil, {bytes / real(kCacheLine)}) + real(3)) *
                                              real(kCacheLine));
    buffer.base = let(each.body, chunk.name, parallel.scratch + slot->second);
    buffer.strides = strides_of(chunk);
    context.memory.place(tensor, std::move(buffer));
  }
  parallel.scratch_bytes = byte_count(scratch_bytes);

  for (std::size_t i = 0; i < chunked.steps.size(); ++i) {
    for (std::size_t axis = 0; axis < side.loops.size(); ++axis)
      context.box[axis].variable = chunked.variables[i][axis];
    append(each.body, lower_step(chunked.steps[i], storage, context));
  }
  parallel.body.emplace_back(std::move(each));
  run_tasks(block, std::move(parallel));
  if (spills) settle_spills(block, context, spills);
  return block;
}

}  // namespace opwright::loops
