#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "portable/graph.h"
#include "portable/target.h"

namespace opwright::portable {

/// Elements to add before, after and between those of an axis. A negative count crops.
struct Padding {
  Expr low = 0;
  Expr high = 0;
  Expr interior = 0;
};

/// Appends instructions to a region. It writes equal ones once, and none that change nothing.
class Builder {
 public:
  /// `simplify` takes an integer expression of sizes.
  Builder(const Target& target, ExprFunction simplify)
      : target_(target), simplify_(std::move(simplify)) {}

  const Target& target() const { return target_; }
  Expr simplified(const Expr& size) const { return simplify_(size); }
  /// The place in the source of what is written next.
  void locate(const Span& span) { span_ = span; }
  /// Makes a condition on sizes one of the graph's.
  void assume(const Expr& holds) { assumptions_.push_back(holds); }
  const Exprs& assumptions() const { return assumptions_; }
  Value argument(DType dtype, Exprs shape);
  const Values& arguments() const { return arguments_; }
  /// All that `results` need, as a region.
  Region finish(Values results);
  /// The instruction that gave `value`, without its regions, if it is of this kind.
  const Instruction* made_by(const Value& value, Primitive primitive) const;
  /// The constant that all elements of `value` are known to be, or null.
  Expr splat_of(const Value& value) const;

  Value op(Primitive primitive, Values operands, DType dtype, Exprs shape,
           Properties properties = {});
  /// Any elementwise op but Convert. The operands broadcast as simple ones do.
  Value map(Primitive primitive, const Values& operands);
  Value select(const Value& condition, const Value& then, const Value& otherwise) {
    return map(Primitive::Select, {condition, then, otherwise});
  }
  Value convert(const Value& value, DType dtype);
  Value constant(const Expr& scalar) { return constant(scalar, scalar->type); }
  /// `dtype` widens to the scalar's type, or is a narrower float.
  Value constant(const Expr& scalar, DType dtype);
  Value splat(const Expr& scalar, const Exprs& shape) {
    return broadcast(constant(scalar), shape, {});
  }
  Value scalar(DType dtype, double value) { return like({-1, dtype}, value); }
  /// A number of the model's dtype and shape.
  Value like(const Value& model, double value);
  /// Of a dense array that is not of bools.
  Value table(std::shared_ptr<const Array> array);
  Value iota(const Expr& size, DType dtype = DType::Int64);

  /// `axes` are ascending, and say where the value's own go.
  Value broadcast(const Value& value, const Exprs& shape, const Axes& axes);
  /// The simple Broadcast: of axes of size 1, or of a value of rank 0.
  Value expand(const Value& value, const Exprs& shape);
  Value reshape(const Value& value, const Exprs& shape);
  /// A value in the shape that the graph's conditions say it has. Padding changes nothing where
  /// they hold, and elsewhere lets XLA's shape refinement get as far as the assertion of the fault.
  Value fitted(const Value& value, const Exprs& shape);
  Value transpose(const Value& value, const Axes& order);
  /// What `value` is a transposition of, and by what order; or else itself, and no order.
  std::pair<Value, Axes> untransposed(const Value& value) const;
  Value reverse(const Value& value, const Axes& axes);
  Value pad(const Value& value, const Expr& fill, const std::vector<Padding>& paddings);
  /// Takes `counts` elements of each axis, `strides` apart.
  Value slice(const Value& value, const Exprs& starts, const Exprs& counts, const Axes& strides);
  /// The same along one axis.
  Value slice(const Value& value, std::int64_t axis, const Expr& start, const Expr& count,
              std::int64_t stride = 1);
  Value concatenate(const Values& values, std::int64_t axis);
  /// Joins values of one shape along a new axis.
  Value stack(const Values& values, std::int64_t axis);

  /// A Sum, Product, Max or Min.
  Value reduce(Reduction reduction, const Value& value, const Axes& axes);
  Value join(Reduction reduction, const Value& a, const Value& b);
  /// A float Max or Min that keeps NaN, whatever the host's own does.
  Value choose(Reduction reduction, const Value& a, const Value& b);
  /// `join`, with operands that are opaque where that matters.
  Value accumulate(Reduction reduction, const Value& total, const Value& part);
  Value matmul(const Value& a, const Value& b, bool transposes_a, bool transposes_b);
  Value gather(const Value& source, const Value& indices, std::int64_t axis);
  /// With no reduction, the updates replace the target's rows.
  Value scatter(std::optional<Reduction> reduction, const Value& target, const Value& indices,
                const Value& updates);
  /// XLA's gather. `indices` has a last axis with an index for each of `indexed`, which is clamped.
  /// The source's other axes are taken whole, and stand at `whole` in the result.
  Value gather_slices(const Value& source, const Value& indices, const Axes& indexed,
                      const Axes& whole, Exprs shape);
  /// XLA's scatter, which drops an update that is out of range.
  Value scatter_slices(std::optional<Reduction> reduction, const Value& target,
                       const Value& indices, const Value& updates, const Axes& indexed,
                       const Axes& whole);
  /// NaN is largest.
  Value argsort(const Value& keys, bool descending);

  /// What one of two functions writes, by a bool of rank 0. None of the values that they write may
  /// be used afterwards.
  Value branch(const Value& condition, const std::function<Value()>& then,
               const std::function<Value()>& otherwise);
  /// `usual`, or what `careful` writes if `is_unusual`. Without control flow, that is a doubt.
  Value unless(const Value& is_unusual, const Value& usual, const std::function<Value()>& careful);
  const Values& doubts() const { return doubts_; }
  using Iteration = std::function<Value(const Value& counter, const Value& state)>;
  /// The state after running `body` while `proceeds`, with a counter that rises from `begin`.
  Value loop(const Value& begin, const Value& state, const Iteration& proceeds,
             const Iteration& body);
  using Test = std::function<Value(const Value& counter, const Values& states)>;
  using Step = std::function<Values(const Value& counter, const Values& states)>;
  /// The same for several states. `properties` may have the count.
  Values loop(const Value& begin, const Values& states, const Test& proceeds, const Step& body,
              Properties properties);

  // These five write nothing unless the target is XLA.

  /// The same number, which XLA can take for no constant and the outcome of no op.
  ///
  /// It rewrites pairs of float ops by the laws of real numbers, also with ops from outside the
  /// module, and LLVM fuses a product into some of the sums that use it and not into others. So
  /// each operand of arithmetic is made opaque first.
  Value opaque(const Value& value);
  /// The same value, which XLA's algebraic rewrites do not reach across.
  Value barrier(const Value& value) { return for_xla(Primitive::Barrier, value); }
  /// The same value, which XLA has to hold in memory.
  Value fenced(const Value& value) { return for_xla(Primitive::Fence, value); }
  /// What was read of `source`, which XLA can then not put off until after an update of that.
  Value read_now(const Value& part, const Value& source);
  /// The same index, which depends on all such reads of `target`. Unless an update does, XLA keeps
  /// a copy of the whole target for them.
  Value after_reads(const Value& index, const Value& target);

 private:
  Value define(Instruction instruction);
  Value append(Instruction instruction, std::vector<Region> regions = {});
  Region nested(Values arguments, const std::function<Values()>& body);
  Value for_xla(Primitive primitive, const Value& value);
  Exprs simplified(Exprs sizes) const;
  bool is_identity(Reduction reduction, const Value& value) const;

  Target target_;
  ExprFunction simplify_;
  Span span_;
  Values arguments_;
  Region region_;
  /// By value. An argument's has no operands or properties.
  std::deque<Instruction> definitions_;
  /// The values that are in scope, by what computes them.
  std::map<Fingerprint, int> written_;
  /// Those of `read_now` that are in scope, by their source.
  std::map<int, Values> reads_;
  Values doubts_;
  Exprs assumptions_;
};

}  // namespace opwright::portable
