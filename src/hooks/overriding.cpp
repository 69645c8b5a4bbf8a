#include "hooks/overriding.h"

#include <fmt/core.h>

#include <functional>
#include <set>
#include <utility>

#include "arrays/views.h"
#include "elaborate/call_sites.h"

namespace opwright {
namespace {

Arguments arguments_of(const OverriddenOp& form, const std::function<Array(int)>& array_of) {
  Arguments arguments;
  for (const Binding& binding : form.bindings) {
    const ParameterKind kind = form.signature.parameters[arguments.size()].kind;
    if (const auto* attribute = std::get_if<Attribute>(&binding)) {
      arguments.emplace_back(*attribute);
    } else if (const auto* list = std::get_if<std::vector<TensorId>>(&binding)) {
      arguments.emplace_back(mapped(*list, array_of));
    } else if (Array array = array_of(std::get<TensorId>(binding));
               array.shape.empty() &&
               (kind == ParameterKind::Int || kind == ParameterKind::Float)) {
      const Scalar value = read_element(array.data, array.dtype);
      arguments.emplace_back(is_float(array.dtype) ? Attribute{value.real}
                                                   : Attribute{value.integer});
    } else {
      arguments.emplace_back(std::move(array));
    }
  }
  return arguments;
}

std::optional<std::vector<Array>> offer(const Hooks& hooks, const Fingerprint& op,
                                        const Arguments& arguments) {
  Hooks others = hooks;
  for (const auto& hook : hooks.all()) {
    const auto* taker = std::get_if<OverrideHook>(hook.get());
    if (taker == nullptr || taker->op != op) continue;
    others = others.without(*hook);
    if (auto results = taker->compute(arguments, others)) return results;
  }
  return std::nullopt;
}

void accept(const Extern& call, std::size_t index, const Array& given, const Array& place) {
  const auto refuse = [&](ErrorKind kind, std::string_view wanted, std::string_view got) {
    throw Error(
        kind,
        fmt::format("result {} of the function that overrides `{}` must have {}, and has {}", index,
                    call.callee->name, wanted, got),
        call.span);
  };
  if (given.shape != place.shape)
    refuse(ErrorKind::Value, "shape " + format_shape(place.shape), format_shape(given.shape));
  if (is_float(given.dtype) != is_float(place.dtype) ||
      is_integer(given.dtype) != is_integer(place.dtype)) {
    refuse(ErrorKind::Type,
           is_float(place.dtype)     ? "a float dtype"
           : is_integer(place.dtype) ? "an integer dtype"
                                     : "dtype bool",
           name_of(given.dtype));
  }
  copy_elements(given, place);
}

/// Fills the frame's results, unless all the overrides decline one iteration.
bool run_overrides(const Extern& call, const std::vector<Array>& operands, const Frame& frame) {
  const auto& op = dynamic_cast<const OverriddenOp&>(*call.callee);
  const Array& reached = operands.back();
  for (std::int64_t i = 0; i < dense_bytes(DType::Bool, reached.shape); ++i) {
    const auto slice = [&](const Array& array) { return subarray(array, reached.shape.size(), i); };
    if (read_element(slice(reached).data, DType::Bool).integer == 0) {
      for (const TensorId result : call.results) fill_with_zeros(slice(frame.arrays.at(result)));
      continue;
    }
    const auto given =
        offer(frame.hooks, op.identity,
              arguments_of(op, [&](int position) { return slice(operands[position]); }));
    if (!given) return false;
    if (given->size() != call.results.size()) {
      throw Error(ErrorKind::Value,
                  fmt::format("`{}` has {} results, and the function that overrides it gave {}",
                              op.name, call.results.size(), given->size()),
                  call.span);
    }
    for (std::size_t k = 0; k < given->size(); ++k)
      accept(call, k, (*given)[k], slice(frame.arrays.at(call.results[k])));
  }
  return true;
}

/// Computes those results of a call that anything reads. `live` has the stages that run anyway.
Program fallback_of(Program program, const Extern& call, const Program& live) {
  std::vector<TensorId> wanted = call.results;
  std::erase_if(wanted, [&](TensorId result) { return count_readers(program, result) == 0; });
  program.erase_stage_of(call.results[0]);
  for (Compute& copy : fallback_copies(program, call)) program.stages.emplace_back(std::move(copy));
  // A scan that runs anyway keeps the carries that only the fallbacks need, and so runs once.
  std::set<TensorId> inside;
  const auto is_live = [&](TensorId tensor) { return live.stage_of(tensor) != nullptr; };
  for (const Stage& stage : program.stages) {
    const std::vector<TensorId> results = results_of(stage);
    if (std::ranges::none_of(results, is_live)) inside.insert(results.begin(), results.end());
  }
  return outline_stages(std::move(program), wanted, inside);
}

/// `program` has no routines yet, and `linked` is to get this one.
Extern link(const Program& program, const Extern& call, const Program& live, Program& linked,
            const Compile& compile) {
  const Subprogram fallback(fallback_of(program, call, live), compile);
  std::set<TensorId> read(fallback.program().inputs.begin(), fallback.program().inputs.end());
  std::map<TensorId, Subprogram> views;
  for (const TensorId operand : call.operands) {
    std::vector<TensorId> sources = {operand};
    if (StridedView::of(program, operand)) {
      const auto view =
          views.try_emplace(operand, outline_stages(program, {operand}), compile).first;
      sources = view->second.program().inputs;
    }
    read.insert(sources.begin(), sources.end());
  }
  const auto body = [call, fallback, views](const Frame& frame) {
    std::vector<Array> operands;
    for (const TensorId operand : call.operands) {
      const auto view = views.find(operand);
      operands.push_back(view == views.end()
                             ? frame.arrays.at(operand)
                             : view->second.result(frame, [](const Array&) { return true; }));
    }
    if (!run_overrides(call, operands, frame)) fallback.run(frame);
  };
  return call_routine(linked, call.callee->name, {read.begin(), read.end()}, call.results,
                      call.span, body);
}

}  // namespace

Program link_overrides(Program program, const Compile& compile) {
  Program live = program;
  for (Stage& stage : live.stages) {
    if (auto* call = std::get_if<Extern>(&stage)) call->fallbacks.clear();
  }
  live = prune(std::move(live));
  const Program unlinked = program;
  for (std::size_t i = 0; i < unlinked.stages.size(); ++i) {
    const auto* call = std::get_if<Extern>(&unlinked.stages[i]);
    if (call == nullptr || call->fallbacks.empty() || live.stage_of(call->results[0]) == nullptr)
      continue;
    Extern routine = link(unlinked, *call, live, program, compile);
    program.stages[i] = std::move(routine);
  }
  return prune(std::move(program));
}

}  // namespace opwright
