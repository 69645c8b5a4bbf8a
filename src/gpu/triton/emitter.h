#pragma once

#include <functional>
#include <map>

#include "analysis/facts.h"
#include "gpu/schedule/bounds.h"
#include "gpu/schedule/recurrence.h"
#include "gpu/triton/function.h"
#include "gpu/triton/parameters.h"

namespace opwright::gpu {

/// Writes one group, or one recurrence, as the body of a Triton function.
///
/// A value is a block over just the axes that it depends on, so what a row shares is computed once
/// for it. A block may run past the end of its axis. Such lanes compute nonsense, and the axis's
/// mask keeps them from every access and every total. An access is also masked wherever its index
/// is not proved in range, by proofs that trust no check and no guard.
///
/// An integer has 32 bits where the call's sizes show that it fits, and else 64.
class Emitter {
 public:
  Emitter(const Context& context, Parameters& parameters, const Group& group);
  Emitter(const Context& context, Parameters& parameters, const Recurrence& recurrence);

  /// `program` is the Python for this program's number within the group.
  Function::Text emit(const std::string& program);

 private:
  /// An axis whose loop the writing is inside.
  struct OpenAxis {
    const Axis* axis = nullptr;
    Shape shape;
    /// Null if no lane is ever idle.
    Value mask;
    /// For static loops: the variable that numbers their iterations.
    Expr position;
  };

  /// Where a nest began to sum, and its sums so far.
  struct Summing {
    int suite = 0;
    std::size_t axes = 0;
    Values partials;
    /// The sides of the partials that are yet to be folded.
    Shape across;
  };

  // expressions.cpp
  static bool has_floats(const Expr& e);
  Value value(const Expr& e);
  Value compute(const Expr& e);
  Value constant(const Expr& e);
  Value from_host(const Expr& e);
  Value cast_of(const Expr& e);
  Value on_floats(const Expr& e);
  Value on_bools(const Expr& e);
  Value on_integers(const Expr& e);
  Value quotient(const Expr& e, const Value& a, const Value& b);
  Value compared(std::string_view op, Value a, Value b);
  Value within(const Expr& index, const Expr& size);
  Value where(const Value& condition, Value then, Value otherwise);
  Value library(const std::string& function, Values operands);
  /// Of those that are not null. Null if none is.
  Value all_of(Values conditions);
  /// Null if it always holds.
  Value condition(const Expr& e) { return is_true(e) ? Value() : value(e); }

  // accesses.cpp
  /// Tells Triton that a size is a multiple of a vector, if it is, so that it takes wide accesses.
  bool align(const Expr& size);
  bool is_dense(const Tensor& tensor, const Exprs& index) const;
  Value address(TensorId id, Exprs index);
  /// Whether an access is in range, in a lane that is not idle.
  Value access_mask(TensorId tensor, const Exprs& index);
  /// In the tensor's own dtype, and zero where `also` fails.
  Value load(const Expr& e, const Value& also = {});
  Value widened_load(const Expr& e, const Value& also = {});
  void write(const Write& write, const Value& also);
  Value with_winning_nan(const Value& value, Combine combine);

  // loops.cpp
  void bind(const Expr& variable, const Value& value, const Value& mask = {});
  /// The masks of the variables that `expressions` use.
  Value mask_of(const Exprs& expressions);
  /// The masks of the open axes from `first` on.
  Value open_mask(std::size_t first = 0);
  Shape open_shape(std::size_t first = 0) const;
  void enter(const Loops& loops);
  /// A variable for `value`, which lies in `range(count)`.
  Expr counter(const Value& value, const Expr& count);
  /// Runs `body` for each of `range(count)`, or for this part's share.
  void repeat(const Value& count, bool is_spread, const std::function<void(const Value&)>& body,
              int suite = -1);
  /// The block of each axis that a number stands for.
  static Exprs blocks_at(Expr number, std::span<const Axis> axes);
  /// Binds the loops of a static axis to the iterations of one of its blocks.
  void open_static(const Axis& axis, const Expr& block, const Expr& offset, Shape shape);
  /// Opens the loop over a static axis's block with an offset for each lane.
  void open_block(const Axis& axis, const Expr& block, Dimension dimension);
  void in_ragged_loop(const Axis& axis, const std::function<void()>& body, int suite = -1);
  /// `body` is given the block of the axis of depth, if there is one, which it must open itself.
  void in_loops(const Scope& scope, const std::function<void(const Expr&)>& body);

  // reductions.cpp
  Value identity(Reduction reduction, DType type);
  Value joined_by(Reduction reduction, const Value& a, const Value& b);
  Value carried(std::string_view name, const Value& start, Shape shape, int suite);
  /// Joins a term to a running total that starts in `suite`, and gives the total.
  Value accumulate(const Accumulation& sum, const Value& mask, Shape shape, int suite,
                   bool is_long);
  Value total_of(const Accumulation& sum, const Value& partial, Shape across);
  Value reduction(const Expr& e);
  Value best_position(const Expr& e, const Value& mask, int suite);

  // products.cpp
  Value product(const Scope& scope, const Nest& nest);
  Value operand(const Product::Operand& side, DType dtype, Shape shape);
  Value summed_again(const Scope& scope, const Accumulation& sum, const Value& fast);

  // recurrences.cpp
  bool is_register(TensorId tensor) const;
  /// Whether this kernel writes a tensor's memory, so that a load of it must keep its place.
  bool is_mutable(TensorId tensor) const;
  void emit(const std::vector<Phase>& phases);
  void emit(const Job& job);
  void emit(const StepLoop& steps);
  /// The steps that the program's rows need, of `count`.
  Value steps_below(const StepLoop& steps, const Value& count, TensorId limit);
  /// Emits one step, and gives the variables of the carries.
  Values take_step(const StepLoop& steps, const Value& step, int outside,
                   const std::function<void()>& before_carrying = {});
  /// As a loop carries it: in the same type and shape, whatever it was computed from.
  Value whole_register(TensorId tensor);
  void write_in_step(Write write);
  /// Joins the terms that a block of rows has for each element, if they go to the same elements.
  void add_to_shared_sum(Write write);
  void barrier();

  // emitter.cpp
  Emitter(const Context& context, Parameters& parameters, const Group& group, bool has_two_axes);
  void align_accesses();
  void emit(const Scope& scope);
  void add_terms(int index);
  bool is_long(std::size_t first_axis, const Nest& nest) const;
  void finish(const Nest& nest);

  const Context& context_;
  const Program& program_;
  Parameters& parameters_;
  /// Within a recurrence, its grid or one of its jobs'.
  const Group* group_;
  Function out_;
  Bounds bounds_;
  Facts facts_;
  /// The variables along which accesses may be vectors.
  Exprs dense_;
  /// The elements of the widest access.
  int vector_ = 4;
  ExprMap<Value> values_;
  ExprMap<bool> aligned_;
  std::map<VariableId, Value> masks_;
  std::vector<OpenAxis> axes_;
  std::map<int, Summing> summing_;
  bool is_spread_ = false;

  const Recurrence* recurrence_ = nullptr;
  const Job* job_ = nullptr;
  std::map<TensorId, Value> registers_;
  /// The outermost suite in which mutable memory may be loaded.
  int pinned_suite_ = 0;
};

}  // namespace opwright::gpu
