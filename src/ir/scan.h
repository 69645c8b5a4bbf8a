#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// A scan's body as a program over the same tensors, to which any pass applies. Its inputs are each
/// carry's `previous` and then the outer tensors that it reads, and its results are each `next`. It
/// has the gradient rules of the calls in it, and no checks.
Program body_of(const Program& program, const Scan& scan);
/// Puts such a program back, with the tensors that it has gained. `program` must have gained none
/// since `body_of`.
void set_body(Program& program, Scan& scan, Program body);

/// Applies a pass to the body of each scan that is in no other.
Program map_bodies(Program program, const std::function<Program(Program)>& pass);
/// Lets `rewrite` change each `Compute`, within scans too.
void rewrite_all_computes(std::vector<Stage>& stages, const std::function<void(Compute&)>& rewrite);
bool has_scans(const Program& program);
/// Whether a stage is an `Extern`, or has one within it.
bool has_calls(const Stage& stage);

/// Runs a forward analysis. `cases` take each stage that is no scan, as for `match`. `flow(from,
/// to)` joins what is known of one tensor to what is known of another, and says whether that
/// changed it. A body is visited again until its carries settle.
void follow_stages(const std::vector<Stage>& stages, const auto& flow, const auto&... cases) {
  const auto follow_scan = [&](const Scan& scan) {
    for (const Carry& carry : scan.carries) flow(carry.initial, carry.previous);
    for (bool changed = true; std::exchange(changed, false);) {
      follow_stages(scan.body, flow, cases...);
      for (const Carry& carry : scan.carries) changed |= flow(carry.next, carry.previous);
    }
    for (const Carry& carry : scan.carries) flow(carry.previous, carry.last);
  };
  for (const Stage& stage : stages) match(stage, follow_scan, cases...);
}

inline bool any_marked(std::span<const TensorId> tensors, const std::vector<bool>& marks) {
  return std::ranges::any_of(tensors, [&](TensorId tensor) { return marks[tensor]; });
}

/// The `flow` of an analysis that only marks tensors.
inline auto spread_marks(std::vector<bool>& marks) {
  return [&marks](TensorId from, TensorId to) {
    const bool is_new = marks[from] && !marks[to];
    if (is_new) marks[to] = true;
    return is_new;
  };
}

/// Declares the `previous` and the `last` of a carry that starts as `initial`. It has no `next`
/// yet.
Carry declare_carry(Program& program, TensorId initial);
/// Null if `previous` is of no carry.
const Carry* carry_of(const Scan& scan, TensorId previous);

/// A pointwise stage that copies a tensor to a new one.
Compute copy_of(Program& program, TensorId tensor, const Span& span);

/// The tensor that a stage with updates starts as a plain copy of, or -1.
TensorId start_of(const Compute& stage);
/// What a stage could update in place: that, or a scan's initial values.
std::vector<TensorId> starts_of(const Stage& stage);

}  // namespace opwright
