#include "call/sparse_gradients.h"

#include <algorithm>

#include "autodiff/row_sparse.h"
#include "runtime/abi.h"
#include "runtime/memory.h"

namespace opwright {
namespace {

std::span<std::int64_t> elements_of(const Array& array) {
  return {static_cast<std::int64_t*>(array.data),
          dense_bytes(DType::Int64, array.shape) / sizeof(std::int64_t)};
}

Array integers(std::int64_t count) {
  return dense_array(runtime::allocate_shared(dense_bytes(DType::Int64, {&count, 1})), DType::Int64,
                     {count});
}

/// Gives the distinct rows of `lists` in ascending order, and puts each row's position among them
/// in its place.
Array number_rows(const std::vector<std::span<std::int64_t>>& lists) {
  std::int64_t count = 0;
  for (const std::span<std::int64_t> list : lists) count += std::ssize(list);
  const Array joined = integers(count);
  const std::span<std::int64_t> all = elements_of(joined);
  auto next = all.begin();
  for (const std::span<std::int64_t> list : lists) next = std::ranges::copy(list, next).out;

  Array rows = integers(count);
  const std::span<std::int64_t> order = elements_of(rows);
  if (runtime::ow_order(order.data(), all.data(), static_cast<std::int64_t>(DType::Int64), 1, count,
                        count, 0) == 0) {
    throw_if_interrupted();
    throw Error(ErrorKind::Memory, "there is not enough memory to sort a gradient's rows");
  }
  // The rows overwrite the part of the order that has been read.
  std::int64_t distinct = 0;
  for (const std::int64_t position : order) {
    const std::int64_t row = all[position];
    if (row < 0) continue;
    if (distinct == 0 || order[distinct - 1] != row) order[distinct++] = row;
    all[position] = distinct - 1;
  }
  next = all.begin();
  for (const std::span<std::int64_t> list : lists)
    next = std::ranges::copy_n(next, std::ssize(list), list.begin()).in;
  rows.shape = {distinct};
  return rows;
}

}  // namespace

SparseResults run_row_sparse(Variant& variant, const Words& key, const Context& context,
                             const std::function<Program()>& derive,
                             std::span<const std::size_t> sparse, std::vector<Scalar> symbols,
                             std::vector<const Array*> inputs) {
  std::optional<RowSparsePass> pass;
  const auto executable = [&](std::int64_t step,
                              Program RowSparsePass::* part) -> const Executable& {
    Words words = key_for(Purpose::Rows);
    words.insert(words.end(), {step, std::ssize(sparse)});
    words.insert(words.end(), sparse.begin(), sparse.end());
    words.insert(words.end(), key.begin(), key.end());
    return variant.executable(std::move(words), context.engine, [&] {
      if (!pass) pass = make_row_sparse(derive(), sparse);
      return (*pass).*part;
    });
  };

  for (const Array& bound :
       executable(0, &RowSparsePass::measure).run(context, symbols, inputs).arrays) {
    symbols.push_back(read_element(bound.data, DType::Int64));
  }
  const std::vector<Array> lists =
      executable(1, &RowSparsePass::list).run(context, symbols, inputs).arrays;

  SparseResults results;
  for (auto next = lists.begin(); next != lists.end();) {
    std::vector<std::span<std::int64_t>> own(elements_of(*next++)[0]);
    for (std::span<std::int64_t>& list : own) {
      inputs.push_back(&*next);
      list = elements_of(*next++);
    }
    symbols.push_back({.integer = results.rows.emplace_back(number_rows(own)).shape[0]});
  }
  results.gradients = executable(2, &RowSparsePass::compute).run(context, symbols, inputs);
  return results;
}

}  // namespace opwright
