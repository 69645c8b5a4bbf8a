#include "schedules.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "analysis/estimate.h"
#include "compile/pipeline.h"
#include "cpu/llvm/targets.h"
#include "cpu/schedule/choose.h"

namespace opwright::python {
namespace {

namespace nb = nanobind;

template <typename Items, typename Convert>
nb::list list_of(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

nb::list names_of(const Exprs& variables) {
  return list_of(variables, [](const Expr& variable) { return variable->name; });
}

nb::dict fields_of(const VectorNest* plan) {
  nb::dict fields;
  fields["extents"] = list_of(plan->nest.loops, constant_extent);
  fields["lanes"] = plan->lanes;
  fields["jam"] = plan->jammed ? plan->jam : 1;
  fields["transposes_reads"] = plan->transposes_reads;
  return fields;
}

nb::list steps_of(const Program& program, const std::vector<Step>& steps) {
  const auto name_of = [&](TensorId tensor) { return program.tensors[tensor].name; };
  return list_of(steps, [&](const Step& step) {
    nb::dict fields;
    fields["writes"] = list_of(tensors_written(step), name_of);
    fields["nests"] = list_of(nests_of(step), fields_of);
    fields["kind"] = match(
        step, [](const Fill&) { return "fill"; }, [](const Sort&) { return "sort"; },
        [](const Extern&) { return "extern"; }, [](const RunCheck&) { return "check"; },
        [&](const Sequential& scan) {
          fields["steps"] = steps_of(program, scan.steps);
          fields["variable"] = scan.loop.variable->name;
          return "sequential";
        },
        [&](const Recurrence& recurrence) {
          fields["steps"] = steps_of(program, recurrence.steps);
          fields["rows"] = recurrence.rows.size();
          return "recurrence";
        },
        [&](const ParallelNest& nest) {
          fields["is_parallel"] =
              !nest.parallel_loops.empty() || !nest.reduction_loops.empty() || nest.band_axis;
          fields["band_axis"] = nest.band_axis;
          return "nest";
        },
        [&](const TiledProduct& product) {
          fields["batch"] = names_of(variables_of(product.batch));
          return "product";
        },
        [&](const Chunked& chunked) {
          fields["is_parallel"] = true;
          fields["steps"] = steps_of(program, chunked.steps);
          return "chunked";
        });
    return fields;
  });
}

}  // namespace

nb::list steps_of(const Program& prepared) {
  const Program program = optimise(prepared);
  const Schedule schedule = choose_schedule(program, host_target());
  return steps_of(with_storage(program, schedule.storage), schedule.steps);
}

}  // namespace opwright::python
