#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "gpu/schedule/nest.h"

/// How a program runs on a GPU, as plain data.
namespace opwright::gpu {

/// Values are blocks of rows by lanes. The names say only how a block is written: Triton lays it
/// out over the threads by the addresses that it is used with.
enum class Dimension : std::uint8_t {
  Rows,
  Lanes,
  /// What a product sums over: the lanes of its left operand, and the rows of its right one.
  Depth,
  /// One iteration at a time.
  None,
};

/// Loops that are flattened into one, and taken a block at a time. Several must all be static.
struct Axis {
  Loops loops;
  Dimension dimension = Dimension::None;
  int block = 1;
  /// Whether one block holds it all, so that what is loaded stays in registers for later scopes.
  bool is_whole = false;
  /// Whether a large access takes its last loop an element at a time, so that vectors would serve.
  bool is_dense = false;
  /// Whether the group's parts take its blocks in turn. If several axes are, all are static.
  bool is_spread = false;
};

/// A node of a loop tree. The root's loops are the grid, and those of the others run within a
/// program. A leaf has no loops, and is where a nest has all of its own.
struct Scope {
  Loops loops;
  std::vector<Scope> children;
  /// A leaf's position among its group's nests.
  int nest = -1;
  /// The same loops, outermost first.
  std::vector<Axis> axes;
  /// Whether any of those is. Every part runs all of any other scope.
  bool is_spread = false;
};

/// Nests that run in the same programs, and pass values to each other in registers.
struct Group {
  /// Loops that they share have one variable.
  std::vector<Nest> nests;
  Scope root;
  /// If set, this many programs share each block of the root. The first makes their common writes.
  Expr parts;
  int warps = 4;
  /// How many steps of a loop's loads are in flight.
  int stages = 1;
};

/// One launch. Its groups are independent, and each has a range of the programs.
struct Kernel {
  std::vector<Group> groups;
  /// In place of groups, a scan. See `recurrence.h`.
  std::shared_ptr<const Recurrence> recurrence;
};

using Step = std::variant<Kernel, Sort, LibraryProduct>;

struct Schedule {
  /// For its symbols, tensors and assumptions. The steps take the place of its stages and checks.
  Program program;
  std::vector<Step> steps;
  /// The checks on symbols alone, which the host makes before any step.
  std::vector<Check> host_checks;
  /// Those that the steps may write to the error record (`checks.h`).
  std::vector<Check> device_checks;
  /// The tensors that stand for that record.
  std::vector<TensorId> records;
};

/// How a failed check crosses from a forward pass to the backward one, which does not repeat it.
enum class FailureFlag : std::uint8_t {
  None,
  /// The program gains a last result, a bool of rank 0.
  Returned,
  /// Its last input is that.
  Taken,
};

/// `program` is optimised, and no size in it comes from data. `sizes` gains the size class.
Schedule choose_schedule(Program program, Specialisation& sizes, const Settings& settings,
                         FailureFlag flag);

/// Of a static axis.
Expr blocks_of(const Axis& axis);
/// The positions of the nests under a scope, in the order in which they run.
std::vector<int> nests_in(const Scope& scope);
/// The last variable of each axis under a scope that passes `test`.
Exprs walkers_in(const Scope& scope, const std::function<bool(const Axis&)>& test);
bool has_product(const Group& group);
Expr programs_of(const Group& group);

/// For people, with the op's own names.
std::string describe(const Program& program, const Kernel& kernel);

}  // namespace opwright::gpu
