#include "cpu/schedule/tiled_product.h"

#include <algorithm>
#include <cmath>

#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "cpu/schedule/layouts.h"
#include "cpu/schedule/loop_order.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// The groups as a nest's loops would be ordered, and then with `last` at the end.
Loops arranged(Loops group, const Loops& order, const Expr& last) {
  std::ranges::sort(group, {}, [&](const Loop& loop) {
    return std::pair(loop.variable == last,
                     std::ranges::find(order, loop.variable, &Loop::variable));
  });
  return group;
}

/// The operand, or NaN where it or one of its factors is so large that the grouping matters. With
/// the others, no term overflows, and what underflows is far below the rounding of ordinary sums.
Expr moderate_value(const Term& operand, DType type) {
  const Expr limit = number(type, type == DType::Float32 ? 0x1p32 : 0x1p256);
  const Expr product = operand.product();
  Expr is_moderate = le(make(Op::Abs, {product}), limit);
  for (const Factor& factor : operand.factors) {
    if (factor.value != product)
      is_moderate = is_moderate & le(make(Op::Abs, {factor.value}), limit);
  }
  return Term{type, {{select(is_moderate, product, number(type, NAN))}}, operand.conditions}
      .masked();
}

/// The three nests around the micro-kernel, and what each costs along each loop.
class ProductNests {
 public:
  ProductNests(const Vectoriser& vectoriser, const Nest& nest, const MatrixProduct& product,
               double runs) {
    const Write& write = nest.writes[0];
    const DType type = write.value->type;
    const auto pack = [&](const Term& operand, const Loops& own) {
      const Loops loops = joined({product.batch, own, product.inner});
      const Expr value = product.regroups ? moderate_value(operand, type) : operand.masked();
      return Nest{loops, {{kFutureTile, variables_of(loops), value}}, nest.span};
    };
    const auto tiles_along = [&](const Loops& loops) {
      return std::max(
          1.0, estimate(loops) * bytes_of(type) / vectoriser.target().grains.tile_side_bytes);
    };
    const auto weigh = [&](Nest packing, const Loop& loop, const Loops& others) {
      // A tile has one point of the batch.
      for (Loop& each : std::span(packing.loops).first(product.batch.size()))
        each.end = each.begin + 1;
      VectorChoice choice = vectoriser.weigh(packing, loop.variable,
                                             runs * tiles_along(others) * estimate(product.batch));
      choice.cost /= runs;
      return choice;
    };
    left = pack(product.left, product.rows);
    right = pack(product.right, product.columns);
    epilogue = {joined({product.batch, product.rows, product.columns}), {write}, nest.span};
    epilogue.writes[0].value = product.outer.product();
    epilogue.writes[0].guard = conjunction(product.outer.conditions);
    for (const Loop& loop : joined({product.rows, product.inner}))
      left_along[loop.variable] = weigh(left, loop, product.columns);
    for (const Loop& loop : joined({product.columns, product.inner}))
      right_along[loop.variable] = weigh(right, loop, product.rows);
    for (const Loop& loop : joined({product.rows, product.columns})) {
      epilogue_along[loop.variable] = vectoriser.weigh(epilogue, loop.variable);
    }
  }

  Nest left;
  Nest right;
  Nest epilogue;
  ExprMap<VectorChoice> left_along;
  ExprMap<VectorChoice> right_along;
  ExprMap<VectorChoice> epilogue_along;
};

/// The last loop of each group.
struct Innermost {
  Expr row;
  Expr column;
  Expr inner;
  /// Whether the rows are to serve as columns, and the columns as rows.
  bool swaps = false;
  double cost = INFINITY;
};

const VectorChoice& cheaper(const ExprMap<VectorChoice>& along, const Expr& first,
                            const Expr& second) {
  return along.at(along.at(second).cost < along.at(first).cost ? second : first);
}

Innermost choose_innermost(const ProductNests& nests, const MatrixProduct& product, int lanes) {
  // The multiplication runs in vectors along the columns, so a few of them waste lanes.
  const double terms = estimate(nests.epilogue.loops) * estimate(product.inner);
  const auto multiplying = [&](const Loops& columns) {
    const double count = estimate(columns);
    return terms / count * std::ceil(count / lanes) / 2;
  };
  Innermost best;
  for (const Expr& row : variables_of(product.rows)) {
    for (const Expr& column : variables_of(product.columns)) {
      for (const Expr& inner : variables_of(product.inner)) {
        const double packing = cheaper(nests.left_along, inner, row).cost +
                               cheaper(nests.right_along, column, inner).cost;
        for (const bool swaps : {true, false}) {
          const double cost = packing + nests.epilogue_along.at(swaps ? row : column).cost +
                              multiplying(swaps ? product.rows : product.columns);
          if (cost <= best.cost) best = {row, column, inner, swaps, cost};
        }
      }
    }
  }
  return best;
}

/// Adds a tile with an axis for each loop, and gives its element.
Expr add_tile(StoragePlanner& storage, DType type, const Loops& loops) {
  return load(storage.add_tile({type, extents_of(loops)}), type, variables_of(loops));
}

VectorChoice or_scalar(const VectorChoice& choice) {
  return std::isfinite(choice.cost) ? choice : VectorChoice{};
}

PackedOperand pack(StoragePlanner& storage, Vectoriser& vectoriser, Nest nest,
                   const VectorChoice& choice, const Loops& batch, const Loops& own,
                   const Loops& inner) {
  const bool is_inner_adjacent = choice.axis == inner.back().variable;
  Write& write = nest.writes[0];
  const Expr element =
      add_tile(storage, write.value->type,
               is_inner_adjacent ? joined({batch, own, inner}) : joined({batch, inner, own}));
  write.tensor = element->tensor;
  write.index = element->args;
  PackedOperand packed{vectoriser.commit(std::move(nest), or_scalar(choice)), is_inner_adjacent};
  const Program& program = storage.stored();
  const Expr& value = packed.pack.nest.writes[0].value;
  packed.reads_in_place = value->op == Op::Load &&
                          program.tensors[value->tensor].dtype == value->type &&
                          stride_along(program.tensors[value->tensor], value->args,
                                       (is_inner_adjacent ? inner : own).back().variable) == 1;
  return packed;
}

/// Where data masks runs of a group's last loop, a tile that takes one run has lines of zeros.
Exprs masked_loops(const TiledProduct& product, const Expr& guard) {
  const Exprs masks = filtered(flatten(Op::And, guard), reads_memory);
  Exprs masked;
  for (const Loops* group : {&product.rows, &product.columns, &product.inner}) {
    if (variables_in({group->back()}, masks).empty() &&
        estimate(group->back()) >= costs::kShortestMaskedRun)
      masked = joined({masked, variables_in(*group, masks)});
  }
  return masked;
}

}  // namespace

TiledProduct tile_product(StoragePlanner& storage, Vectoriser& vectoriser, const Nest& nest,
                          const MatrixProduct& product, double runs) {
  const Program& program = storage.stored();
  ProductNests nests(vectoriser, nest, product, std::max(runs, 1.0));
  const Innermost last = choose_innermost(nests, product, vectoriser.lanes_for(nest));
  const Loops order = order_loops(program, nest, {}).loops;
  TiledProduct tiled{
      .batch = arranged(product.batch, order, {}),
      .rows = arranged(product.rows, order, last.row),
      .columns = arranged(product.columns, order, last.column),
      .inner = arranged(product.inner, order, last.inner),
  };
  tiled.left =
      pack(storage, vectoriser, nests.left, cheaper(nests.left_along, last.inner, last.row),
           tiled.batch, tiled.rows, tiled.inner);
  tiled.right =
      pack(storage, vectoriser, nests.right, cheaper(nests.right_along, last.column, last.inner),
           tiled.batch, tiled.columns, tiled.inner);
  if (last.swaps) {
    std::swap(tiled.rows, tiled.columns);
    std::swap(tiled.left, tiled.right);
  }

  // The micro-kernel walks along the left operand's rows, so in place they must be adjacent.
  tiled.left.reads_in_place &= tiled.left.is_inner_adjacent;

  Write& write = nests.epilogue.writes[0];
  const Expr sum =
      add_tile(storage, write.value->type, joined({tiled.batch, tiled.rows, tiled.columns}));
  tiled.sums = sum->tensor;
  const VectorChoice along = or_scalar(nests.epilogue_along.at(tiled.columns.back().variable));
  write.value = sum;
  if (!product.outer.factors.empty()) {
    const Nest scale{nests.epilogue.loops,
                     {{tiled.sums, sum->args, moderate_value(product.outer, sum->type) * sum}},
                     nest.span};
    tiled.scale = vectoriser.commit(scale, along);
  }
  tiled.epilogue = vectoriser.commit(nests.epilogue, along);
  const Write& out = tiled.epilogue.nest.writes[0];
  const Tensor& result = program.tensors[out.tensor];
  tiled.accumulates_in_place = !tiled.scale && is_true(out.guard) && out.start &&
                               is_constant(out.start, 0) && result.dtype == sum->type &&
                               stride_along(result, out.index, tiled.columns.back().variable) == 1;
  tiled.bounds = flatten(Op::And, nest.writes[0].guard);
  std::erase_if(tiled.bounds,
                [](const Expr& term) { return term->reads_memory || term->has_reduce; });
  const auto is_computed = [&](const Term& operand) {
    const Expr value = operand.masked();
    return value->op != Op::Load || !contains(program.inputs, value->tensor);
  };
  tiled.may_be_sparse = is_computed(product.left) || is_computed(product.right);
  tiled.masked_loops = masked_loops(tiled, nest.writes[0].guard);
  if (product.skips_terms || product.regroups) {
    Nest fallback = nest;
    fallback.writes[0].tensor = tiled.epilogue.nest.writes[0].tensor;
    tiled.fallback = vectoriser.commit_fallback(fallback, vectoriser.choose(fallback, 0));
  }
  return tiled;
}

}  // namespace opwright
