#include "transform/isolate_products.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/product.h"
#include "analysis/variables.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

constexpr std::size_t kMostTerms = 16;

std::vector<Update> terms_of(const Compute& stage) {
  std::vector<Update> terms;
  std::vector<Update> pending(stage.updates.rbegin(), stage.updates.rend());
  while (!pending.empty()) {
    const Update term = std::move(pending.back());
    pending.pop_back();
    const Expr& value = term.value;
    if ((value->op == Op::Add || value->op == Op::Sub) &&
        terms.size() + pending.size() < kMostTerms) {
      pending.push_back({term.index, value->op == Op::Add ? value[1] : -value[1], term.guard});
      pending.push_back({term.index, value[0], term.guard});
    } else {
      terms.push_back(term);
    }
  }
  return terms;
}

}  // namespace

Program separate_products(Program program) {
  rewrite_each<Compute>(program, [&](Compute& stage) {
    if (stage.combine != Combine::Add || stage.is_pointwise()) return;
    const std::vector<Update> terms = terms_of(stage);
    const auto is_product = [&](const Update& term) {
      Compute alone = stage;
      alone.updates = {term};
      return match_product(program, alone).has_value();
    };
    // Terms that are not all products may cancel, as in a squared distance, and stay together.
    if (terms.size() < 2 || terms.size() > kMostTerms || !std::ranges::all_of(terms, is_product))
      return;

    for (const Update& term : std::span(terms).first(terms.size() - 1))
      update_first(program, stage, stage.loops, term);
    stage.updates = {terms.back()};
  });
  return prune(std::move(program));
}

Program split_scattered_products(Program program) {
  rewrite_each<Compute>(program, [&](Compute& stage) {
    const std::optional<MatrixProduct> product = match_product(program, stage);
    if (!product) return;
    const Exprs determined = determined_variables(Facts(program).within(stage.loops), stage);
    if (determined.size() + product->inner.size() == stage.loops.size()) return;

    Update& update = stage.updates[0];
    stage.loops =
        in_order_of(update.index, loops_without(stage.loops, variables_of(product->inner)));
    update.value = materialise(program, "product", stage.loops, Combine::Add, product->inner,
                               update, stage.span);
    update.guard = boolean(true);
  });
  return prune(std::move(program));
}

}  // namespace opwright
