#include "hooks/link.h"

#include <algorithm>
#include <utility>

#include "hooks/blocked_product.h"
#include "hooks/extern_products.h"
#include "hooks/overriding.h"
#include "ir/sites.h"
#include "transform/absorb_copies.h"
#include "transform/inline_stages.h"
#include "transform/make_pointwise.h"

namespace opwright {

Program link_hooks(Program program, const Compile& compile) {
  const auto is_call = [](const Stage& stage) { return std::holds_alternative<Extern>(stage); };
  if (!has_sites(program) && std::ranges::none_of(program.stages, is_call)) return program;
  program.gradient_rules.clear();
  program = prune(std::move(program));
  if (has_sites(program)) program = extern_products(std::move(program));
  // An operand shows as a view only once the copies before it are folded.
  program = inline_stages(make_pointwise(std::move(program)));
  // Overrides come first, as they take along the products that only their fallbacks need.
  program = link_products(link_overrides(program, compile), compile);
  return absorb_copies(std::move(program));
}

}  // namespace opwright
