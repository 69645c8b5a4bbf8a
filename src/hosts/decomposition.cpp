#include "hosts/decomposition.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/simplify.h"
#include "call/variant.h"
#include "compile/pipeline.h"
#include "hosts/example_call.h"
#include "ir/interpreter.h"
#include "ir/traverse.h"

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
        operands_.insert(operands_.end(), sources.begin(), sources.end());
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
    Program program;
    try {
      program = call_.search([this](Specialisation& sizes) { return traced(sizes); });
    } catch (const Error& error) {
      if (is_real_) throw;
      throw refusal(error, call_.conditions());
    }
    const portable::Interface interface{
        op_.signature().name,         op_.signature().span, operands_,
        batches_.of_results(program), graph_conditions(),   options};
    return portable::lower(std::move(program), interface, target_);
  }

 private:
  Program traced(Specialisation& sizes) {
    Program program = prepare(op_.state().trace(call_.header(), sizes).program, sizes);
    Rewriter fold([](const Expr& e) {
      return e->op == Op::Reduce && e->variables.empty() && !e->reads_memory
                 ? constant(e->type, interpret(e, {}))
                 : e;
    });
    return simplify(
        map_expressions(std::move(program), [&](const Expr& e) { return fold(known_(e)); }));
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
      for (const Expr& term : flatten(Op::And, known_(condition))) {
        if (!contains(conditions, term)) conditions.push_back(term);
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
  if (op.hooks()) {
    throw Error(ErrorKind::Value,
                fmt::format("`{}` is called under `replace_matmul` or `override`, whose functions "
                            "run only beside the native kernel on the CPU, so it cannot be lowered "
                            "to {}",
                            op.flat().signature().name, target.name()));
  }
  const CompileLock compiling;
  return Lowering(op, operands, target, examples).lowered(options);
}

}  // namespace opwright
