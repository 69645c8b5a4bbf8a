#include "call/dispatched_call.h"

#include <fmt/core.h>

#include <algorithm>

namespace opwright {

Results DispatchedCall::run(const Allocate& allocate) const {
  Results results =
      executable(key(Purpose::Primal), [&] {
        return program();
      }).run(context, invocation.symbols, invocation.arrays(), dispatch->shapes, allocate);
  results.is_tuple = variant().returns_tuple();
  return results;
}

Results DispatchedCall::run_tangent(const Derivation& step, std::span<const Array> tangents) const {
  const std::vector<CallOperand>& operands = variant().operands();
  Words words = key(Purpose::Tangent);
  append_list(words, step.operands);
  std::vector<Input> seeds;
  for (const int position : step.operands) {
    const CallOperand& primal = operands[position];
    seeds.push_back(accept_seed(
        tangents[seeds.size()], invocation.inputs[primal.input].array.shape,
        fmt::format("the tangent of `{}`", signature.parameters[primal.parameter].name)));
    seeds.back().describe(words);
  }
  std::vector<const Array*> inputs = invocation.arrays();
  for (const Input& seed : seeds) inputs.push_back(&seed.array);

  const auto derive = [&] {
    Program seeded = program();
    std::vector<TensorId> declared;
    for (const int position : step.operands) {
      const Tensor primal = seeded.tensors[seeded.inputs[operands[position].input]];
      declared.push_back(seeds[declared.size()].declare(seeded, "t_" + primal.name, primal.shape));
    }
    return differentiate(std::move(seeded), operands, step, declared);
  };
  return executable(words, derive).run(context, invocation.symbols, inputs);
}

Input DispatchedCall::accept_seed(const Array& seed, std::span<const std::int64_t> shape,
                                  std::string_view what) const {
  if (!is_float(seed.dtype)) {
    throw Error(ErrorKind::Type,
                fmt::format("{} must be a float tensor, and is {}", what, name_of(seed.dtype)),
                signature.span);
  }
  // The backward pass checks a size that comes from data.
  const auto suits = [](std::int64_t given, std::int64_t wanted) {
    return given == wanted || wanted == kSizeFromData;
  };
  if (!std::ranges::equal(seed.shape, shape, suits)) {
    throw Error(ErrorKind::Value,
                fmt::format("{} must have shape {}, and has {}", what, format_shape(shape),
                            format_shape(seed.shape)),
                signature.span);
  }
  return Input(seed);
}

}  // namespace opwright
