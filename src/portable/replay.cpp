#include "portable/replay.h"

#include <unordered_map>

namespace opwright::portable {
namespace {

struct Replay {
  Builder& builder;
  const Rule& rule;
  const std::function<DType(DType)>& carried;
  std::unordered_map<int, Value> values;

  Value restored(const Value& old, DType dtype) {
    return builder.expand(builder.convert(values.at(old.id), dtype), old.shape);
  }

  Value crossing(const Value& old) {
    return restored(old, carried ? carried(old.dtype) : old.dtype);
  }

  void run(const Region& region, const Values& arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i)
      values[region.arguments[i].id] = arguments[i];
    for (const Instruction& instruction : region.instructions) {
      builder.locate(instruction.span);
      values[instruction.result.id] = written(instruction);
    }
  }

  Value written(const Instruction& instruction) {
    const auto region = [&](std::size_t k) {
      return [&, k](const auto&... arguments) {
        run(instruction.regions[k], {arguments...});
        return crossing(instruction.regions[k].results[0]);
      };
    };
    Values operands;
    for (const Value& operand : instruction.operands)
      operands.push_back(instruction.regions.empty() ? values.at(operand.id) : crossing(operand));
    switch (instruction.primitive) {
      case Primitive::Branch: return builder.branch(operands[0], region(0), region(1));
      case Primitive::Loop: return builder.loop(operands[0], operands[1], region(0), region(1));
      default: return rule(instruction, operands);
    }
  }
};

}  // namespace

Value copy(Builder& builder, const Instruction& instruction, const Values& operands) {
  return builder.op(instruction.primitive, operands, instruction.result.dtype,
                    instruction.result.shape, instruction.properties);
}

Region replay(const Region& body, Builder& builder, const Rule& rule,
              const std::function<DType(DType)>& carried) {
  Replay replay{builder, rule, carried};
  Values arguments;
  for (const Value& old : body.arguments)
    arguments.push_back(builder.argument(old.dtype, old.shape));
  replay.run(body, arguments);
  Values results;
  for (const Value& old : body.results) results.push_back(replay.restored(old, old.dtype));
  return builder.finish(std::move(results));
}

}  // namespace opwright::portable
