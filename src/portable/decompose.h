#pragma once

#include "portable/builder.h"

namespace opwright::portable {

/// Leaves only simple primitives (`portable/graph.h`), for a host that runs them one at a time.
///
///     broadcast(a, [n, m]) * broadcast(b, [n, m])   ->   reshape(a, [n, 1]) * reshape(b, [1, m])
///
/// A broadcast is put off for as long as it can be, so an op runs over just the axes along which
/// its operands vary. Bools are only moved, reduced and given to logical ops. Unless the target
/// keeps NaN, no reduction, scatter or sort has to treat one in any particular way.
Region decompose(const Region& body, Builder builder);

}  // namespace opwright::portable
