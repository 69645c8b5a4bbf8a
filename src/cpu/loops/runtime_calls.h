#pragma once

#include "cpu/loops/memory.h"
#include "cpu/schedule/schedule.h"
#include "cpu/schedule/target.h"

namespace opwright::loops {

/// What all the steps of one kernel are lowered with.
struct Context {
  Expr call;
  Memory memory;
  Target target;
  /// The part of its loops that a step is to run.
  Loops box;
  /// How many such boxes could run as tasks of their own.
  Expr peers = 1;
  /// The steps whose time is charged, each to the clock of its place here.
  std::span<const Step* const> timed;
};

/// Appends a call, and gives its result.
Expr invoke(Block& block, std::string function, Exprs arguments);
/// Returns `kOutOfMemory` if `address` is null.
void require_memory(Block& block, const Expr& address);
/// Returns `status`, unless it is `kSucceeded`.
void propagate(Block& block, const Expr& status);
/// Appends the tasks, and propagates their status.
void run_tasks(Block& block, Parallel tasks);
/// Appends one of `count` steps. Of many, each is a function of its own, since the time that LLVM
/// takes grows with the square of a function's length.
void append_step(Block& block, Block step, std::size_t count);

/// From a float64 to what the runtime takes, which is negative if it is too large to be exact.
Expr byte_count(const Expr& bytes);
/// `bytes` is a float64.
Expr allocate(Block& block, const Context& context, const Expr& bytes);
void release(Block& block, const Context& context, const Expr& base);
/// `value` is a constant.
void fill(Block& block, const Expr& base, DType dtype, const Expr& count, const Expr& value);

inline Expr code_of(DType dtype) {
  return static_cast<std::int64_t>(dtype);
}

}  // namespace opwright::loops
