#include "transform/flatten_ragged.h"

#include "analysis/variables.h"

namespace opwright {

const RaggedFlattening::Tables& RaggedFlattening::tables_for(const Expr& count, const Expr& length,
                                                             const Span& span) {
  const auto [entry, is_new] = tables_.try_emplace(lt(count, length)->fingerprint);
  if (!is_new) return entry->second;
  const auto carry = [&](const char* name, const Exprs& shape) {
    const auto declare = [&] { return program_.declare(name, DType::Int64, shape); };
    return Carry{program_.define_zeros(name, DType::Int64, shape, span), declare(), declare(),
                 declare()};
  };
  const Carry total = carry("total", {});
  const Carry offsets = carry("offset", {count});
  Scan scan{.step = variable("row"),
            .count = count,
            .carries = {total, offsets},
            .span = span,
            .reason = "each row starts where the last one ends",
            .cause = span};
  const Expr so_far = program_.load(total.previous, {});
  const Exprs axes = axis_variables(1);
  scan.body = {Compute{offsets.next,
                       axes,
                       program_.load(offsets.previous, axes),
                       Combine::Assign,
                       {},
                       {{{scan.step}, so_far}},
                       span},
               Compute{.result = total.next,
                       .init = so_far + substitute(length, row_, scan.step),
                       .span = span}};
  program_.stages.emplace_back(std::move(scan));

  const Expr size = maximum(program_.load(total.last, {}), 0);
  const Loop rows{variable("row"), 0, count, span};
  const Loop places{variable("place"), 0, substitute(length, row_, rows.variable), span};
  const Update update{{program_.load(offsets.last, {rows.variable}) + places.variable},
                      rows.variable};
  const TensorId table = program_.define("row", DType::Int64, {size}, 0, Combine::Assign,
                                         {rows, places}, {update}, span);
  return entry->second = {size, offsets.last, table};
}

FlatLoops RaggedFlattening::operator()(const Loops& loops, const Span& span) {
  FlatLoops flat;
  for (const Loop& old : loops) {
    Substitution in_new(flat.old_variables, flat.old_values);
    const Loop loop{old.variable, in_new(old.begin), in_new(old.end), old.span};
    const Loops behind = loops_behind(flat.loops, {loop.begin, loop.end});
    flat.old_variables.push_back(old.variable);
    if (behind.empty()) {
      flat.loops.push_back(loop);
      flat.old_values.push_back(loop.variable);
      flat.new_values.push_back(loop.variable);
      continue;
    }
    // The loops that its bounds use are the digits of its row.
    Expr count = 1;
    Expr row = 0;
    Exprs digits(behind.size());
    for (std::size_t i = behind.size(); i-- > 0;) {
      const Expr extent =
          behind[i].begin == 0 && behind[i].end->op == Op::Max && behind[i].end[1] == 0
              ? behind[i].end
              : maximum(behind[i].extent(), 0);
      digits[i] = behind[i].begin + (i == 0 ? row_ / count : row_ / count % extent);
      const auto place = index_of(flat.loops, behind[i].variable, &Loop::variable);
      row = row + (flat.new_values[place] - behind[i].begin) * count;
      count = count * extent;
      flat.loops.erase(flat.loops.begin() + place);
      flat.new_values.erase(flat.new_values.begin() + place);
    }
    Substitution in_row(variables_of(behind), digits);
    const Tables& tables = tables_for(count, maximum(in_row(loop.extent()), 0), span);
    const Loop all{variable(old.variable->name), 0, tables.total, old.span};
    flat.old_values.push_back(loop.begin + all.variable - program_.load(tables.offsets, {row_}));
    for (Expr& value : flat.old_values)
      value = substitute(in_row(value), row_, program_.load(tables.rows, {all.variable}));
    flat.loops.push_back(all);
    flat.new_values.push_back(program_.load(tables.offsets, {row}) + old.variable - old.begin);
  }
  return flat;
}

}  // namespace opwright
