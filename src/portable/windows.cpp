#include "portable/windows.h"

#include <algorithm>

#include "ir/traverse.h"

namespace opwright::portable {
namespace {

/// Those that use several variables, and no data.
Exprs compound_indices(const Nest& nest, const Update& update) {
  Exprs indices = update.index;
  for (const Expr& load :
       nodes_of(update.value, [](const Expr& e) { return e->op != Op::Reduce; })) {
    if (load->op == Op::Load) indices = joined({indices, without(load->args, indices)});
  }
  std::erase_if(indices, [&](const Expr& index) {
    return index->reads_memory || index->has_reduce || nest.variables_in({index}).size() < 2;
  });
  return indices;
}

bool is_linear(const Nest& nest, const Expr& e) {
  return e->type == DType::Int64 &&
         std::ranges::all_of(nest.variables_in({e}), [&](const Expr& variable) {
           const std::optional<Affine> line = as_affine(e, variable);
           return line && as_integer(line->slope);
         });
}

void add_if_window(const Nest& nest, const Expr& e, Exprs& windows) {
  if (nest.variables_in({e}).size() > 1 && is_linear(nest, e) && !nest.stride_of(e) &&
      !contains(windows, e))
    windows.push_back(e);
}

}  // namespace

Exprs windows_in(const Nest& nest, const Update& update) {
  Exprs windows;
  for (const Expr& index : compound_indices(nest, update)) add_if_window(nest, index, windows);
  return windows;
}

Exprs windows_within(const Nest& nest, const Update& update) {
  Exprs windows = windows_in(nest, update);
  const auto is_curved = [&](const Expr& e) { return !is_linear(nest, e); };
  for (const Expr& curved : nodes_of(compound_indices(nest, update), is_curved)) {
    for (const Expr& operand : curved->args) {
      // One for each set of variables: a reflection has the same sum with several offsets.
      const auto is_alike = [&](const Expr& window) {
        return nest.variables_in({window}) == nest.variables_in({operand});
      };
      if (std::ranges::none_of(windows, is_alike)) add_if_window(nest, operand, windows);
    }
  }
  return windows;
}

}  // namespace opwright::portable
