#include "elaborate/sorting.h"

#include <cmath>

namespace opwright::elaboration {
namespace {

Expr exceeds(const Expr& a, const Expr& b) {
  if (a->type == DType::Bool) return a & ~b;
  return is_float(a->type) ? ~le(a, b) & ~is_nan(b) : lt(b, a);
}

void exchange_if(const Expr& condition, Expr& a, Expr& b) {
  const Expr first = select(condition, b, a);
  b = select(condition, a, b);
  a = first;
}

/// What sorts after every key, or ties with it.
Expr last_key(DType type, bool descending) {
  if (descending) return identity_of(Reduction::Max, type);
  return is_float(type) ? number(type, NAN) : identity_of(Reduction::Min, type);
}

}  // namespace

void sort_by_network(std::vector<SortEntry>& entries, bool descending) {
  for (std::size_t round = 0; round < entries.size(); ++round) {
    for (std::size_t i = round % 2; i + 1 < entries.size(); i += 2) {
      SortEntry& a = entries[i];
      SortEntry& b = entries[i + 1];
      const Expr misordered = descending ? exceeds(b.key, a.key) : exceeds(a.key, b.key);
      const Expr swap = b.present & (~a.present | misordered);
      exchange_if(swap, a.key, b.key);
      for (std::size_t k = 0; k < a.payload.size(); ++k)
        exchange_if(swap, a.payload[k], b.payload[k]);
      const Expr either = a.present | b.present;
      b.present = a.present & b.present;
      a.present = either;
    }
  }
}

View sort_by_stage(Builder& builder, const Field& keys, const Number& values, std::size_t along,
                   bool descending) {
  // The stage sorts along its last axis.
  const std::size_t last = keys.shape.size() - 1;
  Exprs swapped = axes(keys.shape.size());
  std::swap(swapped[along], swapped[last]);
  Field rows{keys.shape, as_key(keys.element)};
  std::swap(rows.shape[along], rows.shape[last]);
  Expr& key = rows.element.expr;
  key = at_index(key->type == DType::Bool ? cast(DType::Int64, key) : key, swapped);
  if (!builder.sizes.knows(rows.shape[last])) {
    key = select(lt(axis(last), rows.shape[last]), key, last_key(key->type, descending));
  }

  const TensorId stored = materialise(builder, rows, key->type, "keys");
  Exprs shape = builder.program.tensors[stored].shape;
  const Expr full_length = std::exchange(shape.back(), 0);
  const TensorId ranked = builder.program.declare("order", DType::Int64, shape);
  builder.add(Sort{.result = ranked, .keys = stored, .descending = descending});

  Exprs at = axes(keys.shape.size());
  at[along] = load_in_iteration(builder, ranked, swapped);
  Number element = values;
  element.expr = at_index(values.expr, at);
  View result = new_array(builder, {keys.shape, element});
  result.buffer->ranking = {ranked, along, full_length};
  // If the result was computed at once, all of it was read.
  if (result.buffer->field.element.expr != element.expr)
    builder.program.tensors[ranked].shape.back() = full_length;
  return result;
}

}  // namespace opwright::elaboration
