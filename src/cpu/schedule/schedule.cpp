#include "cpu/schedule/schedule.h"

namespace opwright {

namespace {

template <typename Listing>
std::vector<TensorId> over_steps(const Step& step, const Listing& tensors_of) {
  std::vector<TensorId> all;
  for (const Step& inner : steps_within(step)) append(all, tensors_of(inner));
  const auto* chunked = std::get_if<Chunked>(&step);
  const auto* recurrence = std::get_if<Recurrence>(&step);
  std::erase_if(all, [&](TensorId tensor) {
    if (recurrence != nullptr) return recurrence->own.contains(tensor);
    return chunked != nullptr && chunked->produced.contains(tensor) &&
           chunked->produced.at(tensor).is_transient;
  });
  return all;
}

}  // namespace

std::vector<int> Chunked::Produced::own_axes() const {
  std::vector<int> own = axes;
  std::erase(own, kSummed);
  return own;
}

std::vector<const VectorNest*> nests_of(const Step& step) {
  if (const auto* parallel = std::get_if<ParallelNest>(&step)) return {&parallel->body};
  const auto* product = std::get_if<TiledProduct>(&step);
  if (product == nullptr) return {};
  std::vector nests = {&product->left.pack, &product->right.pack, &product->epilogue};
  if (product->scale) nests.push_back(&*product->scale);
  if (product->fallback) nests.push_back(&*product->fallback);
  return nests;
}

const std::vector<Step>& steps_within(const Step& step) {
  static const std::vector<Step> kNone;
  return *match(
      step, [](const OneOf<Chunked, Sequential, Recurrence> auto& group) { return &group.steps; },
      [](const OneOf<Fill, Sort, Extern, ParallelNest, TiledProduct, RunCheck> auto&) {
        return &kNone;
      });
}

std::vector<TensorId> tensors_written(const Step& step) {
  return match(
      step, [](const Fill& fill) { return std::vector{fill.tensor}; },
      [](const Sort& sort) { return std::vector{sort.result}; },
      [](const Extern& call) { return call.results; },
      [](const ParallelNest& parallel) { return parallel.body.nest.targets(); },
      [](const TiledProduct& product) { return product.epilogue.nest.targets(); },
      [](const RunCheck&) { return std::vector<TensorId>(); },
      [](const Recurrence& recurrence) { return recurrence.results; },
      [&](const OneOf<Chunked, Sequential> auto&) { return over_steps(step, tensors_written); });
}

std::vector<TensorId> tensors_read(const Program& program, const Step& step) {
  const auto read_within = [&] {
    return over_steps(step, [&](const Step& inner) { return tensors_read(program, inner); });
  };
  if (std::holds_alternative<Chunked>(step) || std::holds_alternative<Recurrence>(step))
    return read_within();
  Exprs roots;
  const auto add = [&](const Exprs& more) { append(roots, more); };
  const auto add_nests = [&] {
    for (const VectorNest* nest : nests_of(step)) add(expressions_of(nest->nest));
  };
  match(
      step, [](const Fill&) {}, [&](const Sort& sort) { add({program.load(sort.keys, {})}); },
      [&](const Extern& call) {
        for (const TensorId operand : call.operands) add({program.load(operand, {})});
      },
      [&](const ParallelNest&) { add_nests(); }, [&](const TiledProduct&) { add_nests(); },
      [&](const RunCheck& check) { add(expressions_of(program.checks[check.check])); },
      [&](const Sequential& scan) {
        add({scan.loop.end});
        if (scan.limit >= 0) add({program.load(scan.limit, {})});
        for (const TensorId tensor : read_within()) add({program.load(tensor, {})});
      },
      [](const OneOf<Chunked, Recurrence> auto&) {});
  for (const TensorId tensor : tensors_written(step)) add(program.tensors[tensor].shape);
  for (const TensorId tensor : tensors_read(roots)) add(program.tensors[tensor].shape);
  std::vector<TensorId> tensors = tensors_read(roots);
  if (const auto* product = std::get_if<TiledProduct>(&step)) std::erase(tensors, product->sums);
  return tensors;
}

std::map<TensorId, Lifetime> temporaries_of(const Program& program, const Storage& storage,
                                            const std::vector<Step>& steps) {
  std::map<TensorId, Lifetime> lifetimes;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const TensorId tensor : tensors_written(steps[i])) {
      const TensorId home = storage.home_of(tensor);
      if (!program.is_result(home))
        lifetimes.try_emplace(home, Lifetime{i, i}).first->second.last = i;
    }
    for (const TensorId tensor : tensors_read(program, steps[i])) {
      if (const auto found = lifetimes.find(storage.home_of(tensor)); found != lifetimes.end())
        found->second.last = i;
    }
  }
  return lifetimes;
}

}  // namespace opwright
