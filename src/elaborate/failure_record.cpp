#include "elaborate/failure_record.h"

#include "elaborate/scans.h"
#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

std::shared_ptr<Buffer> new_entry(Builder& builder, DType type, std::string name) {
  const Outside outside(builder, 0);
  const View view = new_array(builder, {{}, {number(type, 0), {type}}});
  view.buffer->name = std::move(name);
  return view.buffer;
}

/// Stores `value` from the first iteration of `loops` in which `guard` holds. The last assignment
/// stays, so the parallel loops within the scans run backwards.
void store_first(Builder& builder, const std::shared_ptr<Buffer>& entry, const Loops& loops,
                 const Expr& guard, const Expr& value) {
  carry_everywhere(builder, entry);
  Compute stage = next_version(builder, *entry, Combine::Assign);
  stage.loops = loops;
  stage.updates = {{leading_index(builder, entry->loops), value, guard}};
  stage = builder.in_steps(std::move(stage));
  for (std::size_t k = entry->loops.size(); k < stage.loops.size(); ++k) {
    const Loop loop = stage.loops[k];
    Substitution mirror(Exprs{loop.variable}, Exprs{loop.begin + loop.end - 1 - loop.variable});
    stage = map_updates(std::move(stage), std::ref(mirror));
  }
  builder.add(stage);
  set_version(builder, *entry, stage.result);
}

/// What is left of a check without the loops and the terms that need state. It holds somewhere if
/// the check fails, and a proof that it never does removes the record.
Check stateless_part(const Builder& builder, Check check, std::size_t rows) {
  Exprs lost;
  const auto is_lost = [&](const Expr& e) { return builder.reads_state({e}) || uses_any(e, lost); };
  Loops kept;
  for (const Loop& loop : check.loops) {
    if (loop.end == kEndless || is_lost(loop.begin) || is_lost(loop.end)) {
      lost.push_back(loop.variable);
    } else {
      kept.push_back(loop);
    }
  }
  Exprs terms = flatten(Op::And, check.failure);
  if (terms.empty() || is_lost(terms.back())) {
    terms.clear();
    kept.resize(rows);
  }
  std::erase_if(terms, is_lost);
  check.loops = std::move(kept);
  check.failure = conjunction(terms);
  return check;
}

DType held_type(const Expr& detail) {
  return is_float(detail->type) ? DType::Float64 : DType::Int64;
}

void record(Builder& builder, const Check& check) {
  if (!builder.scans[0].failures) {
    const FailureRecord empty{new_entry(builder, DType::Int64, "failure")};
    builder.scans[0].failures = std::make_shared<FailureRecord>(empty);
  }
  const std::shared_ptr<FailureRecord> record = builder.scans[0].failures;
  const Expr is_first = ~has_failed(builder) & check.failure;
  for (std::size_t k = 0; k < check.details.size(); ++k) {
    const Expr& detail = check.details[k];
    if (builder.sizes.knows(detail)) continue;
    std::shared_ptr<Buffer>& entry = record->details[{held_type(detail), k}];
    if (!entry) entry = new_entry(builder, held_type(detail), "detail");
    store_first(builder, entry, check.loops, is_first, cast(held_type(detail), detail));
  }
  record->checks.push_back(stateless_part(builder, check, builder.scans[0].depth));
  store_first(builder, record->number, check.loops, is_first, std::ssize(record->checks));
}

}  // namespace

std::optional<Check> record_unless_stateless(Builder& builder, Check check) {
  // A check's own loops keep it below a limit that no `break` lowers.
  Substitution within_bounds;
  for (const OpenScan& open : builder.scans) {
    if (!open.limit) within_bounds.add(open.active, boolean(true));
  }
  const Check guarded = check;
  check = map_expressions(std::move(check), std::ref(within_bounds));
  if (!builder.reads_state(expressions_of(check))) return check;
  // A row is below its limit in just those steps that are below its last one.
  const OpenScan& outermost = builder.scans[0];
  if (outermost.limit && outermost.loop.end != kEndless) {
    const Redirects last = {{outermost.limit->previous, outermost.limit->last}};
    Check later = map_expressions(check, redirect_loads(last));
    if (!builder.reads_state(expressions_of(later))) return later;
  }
  record(builder, guarded);
  return std::nullopt;
}

Expr has_failed(Builder& builder) {
  const std::shared_ptr<FailureRecord> record = builder.scans[0].failures;
  if (!record) return boolean(false);
  carry_everywhere(builder, record->number);
  return ne(record->number->field.element.expr, 0);
}

void raise_recorded(Builder& builder, const FailureRecord& record) {
  for (std::int64_t number = 1; Check check : record.checks) {
    check.failure = eq(record.number->field.element.expr, number++) & check.failure;
    for (std::size_t k = 0; k < check.details.size(); ++k) {
      Expr& detail = check.details[k];
      if (builder.sizes.knows(detail)) continue;
      const Expr held = record.details.at({held_type(detail), k})->field.element.expr;
      detail = detail->type == DType::Bool ? ne(held, 0) : cast(detail->type, held);
    }
    builder.append(std::move(check));
  }
}

}  // namespace opwright::elaboration
