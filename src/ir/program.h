#pragma once

#include <functional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "ir/stage.h"
#include "support/array.h"
#include "support/error.h"
#include "support/source.h"

namespace opwright {

struct Tensor {
  std::string name;
  DType dtype = DType::Float32;
  /// Never negative once the checks have passed. An input's sizes use symbols alone. Others
  /// may also load from tensors of rank 0, and the tensor is then *sized by data*.
  Exprs shape;
  /// The axes in memory, outermost first. An input's axis that is missing here is broadcast. The
  /// scheduler chooses this for temporaries; results are row-major.
  std::vector<int> layout;
  /// The row-major elements of a table in the op's text, which is no input and has no stage.
  std::shared_ptr<const Array> contents;
  /// Set on an input that is a tangent or a cotangent. The compiler wrote the products that depend
  /// on one, so their grouping is its own to choose.
  bool is_derivative = false;
  /// Set on a temporary that may be much larger than all the inputs and results of the call.
  bool is_oversized = false;
};

/// An error, raised if `failure` holds at some iteration of `loops`. `message` is a format string
/// with one `{}` for each of `details`. `failure` includes the conditions under which the source
/// gets there: an index check is `reached & ~inside(index, size)`.
///
/// Checks that read no tensor run first, and then the others; each kind in order.
struct Check {
  Loops loops;
  Expr failure;
  ErrorKind kind = ErrorKind::Value;
  std::string message;
  Exprs details;
  Span span;
};

/// A run-time value of the call: an input's size, or a scalar argument (Int64 or Float64).
struct Symbol {
  Expr variable;
  bool is_size = true;
};

/// A gradient that the user wrote for one call. Each of `arguments` and `results` is a pointwise
/// copy that exists only to mark the call's boundary. Each of `cotangents`, one to a result, is a
/// pointwise zero that differentiation redefines; `gradients`, one to an argument, are computed
/// from them by ordinary stages. All are float tensors of a widened dtype.
struct GradientRule {
  std::vector<TensorId> arguments;
  std::vector<TensorId> results;
  std::vector<TensorId> cotangents;
  std::vector<TensorId> gradients;
  Span span;

  std::vector<TensorId> tensors() const;
};

struct Sites;

/// Single-assignment stages, each after those that it reads.
struct Program {
  std::vector<Symbol> symbols;
  std::vector<Tensor> tensors;
  std::vector<TensorId> inputs;
  std::vector<Stage> stages;
  std::vector<Check> checks;
  /// Distinct, and each defined by a stage.
  std::vector<TensorId> results;
  std::vector<GradientRule> gradient_rules;
  /// Conditions on symbols that passes may take as true. They are tested before a call.
  Exprs assumptions;
  /// Whether it is known, for the sizes and scalars of the call, that no sum or product of
  /// sizes and loop variables in this program comes near to overflow.
  bool has_modest_arithmetic = false;
  /// Null unless hooks apply. See `ir/sites.h`.
  std::shared_ptr<const Sites> sites;
  /// If this is the body of a scan, the loops of that scan and of those around it. See `ir/scan.h`.
  Loops steps;

  /// Declares a row-major tensor.
  TensorId declare(std::string name, DType dtype, Exprs shape);
  /// The same, with the name, the dtype and the shape of another.
  TensorId declare_like(TensorId tensor, const std::string& suffix = "");
  /// These declare a tensor, and append the stage that defines it.
  TensorId define(std::string name, DType dtype, Exprs shape, Exprs axes, Expr value, Span span);
  TensorId define(std::string name, DType dtype, const Exprs& shape, Expr start, Combine combine,
                  Loops loops, std::vector<Update> updates, Span span);
  TensorId define_zeros(std::string name, DType dtype, const Exprs& shape, Span span);
  TensorId define_copy(TensorId tensor, const std::string& suffix, DType dtype, Span span);
  void erase_stage_of(TensorId tensor);
  Expr load(TensorId tensor, Exprs index) const;
  /// Null for an input, a table, or a tensor within a scan.
  const Stage* stage_of(TensorId tensor) const;
  /// Null also if the stage is of another kind.
  const Compute* compute_of(TensorId tensor) const;
  Compute* compute_of(TensorId tensor);
  bool is_result(TensorId tensor) const;
  Exprs symbol_variables() const { return mapped(symbols, &Symbol::variable); }
};

/// The stages of a program that are `Compute`s. None may be added while this is in use.
auto computes_of(auto& program) {
  return program.stages |
         std::views::filter([](auto& stage) { return std::holds_alternative<Compute>(stage); }) |
         std::views::transform([](auto& stage) -> auto& { return std::get<Compute>(stage); });
}

/// Lets `rewrite` change each stage of one kind that is in no scan. It may append stages, which are
/// not visited; `prune` puts them in their places.
template <typename Kind>
void rewrite_each(Program& program, const std::function<void(Kind&)>& rewrite) {
  for (const std::size_t i : iota<std::size_t>(program.stages.size())) {
    if (!std::holds_alternative<Kind>(program.stages[i])) continue;
    Kind stage = std::get<Kind>(program.stages[i]);
    rewrite(stage);
    program.stages[i] = std::move(stage);
  }
}

/// Pointwise stages that copy a call's fallbacks to its results.
std::vector<Compute> fallback_copies(const Program& program, const Extern& call);

/// All expressions of a check, but for the variables that it binds.
Exprs expressions_of(const Check& check);
Check map_expressions(Check check, const ExprFunction& function);
/// Applies `function` to the expressions of stages and checks, and to shapes and assumptions.
Program map_expressions(Program program, const ExprFunction& function);
Program redirect(Program program, const Redirects& redirects);

/// The tensors that `roots` read, each once.
std::vector<TensorId> tensors_read(const Exprs& roots);
/// The outer tensors that a stage needs, those in its own tensors' shapes included.
std::vector<TensorId> tensors_read(const Program& program, const Stage& stage);
/// The stages and checks that read a tensor, and one more if it is a result.
int count_readers(const Program& program, TensorId tensor);

/// Whether a tensor marks the boundary of a gradient rule's call, so that it must keep its stage.
bool is_rule_boundary(const Program& program, TensorId tensor);
/// The same, or it is one of the rule's gradients.
bool belongs_to_rule(const Program& program, TensorId tensor);

/// In elements. That of a broadcast axis is 0.
Exprs strides_of(const Tensor& tensor);
bool is_sized_by_data(const Tensor& tensor);
bool has_result_sized_by_data(const Program& program);
/// Refuses such a result, for a use that cannot have one: the op `name` "cannot be `used`".
void require_sizes_from_shapes(const Program& program, std::string_view name,
                               std::string_view used);

/// The tensors that have `contents`.
std::vector<TensorId> tables_of(const Program& program);

/// A stage that computes the same into new tensors, which `copies` gains. It reads the tensors that
/// `copies` has already in place of theirs. The gradient rules within a scan are copied with it.
Stage duplicate(Program& program, const Stage& stage, Redirects& copies);

/// Keeps the stages and carries that checks, results and gradient rules need, each stage after
/// those that it reads. In a scan, one that may update a tensor in place comes after its other
/// readers, where it can.
Program prune(Program program);

}  // namespace opwright
