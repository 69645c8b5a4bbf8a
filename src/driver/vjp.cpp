#include <fmt/core.h>

#include <algorithm>

#include "driver/halves.h"
#include "driver/sources.h"
#include "driver/variant.h"

namespace opwright {

struct Pullback::State {
  std::shared_ptr<const Operator::State> op;
  std::shared_ptr<const Dispatch> dispatch;
  Invocation invocation;
  std::vector<TensorId> sources;
  GradientRequest request;
  std::vector<Array> residuals;
  Engine engine;

  Words key(Purpose purpose) const {
    Words words = key_for(purpose);
    words.push_back(std::ssize(sources));
    words.insert(words.end(), sources.begin(), sources.end());
    return words;
  }

  Halves halves() const { return {dispatch->variant->program(engine), sources}; }

  std::vector<std::optional<Input>> accept(std::span<const std::optional<Array>> cotangents) const {
    const Program& program = dispatch->variant->program(engine);
    const Signature& signature = op->signature();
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
};

std::pair<Results, Pullback> Operator::vjp(const Arguments& arguments,
                                           const GradientRequest& request, Engine engine) const {
  auto state = std::make_shared<Pullback::State>(Pullback::State{
      .op = state_, .invocation = {signature(), arguments}, .request = request, .engine = engine});
  const Invocation& invocation = state->invocation;
  state->dispatch = state_->find(arguments, invocation);
  Variant& variant = *state->dispatch->variant;
  state->sources =
      choose_sources(signature(), variant.program(engine), invocation.owners, request.parameters);

  const Executable& forward = variant.executable(state->key(Purpose::Forward), engine,
                                                 [&] { return state->halves().forward(); });
  Results results = forward.run(invocation.symbols, invocation.arrays());
  const auto residuals = results.arrays.begin() + std::ssize(state->dispatch->shapes);
  state->residuals.assign(residuals, results.arrays.end());
  results.arrays.erase(residuals, results.arrays.end());
  results.is_tuple = variant.returns_tuple();
  return {std::move(results), Pullback(std::move(state))};
}

Gradients Pullback::operator()(std::span<const std::optional<Array>> cotangents) const {
  const State& state = *state_;
  const std::vector<std::optional<Input>> seeds = state.accept(cotangents);
  Words key = state.key(Purpose::Backward);
  std::vector<const Array*> inputs = state.invocation.arrays();
  for (const std::optional<Input>& seed : seeds) {
    key.push_back(seed ? 1 : 0);
    if (!seed) continue;
    seed->describe(key);
    inputs.push_back(&seed->array);
  }
  for (const Array& residual : state.residuals) inputs.push_back(&residual);

  const Executable& backward = state.dispatch->variant->executable(
      key, state.engine, [&] { return state.halves().backward(seeds); });
  Results results = backward.run(state.invocation.symbols, inputs);

  Gradients gradients{.arithmetic = results.arithmetic};
  for (std::size_t i = 0; i < state.sources.size(); ++i) {
    const int parameter = state.invocation.owners[state.sources[i]];
    if (gradients.gradients.empty() || gradients.gradients.back().parameter != parameter) {
      gradients.gradients.push_back({parameter});
    }
    gradients.gradients.back().values.push_back(std::move(results.arrays[i]));
  }
  return gradients;
}

}  // namespace opwright
