/// Users name parameters, and a `Derivation` names operands. `Operator::vjp`, `jvp` and `adjoint`
/// only translate between the two.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "call/reverse_call.h"

namespace opwright {

struct Pullback::State {
  /// Keeps what `reverse` refers to.
  Operator op;
  ReverseCall reverse;
};

namespace {

Derivation derivation_for(const DispatchedCall& call, const GradientRequest& request) {
  const std::vector<CallOperand>& operands = call.variant().operands();
  Derivation step{Derivation::Kind::Adjoint, call.operands_of(request.parameters)};
  for (const int index : std::set(request.sparse.begin(), request.sparse.end())) {
    const Parameter& parameter = call.signature.parameters.at(index);
    const auto refuse = [&](std::string_view why) {
      throw Error(ErrorKind::Type,
                  fmt::format("`{}` has no row-sparse gradient: {}", parameter.name, why),
                  call.signature.span);
    };
    const auto source =
        std::ranges::find(step.operands, index, [&](int i) { return operands[i].parameter; });
    if (parameter.kind == ParameterKind::TensorList) refuse("it is a list");
    if (source == step.operands.end())
      refuse("it is not among the float tensors that are differentiated");
    step.sparse.push_back(*source);
  }
  return step;
}

std::vector<int> float_results(const Program& program) {
  return filtered(iota<int>(program.results.size()),
                  [&](int i) { return is_float(program.tensors[program.results[i]].dtype); });
}

/// Leaves the op's own results in `results`, and gives those that came after them.
std::vector<Array> split_off(Results& results, const DispatchedCall& call) {
  const std::size_t count = call.dispatch->shapes.size();
  const std::span rest = std::span(results.arrays).subspan(count);
  std::vector<Array> others(std::move_iterator(rest.begin()), std::move_iterator(rest.end()));
  results.arrays.resize(count);
  results.is_tuple = call.variant().returns_tuple();
  return others;
}

/// `position` is that of the list of cotangents among the parameters.
Program trace_adjoint(const Operator& base, const std::optional<std::vector<int>>& parameters,
                      std::ptrdiff_t position, Header header, Specialisation& sizes) {
  const Signature& signature = base.signature();
  const auto cotangents = std::get<std::vector<TensorId>>(header.bindings[position]);
  header.bindings.erase(header.bindings.begin() + position);
  const std::vector<CallOperand> operands = operands_of(header);
  Program program = base.state().trace(std::move(header), sizes).program;
  Derivation step{.kind = Derivation::Kind::Adjoint, .results = float_results(program)};
  if (step.results.size() != cotangents.size()) {
    throw Error(ErrorKind::Type,
                fmt::format("the op has {} float results, and its adjoint was given {} cotangents",
                            step.results.size(), cotangents.size()),
                signature.span);
  }
  step.operands = choose_operands(signature, program, operands, parameters);
  return trace_derivative(signature, std::move(program), operands, step, cotangents, sizes);
}

}  // namespace

std::pair<Results, Pullback> Operator::vjp(const Arguments& arguments,
                                           const GradientRequest& request,
                                           const Context& context) const {
  DispatchedCall call(*this, arguments, context);
  Derivation step = derivation_for(call, request);
  ReverseCall reverse(std::move(call), std::move(step));
  Results results = reverse.forward();
  reverse.set_residuals(split_off(results, reverse.call()));
  reverse.save_inputs();
  return {std::move(results),
          Pullback(std::make_shared<Pullback::State>(Pullback::State{*this, std::move(reverse)}))};
}

Gradients Pullback::operator()(std::span<const std::optional<Array>> cotangents) const {
  const ReverseCall& reverse = state_->reverse;
  const DispatchedCall& call = reverse.call();
  if (cotangents.size() != call.program().results.size()) {
    throw Error(ErrorKind::Type,
                fmt::format("`{}` has {} results, and its pullback was given {} cotangents",
                            call.signature.name, call.program().results.size(), cotangents.size()),
                call.signature.span);
  }
  const std::vector seeded =
      filtered(float_results(call.program()), [&](int i) { return cotangents[i].has_value(); });
  const std::vector seeds = mapped(seeded, [&](int result) { return cotangents[result].value(); });

  Results computed = reverse.backward(seeded, seeds);
  std::vector<Gradient> gradients;
  auto next = std::move_iterator(computed.arrays.begin());
  for (const int operand : reverse.step().operands) {
    const int parameter = call.variant().operands()[operand].parameter;
    if (gradients.empty() || gradients.back().parameter != parameter)
      gradients.push_back({parameter});
    if (std::ranges::binary_search(reverse.step().sparse, operand)) gradients.back().rows = *next++;
    gradients.back().values.push_back(*next++);
  }
  return {std::move(gradients), computed.arithmetic};
}

std::pair<Results, Results> Operator::jvp(const Arguments& arguments, const Arguments& tangents,
                                          const Context& context) const {
  const DispatchedCall call(*this, arguments, context);
  std::vector<int> parameters;
  std::vector<Array> seeds;
  for (int p = 0; p < std::ssize(tangents); ++p) {
    if (std::holds_alternative<Attribute>(tangents[p])) continue;
    const std::span<const Array> arrays = arrays_of(tangents[p]);
    if (const std::size_t count = arrays_of(arguments[p]).size(); arrays.size() != count) {
      throw Error(ErrorKind::Type,
                  fmt::format("the tangent of `{}` must hold {} tensors, and holds {}",
                              signature().parameters[p].name, count, arrays.size()),
                  signature().span);
    }
    parameters.push_back(p);
    append(seeds, arrays);
  }
  Results results =
      call.run_tangent({Derivation::Kind::Tangent, call.operands_of(parameters)}, seeds);
  Results derivatives{split_off(results, call), results.is_tuple, results.arithmetic};
  return {std::move(results), std::move(derivatives)};
}

Operator Operator::adjoint(const std::optional<std::vector<int>>& parameters) const {
  Signature derived = signature();
  derived.name += "_adjoint";
  derived.docstring = fmt::format("The gradients of `{}`, given a cotangent for each float result.",
                                  signature().name);
  std::string name = "cotangents";
  for (int order = 2; contains(derived.parameters, name, &Parameter::name); ++order) {
    name = fmt::format("cotangents{}", order);
  }
  const auto position = index_of(derived.parameters, ParameterKind::Attribute, &Parameter::kind);
  derived.parameters.insert(derived.parameters.begin() + position,
                            {name, ParameterKind::TensorList});

  const Tracer trace = [base = *this, parameters, position](Header header, Specialisation& sizes) {
    return Elaboration{trace_adjoint(base, parameters, position, std::move(header), sizes), true};
  };
  Lineage origin = lineage();
  origin.adjoints.push_back(parameters);
  return Operator(std::make_shared<State>(std::move(derived), trace, std::move(origin)));
}

}  // namespace opwright
