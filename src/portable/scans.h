#pragma once

#include "portable/tensors.h"

namespace opwright::portable {

/// Writes a scan as one Loop, whose states are its carries, and adds its results to the emission.
/// What it reads must be written.
///
/// A scan whose count or limit comes from data takes no step for the sake of a sample that has
/// failed a check, since nothing says that it would end.
void write_scan(Tensors& outer, const Scan& scan);

}  // namespace opwright::portable
