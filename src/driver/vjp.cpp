#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "autodiff/row_sparse.h"
#include "driver/pullback.h"
#include "driver/sources.h"

namespace opwright {
namespace {

Results run(const Executable& executable, std::span<const Scalar> symbols,
            std::span<const Array* const> inputs, const Allocate& allocate) {
  const Program& program = executable.program();
  return executable.run(symbols, inputs, shapes_of(program, program.results, symbols), allocate);
}

}  // namespace

Pullback::State::State(const Operator& called, const Arguments& arguments,
                       const GradientRequest& request, Engine chosen)
    : op(called),
      invocation(op.signature(), arguments),
      dispatch(op.state().find(arguments, invocation)),
      engine(chosen),
      sources(choose_sources(op.signature(), dispatch->variant->program(engine), invocation.owners,
                             request.parameters)) {
  for (const int parameter : std::set(request.sparse.begin(), request.sparse.end()))
    sparse.push_back(position_of_sparse(parameter));
}

std::size_t Pullback::State::position_of_sparse(int parameter) const {
  const Signature& signature = op.signature();
  const auto refuse = [&](ErrorKind kind, std::string_view why) {
    throw Error(kind,
                fmt::format("`{}` has no row-sparse gradient: {}",
                            signature.parameters.at(parameter).name, why),
                signature.span);
  };
  const auto source =
      std::ranges::find(sources, parameter, [&](TensorId id) { return invocation.owners[id]; });
  if (signature.parameters.at(parameter).kind == ParameterKind::TensorList)
    refuse(ErrorKind::Type, "it is a list");
  if (source == sources.end())
    refuse(ErrorKind::Type, "it is not among the float tensors that are differentiated");
  if (!has_row_sparse_gradient(dispatch->variant->program(Engine::Interpreter), *source)) {
    refuse(ErrorKind::Value, "the op reads it other than at rows that another tensor names");
  }
  return source - sources.begin();
}

Words Pullback::State::key(Purpose purpose) const {
  Words words = key_for(purpose);
  words.push_back(std::ssize(sources));
  words.insert(words.end(), sources.begin(), sources.end());
  return words;
}

std::vector<std::optional<Input>> Pullback::State::accept(
    std::span<const std::optional<Array>> cotangents) const {
  const Program& program = dispatch->variant->program(engine);
  const Signature& signature = op.signature();
  if (cotangents.size() != program.results.size()) {
    throw Error(ErrorKind::Type,
                fmt::format("`{}` has {} results, and its pullback was given {} cotangents",
                            signature.name, program.results.size(), cotangents.size()),
                signature.span);
  }
  std::vector<std::optional<Input>> accepted(cotangents.size());
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    const std::optional<Array>& cotangent = cotangents[i];
    if (!cotangent || !is_float(program.tensors[program.results[i]].dtype)) continue;
    check_derivative(*cotangent, dispatch->shapes[i], fmt::format("cotangent {}", i),
                     signature.span);
    accepted[i].emplace(*cotangent);
  }
  return accepted;
}

Results Pullback::State::run_forward(const Allocate& allocate) const {
  const Executable& forward = dispatch->variant->executable(key(Purpose::Forward), engine,
                                                            [&] { return halves().forward(); });
  return run(forward, invocation.symbols, invocation.arrays(), allocate);
}

SparseResults Pullback::State::run_backward(std::span<const std::optional<Array>> cotangents,
                                            const Allocate& allocate) const {
  const HookScope scope(hooks);
  const std::vector<std::optional<Input>> seeds = accept(cotangents);
  Words words = key(Purpose::Backward);
  words.push_back(residuals ? 1 : 0);
  std::vector<const Array*> inputs = invocation.arrays();
  for (const std::optional<Input>& seed : seeds) {
    words.push_back(seed ? 1 : 0);
    if (!seed) continue;
    seed->describe(words);
    inputs.push_back(&seed->array);
  }
  if (residuals) {
    for (const Array& residual : *residuals) inputs.push_back(&residual);
  }
  const auto derive = [&] { return residuals ? halves().backward(seeds) : halves().whole(seeds); };
  Variant& variant = *dispatch->variant;
  if (sparse.empty())
    return {run(variant.executable(words, engine, derive), invocation.symbols, inputs, allocate)};
  return run_row_sparse(variant, words, engine, derive, sparse, invocation.symbols,
                        std::move(inputs));
}

std::pair<Results, Pullback> Operator::vjp(const Arguments& arguments,
                                           const GradientRequest& request, Engine engine) const {
  auto state = std::make_shared<Pullback::State>(*this, arguments, request, engine);
  Results results = state->run_forward();
  const auto residuals = results.arrays.begin() + std::ssize(state->dispatch->shapes);
  state->residuals.emplace(residuals, results.arrays.end());
  results.arrays.erase(residuals, results.arrays.end());
  results.is_tuple = state->dispatch->variant->returns_tuple();
  return {std::move(results), Pullback(std::move(state))};
}

Gradients Operator::gradients(const Arguments& arguments,
                              std::span<const std::optional<Array>> cotangents,
                              const GradientRequest& request, Engine engine) const {
  return Pullback(std::make_shared<Pullback::State>(*this, arguments, request, engine))(cotangents);
}

Gradients Pullback::operator()(std::span<const std::optional<Array>> cotangents) const {
  const State& state = *state_;
  auto [results, rows] = state.run_backward(cotangents);
  Gradients gradients{.arithmetic = results.arithmetic};
  auto next_rows = rows.begin();
  for (std::size_t i = 0; i < state.sources.size(); ++i) {
    const int parameter = state.invocation.owners[state.sources[i]];
    if (gradients.gradients.empty() || gradients.gradients.back().parameter != parameter) {
      gradients.gradients.push_back({parameter});
    }
    gradients.gradients.back().values.push_back(std::move(results.arrays[i]));
    if (std::ranges::binary_search(state.sparse, i))
      gradients.gradients.back().rows = std::move(*next_rows++);
  }
  return gradients;
}

}  // namespace opwright
