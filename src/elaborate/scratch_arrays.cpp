#include "elaborate/scratch_arrays.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "elaborate/views.h"
#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

/// How many loops stand outside those with which a store reaches every element, if it does.
std::optional<std::size_t> depth_of_covering(Builder& builder, const View& view) {
  Loops loops = builder.loops;
  for (const Loop& loop : builder.loops_over(view.shape)) loops.push_back(loop);
  if (loops.size() < view.index.size()) return std::nullopt;
  const std::size_t depth = loops.size() - view.index.size();
  const auto spans = [&](const Loop& loop) {
    const auto axis = std::ranges::find(view.index, loop.variable);
    return axis != view.index.end() && loop.begin == 0 &&
           is_surely(builder, eq(loop.end, view.buffer->field.shape[axis - view.index.begin()]));
  };
  if (depth > builder.loops.size() || !std::ranges::all_of(std::span(loops).subspan(depth), spans))
    return std::nullopt;
  return depth;
}

}  // namespace

void privatise_if_overwritten(Builder& builder, const View& view) {
  Buffer& buffer = *view.buffer;
  if (!builder.plan.scratch.contains(buffer.site) || buffer.is_carried ||
      buffer.scans != builder.scans.size())
    return;
  const std::size_t depth = depth_of_covering(builder, view).value_or(0);
  if (depth <= buffer.loops.size()) return;
  const Expr loop = builder.loops[depth - 1].variable;
  const auto entry = builder.entry_conditions.find(loop);
  const auto is_within = [&](const Access& access) {
    return contains(access.loops, loop, &Loop::variable);
  };
  if (entry == builder.entry_conditions.end() || entry->second != builder.conditions ||
      std::ranges::any_of(buffer.accesses, is_within))
    return;
  builder.private_arrays.push_back({view.buffer, std::make_shared<Buffer>(buffer), loop});
  buffer.loops.assign(builder.loops.begin(),
                      builder.loops.begin() + static_cast<std::ptrdiff_t>(depth));
  buffer.conditions = builder.conditions;
  buffer.field.element.expr = number(buffer.field.element.expr->type, 0);
  buffer.tensor = -1;
  buffer.held_shape.reset();
  buffer.open_stage.reset();
  buffer.accesses.clear();
}

bool is_private(const Builder& builder, const std::shared_ptr<Buffer>& buffer) {
  return contains(builder.private_arrays, buffer, &PrivateArray::buffer);
}

void share_private_arrays(Builder& builder) {
  const Loop loop = builder.loops.back();
  const auto is_outer = [&](const PrivateArray& array) { return array.loop != loop.variable; };
  const auto own = std::ranges::stable_partition(builder.private_arrays, is_outer);
  const std::vector<PrivateArray> arrays(own.begin(), own.end());
  builder.private_arrays.erase(own.begin(), own.end());
  const Override<Loops> closed(builder.loops, {builder.loops.begin(), builder.loops.end() - 1});
  for (const auto& [buffer, shared, variable] : arrays) {
    Number last = buffer->field.element;
    last.expr = substitute(last.expr, loop.variable, loop.end - 1);
    shared->read_only.clear();
    shared->open_stage.reset();
    shared->last_read = buffer->last_read;
    shared->possible_aliases = buffer->possible_aliases;
    const std::string read_only = std::exchange(*buffer, *shared).read_only;
    const Expr runs = lt(loop.begin, loop.end);
    const Pushed<Expr> ran(builder.conditions, is_surely(builder, runs) ? Exprs() : Exprs{runs});
    const Exprs& shape = buffer->field.shape;
    store(builder, {buffer, shape, axes(shape.size())}, Combine::Assign, last);
    buffer->read_only = read_only;
  }
}

}  // namespace opwright::elaboration
