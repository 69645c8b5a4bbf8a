#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "arrays/immutable.h"
#include "autodiff/row_sparse.h"
#include "call/pullback.h"
#include "call/sources.h"
#include "call/stand_ins.h"

namespace opwright {
namespace {

/// Gathering what is read of an input takes two more kernels. To save less, it is copied whole.
constexpr std::int64_t kLeastSavedBytes = std::int64_t{1} << 20;

Results run(const Executable& executable, const Context& context, std::span<const Scalar> symbols,
            std::span<const Array* const> inputs, const Allocate& allocate) {
  const Program& program = executable.program();
  return executable.run(context, symbols, inputs, shapes_of(program, program.results, symbols),
                        allocate);
}

template <typename Integer>
void append(Words& key, const std::vector<Integer>& list) {
  key.push_back(std::ssize(list));
  key.insert(key.end(), list.begin(), list.end());
}

}  // namespace

Pullback::State::State(const Operator& called, const Arguments& arguments,
                       const GradientRequest& request, Context given)
    : op(called),
      context(std::move(given)),
      invocation(op.signature(), arguments, context.hooks),
      dispatch(op.state().find(arguments, invocation)),
      sources(choose_sources(op.signature(), dispatch->variant->program(context.engine),
                             invocation.owners, request.parameters)) {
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
  append(words, sources);
  append(words, unread);
  append(words, gathered);
  return words;
}

void Pullback::State::leave_unread(std::span<const int> parameters) {
  for (std::size_t i = 0; i < invocation.owners.size(); ++i) {
    if (std::ranges::count(parameters, invocation.owners[i]) != 0) unread.push_back(i);
  }
}

std::vector<std::optional<Input>> Pullback::State::accept(
    std::span<const std::optional<Array>> cotangents) const {
  const Program& program = dispatch->variant->program(context.engine);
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
  const Executable& forward = dispatch->variant->executable(key(Purpose::Forward), context.engine,
                                                            [&] { return halves().forward(); });
  return run(forward, context, invocation.symbols, invocation.arrays(), allocate);
}

void Pullback::State::save_inputs() {
  const Footprints& reads = halves().footprints();
  // So that small tests check gathering against the plain interpreter.
  const std::int64_t least_saved =
      context.engine == Engine::TransformedInterpreter ? 0 : kLeastSavedBytes;
  for (std::size_t i = 0; i < invocation.inputs.size(); ++i) {
    Array& array = invocation.inputs[i].array;
    if (!reads.is_read(i)) {
      unread.push_back(i);
    } else if (!is_immutable(array)) {
      const std::int64_t most = (stored_bytes(array) - least_saved) / bytes_of(array.dtype);
      if (most > 0 && reads.elements(i, invocation.symbols) <= static_cast<double>(most)) {
        gathered.push_back(i);
      } else {
        array = immutable_copy(array);
      }
    }
  }
  if (!gathered.empty()) {
    std::vector<const Array*> inputs = invocation.arrays();
    for (const Array& residual : residuals.value()) inputs.push_back(&residual);
    const auto derive = [&] { return reads.gather(gathered); };
    footprints = dispatch->variant->executable(key(Purpose::Gather), context.engine, derive)
                     .run(context, invocation.symbols, inputs)
                     .arrays;
  }
  for (const auto* positions : {&unread, &gathered}) {
    for (const std::size_t i : *positions) {
      invocation.inputs[i].array.data = nullptr;
      invocation.inputs[i].array.owner.reset();
    }
  }
}

Program Pullback::State::derive_backward(std::span<const std::optional<Input>> seeds) const {
  Program program = residuals ? halves().footprints().redirect(halves().backward(seeds), gathered)
                              : halves().whole(seeds);
  for (const std::size_t i : unread) {
    const Tensor input = program.tensors[program.inputs[i]];
    replace_input(program, i, program.declare("unread", input.dtype, input.shape));
  }
  return prune(std::move(program));
}

SparseResults Pullback::State::run_backward(std::span<const std::optional<Array>> cotangents,
                                            const Allocate& allocate) const {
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
  for (const Array& footprint : footprints) inputs.push_back(&footprint);
  const auto derive = [&] { return derive_backward(seeds); };
  Variant& variant = *dispatch->variant;
  if (sparse.empty())
    return {run(variant.executable(words, context.engine, derive), context, invocation.symbols,
                inputs, allocate)};
  return run_row_sparse(variant, words, context, derive, sparse, invocation.symbols,
                        std::move(inputs));
}

std::pair<Results, Pullback> Operator::vjp(const Arguments& arguments,
                                           const GradientRequest& request,
                                           const Context& context) const {
  auto state = std::make_shared<Pullback::State>(*this, arguments, request, context);
  Results results = state->run_forward();
  const auto residuals = results.arrays.begin() + std::ssize(state->dispatch->shapes);
  state->residuals.emplace(residuals, results.arrays.end());
  results.arrays.erase(residuals, results.arrays.end());
  state->save_inputs();
  results.is_tuple = state->dispatch->variant->returns_tuple();
  return {std::move(results), Pullback(std::move(state))};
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
