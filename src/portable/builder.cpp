#include "portable/builder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>

namespace opwright::portable {
namespace {

using enum Primitive;

Fingerprint fingerprint_of(const Instruction& instruction) {
  Fingerprint key;
  const auto absorb = [&](const Exprs& list) {
    key.absorb(list.size());
    for (const Expr& e : list) key.absorb(e->fingerprint);
  };
  key.absorb(static_cast<std::uint64_t>(instruction.primitive));
  key.absorb(static_cast<std::uint64_t>(instruction.result.dtype));
  absorb(instruction.result.shape);
  for (const Value& operand : instruction.operands) key.absorb(operand.id);
  for (const Property& property : instruction.properties) {
    match(
        property.value, [&](const Expr& e) { absorb({e}); }, absorb,
        [&](Reduction kind) { key.absorb(static_cast<std::uint64_t>(kind)); },
        [&](const std::shared_ptr<const Array>& array) {
          key.absorb(std::bit_cast<std::uintptr_t>(array.get()));
        });
  }
  return key;
}

Properties with_kind(std::optional<Reduction> reduction, Properties properties) {
  if (reduction) properties.push_back({"kind", *reduction});
  return properties;
}

}  // namespace

Exprs Builder::simplified(Exprs sizes) const {
  for (Expr& size : sizes) size = simplify_(size);
  return sizes;
}

Value Builder::define(Instruction instruction) {
  instruction.result.id = static_cast<int>(definitions_.size());
  return definitions_.emplace_back(std::move(instruction)).result;
}

Value Builder::append(Instruction instruction, std::vector<Region> regions) {
  instruction.span = span_;
  Value result = define(std::move(instruction));
  region_.instructions.emplace_back(definitions_.back()).regions = std::move(regions);
  return result;
}

Value Builder::argument(DType dtype, Exprs shape) {
  return arguments_.emplace_back(define({.result = {-1, dtype, std::move(shape)}}));
}

Region Builder::finish(Values results) {
  region_.arguments = arguments_;
  region_.results = std::move(results);
  prune(region_);
  return std::move(region_);
}

const Instruction* Builder::made_by(const Value& value, Primitive primitive) const {
  const Instruction& definition = definitions_.at(value.id);
  const bool is_argument = definition.operands.empty() && definition.properties.empty();
  return !is_argument && definition.primitive == primitive ? &definition : nullptr;
}

Expr Builder::splat_of(const Value& value) const {
  if (const Instruction* wider = made_by(value, Broadcast)) return splat_of(wider->operands[0]);
  const Instruction* scalar = made_by(value, Constant);
  return scalar != nullptr && scalar->get<Expr>("value")->op == Op::Constant
             ? scalar->get<Expr>("value")
             : Expr();
}

Value Builder::op(Primitive primitive, Values operands, DType dtype, Exprs shape,
                  Properties properties) {
  Instruction instruction{primitive,
                          std::move(operands),
                          {-1, dtype, simplified(std::move(shape))},
                          std::move(properties)};
  const auto [entry, is_new] = written_.try_emplace(fingerprint_of(instruction));
  if (is_new) entry->second = append(std::move(instruction)).id;
  return definitions_[entry->second].result;
}

Value Builder::map(Primitive primitive, const Values& operands) {
  Exprs shape;
  for (const Value& operand : operands) {
    if (shape.empty()) shape = operand.shape;
    for (std::size_t k = 0; k < operand.shape.size(); ++k) {
      if (shape[k] == 1) shape[k] = operand.shape[k];
    }
  }
  return op(primitive, operands, is_comparison(primitive) ? DType::Bool : operands.back().dtype,
            std::move(shape));
}

Value Builder::for_xla(Primitive primitive, const Value& value) {
  return target_.is_xla ? map(primitive, {value}) : value;
}

Value Builder::opaque(const Value& value) {
  const bool is_sum = made_by(value, Add) != nullptr || made_by(value, Subtract) != nullptr ||
                      made_by(value, Opaque) != nullptr;
  return is_sum && is_float(value.dtype) ? value : for_xla(Opaque, value);
}

Value Builder::read_now(const Value& part, const Value& source) {
  if (!target_.is_xla || contains(part.shape, 0)) return part;
  return reads_[source.id].emplace_back(fenced(part));
}

Value Builder::after_reads(const Value& index, const Value& target) {
  Value zero;
  for (const Value& read : reads_[target.id]) {
    const std::size_t rank = read.shape.size();
    const Value first = reshape(slice(read, Exprs(rank, 0), Exprs(rank, 1), Axes(rank, 1)), {});
    const Value bit = convert(map(Equal, {first, like(first, 0)}), index.dtype);
    zero = map(And, {bit, zero.id < 0 ? opaque(constant(0)) : zero});
  }
  return zero.id < 0 ? index : map(Add, {index, broadcast(zero, index.shape, {})});
}

Value Builder::convert(const Value& value, DType dtype) {
  return value.dtype == dtype ? value : op(Convert, {value}, dtype, value.shape);
}

Value Builder::constant(const Expr& scalar, DType dtype) {
  return op(Constant, {}, dtype, {}, {{"value", scalar}});
}

Value Builder::like(const Value& model, double value) {
  return broadcast(constant(number(widened(model.dtype), value), model.dtype), model.shape, {});
}

Value Builder::table(std::shared_ptr<const Array> array) {
  const Array& contents = *array;
  return op(Table, {}, contents.dtype, as_sizes(contents.shape), {{"array", std::move(array)}});
}

Value Builder::iota(const Expr& size, DType dtype) {
  return op(Iota, {}, dtype, {size}, {{"size", simplify_(size)}});
}

Value Builder::broadcast(const Value& value, const Exprs& shape, const Axes& axes) {
  if (shape.size() == axes.size()) return value;
  return op(Broadcast, {value}, value.dtype, shape, {{"axes", as_sizes(axes)}});
}

Value Builder::expand(const Value& value, const Exprs& shape) {
  if (simplified(shape) == value.shape) return value;
  return op(Broadcast, {value}, value.dtype, shape,
            {{"axes", as_sizes(first_axes(value.shape.size()))}});
}

Value Builder::reshape(const Value& value, const Exprs& shape) {
  if (simplified(shape) == value.shape) return value;
  if (const Instruction* earlier = made_by(value, Reshape))
    return reshape(earlier->operands[0], shape);
  return op(Reshape, {value}, value.dtype, shape);
}

Value Builder::fitted(const Value& value, const Exprs& shape) {
  if (!target_.is_xla) return reshape(value, shape);
  std::vector<Padding> paddings;
  for (std::size_t k = 0; k < shape.size(); ++k) paddings.push_back({0, shape[k] - value.shape[k]});
  return reshape(pad(value, number(widened(value.dtype), 0), paddings), shape);
}

Value Builder::transpose(const Value& value, const Axes& order) {
  if (std::ranges::is_sorted(order)) return value;
  const auto [original, earlier] = untransposed(value);
  Axes whole;
  Exprs shape;
  for (const std::int64_t axis : order) {
    whole.push_back(earlier.empty() ? axis : earlier[axis]);
    shape.push_back(value.shape[axis]);
  }
  if (std::ranges::is_sorted(whole)) return original;
  return op(Transpose, {original}, value.dtype, shape, {{"order", as_sizes(whole)}});
}

std::pair<Value, Axes> Builder::untransposed(const Value& value) const {
  const Instruction* found = made_by(value, Transpose);
  return found == nullptr ? std::pair(value, Axes())
                          : std::pair(found->operands[0], found->integers("order"));
}

Value Builder::reverse(const Value& value, const Axes& axes) {
  if (axes.empty()) return value;
  const Instruction* earlier = made_by(value, Reverse);
  if (earlier != nullptr && earlier->integers("axes") == axes) return earlier->operands[0];
  return op(Reverse, {value}, value.dtype, value.shape, {{"axes", as_sizes(axes)}});
}

Value Builder::pad(const Value& value, const Expr& fill, const std::vector<Padding>& paddings) {
  Exprs low;
  Exprs high;
  Exprs interior;
  Exprs shape;
  bool changes = false;
  for (std::size_t k = 0; k < paddings.size(); ++k) {
    low.push_back(simplify_(paddings[k].low));
    high.push_back(simplify_(paddings[k].high));
    interior.push_back(simplify_(paddings[k].interior));
    shape.push_back(simplify_(low[k] + high[k] + value.shape[k] +
                              maximum(value.shape[k] - 1, 0) * interior[k]));
    changes |= low[k] != 0 || high[k] != 0 || interior[k] != 0;
  }
  if (!changes) return value;
  if (contains(shape, 0) || contains(value.shape, 0) || splat_of(value) == fill)
    return broadcast(convert(constant(fill), value.dtype), shape, {});
  return op(Pad, {value}, value.dtype, shape,
            {{"low", low}, {"high", high}, {"interior", interior}, {"value", fill}});
}

Value Builder::slice(const Value& value, const Exprs& starts, const Exprs& counts,
                     const Axes& strides) {
  if (simplified(counts) == value.shape) return value;
  Exprs stops;
  for (std::size_t k = 0; k < starts.size(); ++k)
    stops.push_back(simplify_(starts[k] + maximum((counts[k] - 1) * strides[k] + 1, 0)));
  return op(Slice, {value}, value.dtype, counts,
            {{"starts", simplified(starts)}, {"stops", stops}, {"steps", as_sizes(strides)}});
}

Value Builder::slice(const Value& value, std::int64_t axis, const Expr& start, const Expr& count,
                     std::int64_t stride) {
  Exprs starts(value.shape.size(), 0);
  Exprs counts = value.shape;
  Axes strides(value.shape.size(), 1);
  starts[axis] = start;
  counts[axis] = count;
  strides[axis] = stride;
  return slice(value, starts, counts, strides);
}

Value Builder::concatenate(const Values& values, std::int64_t axis) {
  if (values.size() == 1) return values[0];
  Exprs shape = values[0].shape;
  shape[axis] = 0;
  for (const Value& value : values) shape[axis] = shape[axis] + value.shape[axis];
  return op(Concatenate, values, values[0].dtype, shape, {{"axis", Expr(axis)}});
}

Value Builder::stack(const Values& values, std::int64_t axis) {
  Exprs shape = values[0].shape;
  shape.insert(shape.begin() + axis, 1);
  Axes own = first_axes(shape.size());
  own.erase(own.begin() + axis);
  Values columns;
  for (const Value& value : values) columns.push_back(broadcast(value, shape, own));
  return concatenate(columns, axis);
}

bool Builder::is_identity(Reduction reduction, const Value& value) const {
  const Expr splat = splat_of(value);
  return splat && splat == identity_of(reduction, widened(value.dtype));
}

Value Builder::join(Reduction reduction, const Value& a, const Value& b) {
  constexpr std::array kJoins = {Add, Multiply, Maximum, Minimum};
  if (is_identity(reduction, a)) return b;
  if (a.dtype == DType::Bool)
    return map(reduction == Reduction::Max || reduction == Reduction::Sum ? Or : And, {a, b});
  // TensorFlow lets XLA's own maximum and minimum lose a NaN.
  if (is_float(a.dtype) && reduction >= Reduction::Max && target_.is_xla)
    return choose(reduction, a, b);
  return map(kJoins.at(static_cast<std::size_t>(reduction)), {a, b});
}

Value Builder::choose(Reduction reduction, const Value& a, const Value& b) {
  const Value stays = map(reduction == Reduction::Max ? GreaterEqual : LessEqual, {a, b});
  return select(map(Or, {stays, map(NotEqual, {a, a})}), a, b);
}

Value Builder::accumulate(Reduction reduction, const Value& total, const Value& part) {
  if (!is_float(total.dtype) || reduction >= Reduction::Max || is_identity(reduction, total))
    return join(reduction, total, part);
  const Value first = opaque(total);
  return join(reduction, first, opaque(part));
}

Value Builder::reduce(Reduction reduction, const Value& value, const Axes& axes) {
  if (axes.empty()) return value;
  Exprs shape;
  for (std::int64_t k = 0; k < value.rank(); ++k) {
    if (!contains(axes, k)) shape.push_back(value.shape[k]);
  }
  return op(Reduce, {value}, value.dtype, shape, {{"kind", reduction}, {"axes", as_sizes(axes)}});
}

Value Builder::matmul(const Value& a, const Value& b, bool transposes_a, bool transposes_b) {
  Exprs shape(a.shape.begin(), a.shape.end() - 2);
  shape.push_back(a.shape[a.rank() - (transposes_a ? 1 : 2)]);
  shape.push_back(b.shape[b.rank() - (transposes_b ? 2 : 1)]);
  return op(Matmul, {a, b}, a.dtype, shape,
            {{"transpose_a", boolean(transposes_a)}, {"transpose_b", boolean(transposes_b)}});
}

Value Builder::gather(const Value& source, const Value& indices, std::int64_t axis) {
  Exprs shape = source.shape;
  shape[axis] = indices.shape[0];
  if (contains(source.shape, 0) || contains(shape, 0)) return like({-1, source.dtype, shape}, 0);
  return op(Gather, {source, indices}, source.dtype, shape, {{"axis", Expr(axis)}});
}

Value Builder::scatter(std::optional<Reduction> reduction, const Value& target,
                       const Value& indices, const Value& updates) {
  if (contains(target.shape, 0) || contains(updates.shape, 0)) return target;
  return op(Scatter, {target, indices, updates}, target.dtype, target.shape,
            with_kind(reduction, {}));
}

Value Builder::gather_slices(const Value& source, const Value& indices, const Axes& indexed,
                             const Axes& whole, Exprs shape) {
  if (contains(source.shape, 0) || contains(shape, 0))
    return broadcast(convert(constant(number(widened(source.dtype), 0)), source.dtype), shape, {});
  return op(GatherSlices, {source, indices}, source.dtype, std::move(shape),
            {{"indexed", as_sizes(indexed)}, {"whole", as_sizes(whole)}});
}

Value Builder::scatter_slices(std::optional<Reduction> reduction, const Value& target,
                              const Value& indices, const Value& updates, const Axes& indexed,
                              const Axes& whole) {
  if (contains(target.shape, 0) || contains(updates.shape, 0)) return target;
  return op(ScatterSlices, {target, indices, updates}, target.dtype, target.shape,
            with_kind(reduction, {{"indexed", as_sizes(indexed)}, {"whole", as_sizes(whole)}}));
}

Value Builder::argsort(const Value& keys, bool descending) {
  return op(Argsort, {keys}, DType::Int64, keys.shape, {{"descending", boolean(descending)}});
}

Region Builder::nested(Values arguments, const std::function<Values()>& body) {
  Region outer = std::exchange(region_, {std::move(arguments)});
  const Span span = span_;
  auto reads = reads_;
  region_.results = body();
  reads_ = std::move(reads);
  for (const Instruction& each : region_.instructions) written_.erase(fingerprint_of(each));
  span_ = span;
  return std::exchange(region_, std::move(outer));
}

Value Builder::branch(const Value& condition, const std::function<Value()>& then,
                      const std::function<Value()>& otherwise) {
  if (const Expr known = splat_of(condition)) return is_true(known) ? then() : otherwise();
  std::vector<Region> sides;
  sides.push_back(nested({}, [&] { return Values{then()}; }));
  sides.push_back(nested({}, [&] { return Values{otherwise()}; }));
  const Value result = sides[1].results[0];
  return append({Branch, {condition}, result}, std::move(sides));
}

Value Builder::unless(const Value& is_unusual, const Value& usual,
                      const std::function<Value()>& careful) {
  if (target_.has_control_flow) return branch(is_unusual, careful, [&] { return usual; });
  if (splat_of(is_unusual) != boolean(false)) doubts_.push_back(is_unusual);
  return usual;
}

Value Builder::loop(const Value& begin, const Value& state, const Iteration& proceeds,
                    const Iteration& body) {
  return loop(
      begin, {state}, [&](const Value& k, const Values& now) { return proceeds(k, now[0]); },
      [&](const Value& k, const Values& now) { return Values{body(k, now[0])}; }, {})[0];
}

Values Builder::loop(const Value& begin, const Values& states, const Test& proceeds,
                     const Step& body, Properties properties) {
  Values operands = states;
  operands.insert(operands.begin(), begin);
  const auto region = [&](const Step& part) {
    Values given;
    for (const Value& operand : operands) given.push_back(define({.result = operand}));
    return nested(given, [&] { return part(given[0], {given.begin() + 1, given.end()}); });
  };
  // The doubts of all steps leave as one more state.
  const std::size_t known = doubts_.size();
  std::vector<Region> regions(2);
  regions[1] = region([&](const Value& counter, const Values& now) {
    Values next = body(counter, now);
    if (doubts_.size() == known) return next;
    next.push_back(region_.arguments.emplace_back(define({.result = {-1, DType::Bool}})));
    for (; doubts_.size() > known; doubts_.pop_back())
      next.back() = map(Or, {next.back(), doubts_.back()});
    return next;
  });
  const bool has_doubt = regions[1].results.size() > states.size();
  if (has_doubt) operands.push_back(constant(boolean(false)));
  regions[0] = region([&](const Value& k, const Values& now) { return Values{proceeds(k, now)}; });

  const Value all = append({Primitive::Iterate, operands, {-1, DType::Bool}, std::move(properties)},
                           std::move(regions));
  Values last;
  for (const Value& state : std::span(operands).subspan(1))
    last.push_back(
        op(Element, {all}, state.dtype, state.shape, {{"index", Expr(std::ssize(last))}}));
  if (has_doubt) doubts_.push_back(last.back());
  last.resize(states.size());
  return last;
}

}  // namespace opwright::portable
