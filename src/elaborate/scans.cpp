#include "elaborate/scans.h"

#include <algorithm>
#include <iterator>

#include "analysis/access.h"
#include "elaborate/failure_record.h"
#include "ir/scan.h"

namespace opwright::elaboration {
namespace {

template <typename T>
std::vector<T> first(const std::vector<T>& list, std::size_t count) {
  return {list.begin(), list.begin() + static_cast<std::ptrdiff_t>(count)};
}

/// How many steps each row may take. Rows that the text does not reach take none.
TensorId limit_of(Builder& builder, const Expr& extent) {
  const Storage storage =
      storage_for(builder, {{}, computed_integer(0)}, builder.loops, builder.conditions);
  const TensorId limit = builder.program.declare("limit", DType::Int64, storage.shape);
  builder.add({.result = limit,
               .axes = axes(storage.shape.size()),
               .init = 0,
               .loops = builder.loops,
               .updates = {{leading_index(builder, builder.loops), extent, builder.path()}}});
  return limit;
}

void carry_into(Builder& builder, const std::shared_ptr<Buffer>& buffer) {
  const std::size_t scan = buffer->scans++;
  Carry carry;
  {
    const Outside outside(builder, scan);
    carry = declare_carry(builder.program, settle(builder, *buffer));
  }
  buffer->is_carried = true;
  builder.state.insert(carry.previous);
  set_version(builder, *buffer, carry.previous);
  builder.scans[scan].arrays.emplace_back(buffer, carry);
}

void add_array_carries(Builder& builder) {
  for (auto [buffer, carry] : std::vector(builder.scans.back().arrays)) {
    carry.next = settle(builder, *buffer);
    if (carry.next == carry.previous) {
      const Compute copy = copy_of(builder.program, carry.previous, builder.span());
      builder.add(copy);
      carry.next = copy.result;
    }
    builder.scans.back().scan.carries.push_back(carry);
  }
}

void add_limit_carry(Builder& builder, Carry limit, const Expr& leaves) {
  const Loop loop = builder.scans.back().loop;
  const Expr before = load_in_iteration(builder, limit.previous, {});
  const Expr lowered = minimum(before, loop.variable - loop.begin + 1);
  const Field next{{}, computed_integer(select(leaves | has_failed(builder), lowered, before))};
  add_carry(builder, limit, {}, next);
}

}  // namespace

Outside::Outside(Builder& builder, std::size_t scan)
    : builder_(builder),
      loops_(builder.loops, first(builder.loops, builder.scans[scan].depth)),
      conditions_(builder.conditions, first(builder.conditions, builder.scans[scan].conditions)) {
  const auto split = builder.scans.begin() + static_cast<std::ptrdiff_t>(scan);
  std::move(split, builder.scans.end(), std::back_inserter(aside_));
  builder.scans.erase(split, builder.scans.end());
  std::swap(builder.program.stages, aside_.front().outer);
}

Outside::~Outside() {
  std::swap(builder_.program.stages, aside_.front().outer);
  std::ranges::move(aside_, std::back_inserter(builder_.scans));
}

Expr open_scan(Builder& builder, const LoopSite& site) {
  const Loop loop = builder.loops.back();
  const Order order = builder.plan.sequential.at(site);
  builder.refuse_carried({loop.begin, loop.end});
  OpenScan open{.scan = {.step = variable(loop.variable->name),
                         .span = loop.span,
                         .reason = order.reason,
                         .cause = order.cause},
                .loop = loop,
                .site = site,
                .depth = builder.loops.size() - 1,
                .conditions = builder.conditions.size()};
  {
    const Override<Loops> around(builder.loops, first(builder.loops, open.depth));
    const Expr extent = canonical(builder.in_steps(loop.extent()));
    const bool is_ragged = extent->reads_memory || extent->has_reduce ||
                           uses_any(extent, variables_of(builder.rows()));
    // Within a scan, the greatest extent would tie its rows to each other in every step.
    open.scan.count = !is_ragged ? extent
                      : builder.scans.empty()
                          ? builder.greatest(extent, builder.loops, builder.path())
                          : kEndless;
    if (is_ragged || order.may_leave || !is_true(builder.path()))
      open.scan.limit = limit_of(builder, extent);
    if (order.may_leave) {
      open.limit = declare_carry(builder.program, open.scan.limit);
      open.scan.limit = open.limit->previous;
      builder.state.insert(open.scan.limit);
    }
    if (open.scan.limit >= 0)
      open.active = lt(loop.variable - loop.begin, load_in_iteration(builder, open.scan.limit, {}));
  }
  open.outer = std::exchange(builder.program.stages, {});
  builder.scans.push_back(std::move(open));
  return builder.scans.back().active;
}

void close_scan(Builder& builder, const Expr& leaves) {
  if (const std::optional<Carry> limit = builder.scans.back().limit)
    add_limit_carry(builder, *limit, leaves);
  add_array_carries(builder);
  OpenScan open = std::move(builder.scans.back());
  builder.scans.pop_back();
  open.scan.body = std::exchange(builder.program.stages, std::move(open.outer));
  if (!open.scan.carries.empty()) builder.append(Stage(std::move(open.scan)));
  for (const auto& [buffer, carry] : open.arrays) {
    buffer->scans = builder.scans.size();
    buffer->is_carried =
        std::ranges::any_of(builder.scans, [&, inner = buffer](const OpenScan& outer) {
          return std::ranges::any_of(outer.arrays,
                                     [&](const auto& array) { return array.first == inner; });
        });
    set_version(builder, *buffer, carry.last);
  }
  if (open.failures) raise_recorded(builder, *open.failures);
}

Carry declare_state(Builder& builder, const Field& field, const std::string& name) {
  const Outside outside(builder, builder.scans.size() - 1);
  const Storage storage = storage_for(builder, field, builder.loops, builder.conditions);
  const TensorId initial = builder.program.declare(name, field.element.expr->type, storage.shape);
  const Carry carry = declare_carry(builder.program, initial);
  builder.state.insert(carry.previous);
  return carry;
}

void add_carry(Builder& builder, Carry carry, const Field& initial, const Field& next) {
  const Tensor tensor = builder.program.tensors[carry.previous];
  const auto define = [&](TensorId result, const Field& field) {
    builder.add({.result = result,
                 .axes = axes(tensor.shape.size()),
                 .init = stored_element(builder, field, builder.rows())});
  };
  if (initial.element.expr) {
    const Outside outside(builder, builder.scans.size() - 1);
    define(carry.initial, initial);
  }
  carry.next = builder.program.declare(tensor.name, tensor.dtype, tensor.shape);
  define(carry.next, next);
  builder.scans.back().scan.carries.push_back(carry);
}

void carry_if_stored(Builder& builder, const std::shared_ptr<Buffer>& buffer) {
  while (buffer->read_only.empty() && buffer->scans < builder.scans.size() &&
         builder.plan.stored.contains({builder.scans[buffer->scans].site, buffer->site}))
    carry_into(builder, buffer);
}

void compute_ahead_if_costly(Builder& builder, Buffer& buffer) {
  const Expr& element = buffer.field.element.expr;
  const auto is_used = [&](const Accumulator& carry) { return uses(element, carry.variable); };
  if (buffer.scans >= builder.scans.size() || buffer.tensor >= 0 || buffer.ranking ||
      !is_float(element->type) || cost_of(element) < kLeastStoredCost ||
      std::ranges::any_of(builder.carries, is_used))
    return;
  const Outside outside(builder, buffer.scans);
  settle(builder, buffer);
}

void carry_for_store(Builder& builder, const std::shared_ptr<Buffer>& buffer) {
  const std::size_t known = builder.plan.stored.size();
  for (std::size_t k = buffer->scans; k < builder.scans.size(); ++k)
    builder.plan.stored.emplace(builder.scans[k].site, buffer->site);
  if (builder.plan.stored.size() > known) throw Replan();
  carry_everywhere(builder, buffer);
}

void carry_everywhere(Builder& builder, const std::shared_ptr<Buffer>& buffer) {
  while (buffer->scans < builder.scans.size()) carry_into(builder, buffer);
}

}  // namespace opwright::elaboration
