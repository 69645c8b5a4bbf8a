#pragma once

#include <functional>

#include "elaborate/context.h"
#include "elaborate/exit.h"
#include "elaborate/names.h"

namespace opwright::elaboration {

/// Runs the innermost open loop as a scan, and leaves in `variables` what they hold after it. Each
/// number or array that the body may bind, alone or in a tuple or a list, becomes a carry.
///
/// `test` is that of a `while`, or else empty. The exit's conditions and values are those of the
/// loop as a whole.
Exit run_scan(Context& context, const LoopSite& site, const Effects& effects, Variables& variables,
              const std::function<Expr()>& test, const std::function<Exit()>& iteration);

/// A value that is getting a name. If it is costly and comes from a scan's state, it gets a stage,
/// so that the carries and stores that use it do not each compute it.
Value computed_once(Context& context, const Value& value, const std::string& name);

}  // namespace opwright::elaboration
