#include "autodiff/checkpoints.h"

#include <algorithm>

#include "analysis/chains.h"
#include "analysis/hook_calls.h"
#include "ir/scan.h"
#include "ir/traverse.h"
#include "transform/history.h"

namespace opwright {
namespace {

/// The states of so many steps stay in the cache.
constexpr std::int64_t kSegment = 32;
constexpr double kLeastSaving = 2;

bool is_worth_splitting(const Program& program, const Scan& scan) {
  // A table could be computed again only from a copy of it for each segment.
  const auto is_table = [&](const Carry& carry) {
    return !chain_of(scan, carry).empty() && writers_of(program, scan, carry).empty();
  };
  if (scan.limit >= 0 || as_integer(scan.count).value_or(kEndless) <= 2 * kSegment ||
      calls_hooks(program, scan) || std::ranges::any_of(scan.carries, is_table))
    return false;
  const StepSizes sizes = step_sizes(program, scan);
  return sizes.state >= kLeastSaving * sizes.streamed;
}

void split(Program& program, Scan& scan) {
  Scan outer{.step = variable("segment"),
             .count = ceil_div(scan.count, kSegment),
             .reversed = scan.reversed,
             .span = scan.span,
             .reason = scan.reason,
             .cause = scan.cause};
  const Expr step = variable(scan.step->name);
  const Expr count = minimum(scan.count - outer.step * kSegment, kSegment);
  Substitution place(Exprs{scan.step}, Exprs{outer.step * kSegment + step});
  for (const TensorId tensor : tensors_defined(scan))
    program.tensors[tensor].shape = place(program.tensors[tensor].shape);
  Scan inner = std::get<Scan>(map_expressions(std::move(scan), std::ref(place)));
  inner.step = step;
  inner.count = count;
  for (Carry& carry : inner.carries) {
    const Carry added = declare_carry(program, carry.last);
    outer.carries.push_back({carry.initial, added.previous, added.last, carry.last});
    carry.initial = added.previous;
    carry.last = added.last;
  }
  outer.body.emplace_back(std::move(inner));
  scan = std::move(outer);
}

}  // namespace

Program add_checkpoints(Program program) {
  rewrite_each<Scan>(program, [&](Scan& scan) {
    if (is_worth_splitting(program, scan)) split(program, scan);
  });
  return program;
}

}  // namespace opwright
