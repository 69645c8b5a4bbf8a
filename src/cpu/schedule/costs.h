#pragma once

#include <cstddef>
#include <cstdint>

/// Every constant that the choice of a schedule rests on. The unit of cost is one addition, of
/// scalars or of whole vectors.
namespace opwright::costs {

// Vectors.

/// What the choice of a vector axis weighs. `python -m bench.fit_costs` fits these to measurements.
struct Weights {
  double shuffled_access = 4;
  /// One vector of a square block that is loaded along another loop, and transposed in registers.
  double transposed_access = 7;
  /// These four are for each lane, or element.
  double gathered_lane = 7;
  double scattered_lane = 8;
  double divided_lane = 2;
  double transposed_element = 4;
  /// For a window that slides along the lanes, whose edges need masks.
  double sliding_access = 3;
  /// For widening each vector of a sum across lanes.
  double widened_term = 3;
  /// Combining the lanes of one vector.
  double horizontal = 10;
  double loop_entry = 4;
};

/// Scalar work is done again after about so many elements of the vector loop, however long it is.
constexpr double kLongestAmortised = 64;
/// Up to this many elements apart, lanes are loaded together and shuffled.
constexpr std::int64_t kLongestShuffledStride = 4;
constexpr int kCostliestTransposedIndex = 4;
/// A short loop gets shorter vectors, down to this.
constexpr int kFewestLanes = 4;
/// How many vectors one iteration takes, and the cost of a body from which it takes only one.
constexpr int kUnroll = 4;
constexpr double kCostliestUnrolled = 48;
/// A body that costs more than this gains little from sharing loads between iterations.
constexpr double kCostliestJammed = 12;
/// A loop of constant extent up to this is unrolled whole, if it is innermost or jammed.
constexpr std::int64_t kLongestUnrolledLoop = 9;
/// A loop of constant extent up to this is taken for a window.
constexpr std::int64_t kLongestWindow = 15;
/// With a smaller divisor, the runs of a quotient are too short to fill vectors.
constexpr std::int64_t kShortestRun = 8;

/// How many indices ahead a row is prefetched.
constexpr std::int64_t kPrefetchDistance = 32;
/// How far ahead of a walk through memory it is prefetched.
constexpr std::int64_t kStreamAheadBytes = 2048;
constexpr std::int64_t kStreamAheadRows = 8;

// Sums.

/// The most terms that are added in float32 before they join a float64 total.
constexpr std::int64_t kSumBlock = 64;
/// A sum of no more terms than this needs no such total. An element of a scatter spills after about
/// as many.
constexpr std::int64_t kShortSum = 256;

// Fusion.

constexpr std::size_t kMostSiblings = 4;
constexpr std::size_t kMostInlinedSteps = 16;

/// Trailing axes are left whole if they are likely to hold no more than this.
constexpr double kChunkRowElements = 4096;
/// Steps are not joined at the price of rows that are likely to hold more than this.
constexpr double kLongestFusedRow = 131072;
/// A result may be summed across chunks, to save a pass, if it is likely to hold no more than this.
constexpr double kLargestCarriedSum = 16384;
/// A chunk that threads share may be so many times as large as the sums that run across it.
constexpr double kChunkOverSums = 4;
/// With fewer chunks than this, threads share each chunk rather than take one each.
constexpr std::int64_t kFewestChunksPerThread = 4;

// Recurrences.

/// Independent rows are cut into at least this many boxes, if each still fills its vectors.
constexpr std::int64_t kFewestBoxes = 16;
/// A box with a matrix product in its step has a multiple of this many rows.
constexpr int kFewestProductRows = 16;
/// A nest in a step is divided among tasks only if it may have so many iterations for each row.
constexpr double kLeastDividedRow = 1024;
/// A tensor of a constant size up to this is kept on the stack, and so in registers if it can be.
constexpr std::int64_t kLargestLocalBytes = 256;

// Threads.

constexpr std::int64_t kTasksPerThread = 8;
/// A loop of so few iterations is not cut.
constexpr std::int64_t kLongestUncutLoop = 4;
/// A slice of the vector loop that is this long loses nothing by being one.
constexpr std::int64_t kLongVectorSlice = 2048;
/// The fewest iterations that a loop with bounds from data is expected to have.
constexpr double kShortestTypicalRun = 8;
constexpr std::int64_t kMostParts = 32;

/// Partial results take no more than this together, unless too little else can be divided: with
/// fewer than `kFewSlices` slices to own, there may be `kPartsOfLastResort` of any size.
constexpr std::int64_t kPartialBytes = std::int64_t{2} << 20;
constexpr std::int64_t kFewSlices = 4;
constexpr std::int64_t kPartsOfLastResort = 4;
/// With enough slices, a part needs so many times the work to be worth its partial result.
constexpr double kPartCostWithSlices = 16;

// Matrix products.

/// A product is cut into this many tasks if it can be.
constexpr std::int64_t kProductTasks = 12;
/// Loops of constant extent whose product is no more than this are not cut into tiles.
constexpr std::int64_t kLongestWholeSide = 96;
constexpr std::int64_t kFewestTilesInPart = 4;
/// Shorter runs of zeros are not worth a tile's side.
constexpr std::int64_t kShortestMaskedRun = 32;
/// A batch of products with no more terms than this in each is faster as plain loops.
constexpr double kLargestTinyProduct = 12 * 12 * 12;

/// How finely work is cut.
struct Grains {
  /// The least work that pays for a task, and the same for a product, in multiply-adds.
  double task = 40000;
  double product_task = 2e6;
  /// The work that a part must have, for each element of its partial result.
  double partial_element = 1;
  /// Along each side of a tile, so that three tiles share the second-level cache.
  std::int64_t tile_side_bytes = 1024;
  /// Tiles shrink no further than this to make more tasks.
  std::int64_t fewest_rows = 96;
  /// A chunk that must wait for the one before it should stay in the last-level cache.
  std::int64_t chunk_bytes = std::int64_t{4} << 20;
  /// A temporary is chunked if it is likely to exceed this many times its largest operand.
  double chunked_above = 1;
  /// A chunk that one thread has to itself should stay in the second-level cache.
  std::int64_t own_chunk_bytes = std::int64_t{256} << 10;
  /// What a step of a scan goes over should stay in the first-level cache.
  std::int64_t step_bytes = std::int64_t{24} << 10;
};

/// With these, a test on tiny tensors has many tiles, chunks, parts and tasks.
constexpr Grains kMinuteGrains = {1, 1, 1e-3, 32, 2, 96, 0, 96, 16};

}  // namespace opwright::costs
