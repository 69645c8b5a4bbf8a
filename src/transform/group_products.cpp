#include "transform/group_products.h"

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/product.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

/// The rows that a matrix must be likely to have, its elements, and the rows of a block for few and
/// for many.
constexpr double kFewestRowsForMatrix = 8;
constexpr double kSmallestMatrix = 256;
constexpr std::int64_t kShortBlock = 48;
constexpr std::int64_t kLongBlock = 192;

/// An index that data chooses, and the size of its axis.
struct Key {
  Expr value;
  Expr size;
};

/// The update with `known` for the key, on the axes of the key's size. There all keys that are out
/// of range mean the same, which other uses of it could tell apart.
Update with_key(const Program& program, TensorId result, const Update& update, const Key& key,
                const Expr& known) {
  const auto replaced = [&](TensorId tensor, Exprs index) {
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (index[axis] == key.value && program.tensors[tensor].shape[axis] == key.size)
        index[axis] = known;
    }
    return index;
  };
  Rewriter rewrite([&](const Expr& e) {
    return e->op == Op::Load ? with_args(e, replaced(e->tensor, e->args)) : e;
  });
  return {replaced(result, update.index), rewrite(update.value), update.guard};
}

/// The items of some loops, in blocks that each have one key.
class Blocks {
 public:
  Blocks(Program& program, const Key& key, const Loops& items, std::int64_t length,
         const Span& span)
      : program_(program), items_(items), span_(span) {
    const Expr count = product_of(extents_of(items));
    const Loop each{variable("item"), 0, count, span};
    const Expr chosen = digits_of(each.variable)(key.value);
    // Keys that are out of range make one more group, which reads zeros and writes nothing.
    const Expr keys = materialise(program, "keys", {each},
                                  select(inside(chosen, key.size), chosen, key.size), span);
    const TensorId order = program.declare("order", DType::Int64, {count});
    program.stages.emplace_back(Sort{order, keys->tensor, false, span});
    const Expr item = program.load(order, {each.variable});
    const Expr group = program.load(keys->tensor, {item});
    const Expr start = program.load(
        scatter("group_start", key.size + 1, count, Combine::Min, each, group, each.variable),
        {group});
    // Each group has a block to spare, so its first one follows from its start alone.
    const Expr place = (start / length + group) * length + (each.variable - start);
    blocks = {variable("block"), 0, count / length + key.size + 1, span};
    rows = {variable("row"), 0, length, span};
    places_ = scatter("place", count, 0, Combine::Assign, each, item, place);
    slots_ = scatter("item", blocks.end * length, -1, Combine::Assign, each, place, item);
    keys_ = scatter("block_key", blocks.end, -1, Combine::Assign, each, place / length, group);
  }

  /// An update that has `known` for its key, for the items of a block.
  Update in_blocks(const Update& update, const Expr& known) const {
    const Expr item = program_.load(slots_, {blocks.variable * rows.end + rows.variable});
    Substitution regroup = digits_of(item);
    regroup.add(known, program_.load(keys_, {blocks.variable}));
    return {regroup(update.index), regroup(update.value), le(0, item) & regroup(update.guard)};
  }

  /// A value for a block and a row, for the item that is there.
  Expr for_items(const Expr& value) const {
    Expr number = 0;
    for (const Loop& loop : items_) number = number * loop.extent() + (loop.variable - loop.begin);
    const Expr place = program_.load(places_, {number});
    return Substitution(Exprs{blocks.variable, rows.variable},
                        Exprs{place / rows.end, place % rows.end})(value);
  }

  Loop blocks;
  Loop rows;

 private:
  Substitution digits_of(Expr number) const {
    Substitution digits;
    for (std::size_t i = items_.size(); i-- > 0;) {
      digits.add(items_[i].variable,
                 items_[i].begin + (i == 0 ? number : number % items_[i].extent()));
      number = number / items_[i].extent();
    }
    return digits;
  }

  TensorId scatter(const char* name, const Expr& size, const Expr& start, Combine combine,
                   const Loop& loop, const Expr& index, const Expr& value) {
    return program_.define(name, DType::Int64, {Simplifier(Facts(program_))(size)}, start, combine,
                           {loop}, {{{index}, value}}, span_);
  }

  Program& program_;
  Loops items_;
  Span span_;
  TensorId places_;
  TensorId slots_;
  TensorId keys_;
};

/// Whether `update` is a product in a loop over the keys, with the items as rows or as its sum.
bool is_product_given(const Program& program, Compute stage, const Update& update,
                      const Expr& known, const Loops& items) {
  const Loop matrices{known, 0, 1};
  stage.updates = {update};
  stage.loops.push_back(matrices);
  stage.updates[0].index.push_back(matrices.variable);
  const std::optional<MatrixProduct> product = match_product(program, stage);
  return product && common(variables_of(product->batch), variables_of(items)).empty();
}

bool group_by(Program& program, Compute& stage, const Key& key) {
  const Loops items = loops_used(stage.loops, key.value);
  const double rows = estimate(items) / static_cast<double>(estimate(key.size));
  const Loops others = loops_without(stage.loops, variables_of(items));
  if (items.empty() || key.size->reads_memory || rows < kFewestRowsForMatrix ||
      estimate(others) < kSmallestMatrix)
    return false;
  const Expr known = variable("key");
  const Update keyed = with_key(program, stage.result, stage.updates[0], key, known);
  if (!is_product_given(program, stage, keyed, known, items)) return false;

  const Exprs kept = variables_in(stage.loops, keyed.index);
  const Blocks blocks(program, key, items, rows > kShortBlock ? kLongBlock : kShortBlock,
                      stage.span);
  const Loops outer = loops_of(others, without(kept, variables_of(items)));
  const Loops inner = loops_without(others, kept);
  const Update update = blocks.in_blocks(keyed, known);
  if (!common(variables_of(items), kept).empty()) {
    const Expr sums = materialise(program, "product", joined({{blocks.blocks, blocks.rows}, outer}),
                                  Combine::Add, inner, update, stage.span);
    stage.loops = joined({items, outer});
    stage.updates = {{stage.updates[0].index, blocks.for_items(sums)}};
  } else {
    const Expr sums =
        materialise(program, "product", joined({{blocks.blocks}, in_order_of(update.index, outer)}),
                    Combine::Add, joined({{blocks.rows}, inner}), update, stage.span);
    program.tensors[sums->tensor].is_oversized = true;
    stage.loops = joined({{blocks.blocks}, outer});
    stage.updates = {{update.index, sums}};
  }
  return true;
}

}  // namespace

Program group_products(Program program) {
  bool has_changed = false;
  rewrite_each<Compute>(program, [&](Compute& stage) {
    if (stage.combine != Combine::Add || stage.updates.size() != 1 || !is_float(stage.init->type) ||
        stage.updates[0].value->has_reduce)
      return;
    const Expr element = program.load(stage.result, stage.updates[0].index);
    for (const Expr& access : loads_in({stage.updates[0].value, element})) {
      for (std::size_t axis = 0; axis < access->args.size() && access->args.size() > 2; ++axis) {
        if (access[axis]->reads_memory && !match_product(program, stage) &&
            group_by(program, stage, {access[axis], program.tensors[access->tensor].shape[axis]})) {
          has_changed = true;
          return;
        }
      }
    }
  });
  return has_changed ? simplify(prune(std::move(program))) : program;
}

}  // namespace opwright
