#include "hooks/cut_sites.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "analysis/access.h"
#include "analysis/term.h"
#include "ir/traverse.h"
#include "transform/inline_stages.h"
#include "transform/make_pointwise.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

void append(Loops& loops, const Loops& more) {
  loops.insert(loops.end(), more.begin(), more.end());
}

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
  Loops both = free;
  append(both, inner);
  const bool starts_free =
      both.empty() || contains(variables_of(free), in_order_of(load->args, both).front().variable);
  Loops loops = batch;
  append(loops, starts_free ? free : inner);
  append(loops, starts_free ? inner : free);
  MatrixOperand operand{
      materialise(program, "operand", loops, value_of(program, load), span)->tensor,
      batch.size() + (starts_free ? 0 : inner.size()), free.size()};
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
    std::ranges::copy(
        is_zeroed_scale(term) ? terms_of(term[2], true) : std::vector<Addend>{{term, is_zeroed}},
        std::back_inserter(terms));
  }
  return terms;
}

/// Cuts one term of an update out. Gives the stage, without a result or a start, that adds it.
Compute cut_product(Cut& cut, const ProductSite& site, const Compute& stage, const Update& update,
                    const Addend& part) {
  const Expr& term = part.product;
  const Exprs& index = update.index;
  expect((term->op == Op::Mul || term->op == Op::Scale) && term[0]->op == Op::Load &&
             term[1]->op == Op::Load,
         "a pass has changed the form of a marked product");
  const bool is_swapped = term[0]->tensor == site.right || term[1]->tensor == site.left;
  const Expr& left = term[is_swapped ? 1 : 0];
  const Expr& right = term[is_swapped ? 0 : 1];
  Loops batch;
  Loops rows;
  Loops columns;
  Loops inner;
  for (const Loop& loop : in_order_of(index, stage.loops)) {
    const Expr& v = loop.variable;
    Loops& group = !uses(right, v) ? rows : uses(left, v) ? batch : columns;
    (contains(index, v) ? group : inner).push_back(loop);
  }
  Loops outputs = batch;
  append(outputs, rows);
  append(outputs, columns);
  Exprs shape;
  for (const Loop& loop : outputs) shape.push_back(loop.end);

  Program& program = cut.program;
  const TensorId result = program.declare("product", term->type, shape);
  const Expr left_mask = mask_of(program, update.guard, columns);
  const Expr right_mask = mask_of(program, update.guard, rows);
  CutProduct product{define_operand(program, left, left_mask, batch, rows, inner, site.span),
                     define_operand(program, right, right_mask, batch, columns, inner, site.span),
                     batch.size(),
                     result,
                     stage.result != site.result,
                     site.span};
  (is_swapped ? product.right : product.left).skips_zeros = term->op == Op::Scale;
  (is_swapped ? product.left : product.right).skips_zeros = part.is_zeroed;
  cut.products.push_back(std::move(product));
  return {.axes = stage.axes,
          .combine = Combine::Add,
          .loops = outputs,
          .updates = {{index, program.load(result, variables_of(outputs))}},
          .span = stage.span};
}

void cut_products(Cut& cut, const Sites& sites) {
  Program& program = cut.program;
  rewrite_computes(program, [&](Compute& stage) {
    const Tensor tensor = program.tensors[stage.result];
    for (Update& update : std::exchange(stage.updates, {})) {
      const ProductSite* site = take_site(sites, update);
      if (site == nullptr || (stage.result != site->result && !sites.interest.derivatives)) {
        stage.updates.push_back(std::move(update));
        continue;
      }
      for (const Addend& term : terms_of(update.value)) {
        Compute link = cut_product(cut, *site, stage, update, term);
        link.result = program.declare(tensor.name, tensor.dtype, tensor.shape);
        link.init = std::exchange(stage.init, program.load(link.result, stage.axes));
        program.stages.emplace_back(std::move(link));
      }
    }
    if (stage.is_pointwise()) stage.loops.clear();
  });
}

/// A backward half is given some results of a call, and may need no others.
void cut_call(Cut& cut, const CallSite& site) {
  Program& program = cut.program;
  CutCall call{site};
  for (const TensorId result : site.results) {
    Compute* stage = program.compute_of(result);
    TensorId& fallback = call.fallbacks.emplace_back(-1);
    if (stage == nullptr) continue;
    const Tensor tensor = program.tensors[result];
    stage->result = fallback = program.declare(tensor.name, tensor.dtype, tensor.shape);
  }
  if (std::ranges::max(call.fallbacks) >= 0) cut.calls.push_back(std::move(call));
}

/// Folds the copies around the cuts, while all that the hooks read counts as a result.
void remove_copies(Cut& cut) {
  Program& program = cut.program;
  const std::vector<TensorId> results = program.results;
  std::vector<TensorId>& kept = program.results;
  for (const CutProduct& product : cut.products)
    std::ranges::copy(product.operands(), std::back_inserter(kept));
  for (const auto& [site, fallbacks] : cut.calls) {
    std::ranges::copy(site.operands(), std::back_inserter(kept));
    std::ranges::copy_if(fallbacks, std::back_inserter(kept), [](TensorId t) { return t >= 0; });
  }
  program = inline_stages(make_pointwise(std::move(program)));
  program.results = results;
}

}  // namespace

std::vector<TensorId> CutProduct::operands() const {
  std::vector<TensorId> tensors = {left.tensor, right.tensor};
  for (const std::optional<TensorId>& mask : {left.mask, right.mask}) {
    if (mask) tensors.push_back(*mask);
  }
  return tensors;
}

Cut cut_sites(Program program) {
  program.gradient_rules.clear();
  Cut cut{prune(std::move(program))};
  const std::shared_ptr<const Sites> sites = std::exchange(cut.program.sites, nullptr);
  cut_products(cut, *sites);
  for (const CallSite& site : sites->calls) cut_call(cut, site);
  for (const ProductSite& site : sites->products) {
    if (site.obstacle.empty()) continue;
    // Without its stage, a marker cannot be folded away.
    std::erase_if(cut.program.stages, [&](const Stage& s) { return defines(s, site.marker); });
    cut.obstacles.push_back(site);
  }
  remove_copies(cut);
  return cut;
}

Cut decline(Cut cut, std::size_t call) {
  const CutCall declined = cut.calls[call];
  cut.calls.erase(cut.calls.begin() + static_cast<std::ptrdiff_t>(call));
  for (std::size_t i = 0; i < declined.fallbacks.size(); ++i) {
    const TensorId fallback = declined.fallbacks[i];
    if (fallback < 0) continue;
    const Exprs axes = axis_variables(cut.program.tensors[fallback].shape.size());
    cut.program.stages.emplace_back(Compute{.result = declined.site.results[i],
                                            .axes = axes,
                                            .init = cut.program.load(fallback, axes),
                                            .span = declined.site.span});
  }
  return cut;
}

}  // namespace opwright
