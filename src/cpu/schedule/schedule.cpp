#include "cpu/schedule/schedule.h"

#include <algorithm>
#include <iterator>

namespace opwright {

namespace {

std::vector<const VectorNest*> nests_of(const Step& step) {
  if (const auto* sweep = std::get_if<Sweep>(&step)) return {&sweep->body};
  const auto* product = std::get_if<TiledProduct>(&step);
  if (product == nullptr) return {};
  std::vector nests = {&product->left.pack, &product->right.pack, &product->unpack};
  if (product->scale) nests.push_back(&*product->scale);
  if (product->exact) nests.push_back(&*product->exact);
  return nests;
}

template <typename Listing>
std::vector<TensorId> over_steps(const Chunked& chunked, const Listing& tensors_of) {
  std::vector<TensorId> all;
  for (const Step& step : chunked.steps)
    std::ranges::copy(tensors_of(step), std::back_inserter(all));
  std::erase_if(all, [&](TensorId tensor) {
    return chunked.made.contains(tensor) && chunked.made.at(tensor).is_transient;
  });
  return all;
}

}  // namespace

std::vector<TensorId> tensors_written(const Step& step) {
  if (const auto* chunked = std::get_if<Chunked>(&step))
    return over_steps(*chunked, tensors_written);
  if (const auto* fill = std::get_if<Fill>(&step)) return {fill->tensor};
  if (const auto* sort = std::get_if<Sort>(&step)) return {sort->result};
  if (const auto* sweep = std::get_if<Sweep>(&step)) return sweep->body.nest.targets();
  if (const auto* product = std::get_if<TiledProduct>(&step)) return product->unpack.nest.targets();
  return {};
}

std::vector<TensorId> tensors_read(const Program& program, const Step& step) {
  if (const auto* chunked = std::get_if<Chunked>(&step)) {
    return over_steps(*chunked, [&](const Step& inner) { return tensors_read(program, inner); });
  }
  Exprs roots;
  const auto add = [&](const Exprs& more) { roots.insert(roots.end(), more.begin(), more.end()); };
  for (const VectorNest* nest : nests_of(step)) add(expressions_of(nest->nest));
  if (const auto* verify = std::get_if<Verify>(&step))
    add(expressions_of(program.checks[verify->check]));
  if (const auto* sort = std::get_if<Sort>(&step)) add({program.load(sort->keys, {})});
  for (const TensorId tensor : tensors_written(step)) add(program.tensors[tensor].shape);
  for (const TensorId tensor : tensors_read(roots)) add(program.tensors[tensor].shape);
  std::vector<TensorId> tensors = tensors_read(roots);
  if (const auto* product = std::get_if<TiledProduct>(&step)) std::erase(tensors, product->sums);
  return tensors;
}

std::map<TensorId, Lifetime> temporaries_of(const Schedule& schedule) {
  std::map<TensorId, Lifetime> lifetimes;
  for (std::size_t i = 0; i < schedule.steps.size(); ++i) {
    for (const TensorId tensor : tensors_written(schedule.steps[i])) {
      const TensorId home = schedule.homes[tensor];
      if (!schedule.program.is_result(home))
        lifetimes.try_emplace(home, Lifetime{i, i}).first->second.last = i;
    }
    for (const TensorId tensor : tensors_read(schedule.program, schedule.steps[i])) {
      if (const auto found = lifetimes.find(schedule.homes[tensor]); found != lifetimes.end())
        found->second.last = i;
    }
  }
  return lifetimes;
}

}  // namespace opwright
