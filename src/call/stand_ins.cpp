#include "call/stand_ins.h"

#include <algorithm>
#include <utility>

namespace opwright {
namespace {

void require_first_axis(std::size_t rank, const Span& span) {
  if (rank == 0)
    throw Error(ErrorKind::Value, "a stand-in must have one more axis than its operand", span);
}

}  // namespace

StandIns::StandIns(Header& header, std::span<const int> operands, const Span& span) {
  Program& program = header.program;
  for (const int operand : operands) {
    auto& bound = std::get<TensorId>(header.bindings[operand]);
    const Tensor given = program.tensors[bound];
    require_first_axis(given.shape.size(), span);
    // Or else the call would count as one on empty tensors, and get their slow kernel.
    for (Symbol& symbol : program.symbols) {
      if (symbol.variable == given.shape.front()) symbol.is_size = false;
    }
    const auto input = std::ranges::find(program.inputs, bound);
    inputs_.emplace_back(input - program.inputs.begin(), bound);
    *input = bound =
        program.declare(given.name, given.dtype, {given.shape.begin() + 1, given.shape.end()});
  }
}

Program StandIns::restored(Program program) const {
  for (const auto& [position, stand_in] : inputs_) replace_input(program, position, stand_in);
  return prune(std::move(program));
}

Array operand_behind(const Array& stand_in) {
  require_first_axis(stand_in.shape.size(), {});
  std::vector<std::int64_t> shape(stand_in.shape.begin() + 1, stand_in.shape.end());
  dense_bytes(stand_in.dtype, shape);  // Throws if the strides overflow.
  return dense_array({}, stand_in.dtype, std::move(shape));
}

void replace_input(Program& program, std::size_t position, TensorId replacement) {
  const TensorId input = std::exchange(program.inputs[position], replacement);
  Tensor& tensor = program.tensors[input];
  tensor.layout = iota<int>(tensor.shape.size());
  program.stages.emplace_back(Compute{.result = input,
                                      .axes = axis_variables(tensor.shape.size()),
                                      .init = number(widened(tensor.dtype), 0)});
  std::ranges::rotate(program.stages, program.stages.end() - 1);
}

}  // namespace opwright
