/// The text that a saved model holds for an op.

#include "hosts/bound_op.h"

#include "harness.h"
#include "support/error.h"

void opwright::fuzz::try_input(std::string_view input) {
  Description description;
  if (!succeeds([&] { description = parse_description(input); })) return;
  const std::string text = format_description(description);
  expect(format_description(parse_description(text)) == text, "a saved text reads back otherwise");

  succeeds([&] {
    const BoundOp op = BoundOp::load(input);
    std::vector<TensorType> operands;
    for (const Parameter& parameter : op.flat().signature().parameters) {
      if (parameter.kind == ParameterKind::Tensor) {
        operands.push_back({.shape = {3, 4}});
      } else {
        operands.push_back({parameter.kind == ParameterKind::Int ? DType::Int64 : DType::Float64});
      }
    }
    op.result_types(operands);
  });
}
