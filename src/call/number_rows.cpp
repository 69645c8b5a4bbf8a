#include "call/number_rows.h"

#include <algorithm>

#include "arrays/views.h"
#include "runtime/abi.h"
#include "support/error.h"
#include "support/interruption.h"

namespace opwright {
namespace {

std::span<std::int64_t> elements_of(const Array& array) {
  return {static_cast<std::int64_t*>(array.data),
          dense_bytes(DType::Int64, array.shape) / sizeof(std::int64_t)};
}

}  // namespace

Array number_rows(std::span<const Array> arrays) {
  const std::vector lists = mapped(arrays, [](const Array& array) { return elements_of(array); });
  std::int64_t count = 0;
  for (const std::span<std::int64_t> list : lists) count += std::ssize(list);
  const Array joined = new_array(DType::Int64, {count});
  const std::span<std::int64_t> all = elements_of(joined);
  auto next = all.begin();
  for (const std::span<std::int64_t> list : lists) next = std::ranges::copy(list, next).out;

  Array rows = new_array(DType::Int64, {count});
  const std::span<std::int64_t> order = elements_of(rows);
  if (runtime::ow_order(order.data(), all.data(), static_cast<std::int64_t>(DType::Int64), 1, count,
                        count, 0) != runtime::kSucceeded) {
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

}  // namespace opwright
