#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "analysis/facts.h"
#include "elaborate/plan.h"
#include "elaborate/text.h"
#include "ir/program.h"
#include "ir/specialisation.h"

namespace opwright::elaboration {

inline constexpr std::size_t kMaxRank = 32;
/// The most iterations of one loop, and the most items of one list, that are spelled out.
inline constexpr std::int64_t kMaxUnrolled = 1024;
/// Sequential loops of so few iterations in all are unrolled, so that they fuse with their
/// neighbours.
inline constexpr std::int64_t kMaxShortScan = 32;
/// A proof that fails may refuse a program, so it gets longer than an optimisation's does.
inline constexpr int kMaxProofSteps = 2000;

/// The variable that stands for an array's index along axis `k`. All arrays share these, and none
/// of them is left in the program.
const Expr& axis(std::size_t k);
Exprs axes(std::size_t rank);
/// `e`, which is in terms of the axes, at `index`.
Expr at_index(const Expr& e, const Exprs& index);

/// Gives a variable another value for as long as it lives.
template <typename T>
class Override {
 public:
  Override(T& place, T value) : place_(place), old_(std::exchange(place, std::move(value))) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { place_ = std::move(old_); }

 private:
  T& place_;
  T old_;
};

/// Extends a stack for as long as it lives.
template <typename T>
class Pushed {
 public:
  Pushed(std::vector<T>& stack, const std::vector<T>& more) : stack_(stack), size_(stack.size()) {
    stack.insert(stack.end(), more.begin(), more.end());
  }
  Pushed(const Pushed&) = delete;
  Pushed& operator=(const Pushed&) = delete;
  ~Pushed() { stack_.resize(size_); }

 private:
  std::vector<T>& stack_;
  std::size_t size_;
};

/// Thrown past text that no call reaches, because a check just before it always fails.
struct Unreachable {};

/// A stand-in for what a local held when this iteration of a parallel loop began. It may be
/// accumulated into. If it reaches anything else, the loop is sequential.
struct Accumulator {
  Expr variable;
  std::string name;
  Expr loop;
};

struct Buffer;
struct FailureRecord;

/// An array of which each iteration of a loop has a copy of its own. See `scratch_arrays.h`.
struct PrivateArray {
  std::shared_ptr<Buffer> buffer;
  /// As it was outside.
  std::shared_ptr<Buffer> shared;
  Expr loop;
};

/// A sequential loop whose body is being run. The text sees `loop`, and stages see the scan's step.
struct OpenScan {
  Scan scan;
  Loop loop;
  LoopSite site;
  /// How many loops and conditions are outside it.
  std::size_t depth = 0;
  std::size_t conditions = 0;
  /// The stages before it. Those of the innermost scan's body are in the program's list meanwhile.
  std::vector<Stage> outer;
  /// The arrays from outside that it stores to. Their carries have no `next` yet.
  std::vector<std::pair<std::shared_ptr<Buffer>, Carry>> arrays;
  /// Whether a row is below its limit.
  Expr active = boolean(true);
  /// If a `break` may lower its limit.
  std::optional<Carry> limit;
  /// Of the checks that depend on state, in it and in the scans within. Only the outermost has one.
  std::shared_ptr<FailureRecord> failures;
};

/// The place in the text that is being run.
struct Place {
  const Span* span = nullptr;
  /// In the library's code, the user's call that led there, and the function that it called.
  const Span* caller = nullptr;
  std::string_view callee;
};

/// The program so far, and the loops and conditions under which the next part of it runs.
class Builder {
 public:
  Builder(Program start, Specialisation& specialisation, Plan& shared_plan);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Program program;
  Specialisation& sizes;
  Plan& plan;
  Loops loops;
  Exprs conditions;
  std::vector<Accumulator> carries;
  std::vector<OpenScan> scans;
  std::size_t scans_opened = 0;
  std::vector<PrivateArray> private_arrays;
  /// For the loop of each `for` statement, the conditions under which it was entered.
  ExprMap<Exprs> entry_conditions;
  /// The tensors that are known only within a scan.
  std::set<TensorId> state;
  /// Counts the reads and stores of arrays.
  std::size_t clock = 0;
  /// Within an `any` or an `all`, the time at which it began. Python stops these at the first item
  /// that decides, and an op does not, so they may change nothing older.
  std::size_t quantified_since = 0;
  Place place;
  /// For a value that is costly only for its gradient's sake, a cheaper one that equals it.
  ExprMap<Expr> without_gradient;
  /// The variables of the carries whose values the text casts to uint32.
  ExprSet cast_carries;

  Span span() const;
  /// The conditions, less those that this stack shares with `earlier`.
  Expr path_since(const Exprs& earlier) const;
  Expr path() const { return path_since({}); }
  /// One loop for each axis of an array.
  Loops loops_over(const Exprs& shape) const;
  /// Those of the loops that are parallel. What is made within them has an axis for each.
  Loops rows_of(Loops nest) const;
  Loops rows() const { return rows_of(loops); }
  /// `e`, with the variable of each open sequential loop in terms of its scan's step.
  Expr in_steps(Expr e) const;
  /// The same for a stage, which loses those loops.
  Compute in_steps(Compute stage) const;
  bool reads_state(const Exprs& expressions) const;

  /// Throws, unless the call's sizes fail an earlier check: that is the better explanation.
  [[noreturn]] void fail(ErrorKind kind, const Text& cause) const;
  [[noreturn]] void refuse(const Text& cause) const { fail(ErrorKind::Compile, cause); }
  [[noreturn]] void give_up(const std::string& cause) const;

  /// Raises at run time if `failure` holds here. What is sure to fail raises at once.
  void check(const Expr& failure, ErrorKind kind, const Text& cause);
  /// Raises at run time if this place is reached.
  [[noreturn]] void raise(ErrorKind kind, const Text& cause);
  /// Takes a stage whose variables may be the shared axes, and gives its place in the program.
  std::size_t add(Compute stage);
  void add(Sort stage);
  /// Takes a stage as it is.
  void append(Stage stage);
  /// The same for a check, but that its loops' variables may be the shared axes.
  void append(Check check);
  void refuse_carried(const Exprs& expressions) const;
  /// Notes that `e` wraps at 32 bits whatever type the carries in it have.
  void note_uint32_cast(const Expr& e);

  bool is_unrolled(const LoopSite& site) const { return plan.unrolled.contains(site); }
  /// Notes that `loop` comes from `site`, in case it has to be unrolled.
  void introduce(const Loop& loop, const LoopSite& site);
  /// Notes that the loop is a statement's, and so may be made sequential.
  void allow_order(const Loop& loop, const LoopSite& site) { sites_[loop.variable->id] = site; }
  /// Throws Replan if the loop of `variable` can be made sequential or unrolled, and is not yet.
  void try_ordering(const Expr& variable, const std::string& reason, bool may_leave = false) const;
  /// Throws Replan if unrolling loops could make `e` a constant.
  void try_unrolling(const Expr& e) const;
  /// The same for all open loops but the first `depth`.
  void try_unrolling_from(std::size_t depth) const;
  /// Throws Replan if the call's sizes, or unrolling, could make `condition` a constant.
  void try_deciding(const Expr& condition) const;
  /// A constant, if the plan has the condition decided.
  Expr planned(const Expr& condition);

  /// Whether a proof may take it that arithmetic on data does not overflow.
  enum class Data : std::uint8_t { MayWrap, Trusted };
  /// What holds within `nest` in a call that passes the checks so far.
  ///
  /// Arithmetic on sizes, scalars and loop variables is trusted where it cannot overflow for this
  /// call. The condition for that joins the program's assumptions, so a kernel serves only such
  /// calls.
  Facts facts_within(const Loops& nest, Data data = Data::MayWrap);
  bool non_negative(const Expr& e) { return non_negative(e, loops); }
  Expr at_least_zero(const Expr& e) { return non_negative(e) ? e : maximum(e, 0); }
  /// A size for storage that holds `size` elements in each iteration where `guard` holds.
  Expr greatest(const Expr& size, const Loops& over, const Expr& guard);

 protected:
  std::size_t& steps_of_all_attempts() { return plan.steps; }

 private:
  bool non_negative(const Expr& e, const Loops& nest);
  Facts::Trust trust(Data data);
  Text in_context(const Text& cause) const;
  /// The loops that stand between `e` and a constant. Nothing, if anything else does.
  std::optional<std::set<LoopSite>> sites_in(const Expr& e) const;

  /// Outside all loops.
  Facts facts_;
  /// For each loop whose bounds could be constants, the loops to unroll for it: itself too.
  std::map<VariableId, std::set<LoopSite>> unrollable_;
  std::map<VariableId, LoopSite> sites_;
};

}  // namespace opwright::elaboration
