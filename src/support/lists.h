#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <vector>

/// What C++20's ranges lack, for the short lists that the compiler is made of.
namespace opwright {

/// Whether `value` is an item, or the `key` of one.
template <typename Key = std::identity>
bool contains(const auto& list, const auto& value, Key key = {}) {
  return std::ranges::find(list, value, key) != std::ranges::end(list);
}

/// Where the first such item stands, or the size of the list.
template <typename Key = std::identity>
std::ptrdiff_t index_of(const auto& list, const auto& value, Key key = {}) {
  return std::ranges::find(list, value, key) - std::ranges::begin(list);
}

template <typename T, typename More = std::initializer_list<T>>
void append(std::vector<T>& list, const More& more) {
  list.insert(list.end(), std::ranges::begin(more), std::ranges::end(more));
}

/// `function` of each item, called in their order.
template <std::ranges::sized_range List, typename Function>
auto mapped(const List& list, Function&& function) {
  std::vector<std::decay_t<std::invoke_result_t<Function, decltype(*list.begin())>>> results;
  results.reserve(std::ranges::size(list));
  for (const auto& item : list) results.push_back(std::invoke(function, item));
  return results;
}

/// The items that pass `test`.
template <typename T>
std::vector<T> filtered(std::vector<T> list, const auto& test) {
  std::erase_if(list, std::not_fn(std::cref(test)));
  return list;
}

template <typename T>
std::vector<T> without(std::vector<T> list, const std::vector<T>& removed) {
  return filtered(std::move(list), [&](const T& item) { return !contains(removed, item); });
}

/// 0, 1, ..., `count - 1`.
template <typename T>
std::vector<T> iota(std::size_t count) {
  std::vector<T> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace opwright
