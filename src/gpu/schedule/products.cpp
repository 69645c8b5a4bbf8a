#include "gpu/schedule/products.h"

#include <algorithm>
#include <cmath>

#include "analysis/facts.h"
#include "analysis/product.h"
#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright::gpu {
namespace {

constexpr std::int64_t kNarrowest = 5;
constexpr int kLightEpilogue = 6;
constexpr int kDeepestChoice = 16;

/// Regrouped factors could overflow where the source's do not. A large one becomes a NaN, which
/// calls for the fallback.
Product::Operand operand_of(Term term, bool regroups) {
  const Expr limit = number(term.type, term.type == DType::Float32 ? 0x1p32 : 0x1p256);
  for (Factor& factor : term.factors) {
    if (!regroups) continue;
    factor.value =
        select(le(make(Op::Abs, {factor.value}), limit), factor.value, number(term.type, NAN));
  }
  return {term.product(), conjunction(term.conditions)};
}

/// Whether a 16-bit float holds every value of `e` exactly.
bool fits_in(const Program& program, DType dtype, const Expr& e) {
  const auto fits = [&](const Expr& part) { return fits_in(program, dtype, part); };
  if (e->depth > kDeepestChoice) return false;
  switch (e->op) {
    case Op::Constant: return std::isnan(e->value.real) || narrow(dtype, e) == e;
    case Op::Load: return program.tensors[e->tensor].dtype == dtype;
    case Op::Narrow: return e->storage == dtype;
    case Op::Select: return fits(e[1]) && fits(e[2]);
    case Op::StopGradient:
    case Op::Neg:
    case Op::Abs:
    case Op::Min:
    case Op::Max: return std::ranges::all_of(e->args, fits);
    default: return false;
  }
}

/// `access` as a batch of matrices, with one axis for each group of loops.
std::optional<LibraryProduct::View> view_of(const Program& program, const Expr& access,
                                            const std::array<Loops, 3>& groups) {
  if (access->op != Op::Load) return std::nullopt;
  const Tensor& tensor = program.tensors[access->tensor];
  const Exprs strides = strides_of(tensor);
  const Facts facts(program);
  LibraryProduct::View view{access->tensor};
  std::size_t axes = 0;
  for (const Loops& group : groups) {
    Expr stride = 0;
    for (const Loop& loop : group) {
      const auto axis = index_of(access->args, loop.variable);
      if (axis == std::ssize(strides) || !facts.proves_equal(loop.end, tensor.shape[axis]) ||
          (&loop != group.data() && canonical(stride) != canonical(strides[axis] * loop.end)))
        return std::nullopt;
      stride = strides[axis];
      ++axes;
    }
    view.shape.push_back(iterations_of(group));
    view.strides.push_back(stride);
  }
  for (const Expr& index : access->args) axes += index == 0 ? 1 : 0;
  if (axes < strides.size() || tensor.dtype != access->type) return std::nullopt;
  return view;
}

}  // namespace

bool is_wide(const Context& context, const Loops& side) {
  return context.holds(le(kNarrowest, iterations_of(side)));
}

std::optional<Product> product_of(const Context& context, const Compute& stage) {
  const std::optional<MatrixProduct> found = match_product(context.program, stage);
  if (!found || !is_wide(context, found->rows) || !is_wide(context, found->columns) ||
      !is_wide(context, found->inner))
    return std::nullopt;
  Product product{operand_of(found->left, found->regroups),
                  operand_of(found->right, found->regroups),
                  operand_of(found->outer, found->regroups),
                  variables_of(found->rows),
                  variables_of(found->columns),
                  found->skips_terms || found->regroups,
                  stage.init->type};
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    if (product.dtype == DType::Float32 && fits_in(context.program, dtype, product.left.value) &&
        fits_in(context.program, dtype, product.right.value))
      product.dtype = dtype;
  }
  return product;
}

ProductTile choose_product_tile(const Context& context, const Nest& nest, const Locality& locality,
                                int epilogue) {
  const Product& product = *nest.product;  // NOLINT(bugprone-unchecked-optional-access)
  const Loops rows = loops_of(nest.kept, product.rows);
  const Loops columns = loops_of(nest.kept, product.columns);
  const Exprs inner = variables_of(nest.reduced);
  const int side = context.grains.product_tile;
  const int many_warps = context.settings.is_amd ? 4 : 8;
  ProductTile tile{side, side, side / 2};

  const bool is_short = bytes_of(product.dtype) == 2;
  // Wider operands pass through registers, to be computed or cut in two.
  if (!is_short) tile.depth = side / 4;
  if (std::max(locality.count_using(product.rows, inner),
               locality.count_using(product.columns, inner)) > 2) {
    tile.warps = many_warps;
    tile.stages = 1;
  }
  if (product.needs_fallback) tile.warps = many_warps;
  if (epilogue > kLightEpilogue) {
    const auto score = [&](const Loops& loops) {
      return locality.score(locality.sorted(loops).back());
    };
    (score(rows) < score(columns) ? tile.rows : tile.columns) = side / 4;
    if (epilogue > 2 * kLightEpilogue) tile.warps = many_warps;
  } else if (is_short && !product.needs_fallback &&
             context.holds(le(context.grains.enough_product_programs * 4 * side * side,
                              iterations_of(nest.kept)))) {
    // Tensor cores are then so fast that only a larger block keeps them fed.
    tile = {2 * side, 2 * side, side / 2, many_warps, context.settings.is_amd ? 2 : 3};
  }
  return tile;
}

std::optional<LibraryProduct> as_library_product(const Context& context, const Compute& stage,
                                                 const Nest& nest) {
  const Program& program = context.program;
  if (!nest.product || nest.product->needs_fallback || !is_constant(stage.init, 0) ||
      !is_constant(nest.product->outer.value, 1) || !is_true(nest.product->outer.guard))
    return std::nullopt;
  const Product& product = *nest.product;
  const Loops rows = loops_of(nest.kept, product.rows);
  const Loops columns = loops_of(nest.kept, product.columns);
  const Loops batch = loops_without(nest.kept, joined({product.rows, product.columns}));
  const auto left = view_of(program, product.left.value, {batch, rows, nest.reduced});
  const auto right = view_of(program, product.right.value, {batch, nest.reduced, columns});
  const auto result =
      view_of(program, program.load(stage.result, nest.writes[0].index), {batch, rows, columns});
  if (!left || !right || !result) return std::nullopt;
  const Expr depth = iterations_of(nest.reduced);
  // The library promises nothing of the error of a deep sum.
  Expr suits = le(context.grains.library_product, iterations_of(nest.loops())) &
               le(depth, context.grains.deepest_product);
  // A temporary that is far larger than both operands is better used a block at a time.
  if (!program.is_result(stage.result))
    suits = suits & le(minimum(iterations_of(rows), iterations_of(columns)), 4 * depth);
  if (!context.holds(suits)) return std::nullopt;
  return LibraryProduct{{*left, *right, *result}};
}

}  // namespace opwright::gpu
