#include "portable/size_bounds.h"

#include <algorithm>
#include <cstdlib>

#include "analysis/access.h"
#include "portable/nest.h"

namespace opwright::portable {
namespace {

/// The range of a dtype is a bound only up to here.
constexpr std::int64_t kLargestRange = 1024;
constexpr int kMostVisits = 500;

bool is_within(std::int64_t value, std::int64_t limit) {
  return -limit <= value && value <= limit;
}

/// The farther of two bounds, if there are both.
Expr hull(const Expr& a, const Expr& b, int sign) {
  return a && b ? make(sign > 0 ? Op::Max : Op::Min, {a, b}) : Expr();
}

}  // namespace

/// `sign` is 1 for an upper bound, and -1 for a lower one.
class SizeBounds::Search {
 public:
  explicit Search(const SizeBounds& bounds) : bounds_(bounds) {}

  Expr of(const Expr& e, Loops loops, int sign) {
    if (--visits_ < 0) return {};
    std::erase_if(loops, [](const Loop& loop) { return loop.end == kEndless; });
    const Facts facts = Facts(bounds_.program_).within(loops);
    const Expr farthest = facts.extreme(e, loops, sign).value_or(e);
    if (is_size(farthest, bounds_.sizes_))
      return is_within(as_integer(farthest).value_or(0), INT32_MAX) ? farthest : Expr();
    if (const Expr bound = by_operands(farthest, loops, sign)) return bound;
    const std::int64_t end = sign > 0 ? facts.range_of(e).high : facts.range_of(e).low;
    return is_within(end, kLargestRange) ? Expr(end) : Expr();
  }

 private:
  Expr by_operands(const Expr& e, const Loops& loops, int sign) {
    switch (e->op) {
      case Op::Load: return of_elements(e->tensor, sign);
      case Op::Select: return hull(of(e[1], loops, sign), of(e[2], loops, sign), sign);
      case Op::Min:
      case Op::Max: {
        const Expr a = of(e[0], loops, sign);
        const Expr b = of(e[1], loops, sign);
        if (a && b) return make(e->op, {a, b});
        return (e->op == Op::Max) == (sign > 0) ? Expr() : a ? a : b;
      }
      default: break;
    }
    // A carry that arithmetic leads back to may grow in each step.
    ++operations_;
    const Expr bound = of_arithmetic(e, loops, sign);
    --operations_;
    return bound;
  }

  Expr of_arithmetic(const Expr& e, const Loops& loops, int sign) {
    Exprs bounds = e->args;
    const auto bound = [&](std::size_t operand, int direction) {
      return static_cast<bool>(bounds[operand] = of(e[operand], loops, sign * direction));
    };
    const auto is_positive = [&](std::size_t k) { return as_integer(e[k]).value_or(0) > 0; };
    const bool is_found =
        (e->op == Op::Add && bound(0, 1) && bound(1, 1)) ||
        (e->op == Op::Sub && bound(0, 1) && bound(1, -1)) ||
        (e->op == Op::Mul && is_positive(0) && bound(1, 1)) ||
        ((e->op == Op::Mul || e->op == Op::FloorDiv) && is_positive(1) && bound(0, 1));
    return is_found ? with_args(e, bounds) : Expr();
  }

  /// With the zero of a load that is out of range.
  Expr of_elements(TensorId tensor, int sign) {
    if (bounds_.program_.tensors[tensor].dtype != DType::Int64) return {};
    const auto [open, is_new] = open_.try_emplace(tensor, operations_);
    if (!is_new) return open->second == operations_ ? Expr(0) : Expr();
    const Expr bound = hull(of_definition(tensor, sign), 0, sign);
    open_.erase(tensor);
    return bound;
  }

  Expr of_definition(TensorId tensor, int sign) {
    if (const auto found = bounds_.carries_.find(tensor); found != bounds_.carries_.end()) {
      const Carry& carry = *found->second;
      return hull(of_elements(carry.initial, sign), of_elements(carry.next, sign), sign);
    }
    const auto found = bounds_.computes_.find(tensor);
    if (found == bounds_.computes_.end()) return {};
    const auto& [stage, steps] = found->second;
    if (!stage->is_pointwise() && stage->combine == Combine::Add) return {};
    const bool is_passed = sign > 0 && stage->init == identity_of(Reduction::Max, DType::Int64);
    Expr bound = is_passed
                     ? 0
                     : of(stage->init, joined({steps, axis_loops(bounds_.program_, *stage)}), sign);
    for (const Update& update : stage->updates)
      bound = hull(bound, of(update.value, joined({steps, stage->loops}), sign), sign);
    return bound;
  }

  const SizeBounds& bounds_;
  int visits_ = kMostVisits;
  int operations_ = 0;
  /// The tensors whose bounds are being sought, each with `operations_` at the start of that.
  std::map<TensorId, int> open_;
};

Expr unclamped(const Expr& size) {
  if (size->op != Op::Max || !contains(size->args, 0)) return size;
  return unclamped(size[size[0] == 0 ? 1 : 0]);
}

SizeBounds::SizeBounds(const Program& program, const Exprs& sizes)
    : program_(program), sizes_(sizes) {
  for_each_stage(program.stages, [&](const Stage& stage, const Loops& steps) {
    if (const auto* scan = std::get_if<Scan>(&stage)) {
      for (const Carry& carry : scan->carries)
        carries_[carry.previous] = carries_[carry.last] = &carry;
    }
    if (const auto* compute = std::get_if<Compute>(&stage))
      computes_[compute->result] = {compute, steps};
  });
  for (const auto& [result, definition] : computes_) {
    const auto& [stage, steps] = definition;
    Loops loops = joined({steps, axis_loops(program, *stage), stage->loops});
    const Loops around = steps;
    std::erase_if(loops, [&](const Loop& loop) {
      return is_size(loop.extent(), sizes) || static_cast<bool>(proved(loop.extent(), around));
    });
    if (loops.empty()) continue;
    for (const Expr& load : loads_in(expressions_of(*stage))) link(loops, load);
    for (const Update& update : stage->updates) link(loops, program.load(result, update.index));
  }
}

void SizeBounds::link(const Loops& loops, const Expr& access) {
  for (std::size_t k = 0; k < access->args.size(); ++k) {
    for (const Loop& loop : loops_used(loops, access[k])) {
      const std::optional<Affine> line = as_affine(access[k], loop.variable);
      if (!line || (line->slope != 1 && line->slope != -1)) continue;
      links_.push_back(
          {unclamped(loop.extent()), unclamped(program_.tensors[access->tensor].shape[k]),
           line->slope == 1 ? as_integer(canonical(line->offset + loop.begin)) : std::nullopt});
    }
  }
}

Expr SizeBounds::proved(const Expr& size, const Loops& steps) const {
  return Search(*this).of(size, steps, 1);
}

Expr SizeBounds::likely(const Expr& size, bool takes_offsets) const {
  Exprs alike = {unclamped(size)};
  Exprs found;
  const auto add = [](Exprs& list, const Expr& e) {
    if (!contains(list, e)) list.push_back(e);
  };
  for (std::size_t i = 0; i < alike.size(); ++i) {
    for (const auto& [loop, axis, offset] : links_) {
      if (!offset && !takes_offsets) continue;
      if (axis == alike[i]) add(alike, loop);
      if (loop != alike[i]) continue;
      if (is_size(axis, sizes_)) {
        add(found, axis - std::min<std::int64_t>(offset.value_or(0), 0));
      } else {
        add(alike, axis);
      }
    }
  }
  Expr longest;
  for (const Expr& axis : found) longest = longest ? maximum(longest, axis) : axis;
  return longest;
}

}  // namespace opwright::portable
