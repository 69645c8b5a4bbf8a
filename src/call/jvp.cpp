#include <fmt/core.h>

#include "autodiff/forward.h"
#include "call/sources.h"
#include "call/variant.h"

namespace opwright {

std::pair<Results, Results> Operator::jvp(const Arguments& arguments, const Arguments& tangents,
                                          const Context& context) const {
  const Engine engine = context.engine;
  const Invocation invocation(signature(), arguments, context.hooks);
  const std::shared_ptr<const Dispatch> dispatch = state_->find(arguments, invocation);
  Variant& variant = *dispatch->variant;

  std::vector<int> parameters;
  std::vector<Input> given;
  for (int p = 0; p < std::ssize(tangents); ++p) {
    const std::span<const Array> arrays = arrays_of(tangents[p]);
    const std::span<const Array> primals = arrays_of(arguments[p]);
    if (std::holds_alternative<Attribute>(tangents[p])) continue;
    const std::string what = fmt::format("the tangent of `{}`", signature().parameters[p].name);
    if (arrays.size() != primals.size()) {
      throw Error(
          ErrorKind::Type,
          fmt::format("{} must hold {} tensors, and holds {}", what, primals.size(), arrays.size()),
          signature().span);
    }
    parameters.push_back(p);
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      check_derivative(arrays[i], primals[i].shape, what, signature().span);
      given.emplace_back(arrays[i]);
    }
  }
  const std::vector<TensorId> sources =
      choose_sources(signature(), variant.program(engine), invocation.owners, parameters);

  Words key = key_for(Purpose::Tangent);
  std::vector<const Array*> inputs = invocation.arrays();
  for (std::size_t i = 0; i < sources.size(); ++i) {
    key.push_back(sources[i]);
    given[i].describe(key);
    inputs.push_back(&given[i].array);
  }
  const Executable& executable = variant.executable(key, engine, [&] {
    Program program = variant.program(engine);
    std::vector<TensorId> seeds;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const Tensor primal = program.tensors[sources[i]];
      seeds.push_back(given[i].declare(program, "t_" + primal.name, primal.shape));
    }
    return differentiate_forward(std::move(program), sources, seeds);
  });

  Results results = executable.run(context, invocation.symbols, inputs);
  results.is_tuple = variant.returns_tuple();
  Results derivatives = results;
  results.arrays.resize(dispatch->shapes.size());
  derivatives.arrays.erase(derivatives.arrays.begin(),
                           derivatives.arrays.begin() + std::ssize(results.arrays));
  return {std::move(results), std::move(derivatives)};
}

}  // namespace opwright
