#include "autodiff/winners.h"

#include <algorithm>
#include <limits>

#include "analysis/access.h"
#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// Numbers the iterations that may meet at one element, so that their order in time is the
/// lexicographic order of these digits. Loops share a digit unless their extent varies.
Exprs iteration_digits(const Program& program, const Compute& stage) {
  const Exprs determined = determined_variables(Facts(program).within(stage.loops), stage);
  const Loops open = loops_without(stage.loops, determined);
  Exprs digits;
  for (const Loop& loop : open) {
    const Expr step = loop.variable - loop.begin;
    if (digits.empty() || !is_rectangular(loop, open)) {
      digits.push_back(step);
    } else {
      digits.back() = digits.back() * loop.extent() + step;
    }
  }
  return digits.empty() ? Exprs{0} : digits;
}

Expr attains(const Expr& value, const Expr& best) {
  return eq(value, best) | is_nan(value);
}

/// The narrowest dtype whose highest value is above every digit, and that value.
std::pair<DType, std::int64_t> narrowest_for(const Facts& facts, const Exprs& digits,
                                             std::int64_t updates) {
  for (const DType dtype : {DType::Int8, DType::Int32}) {
    const std::int64_t highest = (std::int64_t{1} << (8 * bytes_of(dtype) - 1)) - 1;
    const auto fits = [&](const Expr& digit) {
      return facts.range_of(digit * updates + updates).high <= highest;
    };
    if (std::ranges::all_of(digits, fits)) return {dtype, highest};
  }
  return {DType::Int64, std::numeric_limits<std::int64_t>::max()};
}

/// Narrows `winners`, which start as the updates' own guards.
Winners record_winners(Program& program, const Compute& stage, Winners winners) {
  const Tensor tensor = program.tensors[stage.result];
  const bool assigns = stage.combine == Combine::Assign;
  const std::int64_t count = std::ssize(stage.updates);
  const Exprs digits = iteration_digits(program, stage);
  const auto [dtype, nobody] = narrowest_for(Facts(program).within(stage.loops), digits, count);

  Expr start = -1;
  if (!assigns) {
    const bool competes = stage.init != identity_of(reduction_of(stage.combine), stage.init->type);
    const Expr stays = attains(stage.init, program.load(stage.result, stage.axes));
    start = select(boolean(competes) & stays, -1, nobody);
  }

  for (std::size_t place = 0; place < digits.size(); ++place) {
    Compute record = stage;
    record.result = program.declare(tensor.name + "_winner", dtype, tensor.shape);
    record.init = start;
    record.combine = assigns ? Combine::Assign : Combine::Min;
    for (std::int64_t u = 0; u < count; ++u) {
      Update& update = record.updates[u];
      if (!assigns) {
        update.guard =
            winners.updates[u] & attains(update.value, program.load(stage.result, update.index));
      }
      update.value = place + 1 == digits.size() ? digits[place] * count + u : digits[place];
      winners.updates[u] =
          winners.updates[u] & eq(program.load(record.result, update.index), update.value);
    }
    if (place == 0) winners.init = lt(program.load(record.result, stage.axes), 0);
    program.stages.emplace_back(std::move(record));
  }
  return winners;
}

/// Over the stage's axes, whether no update reaches an element; if the indices can be solved.
std::optional<Expr> untouched(const Compute& stage) {
  Expr touched = boolean(false);
  for (const Update& update : stage.updates) {
    std::optional<Substitution> inverse = invert_index(stage, update.index);
    if (!inverse) return std::nullopt;
    touched = touched | (*inverse)(reaches_axes(stage, update));
  }
  return ~touched;
}

Winners winners_of(Program& program, const Compute& stage, bool is_on_chain) {
  Winners all{boolean(true), mapped(stage.updates, &Update::guard)};
  if (stage.is_pointwise() || stage.combine == Combine::Add) return all;
  if (stage.combine == Combine::Assign && is_collision_free(program, stage)) {
    // Nobody asks where a constant `init` stays, nor one that is updated in place.
    if (!stage.init->reads_memory || is_on_chain) return all;
    if (const std::optional<Expr> stays = untouched(stage)) return {*stays, all.updates};
  }
  return record_winners(program, stage, std::move(all));
}

}  // namespace

std::map<TensorId, Winners> find_winners(Program& program, const Activity& activity,
                                         const std::set<TensorId>& chained) {
  std::map<TensorId, Winners> winners;
  rewrite_each<Compute>(program, [&](const Compute& stage) {
    if (activity.of_tensor(stage.result))
      winners[stage.result] = winners_of(program, stage, chained.contains(stage.result));
  });
  return winners;
}

Expr winner_of(const Expr& reduction) {
  return reduce(reduction->reduction == Reduction::Max ? Reduction::ArgMax : Reduction::ArgMin,
                reduction[0], reduction[1], reduction[2], reduction[3], reduction[4]);
}

Expr product_partial(const Expr& product, const Expr& position) {
  const Expr& body = product[4];
  const Expr zero = number(body->type, 0);
  const auto over = [&](Reduction reduction, const Expr& filter, const Expr& term) {
    return reduce(reduction, product[0], product[1], product[2], product[3] & filter, term);
  };
  const Expr nonzero_product = over(Reduction::Product, ne(body, zero), body);
  const Expr zeros = over(Reduction::Sum, eq(body, zero), 1);
  // Zero in value, but it carries the zero terms' derivatives.
  const Expr zero_sum = over(Reduction::Sum, eq(body, zero), body);

  const Expr term = substitute(body, product[0], position);
  const Expr is_zero = eq(term, zero);
  const Expr other_zeros = zeros - cast(DType::Int64, is_zero);
  const Expr their_product =
      select(eq(other_zeros, 0), number(body->type, 1),
             select(eq(other_zeros, 1), zero_sum - select(is_zero, term, zero), zero));
  return select(is_zero, nonzero_product, nonzero_product / term) * their_product;
}

}  // namespace opwright
