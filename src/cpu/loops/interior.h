#pragma once

#include "cpu/loops/statement.h"

namespace opwright::loops {

/// Gives a loop whose body tests several indices a second body without those tests, for the
/// iterations at which they all hold. So padding costs nothing away from the border, and nor do the
/// corners of a sample. Both bodies give the same bits.
///
/// `window` has short loops with constant bounds: a test must hold throughout those.
Block split_interior(Block block, const Loops& window);

}  // namespace opwright::loops
