#pragma once

#include <map>
#include <optional>
#include <set>

#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "portable/builder.h"

namespace opwright::portable {

/// What is known of a program while it is being written.
struct Emission {
  const Program& program;
  Builder& builder;
  std::map<TensorId, Value> tensors;
  /// The variables whose values are tensors.
  ExprMap<Value> symbols;
  /// The symbols that are known once the shapes are, and so may stand in a size.
  Exprs sizes;
  /// Those, and the floats that the host knows.
  Exprs numbers;
  /// Set when a sum is written in a form that needs moderate numbers. See `write_sum`.
  bool is_regrouped = false;
  /// Set to have only the forms that do not.
  bool is_literal = false;
  /// The most iterations of that sum that were made one tensor.
  double widest = 0;
  /// Whether the host has the flag of a check to read in any case.
  bool has_checks = false;
  /// That sum's weights that meet a convolution's padding, which XLA may skip or multiply.
  Values padded_kernels;
  /// For each tensor of `Segments` that was written by counting, the number of ranges. Its elements
  /// are below that, and never fall.
  std::map<TensorId, Expr> segment_counts;
  /// Within scans: the versions on their chains, of which a step must not move more than it reads.
  std::set<TensorId> chained;

  /// Whether `e` loads from one, at a loop's variable.
  bool is_segment(const Expr& e) const {
    return e->op == Op::Load && segment_counts.contains(e->tensor) && e[0]->op == Op::Variable;
  }
};

/// Whether any host can work `e` out: it is integer arithmetic on `sizes`.
bool is_size(const Expr& e, const Exprs& sizes);

/// An expression's value at every iteration: a tensor with an axis for each variable that it uses.
struct Field {
  Value value;
  Exprs variables;
  /// Its size as a tree of ops, from the loads and fences up.
  std::int64_t paths = 1;
};

/// `offset + step * (the row-major number of variables)`: an index that needs no gather.
struct Stride {
  Exprs variables;
  std::int64_t step = 1;
  Expr offset;
  Expr count;
};

/// An index, split into axes that slices or pads can serve and axes that need a gather or a
/// scatter. The former are then that op's whole rows.
struct Access {
  std::vector<std::optional<Stride>> strides;
  /// The other axes, their indices, and the variables that those use.
  Axes indexed;
  Exprs indices;
  Exprs index_variables;

  /// The field's variables, and the shape of the same elements with each stride as one axis.
  Exprs variables;
  Exprs shape;
  /// Where the strides stand in `shape`.
  Axes whole;
  Axes backwards;
};

/// Loops from zero whose extents are sizes, and whole-tensor ops for the expressions within them.
/// Only a product of all the loops that one expression uses is ever a tensor.
class Nest {
 public:
  Nest(Emission& emission, Loops loops);

  Emission& emission() const { return emission_; }
  Builder& builder() const { return emission_.builder; }
  const Loops& loops() const { return loops_; }
  Expr simplified(const Expr& e) { return simplify_(e); }
  const Facts& facts() const { return simplify_.facts(); }
  /// `inside(index, size)`, or true if that is known.
  Expr is_inside(const Expr& index, const Expr& size);
  Exprs extents_of(const Exprs& variables) const;
  /// Those of the loops' variables that any of `expressions` uses.
  Exprs variables_in(const Exprs& expressions) const;

  /// Keeps each value small as a tree, by fences. XLA's CPU back end takes time in proportion to
  /// that size where several results share a network, such as a sort's.
  void limit_sharing() { limits_sharing_ = true; }
  /// Has the slices for all taps of this load, which stands in `wider`, come from one padded
  /// tensor.
  void pad_once(const Expr& load, const Nest& wider);
  Field evaluate(const Expr& e);
  /// The field with an axis for each of `variables`, which include its own.
  Value aligned(const Field& field, const Exprs& variables);
  Field reduced(Reduction reduction, const Field& field, const Exprs& over);

  /// `target` after an update at every iteration, with no term moved or regrouped.
  Value apply(const Value& target, Reduction reduction, const Update& update);

  // accesses.cpp
  std::optional<Stride> stride_of(const Expr& index) const;
  /// `target[place] (reduction)= field`, for a field that uses only the place's variables.
  Value combine_into(const Value& target, const Exprs& place, Reduction reduction,
                     const Field& field);

 private:
  Field compute(const Expr& e);
  Field reduction(const Expr& e);
  /// Given the shape of a tensor `in_place`, it leaves nothing to do to that before a gather.
  Access classify(const Exprs& index, const Exprs* in_place = nullptr);
  Exprs in_blocks(const Exprs& index, Value& tensor);
  Field load(const Expr& e);

  Emission& emission_;
  Loops loops_;
  Simplifier simplify_;
  ExprMap<Field> done_;
  std::map<TensorId, std::vector<Padding>> margins_;
  bool limits_sharing_ = false;
};

}  // namespace opwright::portable
