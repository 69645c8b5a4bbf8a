#pragma once

#include "support/interruption.h"

namespace opwright::python {

/// The flag that this thread's next work should watch. On the main thread, Ctrl-C sets it, with no
/// need of the GIL: a compilation holds a lock for which a thread that forks waits with the GIL
/// held.
///
/// Needs the GIL. If Ctrl-C has come since the last call, it first runs Python's handler, and
/// throws what that raises.
const StopFlag& watch_for_interrupt();

}  // namespace opwright::python
