#include "gpu.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "gpu/plan/planner.h"
#include "gpu/schedule/checks.h"
#include "host.h"
#include "hosts/gpu_plan.h"

namespace opwright::python {
namespace {

/// A tensor's dtype, shape and strides.
using Layout = std::tuple<std::string, Sizes, std::vector<std::int64_t>>;

GpuPlan plan_launches(const BoundOp& op, const std::vector<nb::object>& operands,
                      const gpu::Settings& settings, const std::optional<nb::bytes>& stamp,
                      int phase, std::vector<std::int64_t> numbers) {
  GpuRequest request{.settings = settings, .phase = phase, .numbers = std::move(numbers)};
  GivenTypes given;
  for (const nb::object& operand : operands) {
    if (!nb::isinstance<nb::tuple>(operand)) {
      given.emplace_back(nb::isinstance<nb::int_>(operand) ? "int64" : "float64", Sizes(), operand);
      request.strides.emplace_back();
      continue;
    }
    auto [dtype, shape, strides] = nb::cast<Layout>(operand);
    given.emplace_back(std::move(dtype), std::move(shape), std::nullopt);
    request.strides.push_back(std::move(strides));
  }
  request.operands = types_of(op, given);
  if (stamp && stamp->size() == sizeof(Fingerprint))
    std::memcpy(static_cast<void*>(&request.stamp.emplace()), stamp->data(), stamp->size());
  return without_gil([&] { return plan_for_gpu(op, request); });
}

nb::list buffers_of(const GpuPlan& plan) {
  constexpr std::array kRoles = {"operand", "copy", "new", "table", "stash", "errors", "slots"};
  nb::list buffers;
  for (const auto& [role, dtype, shape, detail, contents] : plan.buffers) {
    const nb::object more = contents
                                ? nb::object(nb::bytes(contents->data, dense_bytes(dtype, shape)))
                                : nb::int_(detail);
    buffers.append(
        nb::make_tuple(kRoles.at(static_cast<std::size_t>(role)), name_of(dtype), shape, more));
  }
  return buffers;
}

nb::list launches_of(const GpuPlan& plan) {
  nb::list steps;
  for (const gpu::Plan::Step& step : plan.steps) {
    const auto row = [&](const char* kind, const auto&... fields) {
      steps.append(nb::make_tuple(kind, step.buffers, step.freed, fields...));
    };
    match(
        step.action,
        [&](const gpu::Launch& launch) {
          row("launch", launch.name, launch.programs, launch.scalars, launch.warps, launch.stages,
              launch.description);
        },
        [&](const gpu::HostSort& sort) { row("sort", sort.descending); },
        [&](const gpu::HostProduct& product) { row("matmul", product.views); });
  }
  return steps;
}

}  // namespace

void define_gpu(nb::module_& module) {
  nb::class_<gpu::Settings>(module, "GpuSettings")
      .def(nb::init<bool, bool, bool, bool>(), nb::arg("is_amd") = false,
           nb::arg("allows_tf32") = false, nb::arg("is_deterministic") = false,
           nb::arg("has_minute_grains") = false);
  nb::class_<GpuPlan>(module, "GpuPlan")
      .def_prop_ro("source", [](const GpuPlan& own) { return std::string_view(*own.source); })
      .def_prop_ro("buffers", buffers_of)
      .def_prop_ro("steps", launches_of)
      .def_prop_ro("results", [](const GpuPlan& own) { return own.results; })
      .def_prop_ro("measures", [](const GpuPlan& own) { return own.measures; })
      .def_prop_ro("stamp", [](const GpuPlan& own) {
        return own.stamp ? nb::object(nb::bytes(&*own.stamp, sizeof(Fingerprint))) : nb::none();
      });
  module.def("gpu_plan", plan_launches, nb::arg("op"), nb::arg("operands"), nb::arg("settings"),
             nb::arg("stamp") = nb::none(), nb::arg("phase") = 0,
             nb::arg("numbers") = std::vector<std::int64_t>());
  module.attr("GPU_RECORD_WORDS") = gpu::kRecordWords;
  module.def("raise_gpu_error",
             [](const std::vector<std::int64_t>& record) { throw gpu::error_in(record); });
}

}  // namespace opwright::python
