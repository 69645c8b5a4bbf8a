#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "call/operator.h"
#include "hosts/description.h"

namespace opwright {

struct StashSize;

constexpr std::int64_t kUnknownSize = -1;

/// What a host knows of a tensor before it has the data.
struct TensorType {
  DType dtype = DType::Float32;
  /// A size may be `kUnknownSize`.
  std::vector<std::int64_t> shape;
  /// The value of an operand that is a run-time scalar, if it is known. It may decide a size.
  std::optional<Scalar> value;
};

struct ResultTypes {
  std::vector<TensorType> types;
  /// Whether the op returns a tuple, rather than its one result. A derived op always does.
  bool is_tuple = false;
  /// The operands that the op reads only at rows that data names. A derived op lists none.
  std::vector<int> row_sparse;
};

/// An op as a host framework sees it: a function from a flat list of *operands* to a flat list of
/// results, with its attributes fixed. The operands are the tensors and run-time scalars of the
/// call, in the order of the parameters; a scalar is an array of rank 0.
///
/// Its derivatives are such functions too, so a host needs one generic op. Copies share their
/// kernels, any thread may call it, and every failure is an `Error`.
class BoundOp {
 public:
  /// The op that `text()` gave, in this process or another. Recent ones are remembered, with their
  /// kernels.
  static BoundOp load(std::string_view text);
  /// `slots` has an entry for each of the op's parameters. It knows its files by their names alone.
  static BoundOp bind(const Operator& op, std::vector<Slot> slots, const Hooks& hooks = {});

  /// All that a host stores: a format version, the op's source, and how it is called.
  const std::string& text() const;
  const Description& description() const;

  /// It obeys these and no others, on whichever thread it runs, as do the ops derived from it.
  const Hooks& hooks() const;
  /// The same op, with the same kernels, under other hooks.
  BoundOp hooked(const Hooks& hooks) const;

  /// Has a Tensor, Int or Float parameter for each operand, and no others.
  const Operator& flat() const;
  /// Throws unless it takes this many operands.
  void check_count(std::size_t operands) const;
  /// Turns each scalar operand into the value that `flat` takes.
  Arguments arguments_of(std::span<const Array> operands) const;
  /// The same, with tensors that have no data.
  Arguments arguments_like(std::span<const TensorType> operands) const;

  /// Computes the results in row-major memory that `allocate` gives, once for each and in order.
  void run(std::span<const Array> operands, const Allocate& allocate) const;
  /// The same, in memory of its own.
  std::vector<Array> run(std::span<const Array> operands) const;

  /// Compiles nothing, and raises the errors that the known sizes alone cause.
  ResultTypes result_types(std::span<const TensorType> operands) const;
  /// The same for a call that is about to run, so every size and scalar is known. It shares its
  /// work with `run`, which makes it cheap enough for each call, and leaves the checks to it.
  ResultTypes imminent_types(std::span<const TensorType> operands) const;

  /// Takes the operands and then a cotangent for each of `results`; gives a gradient for each of
  /// `operands`. Both lists are ascending, and name float tensors. An operand may also be a
  /// run-time float, whose gradient is float64, unless it has an effect under a gradient rule.
  ///
  /// The gradient of each of `sparse`, which are among `operands`, takes up two results: its rows
  /// (int64, distinct and ascending), and their values. Such an op cannot be derived from.
  ///
  /// For each of `unread` it takes a stand-in (`call/stand_ins.h`), as does a tangent.
  BoundOp adjoint(std::vector<int> operands, std::vector<int> results, std::vector<int> sparse = {},
                  std::vector<int> unread = {}) const;
  /// Takes the operands and then a tangent for each of `operands`; gives the tangent of each float
  /// result.
  BoundOp tangent(std::vector<int> operands, std::vector<int> unread = {}) const;
  /// The tensor operands whose elements no derivative by `sources` depends on, for a call whose
  /// sizes and scalars are known. It compiles nothing.
  std::vector<int> unread_by_derivatives(std::span<const TensorType> operands,
                                         const std::vector<int>& sources) const;
  /// Whether the adjoint by the operands `linear` is the op's transpose.
  bool is_linear(std::span<const TensorType> operands, std::span<const int> linear) const;
  /// Maps the op over a new first axis of `operands` and of every result, in one kernel.
  BoundOp batched(std::vector<int> operands) const;

  /// Takes the operands and then an int, the *capacity*; gives the results and then a *stash* of
  /// `max(capacity, 1)` uint8, with what the gradients of `operands` need of the forward pass.
  /// Where the capacity is negative, the `run` with memory of its own takes as much as it needs.
  ///
  /// A stash only saves time. So what is derived from this op, or lowered, gives one of zeros.
  BoundOp stashing(std::vector<int> operands) const;
  /// Of an op that `stashing` gave: the capacity to give it, for calls like one on `operands`,
  /// which leave the capacity out and whose sizes are known. It is 0 where no stash would help.
  StashSize stash_size(std::span<const TensorType> operands) const;
  /// Takes the operands and then a stash; gives the same results. A dense adjoint does not repeat
  /// the work of a forward pass on the same operands that filled the stash. Other ops ignore it.
  BoundOp resuming() const;

  /// The op that this one was derived from.
  BoundOp parent() const;

  struct State;

 private:
  explicit BoundOp(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  static BoundOp build(const Description& description);
  static State state_of(const Description& description, std::string text);
  BoundOp derive(Derivation derivation) const;

  std::shared_ptr<const State> state_;
};

}  // namespace opwright
