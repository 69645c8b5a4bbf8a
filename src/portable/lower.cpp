#include "portable/lower.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/printer.h"
#include "portable/decompose.h"
#include "portable/failures.h"
#include "portable/legalise.h"
#include "portable/narrow.h"
#include "portable/rectangular.h"
#include "portable/static_sizes.h"
#include "portable/tensors.h"

namespace opwright::portable {
namespace {

/// XLA knows only sizes. Other hosts know ints too, in the way that they know sizes.
std::vector<HostSymbol> host_symbols(const std::vector<Operand>& operands, const Target& target) {
  std::vector<HostSymbol> symbols;
  const auto add = [&](const HostSymbol& symbol) {
    if (!contains(symbols, symbol.variable, &HostSymbol::variable)) symbols.push_back(symbol);
  };
  for (int i = 0; i < std::ssize(operands); ++i) {
    const Operand& operand = operands[i];
    for (int k = 0; k < std::ssize(operand.shape); ++k) {
      if (operand.shape[k]->op == Op::Variable) add({operand.shape[k], i, k});
    }
    if (operand.scalar && !target.is_xla &&
        (target.knows_scalars || !is_float(operand.scalar->type)))
      add({operand.scalar, i});
  }
  return symbols;
}

Condition stated(const Expr& condition, const Interface& interface, const Target& target) {
  const bool is_equality = condition->op == Op::Not && condition[0]->op == Op::Ne;
  const std::string spelled =
      to_string(Program(), is_equality ? make(Op::Eq, condition[0]->args) : condition);
  if (condition->has_reduce) {
    throw Error(ErrorKind::Compile,
                fmt::format("`{}` cannot be lowered to {} unless it is known whether {}",
                            interface.name, target.name(), spelled),
                interface.span);
  }
  const Position at = position_of(interface.span);
  return {condition,
          fmt::format("{}:{}: the sizes given to `{}` must satisfy {}",
                      at.file.substr(at.file.rfind('/') + 1), at.line, interface.name, spelled)};
}

/// The sizes in a region that are not constant, each once.
void collect_sizes(const Region& region, Exprs& sizes) {
  for (const Instruction& instruction : region.instructions) {
    for (const Expr& size : instruction.result.shape) {
      if (!as_integer(size) && !contains(sizes, size)) sizes.push_back(size);
    }
    for (const Region& inner : instruction.regions) collect_sizes(inner, sizes);
  }
}

std::map<TensorId, BatchAxes> batches_of(const Program& program, const Interface& interface) {
  std::map<TensorId, BatchAxes> batches;
  for (const Operand& operand : interface.operands) {
    if (operand.input >= 0) batches[operand.input] = operand.batches;
  }
  for (std::size_t i = 0; i < program.results.size(); ++i)
    batches[program.results[i]] = interface.result_batches[i];
  return batches;
}

bool has_float64(const Program& program) {
  const auto is_double = [&](TensorId id) { return program.tensors[id].dtype == DType::Float64; };
  return std::ranges::any_of(program.inputs, is_double) ||
         std::ranges::any_of(program.results, is_double);
}

class Lowering {
 public:
  Lowering(const Interface& interface, const Target& target)
      : interface_(interface),
        target_(target),
        graph_{interface.name, host_symbols(interface.operands, target)} {
    for (const HostSymbol& symbol : graph_.symbols) {
      numbers_.push_back(symbol.variable);
      if (!is_float(symbol.variable->type)) sizes_.push_back(symbol.variable);
    }
  }

  Graph run(Program program) && {
    require_sizes_from_shapes(program, interface_.name,
                              fmt::format("lowered to {}", target_.name()));
    program.gradient_rules.clear();
    program = prune(std::move(program));
    const std::size_t checks = program.checks.size();
    program = with_static_sizes(std::move(program), sizes_, target_);
    graph_.may_overflow = target_.capacity > 0 && program.checks.size() > checks;
    target_.has_float64 |= has_float64(program);
    share_conditions(program);

    const Samples samples(program, batches_of(program, interface_));
    if (interface_.options.narrows_integers)
      program = narrow_results(std::move(program), interface_.span);
    const std::vector<Failure> failures = take_checks(program, samples);
    if (target_.fills) fill_on_failure(program, failures, interface_.result_batches);
    add_flags(program, failures);
    const std::vector<TensorId> outputs = program.results;
    for (const Failure& failure : failures) program.results.push_back(failure.tensor);
    Rectangular source = ready_to_write(std::move(program), sizes_, target_);

    Simplifier simplify{Facts(source.program)};
    const auto builder = [&] { return Builder(target_, std::ref(simplify)); };
    graph_.body = written(builder(), source, samples, failures, outputs);
    if (target_.is_xla) return std::move(graph_);
    graph_.body = narrow_types(graph_.body, builder(), target_.has_float64);
    graph_.body = decompose(graph_.body, builder());
    require_positive_sizes(simplify);
    legalise(graph_, interface_.span, builder);
    hoist_invariants(graph_.body);
    return std::move(graph_);
  }

 private:
  /// Leaves to the host the conditions that it can test, and makes a check of the others.
  void share_conditions(Program& program) {
    for (const Expr& holds : interface_.conditions) {
      const Condition condition = stated(holds, interface_, target_);
      if (target_.knows_scalars || is_size(holds, sizes_)) {
        graph_.conditions.push_back(condition);
      } else {
        violation_ = violation_ | ~holds;
      }
    }
    if (is_false(violation_)) return;
    program.checks.insert(
        program.checks.begin(),
        {.failure = is_violated_,
         .message = "a run-time scalar is not among the values that the op was lowered for",
         .span = interface_.span});
  }

  void add_flags(Program& program, const std::vector<Failure>& failures) {
    const auto add = [&](const std::vector<Failure>& some) {
      graph_.checks.push_back(some[0].check);
      program.results.push_back(program.define("failed", DType::Bool, {}, {},
                                               has_failed(program, some, {}), interface_.span));
    };
    if (interface_.options.flags == Options::Flags::OneForAll && !failures.empty()) add(failures);
    if (interface_.options.flags != Options::Flags::OneForEach) return;
    for (const Failure& failure : failures) add({failure});
  }

  Emission declared(Builder& builder, const Program& program) const {
    Emission emission{program, builder, {}, {}, sizes_, numbers_};
    for (const Operand& operand : interface_.operands) {
      const Value argument = builder.argument(operand.dtype, operand.shape);
      if (operand.input >= 0) {
        emission.tensors[operand.input] =
            builder.fitted(argument, program.tensors[operand.input].shape);
      } else if (operand.scalar && !contains(numbers_, operand.scalar)) {
        emission.symbols[operand.scalar] = builder.convert(argument, operand.scalar->type);
      }
    }
    // The conditions are tested without the program's assumptions, which they establish.
    const Program unassuming;
    Emission before{unassuming, builder, {}, emission.symbols, sizes_, numbers_};
    emission.symbols[is_violated_] = Nest(before, {}).evaluate(violation_).value;
    return emission;
  }

  Region written(Builder builder, Rectangular& source, const Samples& samples,
                 const std::vector<Failure>& failures, const std::vector<TensorId>& outputs) {
    builder.locate(interface_.span);
    Emission emission = declared(builder, source.program);
    emission.has_checks = !failures.empty();
    Tensors tensors{emission, source, samples, failures};
    tensors.write_failures();
    Values results = mapped(outputs, [&](TensorId id) { return tensors.written(id); });
    for (const Expr& holds : builder.assumptions())
      graph_.conditions.push_back(stated(holds, interface_, target_));
    graph_.has_doubt = !builder.doubts().empty();
    if (graph_.has_doubt) results.push_back(builder.constant(boolean(false)));
    for (const Value& doubt : builder.doubts())
      results.back() = builder.join(Reduction::Max, results.back(), doubt);
    return builder.finish(std::move(results));
  }

  /// What was written for a size that is not constant takes it that its axis is not empty.
  void require_positive_sizes(Simplifier& simplify) {
    Exprs sizes;
    collect_sizes(graph_.body, sizes);
    for (const Expr& size : sizes) {
      if (!is_true(simplify(le(1, size))))
        graph_.conditions.push_back(stated(le(1, size), interface_, target_));
    }
  }

  const Interface& interface_;
  Target target_;
  Graph graph_;
  Exprs sizes_;
  Exprs numbers_;
  /// Whether a condition that the host cannot test has failed, and the variable that stands for it.
  Expr violation_ = boolean(false);
  Expr is_violated_ = variable("is_violated", DType::Bool);
};

}  // namespace

Graph lower(Program program, const Interface& interface, const Target& target) {
  return Lowering(interface, target).run(std::move(program));
}

}  // namespace opwright::portable
