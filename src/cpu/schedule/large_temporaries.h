#pragma once

#include <set>

#include "cpu/schedule/costs.h"
#include "ir/program.h"

namespace opwright {

/// The temporaries that should never exist whole: those that outgrow the inputs and the results,
/// or are likely to be larger than what they are made from.
std::set<TensorId> large_temporaries(const Program& program, const costs::Grains& grains);

}  // namespace opwright
