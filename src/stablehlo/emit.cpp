#include "stablehlo/emit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/access.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "stablehlo/products.h"
#include "stablehlo/rectangular.h"

namespace opwright::stablehlo {
namespace {

/// The most taps of a window that become slices, rather than a gather of all the patches.
constexpr std::int64_t kMostTaps = 64;

/// For each window, its shortest loop. Nothing, if those are not constant and few.
std::optional<Loops> taps_of(const Nest& nest, const Update& update) {
  Loops taps;
  for (const Expr& window : windows_in(nest, update)) {
    if (uses_any(window, variables_of(taps))) continue;
    const auto length = [](const Loop& loop) { return as_integer(loop.end).value_or(INT32_MAX); };
    taps.push_back(std::ranges::min(loops_used(nest.loops(), window), {}, length));
    if (length(taps.back()) > kMostTaps || likely_iterations(taps) > kMostTaps) return std::nullopt;
  }
  return taps;
}

/// Drops the tests that an index is inside the result, as an update outside it is dropped anyway.
Expr without_bounds_tests(Nest& nest, const Update& update, const Exprs& shape) {
  Facts facts = Facts(nest.emission().program).within(nest.loops());
  for (std::size_t k = 0; k < shape.size(); ++k) facts.assume(inside(update.index[k], shape[k]));
  Exprs terms = flatten(Op::And, update.guard);
  std::erase_if(terms, [&](const Expr& term) { return facts.proves(term); });
  return conjunction(terms);
}

Value updated(Nest& nest, Value tensor, Reduction reduction, Update update);

Value updated_by_taps(Nest& nest, Value tensor, Reduction reduction, const Update& update,
                      const Loops& taps) {
  Loops loops = nest.loops();
  std::erase_if(loops,
                [&](const Loop& loop) { return contains(variables_of(taps), loop.variable); });
  Nest rest(nest.emission(), std::move(loops));
  for (const Expr& load : loads_in({update.value})) {
    if (uses_any(load, variables_of(taps))) rest.pad_once(load, nest);
  }
  for (std::int64_t number = 0; number < static_cast<std::int64_t>(likely_iterations(taps));
       ++number) {
    Substitution at;
    Expr digits = number;
    for (const Loop& tap : taps) {
      at.add(tap.variable, digits % tap.end);
      digits = digits / tap.end;
    }
    tensor = updated(rest, std::move(tensor), reduction,
                     {at(update.index), at(update.value), at(update.guard)});
  }
  return tensor;
}

Value updated(Nest& nest, Value tensor, Reduction reduction, Update update) {
  for (Expr& index : update.index) index = nest.simplified(index);
  update.value = nest.simplified(update.value);
  update.guard = nest.simplified(without_bounds_tests(nest, update, tensor.shape));
  if (is_false(update.guard)) return tensor;

  const bool sums_floats = reduction == Reduction::Sum && is_float(tensor.dtype);
  const std::optional<Loops> taps = taps_of(nest, update);
  if (sums_floats) {
    if (std::optional<Value> result = as_convolution(nest, tensor, update, !taps))
      return *std::move(result);
  }
  if (taps && !taps->empty())
    return updated_by_taps(nest, std::move(tensor), reduction, update, *taps);

  std::optional<Field> total = sums_floats ? as_dot(nest, update) : std::nullopt;
  if (!total) {
    Exprs summed = variables_of(nest.loops());
    const Exprs kept = nest.variables_in(update.index);
    std::erase_if(summed, [&](const Expr& variable) { return contains(kept, variable); });
    total = nest.reduced(
        reduction,
        nest.evaluate(select(update.guard, update.value, identity_of(reduction, tensor.dtype))),
        summed);
  }
  return nest.combine_into(tensor, update.index, reduction, *total);
}

Value computed(Emission& emission, const Stage& stage) {
  Writer& writer = emission.writer;
  const Tensor& declared = emission.program.tensors[stage.result];
  Nest elements(emission, axis_loops(emission.program, stage));
  const Exprs shape = elements.extents_of(stage.axes);
  if (contains(shape, 0))
    return writer.convert(writer.splat(number(stage.init->type, 0), shape), declared.dtype);
  if (stage.init->op == Op::Order) {
    const Value& keys = emission.tensors.at(stage.init->tensor);
    return writer.slice(
        writer.order(writer.convert(keys, widened(keys.dtype)), stage.init->descending),
        Exprs(shape.size(), 0), shape, Axes(shape.size(), 1));
  }
  Value tensor = elements.aligned(elements.evaluate(elements.simplified(stage.init)), stage.axes);
  Nest iterations(emission, stage.loops);
  if (stage.updates.size() > 1) iterations.limit_sharing();
  if (!contains(iterations.extents_of(variables_of(stage.loops)), 0)) {
    for (const Update& update : stage.updates)
      tensor = updated(iterations, std::move(tensor), reduction_of(stage.combine), update);
  }
  return writer.convert(tensor, declared.dtype);
}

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
Values enforce(Nest& scalars, const Exprs& conditions, std::string_view name) {
  const Emission& emission = scalars.emission();
  Values failures;
  for (const Expr& condition : conditions) {
    const bool is_equality = condition->op == Op::Not && condition[0]->op == Op::Ne;
    std::string spelled =
        to_string(emission.program, is_equality ? make(Op::Eq, condition[0]->args) : condition);
    std::erase_if(spelled, [](char c) { return c == '{' || c == '}'; });
    if (condition->has_reduce) {
      throw Error(ErrorKind::Compile,
                  fmt::format("`{}` cannot be lowered to StableHLO unless it is known whether {}",
                              name, spelled));
    }
    if (is_size(condition, emission.sizes)) {
      emission.writer.assert_of_sizes(
          scalars.evaluate(condition).value,
          fmt::format("the sizes given to `{}` must satisfy {}", name, spelled));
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

Values results_of(Emission& emission, const Values& failures) {
  Writer& writer = emission.writer;
  std::optional<Value> failed;
  for (const Value& one : failures) failed = failed ? writer.map("or", {*failed, one}) : one;
  Values results;
  for (const TensorId id : emission.program.results) {
    Value& result = results.emplace_back(emission.tensors.at(id));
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

/// `main` is one composite op, so that a back end can take over the whole of it by its name.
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
      quoted(fmt::format("opwright.{}", name)), types_of(arguments), types_of(outputs));
  return "module @opwright {\n" + function_of("public @main", arguments, outputs, call) +
         function_of("private @decomposition", arguments, results, body) + "}\n";
}

}  // namespace

std::string emit(Program program, std::string_view name, const std::vector<Operand>& operands,
                 const Exprs& conditions) {
  Exprs sizes;
  for (const Operand& operand : operands)
    std::ranges::copy_if(operand.shape, std::back_inserter(sizes),
                         [](const Expr& size) { return !as_integer(size); });
  program.gradient_rules.clear();
  program = prune(std::move(program));
  require_static_shapes(program, sizes);
  const auto [rectangular, failures] = make_rectangular(std::move(program), sizes);

  // The conditions are tested without the program's assumptions, which they establish.
  const Program unassuming;
  Simplifier simplify{Facts(rectangular)};
  std::optional<Nest> scalars;
  Writer writer(std::ref(simplify),
                [&](const Expr& size) { return scalars->evaluate(size).value; });
  Emission before{unassuming, writer, {}, {}, sizes};
  const Values arguments = declare(before, operands);
  scalars.emplace(before, Loops());
  Values failed = enforce(*scalars, conditions, name);

  Emission emission{rectangular, writer, {}, before.symbols, sizes};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (const TensorId input = operands[i].input; input >= 0)
      emission.tensors[input] = fitted(writer, arguments[i], rectangular.tensors[input].shape);
  }
  for (TensorId id = 0; id < std::ssize(rectangular.tensors); ++id) {
    if (const auto& contents = rectangular.tensors[id].contents)
      emission.tensors[id] = writer.table(*contents);
  }
  for (const Stage& stage : rectangular.stages)
    emission.tensors[stage.result] = computed(emission, stage);
  for (const TensorId failure : failures) failed.push_back(emission.tensors.at(failure));
  const Values results = results_of(emission, failed);
  return module_of(name, arguments, results, writer.text());
}

}  // namespace opwright::stablehlo
