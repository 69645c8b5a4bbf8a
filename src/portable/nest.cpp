#include "portable/nest.h"

#include <algorithm>

#include "ir/traverse.h"
#include "portable/elementwise.h"
#include "portable/stepwise.h"
#include "transform/expand_functions.h"

namespace opwright::portable {
namespace {

constexpr std::int64_t kMostPaths = 1000;

}  // namespace

bool is_size(const Expr& e, const Exprs& sizes) {
  return !e->reads_memory && !e->has_reduce &&
         std::ranges::all_of(nodes_of(e), [&](const Expr& part) {
           const bool is_bitwise = part->op >= Op::And && part->type == DType::Int64;
           return !is_float(part->type) && !is_bitwise && part->op != Op::Pow &&
                  part->op != Op::Xor && (part->op != Op::Variable || contains(sizes, part));
         });
}

Nest::Nest(Emission& emission, Loops loops)
    : emission_(emission),
      loops_(std::move(loops)),
      simplify_(Facts(emission.program).within(loops_)) {
  for (Loop& loop : loops_) loop.end = builder().simplified(loop.end);
}

Expr Nest::is_inside(const Expr& index, const Expr& size) {
  const bool is_counted = emission_.is_segment(index) &&
                          facts().proves(le(emission_.segment_counts.at(index->tensor), size));
  return is_counted ? boolean(true) : simplify_(inside(index, size));
}

Exprs Nest::extents_of(const Exprs& variables) const {
  return opwright::extents_of(loops_of(loops_, variables));
}

Exprs Nest::variables_in(const Exprs& expressions) const {
  return opwright::variables_in(loops_, expressions);
}

Value Nest::aligned(const Field& field, const Exprs& variables) {
  const Exprs own = common(variables, field.variables);
  expect(own.size() == field.variables.size(), "a field loses an axis");
  return builder().broadcast(builder().transpose(field.value, positions_of(own, field.variables)),
                             extents_of(variables), positions_of(own, variables));
}

Field Nest::reduced(Reduction reduction, const Field& field, const Exprs& over) {
  const Exprs variables = united(field.variables, over);
  Axes axes = positions_of(over, variables);
  std::ranges::sort(axes);
  const Value total = builder().reduce(reduction, aligned(field, variables), axes);
  return {total, without(variables, over)};
}

Value Nest::apply(const Value& target, Reduction reduction, const Update& update) {
  const Expr term = select(update.guard, update.value, identity_of(reduction, update.value->type));
  Field total =
      reduced(reduction, evaluate(term), without(variables_of(loops_), variables_in(update.index)));
  total.value = builder().convert(total.value, target.dtype);
  return combine_into(target, update.index, reduction, total);
}

Field Nest::evaluate(const Expr& e) {
  if (const auto found = done_.find(e); found != done_.end()) return found->second;
  return done_[e] = compute(e);
}

Field Nest::compute(const Expr& e) {
  if ((e->args.empty() || builder().target().knows_scalars) && !e->has_reduce &&
      uses_only(e, emission_.numbers))
    return {builder().constant(e)};
  if (e->op == Op::Variable) {
    const auto symbol = emission_.symbols.find(e);
    return symbol != emission_.symbols.end() ? Field{symbol->second}
                                             : Field{builder().iota(extents_of({e})[0]), {e}};
  }
  if (e->op == Op::Load) return load(e);
  if (e->op == Op::Reduce) return reduction(e);
  const bool is_native =
      (e->op == Op::Erf || e->op == Op::Lgamma) && builder().target().has_special_functions;
  if (const Expr expansion = is_native ? Expr() : expansion_of(e)) return evaluate(expansion);

  std::vector<Field> fields;
  Exprs variables;
  for (const Expr& operand : e->args) {
    const Exprs& more = fields.emplace_back(evaluate(operand)).variables;
    variables = more.size() > variables.size() ? united(more, variables) : united(variables, more);
  }
  Values operands;
  for (std::size_t k = 0; k < fields.size(); ++k) {
    if (needs_opaque(simplify_.facts(), e, k) && !is_size(e[k], emission_.sizes))
      fields[k].value = builder().opaque(fields[k].value);
    operands.push_back(aligned(fields[k], variables));
  }
  Field result{apply_elementwise(builder(), simplify_.facts(), e, operands), variables};
  if (!limits_sharing_) return result;
  for (const Field& field : fields) result.paths += field.paths * uses_of_operands(e);
  return result.paths > kMostPaths ? Field{builder().fenced(result.value), variables} : result;
}

Field Nest::reduction(const Expr& e) {
  if (e->reduction >= Reduction::ArgMax) return evaluate(position_of_best(e));
  const auto is_irregular = [&](const Expr& part) {
    return part->op == Op::Reduce && (part->reduction != Reduction::Product || part[1] != 0 ||
                                      !is_size(part[2], emission_.sizes));
  };
  if (std::ranges::any_of(nodes_of(e), is_irregular)) {
    expect(variables_in({e}).empty(), "a reduction is not rectangular");
    return {reduce_stepwise(emission_, e)};
  }
  Loops deeper = loops_;
  deeper.push_back({e[0], 0, e[2]});
  Nest inner(emission_, std::move(deeper));
  inner.done_ = done_;
  const Expr term = select(e[3], e[4], identity_of(e->reduction, e->type));
  return inner.reduced(e->reduction, inner.evaluate(term), {e[0]});
}

}  // namespace opwright::portable
