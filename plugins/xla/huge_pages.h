#pragma once

#include "support/array.h"

namespace opwright::xla {

/// Asks for huge pages under a dense result that is about to be written whole.
///
/// XLA maps a large program's buffers afresh at each run, and a fault for each small page can cost
/// more than the kernel that touches it first.
void prefer_huge_pages(const Array& result);

}  // namespace opwright::xla
