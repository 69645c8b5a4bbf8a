#include "elaborate/arrays.h"

#include <algorithm>

#include "analysis/variables.h"
#include "elaborate/aliases.h"
#include "elaborate/scans.h"
#include "elaborate/scratch_arrays.h"
#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

/// Shifted reads of shifted reads grow exponentially, so a larger element gets a stage.
constexpr std::size_t kMaxLazyNodes = 400;
constexpr std::size_t kMaxNodes = 100000;

std::string name_of(const Buffer& buffer) {
  return buffer.name.empty() ? "this array" : quoted(buffer.name);
}

[[noreturn]] void refuse_read(const Builder& builder, const Buffer& buffer) {
  builder.refuse("cannot read " + name_of(buffer) +
                 ": there may or may not be two names for it, and one was stored to. "
                 "Give each name a `.copy()` of its own");
}

Expr fitted(const Builder& builder, const Expr& e, DType dtype) {
  const bool fits =
      e->op == Op::Load && e->tensor >= 0 && builder.program.tensors[e->tensor].dtype == dtype;
  return is_integer(dtype) && !fits ? narrow(dtype, e) : e;
}

Expr load_version(const Builder& builder, const Buffer& buffer, const Exprs& index) {
  return fitted(builder, builder.program.load(buffer.tensor, index),
                buffer.field.element.type.dtype);
}

/// Floats are held wide. So are sums of integers, which wrap when they are read, unless a scan
/// updates them in place.
DType held_dtype(const Buffer& buffer, Combine combine) {
  const DType dtype = buffer.field.element.type.dtype;
  return is_float(dtype) || is_long(dtype) || (combine == Combine::Add && !buffer.is_carried)
             ? widened(dtype)
             : dtype;
}

void bound_growth(Builder& builder, Buffer& buffer) {
  const std::size_t nodes = nodes_of(buffer.field.element.expr).size();
  if (nodes > kMaxNodes) {
    builder.give_up("this array's expression is too large; store a part of it in an array first");
  }
  if (nodes > kMaxLazyNodes && builder.rows_of(buffer.loops).empty()) {
    // Held wide, as arithmetic on small integers may have left their range.
    Expr& element = buffer.field.element.expr;
    const TensorId held = materialise(builder, buffer.field, element->type, "t");
    element = builder.program.load(held, axes(buffer.field.shape.size()));
  }
}

void record(Builder& builder, const View& view, std::optional<Combine> combine, TensorId version) {
  Buffer& buffer = *view.buffer;
  const std::size_t depth = buffer.loops.size();
  if (builder.loops.size() <= depth) return;
  std::erase_if(buffer.accesses, [&](const Access& access) {
    return access.loops[depth].variable != builder.loops[depth].variable;
  });
  Access access{combine, builder.loops, {}, version, builder.span()};
  access.array = buffer.site;
  for (const OpenScan& open : builder.scans) access.steps.push_back(open.loop.variable);
  const Exprs own = axis_variables(view.rank());
  for (std::size_t k = 0; k < view.rank(); ++k) access.loops.push_back({own[k], 0, view.shape[k]});
  for (const Expr& e : view.index) access.index.push_back(at_index(e, own));
  buffer.accesses.push_back(access);
  for (const Access& earlier : buffer.accesses) {
    require_fission(builder, earlier, access, depth, buffer.name.empty() ? "array" : buffer.name);
  }
}

/// How many of a sort's first elements a view may touch. Nothing, if that is not known.
Expr ranked_prefix(const Builder& builder, const View& view) {
  const Expr& index = view.index[view.buffer->ranking->axis];
  Expr length = index + 1;
  for (const Loops& loops : {builder.loops, builder.loops_over(view.shape)}) {
    const auto found = std::ranges::find(loops, index, &Loop::variable);
    if (found != loops.end()) length = found->end;
  }
  return builder.sizes.knows(length) ? length : Expr();
}

void extend_ranking(Builder& builder, const Ranking& ranking, const Expr& prefix) {
  Expr& length = builder.program.tensors[ranking.order].shape.back();
  const Expr& full = ranking.full_length;
  if (!prefix || prefix == full || length == full) {
    length = full;
    return;
  }
  const Expr wanted = minimum(builder.greatest(prefix, {}, boolean(true)), full);
  length = is_constant(length, 0) ? wanted : maximum(length, wanted);
}

bool can_join(const Builder& builder, const View& view, Combine combine) {
  if (!view.buffer->open_stage || view.rank() > 0 || !builder.scans.empty()) return false;
  const Compute& stage = std::get<Compute>(builder.program.stages[*view.buffer->open_stage]);
  return stage.combine == combine && variables_of(stage.loops) == variables_of(builder.loops);
}

void replace_contents(Builder& builder, Buffer& buffer, Combine combine, const Expr& value) {
  Number& element = buffer.field.element;
  const Expr changed = fitted(builder, combined(combine, element.expr, value), element.type.dtype);
  element.expr = select(builder.path_since(buffer.conditions), changed, element.expr);
  buffer.tensor = -1;
  buffer.open_stage.reset();
  bound_growth(builder, buffer);
}

}  // namespace

Exprs leading_index(const Builder& builder, const Loops& loops) {
  Exprs index;
  for (const Loop& loop : builder.rows_of(loops)) index.push_back(loop.variable - loop.begin);
  return index;
}

void set_version(const Builder& builder, Buffer& buffer, TensorId tensor) {
  buffer.tensor = tensor;
  buffer.held_shape = builder.program.tensors[tensor].shape;
  buffer.field.element.expr =
      load_version(builder, buffer,
                   joined({leading_index(builder, buffer.loops), axes(buffer.field.shape.size())}));
}

Compute next_version(Builder& builder, Buffer& buffer, Combine combine) {
  if (!buffer.held_shape)
    buffer.held_shape = storage_for(builder, buffer.field, buffer.loops, buffer.conditions).shape;
  const Exprs shape = *buffer.held_shape;
  const Expr init = buffer.tensor >= 0
                        ? load_version(builder, buffer, axes(shape.size()))
                        : stored_element(builder, buffer.field, builder.rows_of(buffer.loops));
  return {.result = builder.program.declare(buffer.name.empty() ? "t" : buffer.name,
                                            held_dtype(buffer, combine), shape),
          .axes = axes(shape.size()),
          .init = init,
          .combine = combine};
}

TensorId settle(Builder& builder, Buffer& buffer) {
  buffer.open_stage.reset();
  if (buffer.tensor < 0 ||
      builder.program.tensors[buffer.tensor].dtype != held_dtype(buffer, Combine::Assign)) {
    const Compute stage = next_version(builder, buffer, Combine::Assign);
    builder.add(stage);
    set_version(builder, buffer, stage.result);
  }
  return buffer.tensor;
}

View View::mapped(Exprs new_shape, const Exprs& at) const {
  return {buffer, std::move(new_shape), Substitution(axes(rank()), at)(index), false};
}

View view_of_tensor(const Builder& builder, TensorId tensor) {
  const Tensor& declared = builder.program.tensors[tensor];
  const Exprs index = axes(declared.shape.size());
  const Number element{builder.program.load(tensor, index), {declared.dtype}, true};
  auto buffer = std::make_shared<Buffer>(
      Buffer{.name = declared.name, .field = {declared.shape, element}, .tensor = tensor});
  buffer->read_only =
      "it is an input, which an op never changes. Store to a copy (`.copy()`) and return that";
  buffer->is_constant = true;
  return {buffer, declared.shape, index};
}

View new_array(Builder& builder, Field field) {
  if (field.shape.size() > kMaxRank) {
    builder.refuse("an array has at most " + std::to_string(kMaxRank) + " axes");
  }
  field.element.computed = true;
  auto buffer = std::make_shared<Buffer>(Buffer{.field = field,
                                                .loops = builder.loops,
                                                .conditions = builder.conditions,
                                                .site = {builder.place.span, builder.place.caller},
                                                .scans = builder.scans.size(),
                                                .made = builder.clock});
  bound_growth(builder, *buffer);
  return {buffer, field.shape, axes(field.shape.size())};
}

View ambiguous_copy(Builder& builder, Field field, const std::vector<View>& sources,
                    const std::string& why) {
  View copy = chosen_copy(builder, std::move(field), sources);
  copy.buffer->read_only = why;
  copy.buffer->is_constant = !sources.empty() && copy.buffer->possible_aliases.empty();
  for (const View& source : sources) {
    if (source.buffer->read_only.empty()) source.buffer->read_only = why;
  }
  return copy;
}

View chosen_copy(Builder& builder, Field field, const std::vector<View>& choices) {
  View copy = new_array(builder, std::move(field));
  copy.buffer->is_scalar =
      std::ranges::all_of(choices, [](const View& choice) { return choice.buffer->is_scalar; });
  for (const View& choice : choices) note_choice(copy.buffer, choice.buffer);
  return copy;
}

void require_unskipped(const Builder& builder, std::size_t made) {
  if (made < builder.quantified_since)
    builder.refuse(
        "the items of `any` and `all` cannot change an array or a list; write a loop with `break`");
}

void make_unreadable(Builder& builder, Buffer& buffer) {
  buffer.is_unreadable = true;
  buffer.last_store = builder.clock;
  const std::size_t depth = buffer.loops.size();
  const auto is_repeated = [&](const Access& access) {
    return access.loops[depth].variable == builder.loops[depth].variable;
  };
  if (buffer.last_read > 0 && builder.loops.size() > depth &&
      std::ranges::any_of(buffer.accesses, is_repeated))
    refuse_read(builder, buffer);
}

Field read_array(Builder& builder, const View& view) {
  Buffer& buffer = *view.buffer;
  if (buffer.is_unreadable) refuse_read(builder, buffer);
  buffer.last_read = ++builder.clock;
  for (const std::weak_ptr<Buffer>& other : buffer.possible_aliases) {
    if (const std::shared_ptr<Buffer> alias = other.lock()) alias->last_read = builder.clock;
  }
  carry_if_stored(builder, view.buffer);
  compute_ahead_if_costly(builder, buffer);
  // An array that has turned read-only may still have been written earlier in this loop.
  if (buffer.read_only.empty() || !buffer.accesses.empty()) record(builder, view, std::nullopt, -1);
  if (buffer.ranking) extend_ranking(builder, *buffer.ranking, ranked_prefix(builder, view));
  buffer.open_stage.reset();
  Number element = buffer.field.element;
  element.expr = at_index(element.expr, view.index);
  return {view.shape, element};
}

void store(Builder& builder, const View& view, Combine combine, const Number& value) {
  Buffer& buffer = *view.buffer;
  const DType dtype = view.type().dtype;
  const std::string name = name_of(buffer);
  if (buffer.is_unreadable) refuse_read(builder, buffer);
  for (const std::shared_ptr<Buffer>& alias : with_aliases(view.buffer)) {
    if (!alias->stands_in_for) continue;
    builder.try_ordering(alias->stands_in_for,
                         name_of(*alias) + " is both bound anew and stored to");
    builder.refuse("cannot store to " + name + ": " + alias->read_only);
  }
  if (!buffer.read_only.empty())
    builder.refuse("cannot store to " + name + ": " + buffer.read_only);
  require_unskipped(builder, buffer.made);
  if (is_float(value.type.dtype) && !is_float(dtype)) {
    builder.fail(ErrorKind::Type, "cannot store a float in " + name + ", which is " + shown(dtype) +
                                      "; convert it with `cast`, or make the array a float one");
  }
  buffer.last_store = ++builder.clock;
  for (const std::weak_ptr<Buffer>& other : buffer.possible_aliases) {
    if (const std::shared_ptr<Buffer> alias = other.lock()) make_unreadable(builder, *alias);
  }
  if (combine == Combine::Assign) privatise_if_overwritten(builder, view);
  carry_for_store(builder, view.buffer);
  if (dtype == DType::UInt32) builder.note_uint32_cast(value.expr);
  if (buffer.ranking) extend_ranking(builder, *buffer.ranking, {});
  Expr stored = dtype == DType::Bool ? truth_of(value) : converted(value, view.type()).expr;
  if (combine != Combine::Add) stored = fitted(builder, stored, dtype);

  if (builder.rows().size() == builder.rows_of(buffer.loops).size() &&
      view.shape == buffer.field.shape && view.index == axes(view.rank())) {
    replace_contents(builder, buffer, combine, stored);
    return;
  }
  Update update{joined({leading_index(builder, buffer.loops), view.index}), stored, builder.path()};
  if (can_join(builder, view, combine)) {
    builder.refuse_carried(joined({update.index, {update.value, update.guard}}));
    std::get<Compute>(builder.program.stages[*buffer.open_stage])
        .updates.push_back(std::move(update));
  } else {
    Compute stage = next_version(builder, buffer, combine);
    stage.loops = builder.loops;
    for (const Loop& loop : builder.loops_over(view.shape)) stage.loops.push_back(loop);
    stage.updates = {std::move(update)};
    buffer.open_stage = builder.add(stage);
    set_version(builder, buffer, stage.result);
  }
  record(builder, view, combine, buffer.tensor);
}

Expr stored_element(const Builder& builder, const Field& field, const Loops& rows) {
  Exprs from;
  Exprs to;
  for (const Loop& loop : rows) {
    to.push_back(Substitution(from, to)(builder.in_steps(loop.begin)) + axis(from.size()));
    from.push_back(loop.variable);
  }
  for (std::size_t k = 0; k < field.shape.size(); ++k) {
    from.push_back(axis(k));
    to.push_back(axis(rows.size() + k));
  }
  return Substitution(from, to)(builder.in_steps(field.element.expr));
}

Storage storage_for(Builder& builder, const Field& field, const Loops& loops,
                    const Exprs& conditions) {
  const Loops rows = builder.rows_of(loops);
  Storage storage{.init = stored_element(builder, field, rows)};
  for (const Loop& loop : rows) {
    const Loops outer(rows.begin(), rows.begin() + std::ssize(storage.shape));
    storage.shape.push_back(builder.greatest(loop.extent(), outer, boolean(true)));
  }
  for (const Expr& size : field.shape)
    storage.shape.push_back(builder.greatest(size, rows, conjunction(conditions)));
  return storage;
}

TensorId materialise(Builder& builder, const Field& field, DType dtype, std::string name) {
  const Storage storage = storage_for(builder, field, builder.loops, builder.conditions);
  const TensorId tensor = builder.program.declare(std::move(name), dtype, storage.shape);
  builder.add({.result = tensor, .axes = axes(storage.shape.size()), .init = storage.init});
  return tensor;
}

Expr load_in_iteration(const Builder& builder, TensorId tensor, const Exprs& index) {
  return builder.program.load(tensor, joined({leading_index(builder, builder.loops), index}));
}

}  // namespace opwright::elaboration
