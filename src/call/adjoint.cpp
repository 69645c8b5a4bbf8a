#include <fmt/core.h>

#include <algorithm>

#include "autodiff/reverse.h"
#include "call/sources.h"
#include "call/variant.h"
#include "compile/pipeline.h"

namespace opwright {
namespace {

std::vector<TensorId> tensors_of(const Binding& binding) {
  if (const auto* tensor = std::get_if<TensorId>(&binding)) return {*tensor};
  if (const auto* list = std::get_if<std::vector<TensorId>>(&binding)) return *list;
  return {};
}

/// Pairs the float results with the cotangents, and checks that their shapes agree.
std::vector<std::optional<TensorId>> match_cotangents(Program& program,
                                                      const std::vector<TensorId>& cotangents,
                                                      const Span& span) {
  const auto needed = std::ranges::count_if(
      program.results, [&](TensorId result) { return is_float(program.tensors[result].dtype); });
  if (needed != std::ssize(cotangents)) {
    throw Error(ErrorKind::Type,
                fmt::format("the op has {} float results, and its adjoint was given {} cotangents",
                            needed, cotangents.size()),
                span);
  }
  std::vector<std::optional<TensorId>> seeds;
  auto next = cotangents.begin();
  for (const TensorId id : program.results) {
    const Tensor& result = program.tensors[id];
    seeds.emplace_back();
    if (!is_float(result.dtype)) continue;
    seeds.back() = *next;
    const Tensor& cotangent = program.tensors[*next++];
    if (!is_float(cotangent.dtype) || cotangent.shape.size() != result.shape.size()) {
      throw Error(is_float(cotangent.dtype) ? ErrorKind::Value : ErrorKind::Type,
                  fmt::format("`{}` must be a float tensor of rank {}", cotangent.name,
                              result.shape.size()),
                  span);
    }
    for (std::size_t axis = 0; axis < result.shape.size(); ++axis) {
      program.checks.push_back(
          {.failure = ne(cotangent.shape[axis], result.shape[axis]),
           .message = fmt::format("axis {} of `{}` must have size {{}}, and has {{}}", axis,
                                  cotangent.name),
           .details = {result.shape[axis], cotangent.shape[axis]},
           .span = span});
    }
  }
  return seeds;
}

}  // namespace

Operator Operator::adjoint(const std::optional<std::vector<int>>& parameters) const {
  Signature derived = signature();
  derived.name += "_adjoint";
  derived.docstring = fmt::format("The gradients of `{}`, given a cotangent for each float result.",
                                  signature().name);
  std::string name = "cotangents";
  for (int order = 2; std::ranges::count(derived.parameters, name, &Parameter::name) != 0;
       ++order) {
    name = fmt::format("cotangents{}", order);
  }
  const auto position =
      std::ranges::find(derived.parameters, ParameterKind::Attribute, &Parameter::kind) -
      derived.parameters.begin();
  derived.parameters.insert(derived.parameters.begin() + position,
                            {name, ParameterKind::TensorList});

  const Tracer trace = [base = state_, parameters, position](Header header, Specialisation& sizes) {
    const std::vector<TensorId> cotangents = tensors_of(header.bindings[position]);
    header.bindings.erase(header.bindings.begin() + position);
    std::vector<int> owners;
    for (int p = 0; p < std::ssize(header.bindings); ++p)
      owners.insert(owners.end(), tensors_of(header.bindings[p]).size(), p);

    Program program = base->tracer()(std::move(header), sizes).program;
    const auto seeds = match_cotangents(program, cotangents, base->signature().span);
    const std::vector<TensorId> sources =
        choose_sources(base->signature(), program, owners, parameters);
    return Elaboration{
        prune(differentiate_reverse(prepare(std::move(program), sizes), sources, seeds)), true};
  };
  Lineage origin = lineage();
  origin.adjoints.push_back(parameters);
  return Operator(std::make_shared<State>(std::move(derived), trace, std::move(origin)));
}

}  // namespace opwright
