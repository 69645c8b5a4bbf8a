#include "hosts/stablehlo.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/simplify.h"
#include "call/variant.h"
#include "compile/pipeline.h"
#include "hosts/example_sizes.h"
#include "ir/interpreter.h"
#include "ir/traverse.h"
#include "stablehlo/emit.h"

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

  const stablehlo::BatchAxes& of_operand(std::size_t operand) const { return operands_[operand]; }

  std::vector<stablehlo::BatchAxes> of_results(const Program& program) const {
    std::vector<stablehlo::BatchAxes> all;
    while (all.size() < program.results.size()) {
      // A stash lacks the axes of earlier batches, and means nothing in a module.
      const bool is_stash = has_stash_ && all.size() + 1 == program.results.size();
      all.push_back(is_stash ? stablehlo::BatchAxes() : of_result(all.size()));
    }
    return all;
  }

 private:
  stablehlo::BatchAxes of_result(std::size_t result) const {
    return results_[std::min(result, results_.size() - 1)];
  }

  void follow(const Derivation& step, int batch) {
    std::vector<stablehlo::BatchAxes> sources;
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
        for (stablehlo::BatchAxes& axes : results_) axes.insert(axes.begin(), batch);
        break;
      case Derivation::Kind::Stash: has_stash_ = true; [[fallthrough]];
      case Derivation::Kind::Resume: operands_.emplace_back(); break;
    }
  }

  std::vector<stablehlo::BatchAxes> operands_;
  /// Until there is an adjoint, one entry stands for all.
  std::vector<stablehlo::BatchAxes> results_ = {{}};
  bool has_stash_ = false;
};

/// A call without data. Compilation asks about sizes, so each unknown one has an example value;
/// what the answers take for granted becomes the module's conditions.
class Call {
 public:
  Call(const BoundOp& op, std::span<const TensorType> types) : op_(op.flat()), batches_(op) {
    op.check_count(types.size());
    const Signature& signature = op_.signature();
    Arguments arguments;
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (signature.parameters[i].kind == ParameterKind::Tensor) {
        arguments.emplace_back(dense_array({}, types[i].dtype, Words(types[i].shape.size(), 1)));
      } else {
        arguments.emplace_back(Attribute{std::int64_t{0}});
      }
    }
    header_ = declare_call(signature, arguments, Invocation(signature, arguments));
    for (std::size_t i = 0; i < types.size(); ++i) {
      operands_.push_back({.dtype = types[i].dtype, .batches = batches_.of_operand(i)});
      if (const auto* input = std::get_if<TensorId>(&header_.bindings[i])) {
        operands_.back().input = *input;
        for (const std::int64_t size : types[i].shape) add_size(size);
      } else {
        add_scalar(signature.parameters[i], types[i]);
      }
    }
  }

  stablehlo::Module lowered(const stablehlo::Options& options) {
    for (int repairs = 0;; ++repairs) {
      Specialisation sizes(header_.program.symbols, examples_.values());
      Program program;
      try {
        program = traced(sizes);
      } catch (const Error& error) {
        if (repairs == ExampleSizes::kMostRepairs || !examples_.repair_after(sizes.conditions()))
          throw refusal(error, sizes.conditions());
        continue;
      }
      const stablehlo::Interface interface{
          op_.signature().name,         op_.signature().span, operands_,
          batches_.of_results(program), conditions_of(sizes), options};
      return stablehlo::emit(std::move(program), interface);
    }
  }

 private:
  const Expr& symbol(std::size_t position) const {
    return header_.program.symbols[position].variable;
  }

  const Expr& next_symbol() const { return symbol(examples_.values().size()); }

  void add_symbol(Scalar value, bool is_known) {
    const Expr& next = next_symbol();
    if (is_known) known_.add(next, constant(next->type, value));
    examples_.add(next, value, is_known);
  }

  void add_size(std::int64_t size) {
    operands_.back().shape.push_back(size < 0 ? next_symbol() : size);
    add_symbol({size < 0 ? ExampleSizes::kFirstGuess : size}, size >= 0);
  }

  void add_scalar(const Parameter& parameter, const TensorType& type) {
    const bool is_int = parameter.kind == ParameterKind::Int;
    if (is_int && type.shape.size() == 2 && type.shape[1] == 0) {
      add_size(type.shape[0]);
      operands_.back().shape.emplace_back(0);
      return;
    }
    if (!type.shape.empty() || (is_int && is_float(type.dtype))) {
      throw Error(ErrorKind::Type,
                  fmt::format("`{}` of `{}` must be {}", parameter.name, op_.signature().name,
                              is_int ? "an int" : "a float"),
                  op_.signature().span);
    }
    Scalar value = type.value.value_or(is_int ? Scalar{ExampleSizes::kFirstGuess} : Scalar{1, 1});
    if (!is_int)
      value = {.real = is_float(type.dtype) ? value.real : static_cast<double>(value.integer)};
    if (!type.value) operands_.back().scalar = next_symbol();
    add_symbol(value, type.value.has_value());
  }

  Program traced(Specialisation& sizes) {
    for (std::size_t i = 0; i < examples_.values().size(); ++i) {
      if (!examples_.is_known(i)) {
        sizes.leave_open(symbol(i));
      } else if (symbol(i)->type == DType::Int64) {
        sizes.exact(symbol(i));
      }
    }
    Program program = prepare(op_.state().tracer()(header_, sizes).program, sizes);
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
    if (error.kind() != ErrorKind::Value || conditions.empty() ||
        !examples_.contains_unknown(conditions.back()))
      return error;
    return {
        error.kind(),
        fmt::format("`{}` cannot be lowered to StableHLO with these sizes unknown, as no values "
                    "were found for them that pass its checks. One example gave:\n{}",
                    op_.signature().name, error.what()),
        op_.signature().span};
  }

  Exprs conditions_of(const Specialisation& sizes) {
    Exprs conditions;
    for (const Expr& condition : sizes.conditions()) {
      for (const Expr& term : flatten(Op::And, known_(condition))) {
        if (!contains(conditions, term)) conditions.push_back(term);
      }
    }
    for (const Expr& condition : conditions) {
      for (const stablehlo::Operand& operand : operands_) {
        if (!operand.scalar || condition->op != Op::Eq || !as_integer(condition[1]) ||
            !uses(condition, operand.scalar))
          continue;
        throw Error(
            ErrorKind::Compile,
            fmt::format("`{}` cannot be lowered to StableHLO unless the value of `{}` is known",
                        op_.signature().name, operand.scalar->name),
            op_.signature().span);
      }
    }
    return conditions;
  }

  const Operator& op_;
  Batches batches_;
  Header header_;
  std::vector<stablehlo::Operand> operands_;
  ExampleSizes examples_;
  Substitution known_;
};

}  // namespace

std::string to_stablehlo(const BoundOp& op, std::span<const TensorType> operands) {
  return to_stablehlo(op, operands, {}).text;
}

stablehlo::Module to_stablehlo(const BoundOp& op, std::span<const TensorType> operands,
                               const stablehlo::Options& options) {
  const std::vector<Derivation>& derivations = op.description().derivations;
  if (!derivations.empty() && !derivations.back().sparse.empty()) {
    throw Error(ErrorKind::Compile,
                "a row-sparse gradient cannot be lowered to StableHLO, as its size depends on "
                "data; ask for a dense one",
                op.flat().signature().span);
  }
  if (op.hooks()) {
    throw Error(ErrorKind::Value,
                fmt::format("`{}` is called under `replace_matmul` or `override`, whose functions "
                            "run only beside the native kernel on the CPU, so it cannot be lowered "
                            "to StableHLO",
                            op.flat().signature().name));
  }
  const CompileLock compiling;
  return Call(op, operands).lowered(options);
}

}  // namespace opwright
