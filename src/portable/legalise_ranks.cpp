#include <algorithm>

#include "analysis/variables.h"
#include "portable/legalise.h"
#include "portable/replay.h"

namespace opwright::portable {
namespace {

using enum Primitive;

constexpr std::size_t kMostAxes = 4;

/// Runs of adjacent axes, each of which becomes one. An axis in none has size 1.
using Groups = std::vector<Axes>;

Exprs merged(const Exprs& shape, const Groups& groups) {
  Exprs sizes;
  for (const Axes& group : groups) {
    Expr size = 1;
    for (const std::int64_t axis : group) size = size * shape[axis];
    sizes.push_back(size);
  }
  return sizes;
}

/// The longest runs whose neighbours are alike.
Groups runs_of(const Axes& axes, const std::function<bool(std::int64_t, std::int64_t)>& are_alike) {
  Groups groups;
  for (const std::int64_t axis : axes) {
    if (groups.empty() || !are_alike(groups.back().back(), axis)) groups.emplace_back();
    groups.back().push_back(axis);
  }
  return groups;
}

/// Each of `apart` alone, and the axes between them together.
Groups groups_around(const Axes& apart, std::size_t rank) {
  return runs_of(first_axes(rank), [&](std::int64_t a, std::int64_t b) {
    return !contains(apart, a) && !contains(apart, b);
  });
}

Axes long_axes(const Exprs& shape) {
  return filtered(first_axes(shape.size()), [&](std::int64_t axis) { return shape[axis] != 1; });
}

class RankRules {
 public:
  explicit RankRules(Builder& builder) : b_(builder) {}

  Value operator()(const Instruction& old, const Values& x) {
    const auto is_low = [](const Value& value) { return value.shape.size() <= kMostAxes; };
    if (old.primitive == Reshape) return b_.reshape(x[0], old.result.shape);
    if ((old.primitive == Sin || old.primitive == Cos) && b_.target().library == Library::LiteRt)
      return undelegated(old.primitive, x[0]);
    if (is_low(old.result) && std::ranges::all_of(x, is_low)) return copy(b_, old, x);
    return b_.reshape(lowered(old, x), old.result.shape);
  }

 private:
  /// XNNPACK's sine and cosine lose digits from 1e6 on, and give any number from 1e9 on. It leaves
  /// a tensor of seven axes to the built-in kernels, which are exact.
  Value undelegated(Primitive function, const Value& x) {
    const Value deep = b_.reshape(x, {1, 1, 1, 1, 1, 1, product_of(x.shape)});
    return b_.reshape(b_.map(function, {deep}), x.shape);
  }

  /// Its outcome has the right elements in the right order.
  Value lowered(const Instruction& old, const Values& x) {
    if (is_elementwise(old.primitive)) return elementwise(old, x);
    switch (old.primitive) {
      case Broadcast: return expanded(x[0], old.result.shape);
      case Transpose: return transposed(x[0], old.integers("order"));
      case Reverse: return reversed(x[0], old.integers("axes"));
      case Slice: return sliced(old, x[0]);
      case Pad: return padded(old, x[0]);
      case Reduce: return reduced(*old.kind(), x[0], old.integers("axes"));
      case Concatenate:
      case Gather: return along_axis(old, x);
      case Scatter: return b_.scatter(old.kind(), around(x[0], {0}), x[1], around(x[2], {0}));
      case Argsort:
        return b_.argsort(around(x[0], {x[0].rank() - 1}), old.integer("descending") != 0);
      case Matmul: {
        const Axes last = {x[0].rank() - 2, x[0].rank() - 1};
        return b_.matmul(around(x[0], last), around(x[1], last), old.integer("transpose_a") != 0,
                         old.integer("transpose_b") != 0);
      }
      default: return copy(b_, old, x);
    }
  }

  Value around(const Value& x, const Axes& apart) {
    return b_.reshape(x, merged(x.shape, groups_around(apart, x.shape.size())));
  }

  Value along_axis(const Instruction& old, Values x) {
    const std::int64_t axis = old.integer("axis");
    const std::int64_t middle = std::min<std::int64_t>(axis, 1);
    if (old.primitive == Gather) return b_.gather(around(x[0], {axis}), x[1], middle);
    for (Value& part : x) part = around(part, {axis});
    return b_.concatenate(x, middle);
  }

  /// Axes merge where the same operands are broadcast. If too few do, operands are expanded.
  Value elementwise(const Instruction& old, Values x) {
    const auto groups = [&] {
      return runs_of(long_axes(old.result.shape), [&](std::int64_t a, std::int64_t b) {
        return std::ranges::all_of(x, [&](const Value& each) {
          return each.shape.empty() || (each.shape[a] == 1) == (each.shape[b] == 1);
        });
      });
    };
    for (Value& operand : x) {
      if (!operand.shape.empty() && groups().size() > kMostAxes)
        operand = expanded(operand, old.result.shape);
    }
    const Groups chosen = groups();
    for (Value& operand : x) {
      if (!operand.shape.empty()) operand = b_.reshape(operand, merged(operand.shape, chosen));
    }
    return b_.op(old.primitive, x, old.result.dtype, merged(old.result.shape, chosen));
  }

  /// Takes a view, and the original axis of each of its own, or -1 for those that are left alone.
  using Change = std::function<Value(const Value& view, const Axes& origins)>;

  /// Changes some axes to their sizes in `shape`, as many at a time as a view can keep apart.
  Value changed(Value x, const Axes& axes, const Exprs& shape, const Change& change) {
    for (auto next = axes.begin(); next != axes.end();) {
      Axes some;
      for (; next != axes.end(); ++next) {
        some.push_back(*next);
        if (groups_around(some, shape.size()).size() <= kMostAxes) continue;
        some.pop_back();
        break;
      }
      Axes origins;
      for (const Axes& group : groups_around(some, shape.size()))
        origins.push_back(contains(some, group[0]) ? group[0] : -1);
      Exprs after = x.shape;
      for (const std::int64_t axis : some) after[axis] = shape[axis];
      x = b_.reshape(change(around(x, some), origins), after);
    }
    return x;
  }

  /// The same, for the axes whose sizes differ.
  Value resized(const Value& x, const Exprs& shape, const Change& change) {
    Axes axes = first_axes(shape.size());
    std::erase_if(axes, [&](std::int64_t axis) { return x.shape[axis] == shape[axis]; });
    return changed(x, axes, shape, change);
  }

  static Axes marked(const Axes& origins) {
    return filtered(first_axes(origins.size()), [&](std::int64_t k) { return origins[k] >= 0; });
  }

  Value expanded(const Value& x, const Exprs& shape) {
    if (x.shape.empty()) return b_.reshape(b_.expand(x, {product_of(shape)}), shape);
    return resized(x, shape, [&](const Value& view, const Axes& origins) {
      Exprs sizes = view.shape;
      for (const std::int64_t k : marked(origins)) sizes[k] = shape[origins[k]];
      return b_.expand(view, sizes);
    });
  }

  Value reversed(const Value& x, Axes axes) {
    std::ranges::sort(axes);
    return changed(x, axes, x.shape, [&](const Value& view, const Axes& origins) {
      return b_.reverse(view, marked(origins));
    });
  }

  Value sliced(const Instruction& old, const Value& x) {
    return resized(x, old.result.shape, [&](const Value& view, const Axes& origins) {
      Exprs starts(origins.size(), 0);
      Exprs counts = view.shape;
      Axes steps(origins.size(), 1);
      for (const std::int64_t k : marked(origins)) {
        starts[k] = old.sizes("starts")[origins[k]];
        counts[k] = old.result.shape[origins[k]];
        steps[k] = old.integers("steps")[origins[k]];
      }
      return b_.slice(view, starts, counts, steps);
    });
  }

  Value padded(const Instruction& old, const Value& x) {
    return resized(x, old.result.shape, [&](const Value& view, const Axes& origins) {
      std::vector<Padding> paddings(origins.size());
      for (const std::int64_t k : marked(origins))
        paddings[k] = {old.sizes("low")[origins[k]], old.sizes("high")[origins[k]]};
      return b_.pad(view, old.get<Expr>("value"), paddings);
    });
  }

  Value reduced(Reduction kind, const Value& x, const Axes& axes) {
    Exprs shape = x.shape;
    for (const std::int64_t axis : axes) shape[axis] = 1;
    return resized(x, shape, [&](const Value& view, const Axes& origins) {
      return b_.reduce(kind, view, marked(origins));
    });
  }

  /// Axes merge where they stay side by side. If too few do, the first run is moved by itself.
  Value transposed(const Value& x, const Axes& order) {
    const Axes kept = long_axes(x.shape);
    const Axes moved = filtered(order, [&](std::int64_t axis) { return x.shape[axis] != 1; });
    const Groups runs = runs_of(moved, [&](std::int64_t a, std::int64_t b) {
      return std::ranges::find(kept, a) + 1 == std::ranges::find(kept, b);
    });
    Groups lying = runs;
    std::ranges::sort(lying);
    const Axes wanted = mapped(runs, [&](const Axes& run) { return index_of(lying, run); });
    const Value view = b_.reshape(x, merged(x.shape, lying));
    if (runs.size() <= kMostAxes) return b_.transpose(view, wanted);

    const std::int64_t place = wanted[0] == 0 ? 1 : 0;
    Axes first = first_axes(wanted.size());
    std::rotate(first.begin() + place, first.begin() + wanted[place],
                first.begin() + wanted[place] + 1);
    const Axes rest = mapped(wanted, [&](std::int64_t axis) { return index_of(first, axis); });
    return transposed(b_.reshape(transposed(view, first), b_.transpose(view, first).shape), rest);
  }

  Builder& b_;
};

}  // namespace

Region legalise_ranks(const Region& body, Builder builder) {
  return replay(body, builder, RankRules(builder));
}

}  // namespace opwright::portable
