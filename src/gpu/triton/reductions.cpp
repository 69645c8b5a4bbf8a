#include <algorithm>
#include <cmath>

#include "gpu/triton/emitter.h"
#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright::gpu {

Value Emitter::identity(Reduction reduction, DType type) {
  if (type != DType::Int32 || reduction < Reduction::Max) {
    const Value plain = value(identity_of(reduction, widened(type)));
    return out_.converted(plain, type);
  }
  return value(reduction == Reduction::Max ? INT32_MIN : INT32_MAX);
}

Value Emitter::joined_by(Reduction reduction, const Value& a, const Value& b) {
  const bool is_max = reduction == Reduction::Max;
  if (a.type == DType::Bool)
    return out_.binary(is_max || reduction == Reduction::Sum ? "|" : "&", a, b, a.type);
  if (reduction < Reduction::Max)
    return out_.binary(reduction == Reduction::Sum ? "+" : "*", a, b, a.type);
  if (is_float(a.type)) return library(is_max ? "greater" : "lesser", {a, b});
  return library(is_max ? "tl.maximum" : "tl.minimum", {a, b});
}

Value Emitter::carried(std::string_view name, const Value& start, Shape shape, int suite) {
  const Value variable = out_.variable(name, start.type, shape);
  out_.statement(suite, "{} = {}", {variable, out_.broadcast(start, shape)});
  return variable;
}

Value Emitter::accumulate(const Accumulation& sum, const Value& mask, Shape shape, int suite,
                          bool is_long) {
  Value term = value(sum.value);
  const Value counts = all_of({mask, condition(sum.guard)});
  shape = shape | term.shape | counts.shape;
  // A 32-bit maximum marks that it has no terms by a value that none of them can have.
  const bool stays_short =
      term.type == DType::Int32 && sum.reduction >= Reduction::Max && bounds_.is_small(sum.value);
  const DType type = is_long ? DType::Float64 : stays_short ? term.type : sum.value->type;
  term = out_.converted(term, type);
  const Value start = identity(sum.reduction, type);
  if (suite == out_.current_suite()) return out_.broadcast(where(counts, term, start), shape);

  const Value total = carried("total", start, shape, suite);
  Value next;
  if (sum.reduction == Reduction::Sum && sum.value->op == Op::Mul && is_float(type) && !is_long) {
    const Value left = out_.typed(value(sum.value[0]));
    const Value right = out_.typed(value(sum.value[1]));
    next = where(counts, out_.call("tl.fma({}, {}, {})", {left, right, total}, type), total);
  } else {
    next = joined_by(sum.reduction, total, where(counts, term, start));
  }
  out_.statement(out_.current_suite(), "{} = {}", {total, next});
  return total;
}

Value Emitter::total_of(const Accumulation& sum, const Value& partial, Shape across) {
  const Value own =
      out_.is_visible(partial) ? partial : out_.after_loop(partial, out_.current_suite());
  const char* fold = sum.reduction == Reduction::Sum   ? "tl.sum"
                     : sum.reduction == Reduction::Max ? "tl.max"
                                                       : "tl.min";
  const auto on_bools = [&](const char* function, const Value& flags) {
    return compared("!=", out_.folded(function, out_.converted(flags, DType::Int32), across),
                    value(0));
  };
  Value total;
  if (own.type == DType::Bool && !across.is_scalar()) {
    total = on_bools(fold, own);
  } else if (is_float(own.type) && sum.reduction != Reduction::Sum && !across.is_scalar()) {
    // Triton's folds pass over a NaN.
    const Value is_nan = compared("!=", own, own);
    const Value best =
        out_.folded(fold, where(is_nan, identity(sum.reduction, own.type), own), across);
    total = where(on_bools("tl.max", is_nan), value(number(own.type, NAN)), best);
  } else {
    total = out_.folded(fold, own, across);
  }
  if (own.type == DType::Int32) {
    total = where(compared("==", total, identity(sum.reduction, own.type)),
                  identity(sum.reduction, DType::Int64), total);
  }
  return out_.named(out_.converted(total, sum.value->type), "folded");
}

/// Each lane takes its terms one by one, so the bits are the same in every kernel. A search for the
/// winner of a maximum relies on that.
Value Emitter::reduction(const Expr& e) {
  Values needed;
  for (const Expr& part : nodes_of(e)) {
    const auto known = values_.find(part);
    const bool is_outer = std::ranges::includes(e->variables, part->variables);
    if (is_outer && known != values_.end() && out_.is_visible(known->second))
      needed.push_back(known->second);
  }
  needed.push_back(mask_of({e}));
  std::erase_if(needed, [](const Value& each) { return !each; });
  const bool reads_state = std::ranges::any_of(tensors_read({e}), [&](TensorId tensor) {
    return is_register(tensor) || is_mutable(tensor);
  });
  if (reads_state) needed.push_back(out_.pinned(value(0), pinned_suite_));
  const int suite = out_.suite_for(needed);

  const Axis axis{{{e[0], e[1], e[2]}}};
  const Accumulation sum{{}, e->reduction, e[4], e[3]};
  const bool is_long = e->reduction <= Reduction::Product && e->type == DType::Float32;
  Value partial;
  in_ragged_loop(
      axis,
      [&] {
        const Value mask = axes_.back().mask;
        partial = e->reduction >= Reduction::ArgMax ? best_position(e, mask, suite)
                                                    : accumulate(sum, mask, {}, suite, is_long);
      },
      suite);
  const Value outcome = out_.after_loop(partial, suite);
  return e->reduction >= Reduction::ArgMax ? outcome : total_of(sum, outcome, {});
}

Value Emitter::best_position(const Expr& e, const Value& mask, int suite) {
  const Value term = out_.converted(out_.typed(value(e[4])), e[4]->type);
  const Value counts = all_of({mask, condition(e[3])});
  const Value none =
      out_.converted(value(e[1] - 1), bounds_.is_small(e) ? DType::Int32 : DType::Int64);
  const Shape shape = term.shape | counts.shape | none.shape;
  const Value best = carried("best", identity(Reduction::Sum, term.type), shape, suite);
  const Value winner = carried("winner", none, shape, suite);
  const Expr so_far = variable("best", term.type);
  bind(so_far, best);
  const Value is_first = compared("==", winner, none);
  const Value is_better =
      out_.binary("|", is_first, value(displaces(e->reduction, e[4], so_far)), DType::Bool);
  const Value wins = out_.named(all_of({counts, is_better}), "wins");
  const Value position = out_.converted(value(e[0]), winner.type);
  out_.statement(out_.current_suite(), "{} = {}", {best, where(wins, term, best)});
  out_.statement(out_.current_suite(), "{} = {}", {winner, where(wins, position, winner)});
  return winner;
}

}  // namespace opwright::gpu
