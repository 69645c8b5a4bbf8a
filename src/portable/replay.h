#pragma once

#include "portable/builder.h"

namespace opwright::portable {

/// Writes what stands for an instruction, given what stands for its operands. That may have another
/// dtype, or broadcast to the result's shape.
using Rule = std::function<Value(const Instruction& instruction, const Values& operands)>;

/// The instruction as it is, on other operands.
Value copy(Builder& builder, const Instruction& instruction, const Values& operands);

/// A graph's body, written again by a new builder. `rule` sees every instruction but Branch,
/// Loop and Element, in order. Whatever enters or leaves a region gets its old shape back, and the
/// dtype that `carried` gives for its old one, if there is that function. The body's own keep their
/// dtypes.
Region replay(const Region& body, Builder& builder, const Rule& rule,
              const std::function<DType(DType)>& carried = {});

}  // namespace opwright::portable
