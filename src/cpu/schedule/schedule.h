#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "cpu/schedule/nest.h"
#include "cpu/schedule/storage.h"
#include "cpu/schedule/target.h"

namespace opwright {

/// A nest after loop interchange, with the decisions on vectors and register blocking.
struct VectorNest {
  Nest nest;
  /// The variable of the vectorised loop. Null if no loop may be.
  Expr axis;
  int lanes = 1;
  /// How many vectors an iteration takes.
  int unroll = 1;
  /// If set, this loop is unrolled and jammed by `jam`.
  Expr jammed;
  int jam = 1;
  /// Whether `jam` equals `lanes`, and reads that are adjacent along the jammed loop are made in
  /// square blocks and transposed in registers.
  bool transposes_reads = false;
  /// Whether the body is small enough for a short innermost loop to be unrolled.
  bool is_cheap = false;
  /// Whether it is small enough to have a second version, without tests of its indices.
  bool splits_interior = false;
  /// Of one iteration of the innermost loop, for one element.
  double cost = 1;
};

/// Sets every element of a tensor to a constant.
struct Fill {
  TensorId tensor;
  Expr value;
};

/// A nest, divided among tasks in up to three ways. How far each goes is decided at run time.
struct ParallelNest {
  VectorNest body;
  /// Loops whose iterations write different elements. They are cut into *slices*.
  Exprs parallel_loops;
  /// Loops of a reduction that may be privatised. They are cut into *parts*, which write to partial
  /// results that are then merged in order.
  Exprs reduction_loops;
  /// An axis of the one target, for owner-computes: every task runs the loops, and makes only the
  /// writes within its own *band* of that axis.
  std::optional<int> band_axis;
  /// It runs in each step of a scan, so it has a second version for when it is not worth tasks.
  bool is_repeated = false;
  /// It is taken to be never worth them, and has only that version.
  bool runs_in_task = false;
};

/// One operand of a matrix product, computed a tile at a time into a plain matrix.
struct PackedOperand {
  /// It writes the tile, which has an axis for each loop of the batch, of its own and of the sum.
  VectorNest pack;
  /// Whether the inner loops have unit stride, rather than the operand's own.
  bool is_inner_adjacent = true;
  /// The operand is a plain load, so the micro-kernel may read it in place, if its strides allow.
  bool reads_in_place = false;
};

/// A matrix product, by tiles. Each group of loops is flattened in the order given here.
struct TiledProduct {
  Loops batch;
  Loops rows;
  Loops columns;
  Loops inner;
  PackedOperand left;
  PackedOperand right;
  /// The tile of sums, with an axis for each loop but the inner ones.
  TensorId sums = -1;
  /// Multiplies the sums, in place, by the factors that no inner loop changes.
  std::optional<VectorNest> scale;
  /// Writes the sums to the result.
  VectorNest epilogue;
  /// The epilogue is a plain copy, so the micro-kernel may accumulate straight into the result, if
  /// its strides allow.
  bool accumulates_in_place = false;
  /// The stage as it was written. It recomputes a tile whose sums hold a NaN, which may come from a
  /// skipped term, or stand for a factor that is too large to be regrouped.
  std::optional<VectorNest> fallback;
  /// Whether a long sum may be cut into parts with partial results (split-K).
  bool may_privatise = true;
  /// The terms of the guard that read no memory. What they rule out of a tile is not multiplied.
  Exprs bounds;
  /// Whether an operand is computed, and so may have lines of zeros that are worth looking for.
  bool may_be_sparse = false;
  /// The loops that a tile takes one iteration of, as data masks each iteration apart.
  Exprs masked_loops;
};

struct RunCheck {
  /// An index into `Program::checks`.
  int check;
};

struct Step;

/// Fused steps: all of them run on one chunk of some axes, and then on the next.
struct Chunked {
  /// A tensor that the steps write.
  struct Produced {
    /// Its axis for each of the `extents`; or `kSummed`, where every chunk adds to all of it.
    std::vector<int> axes;
    /// Whether no other step needs it, so that it never exists whole.
    bool is_transient = false;

    /// Those of `axes` that it has.
    std::vector<int> own_axes() const;
  };
  static constexpr int kSummed = -1;

  Exprs extents;
  std::vector<Step> steps;
  /// For each step, its loops along the `extents`.
  std::vector<Exprs> variables;
  std::map<TensorId, Produced> produced;
  /// The tensors whose parts should fit a cache together.
  std::set<TensorId> streamed;
  /// With fewer rows in a chunk, some step would waste its tiles or its vectors.
  std::int64_t fewest_rows = 1;
};

/// The loop of a scan. Each carry has one home for all its versions, and steps of their own fill
/// it.
struct Sequential {
  Loop loop;
  bool reversed = false;
  /// As in `Scan`.
  TensorId limit = -1;
  bool limit_falls = false;
  std::vector<Step> steps;
  std::string reason;
  Span cause;
};

/// A scan that is in no other: its `Sequential`, and what goes before and after that.
struct Recurrence {
  /// If there are any, tasks take boxes of them, and run all the steps on each.
  Loops rows;
  /// The axis of a tensor along each of those.
  std::map<TensorId, std::vector<int>> axes;
  /// Boxes are multiples of this along the last.
  int granule = 1;
  /// Whether some rows take more steps than others, so that boxes had better be small.
  bool is_ragged = false;
  /// The tensors that each step goes over whole, which should stay in the cache.
  std::set<TensorId> hot;
  /// The tensors that are known only within it. A box has a part of its own of each.
  std::set<TensorId> own;
  /// Those of the scan's results that anything reads.
  std::vector<TensorId> results;
  std::vector<Step> steps;
};

struct Step : std::variant<Fill, Sort, Extern, ParallelNest, TiledProduct, RunCheck, Chunked,
                           Sequential, Recurrence> {
  using variant::variant;
};

/// How a program is to run. It is plain data: `choose_schedule` makes it, `describe` prints it, and
/// `lower` applies it.
struct Schedule {
  Target target;
  Storage storage;
  std::vector<Step> steps;
};

// From here on, `program` is as `with_storage` gives it.

/// The nests of a step itself, and not of those within it.
std::vector<const VectorNest*> nests_of(const Step& step);

/// The steps that a step runs within itself.
const std::vector<Step>& steps_within(const Step& step);

/// Tiles, transient tensors and a recurrence's own are in neither of these.
std::vector<TensorId> tensors_written(const Step& step);
std::vector<TensorId> tensors_read(const Program& program, const Step& step);

/// The first and the last step that need some memory.
struct Lifetime {
  std::size_t first;
  std::size_t last;
};

/// The homes that some steps write, other than results.
std::map<TensorId, Lifetime> temporaries_of(const Program& program, const Storage& storage,
                                            const std::vector<Step>& steps);

}  // namespace opwright
