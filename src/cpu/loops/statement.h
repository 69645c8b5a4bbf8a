#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ir/program.h"

/// The loop IR: statements around the same expressions that stages have, with `Read` for `Load`.
///
/// An expression may be evaluated as soon as its variables are bound, and only once. So memory must
/// not change between the binding of a Read's base address and the Read.
namespace opwright::loops {

struct Statement;
using Block = std::vector<Statement>;

/// Binds a variable for the rest of the block.
struct Let {
  Expr variable;
  Expr value;
};

/// Binds a variable to the address of so many bytes of the stack.
struct Local {
  Expr variable;
  std::int64_t bytes;
};

/// Binds a variable to the vector 0, 1, ..., `width - 1`. Whatever uses it is a vector too.
struct Lanes {
  Expr variable;
  int width;
};

// Directives. Lowering makes plain loops that carry these, and a pass expands each kind.

struct Serial {};

/// For an innermost loop of constant extent.
struct Unrolled {};

/// Unroll-and-jam. The iterations write apart, and no bounds or If in the body use the variable.
struct Jammed {
  int count;
  /// For a loop just outside the vector loop, with as many iterations at once as that has lanes. A
  /// read that is adjacent along this loop is made in square blocks, and transposed in registers.
  bool transposes_reads = false;
};

/// No bounds or If in the body use the variable.
struct Vectorised {
  int lanes;
  /// How many vectors an iteration takes.
  int unroll = 1;
  bool has_cheap_masks = false;
};

using Directive = std::variant<Serial, Unrolled, Jammed, Vectorised>;

struct For {
  Expr variable;
  Expr begin;
  Expr end;
  std::int64_t step = 1;
  Block body;
  Directive directive;
};

struct If {
  Expr condition;
  Block then;
  Block otherwise;
};

/// Runs `body`, a loop nest that is worth a second version without its tests of indices. `window`
/// has its short innermost loops, with their constant bounds: a test must hold throughout those.
struct SplitInterior {
  Loops window;
  Block body;
};

/// Makes an accumulator, of the type of `name`, that holds the identity of `combine`. If it
/// is made already, this empties it.
struct Declare {
  Expr name;
  Combine combine;
  int width = 1;
};

/// Combines `width` lanes of `value` into an accumulator, whose own width divides that; or into
/// the first lanes of a wider one of the same type.
struct Accumulate {
  Expr name;
  Expr value;
  Expr guard;
  int width = 1;
  /// If set, this is a fused multiply-add of `value * factor`; no other product is fused. That is
  /// settled before a body is copied, so that all copies round alike.
  Expr factor;

  Expr term() const { return factor ? value * factor : value; }
};

/// Binds a variable to an accumulator's value; if `reduces_lanes`, to that of its lanes combined.
struct Fetch {
  Expr variable;
  Expr name;
  bool reduces_lanes = false;
};

/// Binds each variable to a column of the square whose rows are these vectors. The variables may
/// not be used in an offset, a predicate or a guard.
struct Transpose {
  Exprs columns;
  Exprs rows;
};

/// `if guard: base[offset] (combine)= value`. Lanes that collide take effect in order.
struct Store {
  DType dtype;
  Expr base;
  Expr offset;
  Expr value;
  Expr guard;
  Combine combine;
  /// How many iterations it stands for, though the address may be the same in all.
  int width = 1;
};

/// Moves the elements that `store` has just added to, if they have grown large, to a table of
/// float64 sums. See `cpu/loops/spills.h`.
struct Spill {
  Store store;
  Expr table;
};

/// Asks for consecutive lanes to be brought into the cache. Any address will do.
struct Prefetch {
  DType dtype;
  Expr base;
  Expr offset;
  /// Whether the lanes after these will be asked for too.
  bool continues = false;
};

/// Calls a function of the runtime. Arguments and the result are words; a float passes as the bits
/// of its own type.
struct Invoke {
  Expr result;
  std::string function;
  Exprs arguments;
};

/// Runs `body` for each `task` below `count`, on any threads. `status` is `kOutOfMemory` if the
/// tasks' `scratch` could not be had, that of a Return if one ended in it, and else `kSucceeded`.
/// Tasks may nest.
struct Parallel {
  Expr status;
  Expr task;
  Expr count;
  Expr scratch;
  Expr scratch_bytes;
  Block body;
  /// For profilers.
  std::string name;
};

/// Returns `kInterrupted` if the host has asked the call to stop.
struct Poll {};

// The statuses of `runtime/abi.h`. Any other is the index of a failed check.
constexpr std::int64_t kSucceeded = -1;
constexpr std::int64_t kOutOfMemory = -2;
constexpr std::int64_t kInterrupted = -3;

/// Leaves the innermost loop, which is serial.
struct Break {};

/// Ends the task that it is in, or else the kernel.
struct Return {
  Expr status;
};

struct Statement
    : std::variant<Let, Local, Lanes, For, If, SplitInterior, Declare, Accumulate, Fetch, Transpose,
                   Store, Spill, Prefetch, Invoke, Parallel, Poll, Break, Return> {
  using variant::variant;
};

/// A `runtime::Kernel`. Its words are the symbols' values, and then the addresses of the inputs, of
/// the results, and of the tables in order of their ids.
struct Kernel {
  Expr call;
  Expr words;
  Block body;
};

inline void append(Block& block, Block more) {
  block.insert(block.end(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

/// Appends a Let, unless `value` is a constant, and gives what stands for the value.
inline Expr let(Block& block, std::string name, const Expr& value) {
  if (value->op == Op::Constant) return value;
  Expr named = variable(std::move(name), value->type);
  block.emplace_back(Let{named, value});
  return named;
}

/// An If, unless `condition` is a constant.
inline Block when(const Expr& condition, Block then, Block otherwise = {}) {
  if (condition->op == Op::Constant) return std::move(is_true(condition) ? then : otherwise);
  return {If{condition, std::move(then), std::move(otherwise)}};
}

}  // namespace opwright::loops
