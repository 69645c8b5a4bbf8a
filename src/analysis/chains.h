#pragma once

#include <set>
#include <vector>

#include "ir/program.h"

/// A *chain* leads from a carry's `previous` to its `next`, through stages that each start as a
/// copy of the last and update a part of it. Back ends update it in place, so that a step costs
/// what it touches and not what the carry holds. No pass may make a step on a chain cost more.
///
///     table_2 = table; table_2[b, step] = ...;  table_3 = table_2; table_3[b, 0] += ...
///
/// In all of these, `program` is the one that has the scan among its stages.
namespace opwright {

/// The versions of a carry, from `previous` to `next`. Empty if it has no chain. A chain may pass
/// through one of a scan within.
std::vector<TensorId> chain_of(const Scan& scan, const Carry& carry);
/// The versions on all of a scan's chains.
std::set<TensorId> chained_tensors(const Scan& scan);

/// The stages of a chain, if they are all `Compute`s and nothing else in the body reads the carry.
std::vector<const Compute*> writers_of(const Program& program, const Scan& scan,
                                       const Carry& carry);
/// Whether each step of a scan updates elements that no other step does, at places that do not
/// depend on data.
bool is_streamed(const Program& program, const Scan& scan, const Compute& stage);

/// Whether a stage of the scan's body gives the same result if it shares its memory with `source`,
/// which it may read, whatever the order of its iterations.
bool may_overwrite(const Program& program, const Scan& scan, const Compute& stage, TensorId source);

/// The results in a scan's body that can take over the memory of another tensor, each with that
/// tensor, if the stages run in their order. For a scan within, it is a carry's `last` with its
/// `initial`. A `next` that does not come to lie in its `previous` must be copied there once the
/// step is over; those copies may be made in any order.
Redirects in_place_sources(const Program& program, const Scan& scan);

}  // namespace opwright
