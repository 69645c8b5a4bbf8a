#include "stablehlo/emit.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/printer.h"
#include "ir/traverse.h"
#include "stablehlo/constants.h"
#include "stablehlo/expose_products.h"
#include "stablehlo/failures.h"
#include "stablehlo/rectangular.h"
#include "stablehlo/stage.h"
#include "stablehlo/stepwise.h"
#include "stablehlo/sums.h"

namespace opwright::stablehlo {
namespace {

void require_static_shapes(const Program& program, const Exprs& sizes) {
  const auto require = [&](const Tensor& tensor, const Span& span) {
    for (const Expr& size : tensor.shape) {
      if (is_size(size, sizes)) continue;
      throw Error(ErrorKind::Compile,
                  fmt::format("`{}` cannot be lowered to StableHLO: one of its sizes, {}, is not "
                              "known from the shapes of the arguments",
                              tensor.name, to_string(program, size)),
                  span);
    }
  };
  for (const Stage& stage : program.stages) {
    for (const TensorId result : results_of(stage))
      require(program.tensors[result], span_of(stage));
  }
  for (const TensorId input : program.inputs) require(program.tensors[input], {});
}

Values declare(Emission& emission, const std::vector<Operand>& operands) {
  Writer& writer = emission.writer;
  Values arguments;
  for (const Operand& operand : operands) {
    const Value& argument = arguments.emplace_back(
        Value{fmt::format("%arg{}", arguments.size()), operand.dtype, operand.shape});
    for (std::int64_t k = 0; k < std::ssize(operand.shape); ++k) {
      if (!as_integer(operand.shape[k]))
        emission.symbols[operand.shape[k]] = writer.size_of(argument, k);
    }
    if (operand.scalar)
      emission.symbols[operand.scalar] = writer.convert(argument, operand.scalar->type);
  }
  return arguments;
}

/// Asserts the conditions on sizes, and gives whether any other one has failed.
Value enforce(Emission& emission, const Exprs& conditions, std::string_view name,
              const Span& span) {
  const Position at = position_of(span);
  Nest scalars(emission, {});
  Expr failure = boolean(false);
  for (const Expr& condition : conditions) {
    const bool is_equality = condition->op == Op::Not && condition[0]->op == Op::Ne;
    const std::string spelled =
        to_string(emission.program, is_equality ? make(Op::Eq, condition[0]->args) : condition);
    if (condition->has_reduce) {
      throw Error(ErrorKind::Compile,
                  fmt::format("`{}` cannot be lowered to StableHLO unless it is known whether {}",
                              name, spelled),
                  span);
    }
    if (is_size(condition, emission.sizes)) {
      emission.writer.assert_of_sizes(
          scalars.evaluate(condition).value,
          fmt::format("{}:{}: the sizes given to `{}` must satisfy {}",
                      at.file.substr(at.file.rfind('/') + 1), at.line, name, spelled));
    } else {
      failure = failure | ~condition;
    }
  }
  return scalars.evaluate(failure).value;
}

/// An argument, in the shape that the conditions say it has. Padding changes nothing where they
/// hold, and elsewhere lets shape refinement get as far as the assertion that explains the fault.
Value fitted(Writer& writer, const Value& argument, const Exprs& shape) {
  std::vector<Padding> paddings;
  for (std::size_t k = 0; k < shape.size(); ++k)
    paddings.push_back({0, shape[k] - argument.shape[k]});
  return writer.reshape(writer.pad(argument, number(widened(argument.dtype), 0), paddings), shape);
}

/// Writes each tensor when it is first needed.
struct Tensors {
  Emission& emission;
  Rectangular& source;
  const Samples& samples;
  const std::vector<Failure>& failures;
  IsDerivative is_derivative{source.program};

  Value written(TensorId id) {
    if (const auto found = emission.tensors.find(id); found != emission.tensors.end())
      return found->second;
    Program& program = source.program;
    if (const auto& contents = program.tensors[id].contents)
      return emission.tensors[id] = emission.writer.table(*contents);
    const Stage& stage = *program.stage_of(id);
    const auto detour = source.detours.find(id);
    for (const TensorId read : tensors_read(program, stage)) written(read);
    const Value value = match(
        stage,
        [&](const Compute& compute) {
          return is_float_sum(program, compute)
                     ? write_sum(emission, program, compute, is_derivative)
                     : write_stage(emission, compute);
        },
        [&](const Sort& sort) { return write_sort(emission, sort); },
        [](const Extern&) -> Value { internal_error("an extern call has no StableHLO"); });
    return emission.tensors[id] =
               detour == source.detours.end() ? value : with_detour(value, detour->second);
  }

 private:
  Value with_detour(const Value& usual, const Detour& detour) {
    if (contains(usual.shape, 0)) return usual;
    for (const TensorId read : tensors_read(detour.expressions())) written(read);
    Writer& writer = emission.writer;
    const auto run = [&] {
      const Value result =
          run_detour(emission, detour, write_start(emission, detour.stage),
                     [&](const Loops& outer) { return is_futile(detour.stage, outer); });
      return writer.convert(result, usual.dtype);
    };
    return writer.branch(Nest(emission, {}).evaluate(detour.is_taken).value, run,
                         [&] { return usual; });
  }

  /// Whether the sample that `outer` is at has failed a check already. Its bounds may then be wild.
  Expr is_futile(const Compute& stage, const Loops& outer) const {
    std::map<int, Expr> at;
    for (const auto& [batch, loop] : samples.loops_in(outer, expressions_of(stage)))
      at[batch] = loop.variable;
    std::vector<Failure> known = failures;
    std::erase_if(known, [&](const Failure& failure) {
      return (failure.tensor != stage.result && !emission.tensors.contains(failure.tensor)) ||
             !std::ranges::all_of(failure.batches, [&](int batch) { return at.contains(batch); });
    });
    return has_failed(source.program, known, at);
  }
};

std::map<TensorId, BatchAxes> batches_of(const Program& program, const Interface& interface) {
  std::map<TensorId, BatchAxes> batches;
  for (const Operand& operand : interface.operands) {
    if (operand.input >= 0) batches[operand.input] = operand.batches;
  }
  for (std::size_t i = 0; i < program.results.size(); ++i)
    batches[program.results[i]] = interface.result_batches[i];
  return batches;
}

std::string function_of(std::string_view head, const Values& arguments, const Values& results,
                        const std::string& body) {
  return fmt::format(
      "  func.func {0}({1}) -> ({2}) {{\n{3}    \"func.return\"({4}) : ({2}) -> ()\n  }}\n", head,
      declarations_of(arguments), types_of(results), body, names_of(results));
}

/// StableHLO allows only ASCII words in it, so any other byte is written as `$` and its code.
std::string composite_name(std::string_view name) {
  std::string spelled = "opwright.";
  for (const char c : name) {
    const bool is_plain =
        c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    spelled += is_plain ? std::string(1, c) : fmt::format("${:02X}", static_cast<unsigned char>(c));
  }
  return spelled;
}

/// `main` is one composite op, so that a back end can take over the whole of it by its name. XLA's
/// shape refinement does not enter a composite and then rejects it, so unknown sizes rule one out.
std::string module_of(std::string_view name, const Values& arguments, const Values& results,
                      const std::string& body) {
  const auto is_static = [](const Value& argument) { return is_fixed(argument.shape); };
  if (!std::ranges::all_of(arguments, is_static)) {
    return "module @opwright attributes {jax.uses_shape_polymorphism = true} {\n" +
           function_of("public @main", arguments, results, body) + "}\n";
  }
  Values outputs = results;
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].name = fmt::format("%result{}", i);
  const std::string call = fmt::format(
      "    {}\"stablehlo.composite\"({}) {{name = {}, decomposition = @decomposition, version = 1 "
      ": i32}} : ({}) -> ({})\n",
      outputs.empty() ? "" : names_of(outputs) + " = ", names_of(arguments),
      quoted(composite_name(name)), types_of(arguments), types_of(outputs));
  return "module @opwright {\n" + function_of("public @main", arguments, outputs, call) +
         function_of("private @decomposition", arguments, results, body) + "}\n";
}

}  // namespace

Module emit(Program program, const Interface& interface) {
  const auto& [name, span, operands, result_batches, conditions, options] = interface;
  Exprs sizes;
  for (const Operand& operand : operands)
    std::ranges::copy_if(operand.shape, std::back_inserter(sizes),
                         [](const Expr& size) { return !as_integer(size); });
  program.gradient_rules.clear();
  program = prune(std::move(program));
  require_static_shapes(program, sizes);

  const Expr is_violated = variable("is_violated", DType::Bool);
  if (!std::ranges::all_of(conditions, [&](const Expr& e) { return is_size(e, sizes); }))
    program.checks.insert(program.checks.begin(), {.failure = is_violated});
  const Samples samples(program, batches_of(program, interface));
  if (options.narrows_integers) program = narrow_results(std::move(program), span);
  const std::vector<Failure> failures = fill_on_failure(program, samples, result_batches);
  const bool reports_failure = options.reports_failure && !failures.empty();
  if (reports_failure) {
    program.results.push_back(
        program.define("failed", DType::Bool, {}, {}, has_failed(program, failures, {}), span));
  }
  const std::vector<TensorId> outputs = program.results;
  for (const Failure& failure : failures) program.results.push_back(failure.tensor);
  Rectangular source = make_rectangular(std::move(program), sizes);
  fold_tables(source);
  source.program = mask_choices(split_even_blocks(std::move(source.program), sizes));

  // The conditions are tested without the program's assumptions, which they establish.
  const Program unassuming;
  Simplifier simplify{Facts(source.program)};
  std::optional<Emission> before;
  Writer writer(std::ref(simplify),
                [&](const Expr& size) { return Nest(*before, {}).evaluate(size).value; });
  before.emplace(Emission{unassuming, writer, {}, {}, sizes});
  const Values arguments = declare(*before, operands);
  Emission emission{source.program, writer, {}, before->symbols, sizes};
  emission.symbols[is_violated] = enforce(*before, conditions, name, span);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (const TensorId input = operands[i].input; input >= 0)
      emission.tensors[input] = fitted(writer, arguments[i], source.program.tensors[input].shape);
  }

  // The checks come first and in order, as each may stop the loops of what follows.
  Tensors tensors{emission, source, samples, failures};
  for (const Failure& failure : failures) tensors.written(failure.tensor);
  Values results;
  for (const TensorId id : outputs) results.push_back(tensors.written(id));
  return {module_of(name, arguments, results, writer.text()), reports_failure};
}

}  // namespace opwright::stablehlo
