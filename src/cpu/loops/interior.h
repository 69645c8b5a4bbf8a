#pragma once

#include "cpu/loops/statement.h"

namespace opwright::loops {

/// Loop versioning, within each SplitInterior. A loop whose body tests several indices gets a
/// second body without those tests, for the iterations at which they all hold. So padding costs
/// nothing away from the border, and nor do the corners of a sample. Both bodies give the same
/// bits.
Block split_interiors(Block block);

}  // namespace opwright::loops
