#include "cpu/loops/lower_chunks.h"

#include "cpu/loops/grid.h"
#include "cpu/loops/partials.h"
#include "cpu/loops/spills.h"
#include "cpu/schedule/chunking.h"
#include "cpu/schedule/layouts.h"

namespace opwright::loops {
namespace {

/// The part of a whole tensor that is in `box`, which is one run of its memory.
Buffer run_within(Block& block, const Memory& memory, TensorId tensor,
                  const Chunked::Produced& produced, const Box& box) {
  Buffer buffer = memory[tensor];
  Expr offset = 0;
  buffer.elements = buffer.strides[produced.own_axes().back()];
  for (std::size_t i = 0; i < produced.axes.size(); ++i) {
    const int axis = produced.axes[i];
    if (axis == Chunked::kSummed) continue;
    buffer.origin[axis] = box[i].begin;
    offset = offset + box[i].begin * buffer.strides[axis];
    buffer.elements = buffer.elements * box[i].extent();
  }
  buffer.base =
      let(block, "run", buffer.base + offset * bytes_of(memory.program().tensors[tensor].dtype));
  return buffer;
}

/// Every size here follows from the tensors' sizes alone, since sums are cut by them.
class ChunkLowering {
 public:
  ChunkLowering(const Chunked& chunked, const Storage& storage, const Context& context)
      : chunked_(chunked), storage_(storage), outer_(context), program_(context.memory.program()) {
    for (const Expr& extent : chunked.extents)
      rows_.push_back({variable("row"), 0, context.memory.lower(extent)});
    for (Step step : chunked.steps) {
      for (const Nest* nest : writing_nests(step)) {
        for (const Write& write : nest->writes) {
          const Chunked::Produced& produced = chunked.produced.at(write.tensor);
          if (produced.own_axes() != produced.axes) sums_.emplace(write.tensor, write);
        }
      }
    }
  }

  Block run(LowerStep lower_step) {
    const costs::Grains& grains = outer_.target.grains;
    side_ = side_for(real(grains.own_chunk_bytes));
    Grid runs(block_);
    cut_runs(runs);
    if (!sums_.empty()) {
      // A product goes over all its sums in each chunk, which a larger one pays for better.
      Expr bytes = real(0);
      for (const Step& step : chunked_.steps) {
        const TensorId tensor = tensors_written(step).front();
        if (std::holds_alternative<TiledProduct>(step) && sums_.contains(tensor))
          bytes = bytes + outer_.memory.bytes_for(tensor);
      }
      const Expr shared = maximum(real(grains.chunk_bytes), real(costs::kChunkOverSums) * bytes);
      side_ = side_for(
          select(lt(runs.count(), costs::kFewSlices), shared, real(grains.own_chunk_bytes)));
    }
    Grid tasks(block_);
    tasks.cut_into({variable("run"), 0, runs.count()}, task_count(runs.count()), 1);
    Parallel parallel{variable("status"), variable("task"), tasks.count(), variable("scratch")};
    parallel.name = "chunks";
    const Loop own = tasks.box(parallel.body, parallel.task)[0];
    For each_run{own.variable, own.begin, own.end};
    Context context = outer_;
    context.peers = runs.count();
    context.box = runs.box(each_run.body, own.variable);
    const std::vector<Partials> partials = privatise(each_run.body, context);

    Grid chunks(each_run.body);
    for (std::size_t i = 0; i < rows_.size() && !sums_.empty(); ++i)
      chunks.cut(context.box[i], side_.sizes[i]);
    For each_chunk{variable("chunk"), 0, chunks.count()};
    Block& body = sums_.empty() ? each_run.body : each_chunk.body;
    if (!sums_.empty()) context.box = chunks.box(body, each_chunk.variable);
    const Expr spills = share_spills(each_chunk.variable, context);
    parallel.scratch_bytes = place_chunks(body, parallel.scratch, context);
    for (std::size_t i = 0; i < chunked_.steps.size(); ++i) {
      for (std::size_t axis = 0; axis < rows_.size(); ++axis)
        context.box[axis].variable = chunked_.variables[i][axis];
      append_step(body, lower_step(chunked_.steps[i], storage_, context), chunked_.steps.size());
    }
    if (!sums_.empty()) each_run.body.emplace_back(std::move(each_chunk));
    parallel.body.emplace_back(std::move(each_run));
    run_tasks(block_, std::move(parallel));
    if (spills) settle_spills(block_, outer_, spills);
    for (const Partials& each : partials) each.merge(block_);
    return std::move(block_);
  }

 private:
  Expr streamed_bytes(bool with_transients) const {
    Expr bytes = real(1);
    for (const TensorId tensor : chunked_.streamed) {
      const auto produced = chunked_.produced.find(tensor);
      if (with_transients || produced == chunked_.produced.end() || !produced->second.is_transient)
        bytes = bytes + outer_.memory.bytes_for(tensor);
    }
    return bytes;
  }

  Side side_for(const Expr& budget) {
    Expr rows = real(1);
    for (const Loop& loop : rows_) rows = rows * real(maximum(loop.end, 1));
    const Expr wanted =
        let(block_, "rows",
            clamp(times(budget * rows, streamed_bytes(true)), chunked_.fewest_rows, INT32_MAX));
    // Whole vectors and whole jams, where that changes the size little.
    const Expr granule = select(le(32, wanted), 16, select(le(8, wanted), 4, 1));
    return side_of(block_, rows_, wanted, granule);
  }

  bool is_summed(TensorId tensor, std::size_t axis) const {
    return chunked_.produced.at(tensor).axes[axis] == Chunked::kSummed;
  }

  /// Along an axis that a sum runs across, there are only as many runs as its copies may number.
  void cut_runs(Grid& runs) {
    for (const auto& [tensor, write] : sums_) copies_[tensor] = 1;
    for (std::size_t axis = 0; axis < rows_.size(); ++axis) {
      Expr bytes = real(0);
      for (const auto& [tensor, write] : sums_) {
        if (is_summed(tensor, axis))
          bytes = bytes + outer_.memory.bytes_for(tensor) * real(copies_[tensor]);
      }
      const Loop& row = rows_[axis];
      Expr size = side_.sizes[axis];
      if (!is_constant(bytes, 0)) {
        const auto fitting = [&](const Expr& budget, std::int64_t wanted) {
          return minimum(times(budget, bytes + real(1)) + 1, wanted / maximum(runs.count(), 1));
        };
        const Expr most = let(block_, "most_parts",
                              maximum(fitting(real(costs::kPartialBytes), costs::kMostParts),
                                      fitting(streamed_bytes(false), costs::kPartsOfLastResort)));
        // Threads come in powers of two.
        Expr parts = 1;
        for (std::int64_t power = 2; power <= costs::kMostParts; power *= 2)
          parts = select(le(power, most), power, parts);
        size = let(block_, "run_size", maximum(ceil_div(ceil_div(row.end, size), parts), 1) * size);
      }
      runs.cut(row, size);
      run_sizes_.push_back(size);
      for (auto& [tensor, copies] : copies_) {
        if (is_summed(tensor, axis)) copies = let(block_, "copies", copies * runs_along(axis));
      }
    }
  }

  Expr runs_along(std::size_t axis) const {
    return maximum(ceil_div(rows_[axis].end, run_sizes_[axis]), 1);
  }

  Expr task_count(const Expr& runs) {
    const Expr threads = invoke(block_, "ow_thread_count", {});
    const Expr is_even =
        le(minimum(threads * costs::kFewestChunksPerThread, costs::kMostParts), runs) |
        eq(runs % threads, 0);
    return select(is_even, runs, 1);
  }

  /// Points each sum at the partial result of the run that `context` has.
  std::vector<Partials> privatise(Block& body, Context& context) {
    std::vector<Partials> all;
    for (const auto& [tensor, write] : sums_) {
      Expr part = 0;
      for (std::size_t axis = 0; axis < rows_.size(); ++axis) {
        if (is_summed(tensor, axis))
          part = part * runs_along(axis) + context.box[axis].begin / run_sizes_[axis];
      }
      all.emplace_back(block_, outer_, Nest{.writes = {write}}, copies_.at(tensor));
      context.memory[tensor] = all.back().memory_of(body, part)[tensor];
    }
    return all;
  }

  /// Gives the float32 sums that run across chunks one table for all. Null if there are none.
  Expr share_spills(const Expr& chunk, Context& context) {
    Expr table;
    for (const auto& [tensor, write] : sums_) {
      if (program_.tensors[tensor].dtype != DType::Float32) continue;
      if (!table) table = open_spills(block_, outer_);
      context.memory[tensor].spills = table;
      context.memory[tensor].round = chunk;
    }
    return table;
  }

  /// Scratch memory for transient tensors of one size, of which no two are alive at once.
  struct Slot {
    Expr lines;
    std::vector<TensorId> homes;
    Expr offset;
  };

  std::vector<Slot>::iterator slot_for(std::vector<Slot>& slots, TensorId home,
                                       const Expr& lines) const {
    const auto is_apart = [&](TensorId other) {
      const Lifetime& a = lifetimes_.at(home);
      const Lifetime& b = lifetimes_.at(other);
      return a.last < b.first || b.last < a.first;
    };
    auto slot =
        std::ranges::find_if(slots, [&](const Slot& each) { return contains(each.homes, home); });
    if (slot != slots.end()) return slot;
    slot = std::ranges::find_if(slots, [&](const Slot& each) {
      return each.lines == lines && std::ranges::all_of(each.homes, is_apart);
    });
    if (slot == slots.end()) slot = slots.insert(slot, {lines});
    slot->homes.push_back(home);
    return slot;
  }

  /// Points each tensor at its part of the chunk. Gives the bytes of `scratch` that this takes.
  Expr place_chunks(Block& body, const Expr& scratch, Context& context) {
    Expr scratch_bytes = real(0);
    std::vector<Slot> slots;
    for (const auto& [tensor, produced] : chunked_.produced) {
      Tensor chunk = program_.tensors[tensor];
      if (!produced.is_transient) {
        if (!produced.own_axes().empty() && leads(produced.own_axes(), chunk))
          context.memory.place(tensor,
                               run_within(body, context.memory, tensor, produced, context.box));
        continue;
      }
      chunk.shape = context.memory.lower(chunk.shape, {});
      Buffer buffer{.origin = Exprs(chunk.shape.size(), Expr(0)), .is_cached = true};
      for (std::size_t i = 0; i < produced.axes.size(); ++i) {
        chunk.shape[produced.axes[i]] = side_.sizes[i];
        buffer.origin[produced.axes[i]] = context.box[i].begin;
      }
      buffer.elements = elements_in(chunk.shape);
      const Expr lines = make(Op::Ceil, {bytes_in(chunk.dtype, chunk.shape) / real(kCacheLine)});
      auto slot = slot_for(slots, storage_.home_of(tensor), lines);
      if (!slot->offset) {
        slot->offset = cast(DType::Int64, scratch_bytes);
        // Spare lines keep tensors of one size from meeting in the same sets of the cache.
        scratch_bytes =
            let(block_, "scratch_bytes", scratch_bytes + (lines + real(3)) * real(kCacheLine));
      }
      buffer.base = let(body, chunk.name, scratch + slot->offset);
      buffer.strides = strides_of(chunk);
      context.memory.place(tensor, std::move(buffer));
    }
    return byte_count(scratch_bytes);
  }

  const Chunked& chunked_;
  const Storage& storage_;
  const Context& outer_;
  const Program& program_;
  std::map<TensorId, Lifetime> lifetimes_ = temporaries_of(program_, storage_, chunked_.steps);
  Block block_;
  Loops rows_;
  Side side_;
  Exprs run_sizes_;
  /// The tensors that are summed across chunks, each with a write to it.
  std::map<TensorId, Write> sums_;
  /// How many partial results each has, itself included.
  std::map<TensorId, Expr> copies_;
};

}  // namespace

Block lower_chunks(const Chunked& chunked, const Storage& storage, const Context& context,
                   LowerStep lower_step) {
  return ChunkLowering(chunked, storage, context).run(lower_step);
}

}  // namespace opwright::loops
