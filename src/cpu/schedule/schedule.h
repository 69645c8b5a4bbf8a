#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "cpu/schedule/nest.h"
#include "cpu/schedule/target.h"

namespace opwright {

/// A nest with its loops in their final order, and one of them taken in vectors.
struct VectorNest {
  Nest nest;
  /// Null if the nest is scalar, and then `why_scalar` says why.
  Expr axis;
  std::string why_scalar;
  int lanes = 1;
  /// How many vectors an iteration takes.
  int unroll = 1;
  /// If set, `jam` iterations of this loop run side by side.
  Expr jammed;
  int jam = 1;
  /// Whether those iterations are as many as the lanes, and what is adjacent along them is read in
  /// squares that are transposed in registers.
  bool reads_squares = false;
  /// Whether the body is small enough to be repeated, for a short innermost loop to be written out.
  bool is_cheap = false;
  /// Whether it is small enough to have a second copy, without tests of its indices.
  bool splits_interior = false;
  /// Of one iteration of the innermost loop, for one element.
  double cost = 1;
};

/// Sets every element of a tensor to a constant.
struct Fill {
  TensorId tensor;
  Expr value;
};

/// A nest, divided among tasks. How far each division goes is decided at run time.
struct Sweep {
  VectorNest body;
  /// Loops whose slices write elements apart from each other's.
  Exprs sliced;
  /// Loops whose slices, or *parts*, write to partial results that are then merged in order.
  Exprs parted;
  /// An axis of the one target. Each task makes only the writes within its own band of it.
  std::optional<int> banded;
};

/// One operand of a matrix product, computed a tile at a time into a plain matrix.
struct PackedOperand {
  /// It writes the tile, which has an axis for each loop of the batch, of its own and of the sum.
  VectorNest pack;
  /// Whether the inner loops have unit stride, rather than the operand's own.
  bool is_inner_adjacent = true;
  /// Whether the operand is a plain load, that the multiplication may read where it lies.
  bool may_stay = false;
};

/// A matrix product, by tiles. Each group of loops is flattened in the order given here.
struct TiledProduct {
  Loops batch;
  Loops rows;
  Loops columns;
  Loops inner;
  PackedOperand left;
  PackedOperand right;
  /// The tile of sums, with an axis for each loop but the inner ones, and the nest that reads it.
  TensorId sums = -1;
  /// Multiplies the sums, in place, by the factors that no inner loop changes.
  std::optional<VectorNest> scale;
  VectorNest unpack;
  /// Whether that nest only copies, so that the sums may be made where they belong.
  bool sums_may_stay = false;
  /// The stage as it was written. It takes over a tile whose sums hold a NaN, which may come from a
  /// skipped term, or stand for a factor that is too large to be regrouped.
  std::optional<VectorNest> exact;
  /// Whether a long sum may be cut into parts.
  bool has_parts = true;
};

struct Verify {
  /// An index into `Program::checks`.
  int check;
};

struct Step;

/// Steps that take turns on each chunk of some axes.
struct Chunked {
  /// A tensor that is made a chunk at a time.
  struct Made {
    /// Its axis for each of the `extents`.
    std::vector<int> axes;
    /// Whether no other step needs it, so that it never exists whole.
    bool is_transient = false;
  };

  Exprs extents;
  std::vector<Step> steps;
  /// For each step, its loops along the `extents`.
  std::vector<Exprs> variables;
  std::map<TensorId, Made> made;
  /// The tensors whose parts should fit a cache together.
  std::set<TensorId> streamed;
  /// Whether the steps write nothing but what is `made`, so that chunks may run at once.
  bool is_independent = false;
};

struct Step : std::variant<Fill, Sort, Sweep, TiledProduct, Verify, Chunked> {
  using variant::variant;
};

/// How a program is to run. It is plain data: `choose_schedule` makes it, `describe` prints it, and
/// `lower` turns it into loops.
struct Schedule {
  /// With layouts chosen, and with the tiles and transposed copies that steps use declared.
  Program program;
  Target target;
  std::vector<Step> steps;
  /// For each tensor, the one whose memory it is in: itself, or a later one that updates it in
  /// place.
  std::vector<TensorId> homes;
};

/// Tiles and transient tensors are in neither of these.
std::vector<TensorId> tensors_written(const Step& step);
std::vector<TensorId> tensors_read(const Program& program, const Step& step);

/// The first and the last step that need some memory.
struct Lifetime {
  std::size_t first;
  std::size_t last;
};

/// The homes that the kernel itself allocates.
std::map<TensorId, Lifetime> temporaries_of(const Schedule& schedule);

}  // namespace opwright
