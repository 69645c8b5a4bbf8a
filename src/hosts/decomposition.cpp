#include "hosts/decomposition.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/simplify.h"
#include "autodiff/row_sparse.h"
#include "call/reverse_call.h"
#include "call/variant.h"
#include "compile/pipeline.h"
#include "hosts/example_call.h"
#include "ir/interpreter.h"
#include "ir/traverse.h"
#include "transform/block_prefix_sums.h"
#include "transform/checks.h"
#include "transform/inline_stages.h"
#include "transform/make_pointwise.h"
#include "transform/specialise.h"

namespace opwright {
namespace {

/// Which axes of a derived op's operands and results its batches run along.
class Batches {
 public:
  explicit Batches(const BoundOp& op) {
    BoundOp root = op;
    while (!root.description().derivations.empty()) root = root.parent();
    operands_.resize(root.flat().signature().parameters.size());
    int batch = 0;
    for (const Derivation& step : op.description().derivations) follow(step, batch++);
  }

  const portable::BatchAxes& of_operand(std::size_t operand) const { return operands_[operand]; }

  std::vector<portable::BatchAxes> of_results(const Program& program) const {
    std::vector<portable::BatchAxes> all;
    while (all.size() < program.results.size()) {
      // A stash lacks the axes of earlier batches, and means nothing in a graph.
      const bool is_stash = has_stash_ && all.size() + 1 == program.results.size();
      all.push_back(is_stash ? portable::BatchAxes() : of_result(all.size()));
    }
    return all;
  }

 private:
  portable::BatchAxes of_result(std::size_t result) const {
    return results_[std::min(result, results_.size() - 1)];
  }

  void follow(const Derivation& step, int batch) {
    std::vector<portable::BatchAxes> sources;
    for (const int operand : step.operands) sources.push_back(operands_[operand]);
    switch (step.kind) {
      case Derivation::Kind::Adjoint:
        for (const int result : step.results) operands_.push_back(of_result(result));
        results_ = sources;
        has_stash_ = false;
        break;
      case Derivation::Kind::Tangent:
        append(operands_, sources);
        has_stash_ = false;
        break;
      case Derivation::Kind::Batch:
        for (const int operand : step.operands)
          operands_[operand].insert(operands_[operand].begin(), batch);
        for (portable::BatchAxes& axes : results_) axes.insert(axes.begin(), batch);
        break;
      case Derivation::Kind::Stash: has_stash_ = true; [[fallthrough]];
      case Derivation::Kind::Resume: operands_.emplace_back(); break;
    }
  }

  std::vector<portable::BatchAxes> operands_;
  /// Until there is an adjoint, one entry stands for all.
  std::vector<portable::BatchAxes> results_ = {{}};
  bool has_stash_ = false;
};

/// Whether an int comes as an empty array of that many rows, so that a module can take a size from
/// it.
bool is_carried_as_size(const Parameter& parameter, const TensorType& type) {
  return parameter.kind == ParameterKind::Int && type.shape.size() == 2 && type.shape[1] == 0;
}

/// The types as the op takes them.
std::vector<TensorType> plain_types(const BoundOp& op, std::span<const TensorType> types) {
  op.check_count(types.size());
  std::vector<TensorType> plain(types.begin(), types.end());
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (!is_carried_as_size(op.flat().signature().parameters[i], types[i])) continue;
    plain[i] = {DType::Int64};
    if (types[i].shape[0] >= 0) plain[i].value = Scalar{types[i].shape[0]};
  }
  return plain;
}

/// A graph's sizes cannot be zero, so each bound that `measure` gives becomes a start or a positive
/// length. A list that is longer than it need be names no row there.
RowSparsePass with_positive_sizes(RowSparsePass pass) {
  Program& measure = pass.measure;
  Substitution bounds;
  Exprs positive;
  Expr start = 0;
  Expr measured_start = 0;
  std::size_t next = measure.symbols.size();
  for (TensorId& result : measure.results) {
    const Expr bound = measure.load(result, {});
    const Expr& symbol = pass.list.symbols[next++].variable;
    Expr value;
    if (measure.compute_of(result)->combine == Combine::Min) {
      start = symbol;
      value = measured_start =
          select(eq(bound, identity_of(Reduction::Min, DType::Int64)), 0, bound);
    } else {
      bounds.add(symbol, std::exchange(start, 0) + symbol);
      positive.push_back(symbol);
      value = maximum(bound, measured_start + 1) - measured_start;
      measured_start = 0;
    }
    result = measure.define("bound", DType::Int64, {}, {}, value, {});
  }
  for (Program* part : {&pass.list, &pass.compute}) {
    *part = map_expressions(std::move(*part), [&](const Expr& e) { return bounds(e); });
    for (const Symbol& count : std::span(part->symbols).subspan(next))
      positive.push_back(count.variable);
    for (const Expr& size : positive) append(part->assumptions, {le(1, size), le(size, INT32_MAX)});
  }
  return pass;
}

/// Throws unless the op reads each sparse operand by rows.
void require_row_sparse(const BoundOp& op, std::span<const TensorType> examples) {
  const Derivation& step = op.description().derivations.back();
  const BoundOp primal = op.parent();
  const auto own = examples.first(primal.flat().signature().parameters.size());
  std::vector<TensorType> types(own.begin(), own.end());
  for (const int operand : step.unread) types[operand].shape.erase(types[operand].shape.begin());
  const Arguments arguments = primal.arguments_like(types);
  const ReverseCall checked({primal.flat(), arguments, {Engine::Interpreter}}, step);
}

void require_no_hooks(const BoundOp& op, const portable::Target& target) {
  if (!op.hooks()) return;
  throw Error(ErrorKind::Value,
              fmt::format("`{}` is called under `replace_matmul` or `override`, whose functions "
                          "run only beside the native kernel on the CPU, so it cannot be lowered "
                          "to {}",
                          op.flat().signature().name, target.name()));
}

/// Compiles an example call. What the answers about its unknown sizes take for granted becomes the
/// graph's conditions.
class Lowering {
 public:
  Lowering(const BoundOp& op, std::span<const TensorType> types, const portable::Target& target,
           std::span<const TensorType> examples)
      : op_(op.flat()),
        target_(target),
        call_(op, plain_types(op, types)),
        batches_(op),
        known_(call_.known_values()),
        is_real_(!examples.empty()) {
    if (is_real_) call_.take_examples(examples);
    for (std::size_t i = 0; i < types.size(); ++i) {
      portable::Operand operand{.dtype = types[i].dtype, .batches = batches_.of_operand(i)};
      const Binding& binding = call_.header().bindings[i];
      if (const auto* input = std::get_if<TensorId>(&binding)) {
        operand.input = *input;
        operand.shape = known_(call_.header().program.tensors[*input].shape);
      } else if (is_carried_as_size(op_.signature().parameters[i], types[i])) {
        operand.shape = {known_(std::get<Expr>(binding)), 0};
      } else if (!types[i].value) {
        operand.scalar = std::get<Expr>(binding);
      }
      operands_.push_back(std::move(operand));
    }
  }

  portable::Graph lowered(const portable::Options& options) {
    return graph_of(block_prefix_sums(traced(prepare)), {}, options);
  }

  /// Only the passes over sizes run before the split, which needs the scatters as they are derived.
  std::vector<portable::Graph> lowered_sparse(std::span<const std::size_t> sparse,
                                              const portable::Options& options) {
    const Program backward = traced([](Program program, Specialisation& sizes) {
      return discharge_checks(specialise(std::move(program), sizes), sizes);
    });
    RowSparsePass pass = with_positive_sizes(make_row_sparse(backward, sparse));
    std::vector<portable::Graph> graphs;
    for (Program* part : {&pass.measure, &pass.list, &pass.compute}) {
      std::vector<portable::Operand> more;
      for (const Symbol& symbol : std::span(part->symbols).subspan(backward.symbols.size()))
        more.push_back({.dtype = DType::Int64, .scalar = symbol.variable});
      for (const TensorId input : std::span(part->inputs).subspan(backward.inputs.size()))
        more.push_back({DType::Int64, part->tensors[input].shape, input});
      graphs.push_back(
          graph_of(simplify(inline_stages(make_pointwise(std::move(*part)))), more, options));
    }
    return graphs;
  }

 private:
  Program traced(Program (*passes)(Program, Specialisation&)) {
    try {
      return call_.search([&](Specialisation& sizes) {
        Program program = passes(op_.state().trace(call_.header(), sizes).program, sizes);
        return simplify(
            map_expressions(std::move(program), [&](const Expr& e) { return with_known(e); }));
      });
    } catch (const Error& error) {
      if (is_real_) throw;
      throw refusal(error, call_.conditions());
    }
  }

  Expr with_known(const Expr& e) { return fold_(known_(e)); }

  /// It takes `more` operands after the op's own.
  portable::Graph graph_of(Program program, const std::vector<portable::Operand>& more,
                           const portable::Options& options) {
    portable::Interface interface{op_.signature().name,         op_.signature().span, operands_,
                                  batches_.of_results(program), graph_conditions(),   options};
    append(interface.operands, more);
    return portable::lower(std::move(program), interface, target_);
  }

  /// The error of a trace that no example sizes got through.
  Error refusal(const Error& error, const Exprs& conditions) const {
    if (error.kind() != ErrorKind::Value || conditions.empty() || call_.is_known(conditions.back()))
      return error;
    return {error.kind(),
            fmt::format("`{}` cannot be lowered to {} with these sizes unknown, as no values "
                        "were found for them that pass its checks. One example gave:\n{}",
                        op_.signature().name, target_.name(), error.what()),
            op_.signature().span};
  }

  Exprs graph_conditions() {
    Exprs conditions;
    for (const Expr& condition : call_.conditions()) {
      for (const Expr& term : flatten(Op::And, with_known(condition))) {
        if (!is_true(term) && !contains(conditions, term)) conditions.push_back(term);
      }
    }
    if (is_real_) return conditions;
    for (const Expr& condition : conditions) {
      for (const portable::Operand& operand : operands_) {
        if (!operand.scalar || condition->op != Op::Eq || !as_integer(condition[1]) ||
            !uses(condition, operand.scalar))
          continue;
        throw Error(ErrorKind::Compile,
                    fmt::format("`{}` cannot be lowered to {} unless the value of `{}` is known",
                                op_.signature().name, target_.name(), operand.scalar->name),
                    op_.signature().span);
      }
    }
    return conditions;
  }

  const Operator& op_;
  portable::Target target_;
  ExampleCall call_;
  Batches batches_;
  Substitution known_;
  Rewriter fold_{[](const Expr& e) {
    return e->op == Op::Reduce && e->variables.empty() && !e->reads_memory
               ? constant(e->type, interpret(e, {}))
               : e;
  }};
  /// Whether the examples are those of a real call.
  bool is_real_;
  std::vector<portable::Operand> operands_;
};

}  // namespace

portable::Graph decompose(const BoundOp& op, std::span<const TensorType> operands,
                          const portable::Target& target, const portable::Options& options,
                          std::span<const TensorType> examples) {
  if (op.description().is_sparse()) {
    throw Error(ErrorKind::Compile,
                fmt::format("a row-sparse gradient cannot be lowered to {}, as its size depends on "
                            "data; ask for a dense one",
                            target.name()),
                op.flat().signature().span);
  }
  require_no_hooks(op, target);
  const CompileLock compiling;
  return Lowering(op, operands, target, examples).lowered(options);
}

std::vector<portable::Graph> decompose_sparse(const BoundOp& op,
                                              std::span<const TensorType> operands,
                                              const portable::Target& target,
                                              const portable::Options& options,
                                              std::span<const TensorType> examples) {
  if (!op.description().is_sparse()) throw Error(ErrorKind::Value, "no gradient is sparse");
  op.check_count(examples.size());
  require_no_hooks(op, target);
  require_row_sparse(op, examples);
  const Derivation& step = op.description().derivations.back();
  const std::vector sparse = mapped(
      step.sparse, [&](int operand) -> std::size_t { return index_of(step.operands, operand); });
  const CompileLock compiling;
  return Lowering(op, operands, target, examples).lowered_sparse(sparse, options);
}

}  // namespace opwright
