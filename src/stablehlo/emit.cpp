#include "stablehlo/emit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/printer.h"
#include "ir/traverse.h"
#include "stablehlo/constants.h"
#include "stablehlo/expose_products.h"
#include "stablehlo/order_sums.h"
#include "stablehlo/rectangular.h"
#include "stablehlo/stage.h"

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
  for (const Stage& stage : program.stages) require(program.tensors[stage.result], stage.span);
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

/// Asserts the conditions on sizes, and gives a bool for each other one that says it has failed.
Values enforce(Emission& emission, const Exprs& conditions, std::string_view name,
               const Span& span) {
  const Position at = position_of(span);
  Nest scalars(emission, {});
  Values failures;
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
      failures.push_back(scalars.evaluate(~condition).value);
    }
  }
  return failures;
}

/// An argument, in the shape that the conditions say it has. Padding changes nothing where they
/// hold, and elsewhere lets shape refinement get as far as the assertion that explains the fault.
Value fitted(Writer& writer, const Value& argument, const Exprs& shape) {
  std::vector<Padding> paddings;
  for (std::size_t k = 0; k < shape.size(); ++k)
    paddings.push_back({0, shape[k] - argument.shape[k]});
  return writer.reshape(writer.pad(argument, number(widened(argument.dtype), 0), paddings), shape);
}

void write_tables(Emission& emission, const std::vector<TensorId>& needed) {
  for (const TensorId id : needed) {
    const auto& contents = emission.program.tensors[id].contents;
    if (contents && !emission.tensors.contains(id))
      emission.tensors[id] = emission.writer.table(*contents);
  }
}

/// The results, with the floats NaN if any of `failures` holds.
Values poisoned(Writer& writer, Values results, const Values& failures) {
  std::optional<Value> failed;
  for (const Value& one : failures) failed = failed ? writer.map("or", {*failed, one}) : one;
  for (Value& result : results) {
    if (!failed || !is_float(result.dtype)) continue;
    const Value nan = writer.convert(writer.constant(number(DType::Float32, NAN)), result.dtype);
    result = writer.select(*failed, writer.broadcast(nan, result.shape, {}), result);
  }
  return results;
}

std::string function_of(std::string_view head, const Values& arguments, const Values& results,
                        const std::string& body) {
  std::string declarations;
  for (const Value& argument : arguments)
    declarations +=
        fmt::format("{}{}: {}", declarations.empty() ? "" : ", ", argument.name, type_of(argument));
  return fmt::format(
      "  func.func {0}({1}) -> ({2}) {{\n{3}    \"func.return\"({4}) : ({2}) -> ()\n  }}\n", head,
      declarations, types_of(results), body, names_of(results));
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

std::string emit(Program program, std::string_view name, const Span& span,
                 const std::vector<Operand>& operands, const Exprs& conditions) {
  Exprs sizes;
  for (const Operand& operand : operands)
    std::ranges::copy_if(operand.shape, std::back_inserter(sizes),
                         [](const Expr& size) { return !as_integer(size); });
  program.gradient_rules.clear();
  program = prune(std::move(program));
  require_static_shapes(program, sizes);
  const std::size_t count = program.results.size();
  Program rectangular = fold_tables(make_rectangular(std::move(program), sizes));
  // Sums are ordered last, when every loop that they could be taken over is there.
  rectangular = order_sums(mask_choices(split_quotients(std::move(rectangular), sizes)));

  // The conditions are tested without the program's assumptions, which they establish.
  const Program unassuming;
  Simplifier simplify{Facts(rectangular)};
  std::optional<Emission> before;
  Writer writer(std::ref(simplify),
                [&](const Expr& size) { return Nest(*before, {}).evaluate(size).value; });
  before.emplace(Emission{unassuming, writer, {}, {}, sizes});
  const Values arguments = declare(*before, operands);
  Values failures = enforce(*before, conditions, name, span);

  Emission emission{rectangular, writer, {}, before->symbols, sizes};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (const TensorId input = operands[i].input; input >= 0)
      emission.tensors[input] = fitted(writer, arguments[i], rectangular.tensors[input].shape);
  }
  for (const Stage& stage : rectangular.stages) {
    write_tables(emission, tensors_read(rectangular, stage));
    emission.tensors[stage.result] = write_stage(emission, stage);
  }
  write_tables(emission, rectangular.results);
  Values results;
  for (const TensorId id : rectangular.results)
    (results.size() < count ? results : failures).push_back(emission.tensors.at(id));
  results = poisoned(writer, std::move(results), failures);
  return module_of(name, arguments, results, writer.text());
}

}  // namespace opwright::stablehlo
