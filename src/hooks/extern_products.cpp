#include "hooks/extern_products.h"

#include <fmt/core.h>

#include <utility>

#include "analysis/contraction.h"
#include "analysis/term.h"
#include "analysis/variables.h"
#include "hooks/routine.h"
#include "ir/sites.h"
#include "ir/traverse.h"
#include "transform/bodies.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

/// The site whose product, or whose derivative, an update is. Takes its marker out of the guard,
/// which leaves the masks.
const ProductSite* take_site(const Sites& sites, Update& update) {
  Exprs conditions = flatten(Op::And, update.guard);
  for (const ProductSite& site : sites.products) {
    const auto is_marker = [&](const Expr& e) { return e->tensor == site.marker; };
    if (!site.obstacle.empty() || std::erase_if(conditions, is_marker) == 0) continue;
    update.guard = conjunction(conditions);
    return &site;
  }
  return nullptr;
}

/// The value of a pointwise tensor is taken over, so that it is never made whole.
Expr value_of(const Program& program, const Expr& e) {
  const Compute* stage = e->op == Op::Load ? program.compute_of(e->tensor) : nullptr;
  return stage != nullptr && stage->is_pointwise() ? Substitution(stage->axes, e->args)(stage->init)
                                                   : e;
}

/// Keeps the axes in the order of the tensor that `load` reads, so that a transposed operand is
/// made as it lies.
MatrixOperand define_operand(Program& program, const Expr& load, const Expr& mask,
                             const Loops& batch, const Loops& free, const Loops& inner,
                             const Span& span) {
  const Loops both = joined({free, inner});
  const bool starts_free =
      both.empty() || contains(variables_of(free), in_order_of(load->args, both).front().variable);
  const Loops loops = starts_free ? joined({batch, both}) : joined({batch, inner, free});
  MatrixOperand operand{
      materialise(program, "operand", loops, value_of(program, load), span)->tensor, batch.size(),
      free.size(), inner.size(), starts_free};
  if (!is_true(mask)) operand.mask = materialise(program, "mask", loops, mask, span)->tensor;
  return operand;
}

/// The part of a product's guard that is the same along the other operand's free loops. A part that
/// goes to neither operand masks the result, and whatever reads the result tests it again.
Expr mask_of(const Program& program, const Expr& guard, const Loops& others) {
  Expr mask = boolean(true);
  for (const Expr& condition : flatten(Op::And, guard)) {
    if (!uses_any(condition, variables_of(others))) mask = mask & value_of(program, condition);
  }
  return mask;
}

struct Addend {
  Expr product;
  /// Whether a zero in its second factor cancels the first, as well as the reverse.
  bool is_zeroed = false;
};

std::vector<Addend> terms_of(const Expr& sum, bool is_zeroed = false) {
  std::vector<Addend> terms;
  for (const Expr& term : flatten(Op::Add, sum)) {
    append(terms, is_zeroed_scale(term) ? terms_of(term[2], true)
                                        : std::vector<Addend>{{term, is_zeroed}});
  }
  return terms;
}

std::string place_of(const Span& span) {
  const Position position = position_of(span);
  return fmt::format("{}:{}", position.file, position.line);
}

/// Appends the call for one term of an update. Gives the stage, without a result or a start, that
/// adds it.
Compute call_product(Program& program, const ProductSite& site, const Compute& stage,
                     const Update& update, const Addend& part) {
  const Expr& term = part.product;
  const Exprs& index = update.index;
  expect((term->op == Op::Mul || term->op == Op::Scale) && term[0]->op == Op::Load &&
             term[1]->op == Op::Load,
         "a pass has changed the form of a marked product");
  // The adjoint of a scan has copies of the operands, which keep only their names.
  const auto reads = [&](const Expr& load, TensorId operand) {
    return program.tensors[load->tensor].name == program.tensors[operand].name;
  };
  const bool is_swapped = reads(term[0], site.right) || reads(term[1], site.left);
  const Expr& left = term[is_swapped ? 1 : 0];
  const Expr& right = term[is_swapped ? 0 : 1];
  const Contraction groups =
      Contraction::of({term->type, {{left}}}, {term->type, {{right}}},
                      in_order_of(index, stage.loops), without(variables_of(stage.loops), index));
  const Loops outputs = joined({groups.batch, groups.rows, groups.columns});
  const TensorId result = program.declare("product", term->type, extents_of(outputs));

  const Expr left_mask = mask_of(program, update.guard, groups.columns);
  const Expr right_mask = mask_of(program, update.guard, groups.rows);
  const auto product = std::make_shared<MatrixCall>();
  product->name = "matmul";
  product->left =
      define_operand(program, left, left_mask, groups.batch, groups.rows, groups.inner, site.span);
  product->right = define_operand(program, right, right_mask, groups.batch, groups.columns,
                                  groups.inner, site.span);
  product->left.is_primal = reads(left, site.left);
  product->right.is_primal = reads(right, site.right);
  product->entry = {program.sites->op, place_of(site.span), stage.result != site.result};
  (is_swapped ? product->right : product->left).skips_zeros = term->op == Op::Scale;
  (is_swapped ? product->left : product->right).skips_zeros = part.is_zeroed;
  Extern call{.callee = product, .results = {result}, .span = site.span};
  for (const MatrixOperand& operand : {product->left, product->right}) {
    call.operands.push_back(operand.tensor);
    if (operand.mask) call.operands.push_back(*operand.mask);
  }
  program.stages.emplace_back(std::move(call));
  return {.axes = stage.axes,
          .combine = Combine::Add,
          .loops = outputs,
          .updates = {{index, program.load(result, variables_of(outputs))}},
          .span = stage.span};
}

Extern call_for_obstacle(Program& program, const ProductSite& site) {
  const auto body = [op = program.sites->op, site](const Frame& frame) {
    std::get<MatmulHook>(frame.hooks.innermost_matmul()).miss(op, site.obstacle, site.span);
    write_element(frame.arrays.at(site.marker).data, DType::Bool, {.integer = 1});
  };
  return call_routine(program, "unreplaced", {}, {site.marker}, site.span, body);
}

Program call_products(Program program) {
  const Sites& sites = *program.sites;
  rewrite_each<Compute>(program, [&](Compute& stage) {
    for (Update& update : std::exchange(stage.updates, {})) {
      const ProductSite* site = take_site(sites, update);
      if (site == nullptr || (stage.result != site->result && !sites.interest.derivatives)) {
        stage.updates.push_back(std::move(update));
        continue;
      }
      for (const Addend& term : terms_of(update.value)) {
        Compute link = call_product(program, *site, stage, update, term);
        link.result = program.declare_like(stage.result);
        link.init = std::exchange(stage.init, program.load(link.result, stage.axes));
        program.stages.emplace_back(std::move(link));
      }
    }
    if (stage.is_pointwise()) stage.loops.clear();
  });
  return prune(std::move(program));
}

}  // namespace

Program extern_products(Program program) {
  program = everywhere(std::move(program), call_products);
  for (const ProductSite& site : program.sites->products) {
    if (site.obstacle.empty()) continue;
    program.erase_stage_of(site.marker);
    program.stages.emplace_back(call_for_obstacle(program, site));
  }
  program.sites = nullptr;
  return prune(std::move(program));
}

}  // namespace opwright
