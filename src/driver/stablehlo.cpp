#include "driver/stablehlo.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "analysis/simplify.h"
#include "driver/pipeline.h"
#include "driver/variant.h"
#include "ir/evaluate.h"
#include "ir/interpreter.h"
#include "ir/traverse.h"
#include "stablehlo/emit.h"

namespace opwright {
namespace {

/// What an unknown size is taken to be at first: not 0 or 1, and with many divisors.
constexpr std::int64_t kExampleSize = 24;
constexpr int kMostRepairs = 256;

/// A symbol's position, and an example value for it.
using Trial = std::pair<std::size_t, std::int64_t>;

/// A call without data. Compilation asks about sizes, so each unknown one has an example value;
/// what the answers take for granted becomes the module's conditions.
class Call {
 public:
  Call(const BoundOp& op, std::span<const TensorType> types) : op_(op.flat()) {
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
      operands_.push_back({types[i].dtype});
      if (const auto* input = std::get_if<TensorId>(&header_.bindings[i])) {
        operands_.back().input = *input;
        for (const std::int64_t size : types[i].shape) add_size(size);
      } else {
        add_scalar(signature.parameters[i], types[i]);
      }
    }
  }

  std::string lowered() {
    std::exception_ptr first_error;
    for (int repairs = 0;; ++repairs) {
      Specialisation sizes(header_.program.symbols, values_);
      Program program;
      try {
        program = traced(sizes);
      } catch (const Error& error) {
        if (!first_error || error.kind() != ErrorKind::Value)
          first_error = std::current_exception();
        if (repairs == kMostRepairs || !repair_after(sizes.conditions()))
          std::rethrow_exception(first_error);
        continue;
      }
      return stablehlo::emit(std::move(program), op_.signature().name, operands_,
                             conditions_of(sizes));
    }
  }

 private:
  const Expr& symbol(std::size_t position) const {
    return header_.program.symbols[position].variable;
  }

  void add_symbol(Scalar value, bool is_known) {
    const Expr& next = symbol(values_.size());
    if (is_known) known_.add(next, constant(next->type, value));
    if (!is_known) unknown_.push_back(values_.size());
    values_.push_back(value);
  }

  void add_size(std::int64_t size) {
    operands_.back().shape.push_back(size < 0 ? symbol(values_.size()) : size);
    add_symbol({size < 0 ? kExampleSize : size}, size >= 0);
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
    Scalar value = type.value.value_or(is_int ? Scalar{kExampleSize} : Scalar{1, 1});
    if (!is_int)
      value = {.real = is_float(type.dtype) ? value.real : static_cast<double>(value.integer)};
    if (!type.value) operands_.back().scalar = symbol(values_.size());
    add_symbol(value, type.value.has_value());
  }

  Program traced(Specialisation& sizes) {
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (std::ranges::count(unknown_, i) > 0) {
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

  /// The last condition is the check that failed, unless a broadcast found two sizes to differ.
  bool repair_after(const Exprs& conditions) {
    return std::ranges::any_of(std::views::reverse(conditions), [&](const Expr& condition) {
      const bool differ =
          condition->op == Op::Not && condition[0]->op == Op::Eq && condition[0][1] != 1;
      return (differ || condition == conditions.back()) && repair(condition);
    });
  }

  /// Changes one example value so that `failure` no longer holds: the latest that will do, of those
  /// that have been changed least.
  bool repair(const Expr& failure) {
    const auto value_of = [&](const Expr& e) {
      ExprMap<Scalar> known = bind_symbols(header_.program.symbols, values_);
      return evaluate(e, known).integer;
    };
    std::vector<std::int64_t> candidates;
    for (const Expr& part : nodes_of(failure, [](const Expr& e) { return !e->has_reduce; })) {
      const std::int64_t value = part->type == DType::Int64 ? value_of(part) : 0;
      if (value > 0 && value < INT32_MAX)
        candidates.insert(candidates.end(), {value, value + 1, value - 1, value * kExampleSize});
    }
    std::vector<std::size_t> positions = unknown_;
    std::ranges::sort(positions, std::greater(), [&](std::size_t position) {
      const auto changes = std::ranges::count(tried_, position, &Trial::first);
      return std::pair(-changes, position);
    });
    for (const std::size_t position : positions) {
      if (!uses(failure, symbol(position)) || is_float(symbol(position)->type)) continue;
      std::int64_t& value = values_[position].integer;
      const std::int64_t before = value;
      for (const std::int64_t candidate : candidates) {
        value = candidate;
        if (candidate > 0 && value_of(failure) == 0 && tried_.emplace(position, candidate).second)
          return true;
      }
      value = before;
    }
    return false;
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
  Header header_;
  std::vector<stablehlo::Operand> operands_;
  std::vector<Scalar> values_;
  /// Positions among the symbols.
  std::vector<std::size_t> unknown_;
  Substitution known_;
  std::set<Trial> tried_;
};

}  // namespace

std::string to_stablehlo(const BoundOp& op, std::span<const TensorType> operands) {
  const std::vector<Derivation>& derivations = op.description().derivations;
  if (!derivations.empty() && !derivations.back().sparse.empty()) {
    throw Error(ErrorKind::Compile,
                "a row-sparse gradient cannot be lowered to StableHLO, as its size depends on "
                "data; ask for a dense one",
                op.flat().signature().span);
  }
  const auto compiling = lock_compiler();
  return Call(op, operands).lowered();
}

}  // namespace opwright
