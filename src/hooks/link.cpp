#include "hooks/link.h"

#include <algorithm>
#include <utility>

#include "hooks/blocked_product.h"
#include "hooks/extern_products.h"
#include "hooks/overriding.h"
#include "ir/scan.h"
#include "ir/sites.h"
#include "transform/absorb_copies.h"
#include "transform/bodies.h"
#include "transform/inline_stages.h"
#include "transform/make_pointwise.h"

namespace opwright {
namespace {

/// Overrides come first, and outer calls before those in scans, as an override takes along the
/// calls that only its fallbacks need.
Program link_routines(Program program, const Compile& compile) {
  program = link_products(link_overrides(std::move(program), compile), compile);
  return prune(map_bodies(std::move(program),
                          [&](Program body) { return link_routines(std::move(body), compile); }));
}

}  // namespace

Program link_hooks(Program program, const Compile& compile) {
  if (!has_sites(program) && std::ranges::none_of(program.stages, has_calls)) return program;
  program.gradient_rules.clear();
  program = prune(std::move(program));
  if (has_sites(program)) program = extern_products(std::move(program));
  // An operand shows as a view only once the copies before it are folded.
  program = everywhere(everywhere(std::move(program), make_pointwise), inline_stages);
  return absorb_copies(link_routines(std::move(program), compile));
}

}  // namespace opwright
