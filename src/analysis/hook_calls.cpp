#include "analysis/hook_calls.h"

#include <algorithm>
#include <vector>

#include "ir/scan.h"
#include "ir/sites.h"

namespace opwright {

bool calls_hooks(const Program& program, const Stage& stage) {
  if (has_calls(stage)) return true;
  if (!has_sites(program)) return false;
  const std::vector<TensorId> read = tensors_read(program, stage);
  return std::ranges::any_of(program.sites->products, [&](const ProductSite& site) {
    return site.obstacle.empty() && contains(read, site.marker);
  });
}

void require_repeatable(const Program& program, const Scan& scan) {
  if (!calls_hooks(program, scan)) return;
  throw Error(ErrorKind::Compile,
              "under `replace_matmul` or `override`, this loop has no gradient: its length or its "
              "sizes depend on data or on another loop, so the backward pass would run it again, "
              "and the function may then give other values. Loop over a `range` of a size or a "
              "constant, and leave it with `break`",
              scan.span);
}

}  // namespace opwright
