#include "elaborate/views.h"

#include <algorithm>

#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

/// Wraps a slice's bound if it is negative, and brings it within [lowest, size + lowest].
Expr clamp_bound(Builder& builder, const Expr& bound, const Expr& size, int lowest) {
  const Expr highest = size + lowest;
  const Expr from_front = builder.non_negative(highest - bound) ? bound : minimum(bound, highest);
  if (builder.non_negative(bound)) return from_front;
  return select(lt(bound, 0), maximum(size + bound, lowest), from_front);
}

/// An index that is worked out from loop variables has most likely stepped over an edge.
std::string advice_on_index(const Builder& builder, const Expr& index) {
  if (index->reads_memory || index->op == Op::Variable ||
      !uses_any(index, variables_of(builder.loops)))
    return "";
  return "; at an edge, guard it with an `if`, read with `.get(index, fill)`, or wrap it with `% "
         "n`";
}

void require_integer(const Builder& builder, const Number& index, const std::string& name) {
  if (is_integer(index.type.dtype)) return;
  builder.fail(
      ErrorKind::Type,
      "an index into " + quoted(name) + " must be an integer, but it is " +
          shown(index.type.dtype) +
          (is_float(index.type.dtype) ? "; use `//` or `int(...)`, or pass ids as an integer array"
                                      : ". A mask is an array of bools, with at least one axis"));
}

/// Whether it is written to count from the end, as `-1 - i` is, and never fails to.
bool is_always_negative(Builder& builder, const Number& index) {
  if (!index.computed)
    return index.type.dtype != DType::UInt64 && as_integer(index.expr).value_or(0) < 0;
  if (!index.is_negated || index.expr->reads_memory) return false;
  const Expr& e = index.expr;
  return builder.sizes.knows(e) ? is_surely(builder, lt(e, 0)) : builder.non_negative(-1 - e);
}

Expr checked_index(Builder& builder, const Number& index, const Expr& size, std::size_t along,
                   const std::string& name) {
  require_integer(builder, index, name);
  const Expr position = is_always_negative(builder, index) ? size + index.expr : index.expr;
  const auto loop = std::ranges::find(builder.loops, position, &Loop::variable);
  if (loop != builder.loops.end() && is_constant(loop->begin, 0) && loop->end == size)
    return position;
  builder.check(~inside(position, size), ErrorKind::Index,
                "index " + shown(index.expr) + " is out of range for axis " +
                    std::to_string(along) + " of " + quoted(name) + ", which has size " +
                    shown(size) + advice_on_index(builder, position));
  return position;
}

/// Where NumPy puts the axes of index arrays: in their place if they stand together, or else first.
bool stand_together(const std::vector<IndexItem>& items) {
  const auto picks = [](const IndexItem& item) {
    return std::holds_alternative<Number>(item) || std::holds_alternative<Field>(item);
  };
  const auto first = std::ranges::find_if(items, picks);
  return std::none_of(std::find_if_not(first, items.end(), picks), items.end(), picks);
}

/// Builds a subscript's result one item at a time.
class Indexer {
 public:
  Indexer(Builder& builder, const View& view, const std::vector<IndexItem>& items,
          const std::string& name)
      : builder_(builder), view_(view), name_(name) {
    for (const IndexItem& item : items) {
      if (const auto* field = std::get_if<Field>(&item)) {
        gathered_ = broadcast_shape(builder, gathered_, field->shape);
      }
    }
    if (!stand_together(items)) place_gathered();
  }

  void add(const Number& index) {
    at_.push_back(checked_index(builder_, index, size(), at_.size(), name_));
  }

  void add(const Slice& slice) {
    const Progression taken = resolve_slice(builder_, slice, size());
    at_.push_back(taken.start + taken.step * new_axis(taken.count));
  }

  void add(const Field& indices) {
    place_gathered();
    const Number index = broadcast_element(builder_, indices, gathered_);
    const Pushed<Loop> over(builder_.loops, builder_.loops_over(gathered_));
    at_.push_back(at_index(checked_index(builder_, index, size(), at_.size(), name_), *placed_));
  }

  void add(NewAxis /*item*/) { new_axis(1); }
  void add(OtherAxes /*item*/) { at_.push_back(new_axis(size())); }

  bool is_done() const { return at_.size() == view_.rank(); }
  View result() const { return view_.mapped(shape_, at_); }

 private:
  const Expr& size() const { return view_.shape[at_.size()]; }

  Expr new_axis(const Expr& extent) {
    shape_.push_back(extent);
    return axis(shape_.size() - 1);
  }

  void place_gathered() {
    if (placed_) return;
    placed_.emplace();
    for (const Expr& extent : gathered_) placed_->push_back(new_axis(extent));
  }

  Builder& builder_;
  const View& view_;
  const std::string& name_;
  Exprs gathered_;
  std::optional<Exprs> placed_;
  Exprs shape_;
  Exprs at_;
};

/// Whether loads give zero outside axis `k` of the view, with no test of ours.
bool load_guards(const Builder& builder, const View& view, std::size_t k) {
  const Buffer& buffer = *view.buffer;
  const auto found = std::ranges::find(view.index, axis(k));
  if (buffer.tensor < 0 || found == view.index.end()) return false;
  const std::size_t along = builder.rows_of(buffer.loops).size() + (found - view.index.begin());
  return builder.program.tensors[buffer.tensor].shape[along] == view.shape[k];
}

/// The size that -1 stands for. Sizes that both shapes have cancel, so it is rarely a quotient.
Expr remaining_size(Exprs have, const Exprs& others) {
  Expr divisor = 1;
  for (const Expr& size : others) {
    const auto same = std::ranges::find(have, size);
    if (same == have.end()) {
      divisor = divisor * size;
    } else {
      have.erase(same);
    }
  }
  return product_of(have) / divisor;
}

/// Maps the axes [first, last) of the new shape to the old axes that hold the same elements.
void regroup(const Exprs& to, std::size_t first, std::size_t last, std::span<const Expr> from,
             Exprs& at) {
  Expr flat = 0;
  for (std::size_t k = first; k < last; ++k) {
    if (!is_constant(to[k], 1)) flat = flat * to[k] + axis(k);
  }
  for (std::size_t k = 0; k < from.size(); ++k) {
    const Expr quotient = flat / product_of(from.subspan(k + 1));
    const bool outermost = is_constant(product_of(from.first(k)), 1);
    at.push_back(is_constant(from[k], 1) ? 0 : outermost ? quotient : quotient % from[k]);
  }
}

/// Splits both shapes into the shortest runs with equal products, so that only merged axes divide.
Exprs reshape_index(const Exprs& from, const Exprs& to) {
  Exprs at;
  std::size_t first = 0;
  for (std::size_t last = 1; last < to.size(); ++last) {
    const Expr wanted = product_of(std::span(to).subspan(first, last - first));
    for (std::size_t count = 0; at.size() + count <= from.size(); ++count) {
      const std::span<const Expr> run = std::span(from).subspan(at.size(), count);
      if (canonical(product_of(run) - wanted) != 0) continue;
      regroup(to, first, last, run, at);
      first = last;
      break;
    }
  }
  regroup(to, first, to.size(), std::span(from).subspan(at.size()), at);
  return at;
}

/// Whether `size` is 1 and has to be stretched to `wanted`.
bool stretches(Builder& builder, const Expr& size, const Expr& wanted) {
  if (size == wanted) return false;
  if (is_constant(size, 1)) return true;
  return !is_surely(builder, eq(size, wanted)) && is_surely(builder, eq(size, 1));
}

}  // namespace

bool is_surely(Builder& builder, const Expr& condition) {
  return is_true(condition) || (builder.sizes.knows(condition) && builder.sizes.decide(condition));
}

Progression resolve_slice(Builder& builder, const Slice& slice, const Expr& size) {
  const Expr step = slice.step ? slice.step : 1;
  builder.check(eq(step, 0), ErrorKind::Value, "a slice's step must not be zero");
  const auto going = [&](bool backwards) {
    const auto bound = [&](const Expr& given, const Expr& otherwise) {
      return given ? clamp_bound(builder, given, size, backwards ? -1 : 0) : otherwise;
    };
    const Expr start = bound(slice.start, backwards ? size - 1 : 0);
    const Expr stop = bound(slice.stop, backwards ? -1 : size);
    const Expr gap = backwards ? start - stop : stop - start;
    const std::optional<std::int64_t> fixed = Polynomial::of(gap).as_constant();
    const bool from_zero = !backwards && is_constant(start, 0);
    const Expr length = from_zero ? stop : builder.at_least_zero(fixed ? *fixed : gap);
    const Expr stride = backwards ? -step : step;
    const Expr count = is_constant(stride, 1) ? length : (length - 1) / stride + 1;
    // A start beyond the end takes nothing, so it needs no clamp.
    const bool plain = !backwards && slice.start && builder.non_negative(slice.start);
    return Progression{plain ? slice.start : start, step, count};
  };
  if (builder.non_negative(step)) return going(false);
  const Expr backwards = lt(step, 0);
  const Progression down = going(true);
  const Progression up = going(false);
  return {select(backwards, down.start, up.start), step, select(backwards, down.count, up.count)};
}

View subscript(Builder& builder, const View& view, const std::vector<IndexItem>& items,
               const std::string& name) {
  const std::size_t given = items.size() - count_of<NewAxis>(items) - count_of<OtherAxes>(items);
  if (given > view.rank()) {
    builder.fail(ErrorKind::Index, quoted(name) + " has " + counted(view.rank(), "axis", "axes") +
                                       ", as its shape is " + shown(view.shape) +
                                       ", but it is given " + counted(given, "index", "indices"));
  }
  if (count_of<OtherAxes>(items) > 1) builder.refuse("an index may have only one `...`");

  Indexer indexer(builder, view, items, name);
  for (const IndexItem& item : items) {
    const std::size_t times = std::holds_alternative<OtherAxes>(item) ? view.rank() - given : 1;
    for (std::size_t i = 0; i < times; ++i) {
      std::visit([&](const auto& alternative) { indexer.add(alternative); }, item);
    }
  }
  while (!indexer.is_done()) indexer.add(OtherAxes{});
  View result = indexer.result();
  result.contiguous = view.contiguous && count_of<Slice>(items) == 0 &&
                      (count_of<OtherAxes>(items) == 0 || given == 0);
  return result;
}

Number element_or(Builder& builder, const View& view, const Exprs& index, const Number& fill) {
  const Number element = read_array(builder, view.mapped({}, index)).element;
  Expr within = boolean(true);
  for (std::size_t k = 0; k < index.size(); ++k) {
    if (is_constant(fill.expr, 0) && load_guards(builder, view, k)) continue;
    within = within & inside(index[k], view.shape[k]);
  }
  Number value = element;
  if (is_integer(value.type.dtype)) value = computed_integer(value.expr);
  return choose(within, value, fill);
}

Field take_along_axis(Builder& builder, const View& view, const Field& indices, std::size_t along) {
  if (indices.shape.size() != view.rank()) {
    builder.fail(ErrorKind::Value, "the indices, of shape " + shown(indices.shape) +
                                       ", need as many axes as the array, of shape " +
                                       shown(view.shape));
  }
  Exprs others = view.shape;
  others[along] = 1;
  const Exprs shape = broadcast_shape(builder, others, indices.shape);
  Exprs at = broadcast_index(builder, others, shape);
  const Number index = broadcast_element(builder, indices, shape);
  {
    const Pushed<Loop> over(builder.loops, builder.loops_over(shape));
    const std::string& name = view.buffer->name;
    at[along] = checked_index(builder, index, view.shape[along], along, name.empty() ? "x" : name);
  }
  return read_array(builder, view.mapped(shape, at));
}

View transposed(const View& view, const std::vector<std::size_t>& order) {
  Exprs shape;
  Exprs at(view.rank());
  for (const std::size_t from : order) {
    at[from] = axis(shape.size());
    shape.push_back(view.shape[from]);
  }
  View result = view.mapped(std::move(shape), at);
  result.contiguous = view.contiguous && std::ranges::is_sorted(order);
  return result;
}

void check_sizes(Builder& builder, const Exprs& shape) {
  for (const Expr& size : shape) {
    // A product that overflows is a memory error, once it is evaluated.
    const auto non_negative = [&](const Expr& e) { return builder.non_negative(e); };
    if (std::ranges::all_of(flatten(Op::Mul, size), non_negative) || non_negative(size)) continue;
    builder.check(lt(size, 0), ErrorKind::Value,
                  "a size must not be negative, but the shape is " + shown(shape));
  }
}

View reshaped(Builder& builder, const View& view, Exprs shape) {
  const Text mismatch = "cannot reshape " + shown(view.shape) + " to " + shown(shape);
  Exprs others = shape;
  const std::size_t open = std::erase(others, Expr(-1));
  if (open > 1) builder.fail(ErrorKind::Value, mismatch + ": only one size may be -1");
  check_sizes(builder, others);
  if (open == 1) *std::ranges::find(shape, Expr(-1)) = remaining_size(view.shape, others);
  if (canonical(product_of(shape) - product_of(view.shape)) != 0) {
    builder.check(ne(product_of(shape), product_of(view.shape)), ErrorKind::Value, mismatch);
  }

  View result = view.mapped(shape, reshape_index(view.shape, shape));
  result.contiguous = view.contiguous;
  if (view.contiguous || !view.buffer->read_only.empty()) return result;
  return ambiguous_copy(builder, read_array(builder, result), {view},
                        "a slice or transpose of it was reshaped, which may or may not copy. Call "
                        "`.copy()` before `.reshape`");
}

Exprs broadcast_shape(Builder& builder, const Exprs& a, const Exprs& b) {
  Exprs shape = a.size() >= b.size() ? a : b;
  for (std::size_t k = 1; k <= std::min(a.size(), b.size()); ++k) {
    const Expr& left = a[a.size() - k];
    const Expr& right = b[b.size() - k];
    Expr& size = shape[shape.size() - k];
    if (is_constant(right, 1) || is_constant(left, 1)) {
      size = is_constant(right, 1) ? left : right;
    } else if (stretches(builder, left, right) || stretches(builder, right, left)) {
      size = stretches(builder, left, right) ? right : left;
    } else {
      if (!is_surely(builder, eq(left, right))) {
        builder.check(ne(left, right), ErrorKind::Value,
                      "the shapes " + shown(a) + " and " + shown(b) +
                          " do not broadcast; axes are matched from the last, so add any that are "
                          "missing with `None` or `keepdims=True`");
      }
      size = builder.sizes.knows(left) && !as_integer(right) ? left : right;
    }
  }
  return shape;
}

Exprs broadcast_index(Builder& builder, const Exprs& from, const Exprs& to) {
  Exprs at;
  for (std::size_t k = 0; k < from.size(); ++k) {
    // NumPy lets a stored value have more axes than its target, if they have size 1.
    const bool extra = k + to.size() < from.size();
    const std::size_t along = extra ? 0 : k + to.size() - from.size();
    const Expr wanted = extra ? 1 : to[along];
    const bool stretched = stretches(builder, from[k], wanted);
    if (!stretched && !is_surely(builder, eq(from[k], wanted))) {
      builder.check(ne(from[k], wanted), ErrorKind::Value,
                    "the shape " + shown(from) + " does not broadcast to " + shown(to));
    }
    at.push_back(stretched || extra ? 0 : axis(along));
  }
  return at;
}

Number broadcast_element(Builder& builder, const Field& field, const Exprs& to) {
  Number element = field.element;
  element.expr = at_index(element.expr, broadcast_index(builder, field.shape, to));
  return element;
}

}  // namespace opwright::elaboration
