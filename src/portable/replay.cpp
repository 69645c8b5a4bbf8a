#include "portable/replay.h"

#include <unordered_map>

namespace opwright::portable {
namespace {

struct Replay {
  Builder& builder;
  const Rule& rule;
  const std::function<DType(DType)>& carried;
  std::unordered_map<int, Value> values;
  /// By old Loop.
  std::unordered_map<int, Values> last_states;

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

  Values crossing(const Values& old) {
    return mapped(old, [&](const Value& value) { return crossing(value); });
  }

  Values nested(const Region& region, const Values& arguments = {}) {
    run(region, arguments);
    return crossing(region.results);
  }

  Values loop(const Instruction& old) {
    const auto part = [&](std::size_t k, const Value& counter, Values states) {
      states.insert(states.begin(), counter);
      return nested(old.regions[k], states);
    };
    const Values operands = crossing(old.operands);
    return builder.loop(
        operands[0], {operands.begin() + 1, operands.end()},
        [&](const Value& counter, const Values& states) { return part(0, counter, states)[0]; },
        [&](const Value& counter, const Values& states) { return part(1, counter, states); },
        old.properties);
  }

  Value written(const Instruction& old) {
    switch (old.primitive) {
      case Primitive::Branch:
        return builder.branch(
            crossing(old.operands[0]), [&] { return nested(old.regions[0])[0]; },
            [&] { return nested(old.regions[1])[0]; });
      case Primitive::Iterate: last_states[old.result.id] = loop(old); return {};
      case Primitive::Element: return last_states.at(old.operands[0].id)[old.integer("index")];
      default: break;
    }
    Values operands;
    for (const Value& operand : old.operands) operands.push_back(values.at(operand.id));
    return rule(old, operands);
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
