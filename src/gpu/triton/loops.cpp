#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "analysis/estimate.h"
#include "gpu/triton/emitter.h"

namespace opwright::gpu {
namespace {

Shape shape_along(Dimension dimension, int block) {
  return {dimension == Dimension::Rows ? block : 1, dimension == Dimension::Lanes ? block : 1};
}

}  // namespace

void Emitter::bind(const Expr& variable, const Value& value, const Value& mask) {
  if (values_.contains(variable))
    std::erase_if(values_, [&](const auto& entry) { return uses(entry.first, variable); });
  values_[variable] = value;
  masks_[variable->id] = mask;
}

Value Emitter::mask_of(const Exprs& expressions) {
  Values masks;
  for (const Expr& e : expressions) {
    for (const VariableId id : e->variables) masks.push_back(masks_[id]);
  }
  return all_of(masks);
}

Value Emitter::open_mask(std::size_t first) {
  const Values masks = mapped(std::span(axes_).subspan(first), &OpenAxis::mask);
  return all_of(masks);
}

Shape Emitter::open_shape(std::size_t first) const {
  Shape shape;
  for (const OpenAxis& open : std::span(axes_).subspan(first)) shape = shape | open.shape;
  return shape;
}

void Emitter::enter(const Loops& loops) {
  for (const Loop& loop : loops) bounds_.declare(loop);
  facts_ = facts_.within(loops);
}

Expr Emitter::counter(const Value& value, const Expr& count) {
  Expr number = variable("number");
  enter({{number, 0, count}});
  bind(number, value);
  return number;
}

void Emitter::repeat(const Value& count, bool is_spread,
                     const std::function<void(const Value&)>& body, int suite) {
  Values range = {count};
  if (is_spread) range = {value(part_variable()), count, value(group_->parts)};
  out_.open(suite < 0 ? out_.current_suite() : suite);
  const Value step = out_.variable("step", count.type, {});
  // The interpreter's counter is a Python int.
  body(out_.call("tl.cast({}, " + triton_name(count.type) + ")", {step}, count.type));
  range.insert(range.begin(), step);
  out_.close(is_spread ? "for {} in range({}, {}, {}):" : "for {} in range({}):", range);
}

Exprs Emitter::blocks_at(Expr number, std::span<const Axis> axes) {
  Exprs blocks(axes.size());
  const auto first = index_of(axes, false, &Axis::is_whole);
  for (auto k = std::ssize(axes); k-- > 0;) {
    const Expr count = blocks_of(axes[k]);
    blocks[k] = axes[k].is_whole ? 0 : k == first ? number : number % count;
    number = number / count;
  }
  return blocks;
}

void Emitter::open_static(const Axis& axis, const Expr& block, const Expr& offset, Shape shape) {
  const Expr count = iterations_of(axis.loops);
  if (axis.is_dense && !align(axis.loops.back().end)) align(count);
  Expr place = block * axis.block + offset;
  Value position = out_.typed(value(place));
  if (position.type == DType::Int32 && !bounds_.is_small(count))
    position = out_.converted(position, DType::Int64);
  out_.named(position, "i");
  OpenAxis open{&axis, shape, {}, variable("position")};
  if (as_integer(count).value_or(1) % axis.block != 0)
    open.mask = out_.named(compared("<", position, value(count)), "live");

  enter({{open.position, 0, count}});
  bind(open.position, position, open.mask);
  enter(axis.loops);
  place = open.position;
  for (const Loop& loop : std::views::reverse(axis.loops)) {
    const Value own = value(&loop == axis.loops.data() ? place : place % loop.end);
    bind(loop.variable, out_.named(out_.typed(own), "i"), open.mask);
    place = place / loop.end;
  }
  axes_.push_back(open);
}

void Emitter::open_block(const Axis& axis, const Expr& block, Dimension dimension) {
  const Shape shape = shape_along(dimension, axis.block);
  open_static(axis, block, shape.is_scalar() ? 0 : counter(out_.counting(shape), axis.block),
              shape);
}

void Emitter::in_ragged_loop(const Axis& axis, const std::function<void()>& body, int suite) {
  const Loop& loop = axis.loops[0];
  const Value is_live = mask_of({loop.begin, loop.end});
  const std::optional<std::int64_t> fixed = constant_extent(loop);
  const bool is_fixed = fixed && *fixed > 0 && bounds_.is_small(loop.begin);
  const Expr length = facts_.proves(le(loop.begin, loop.end))
                          ? loop.extent()
                          : select(lt(loop.begin, loop.end), loop.extent(), 0);
  // An idle lane's bounds are nonsense, which must not lengthen the loop.
  const Value count =
      out_.typed(is_fixed ? value(*fixed) : where(is_live, value(length), value(0)));
  out_.named(count, "count");
  const Value begin = value(loop.begin);
  Value steps = out_.folded("tl.max", count, count.shape);
  if (axis.block > 1)
    steps = out_.call(fmt::format("tl.cdiv({{}}, {})", axis.block), {steps}, count.type);

  const Facts outside = facts_;
  repeat(
      steps, axis.is_spread,
      [&](Value offset) {
        const Shape shape = shape_along(axis.dimension, axis.block);
        if (!shape.is_scalar()) {
          offset = out_.binary("+", out_.binary("*", offset, value(axis.block), count.type),
                               out_.counting(shape), count.type);
        }
        const bool is_exact = shape.is_scalar() && count.shape.is_scalar();
        const Value within = is_exact ? Value() : out_.named(compared("<", offset, count), "live");
        const Value mask = all_of({within, is_fixed || is_exact ? is_live : Value()});
        enter({loop});
        const DType type = bounds_.is_small(loop.variable) ? DType::Int32 : DType::Int64;
        offset = out_.converted(offset, type);
        if (loop.begin != 0) offset = out_.binary("+", out_.converted(begin, type), offset, type);
        bind(loop.variable, out_.named(offset, "i"), mask);
        axes_.push_back({&axis, shape, mask});
        body();
        axes_.pop_back();
      },
      suite);
  facts_ = outside;
}

void Emitter::in_loops(const Scope& scope, const std::function<void(const Expr&)>& body) {
  const auto is_static = [&](const Axis& axis) { return context_.is_static(axis.loops[0]); };
  std::vector<Axis> spread = scope.axes;
  std::erase_if(spread, [&](const Axis& axis) { return !axis.is_spread || !is_static(axis); });
  Exprs spread_blocks;

  const std::function<void(std::size_t, const Expr&)> nest = [&](std::size_t k, const Expr& depth) {
    if (k == scope.axes.size()) return body(depth);
    const Axis& axis = scope.axes[k];
    const auto at = [&](const Expr& block) {
      if (axis.dimension == Dimension::Depth) return nest(k + 1, block);
      open_block(axis, block, axis.dimension);
      nest(k + 1, depth);
      axes_.pop_back();
    };
    if (!is_static(axis)) {
      in_ragged_loop(axis, [&] { nest(k + 1, depth); });
    } else if (axis.is_spread) {
      at(spread_blocks[std::ranges::count_if(std::span(scope.axes).first(k), is_static)]);
    } else if (axis.is_whole) {
      at(0);
    } else {
      const Expr count = blocks_of(axis);
      repeat(value(count), false, [&](const Value& step) { at(counter(step, count)); });
    }
  };

  const Facts outside = facts_;
  if (spread.empty()) {
    nest(0, {});
  } else {
    Expr count = 1;
    for (const Axis& axis : spread) count = count * blocks_of(axis);
    repeat(value(count), true, [&](const Value& step) {
      spread_blocks = blocks_at(counter(step, count), spread);
      nest(0, {});
    });
  }
  facts_ = outside;
}

}  // namespace opwright::gpu
