#include "sharding.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "host.h"
#include "hosts/sharding.h"

namespace opwright::python {
namespace {

/// The members of each `MeshAxis`.
using GivenMesh = std::vector<std::pair<std::int64_t, std::vector<std::optional<int>>>>;

std::vector<Split> splits(const BoundOp& op, const GivenTypes& given) {
  const std::vector<TensorType> types = types_of(op, given);
  return without_gil([&] { return splits_of(op, types); });
}

std::vector<std::optional<Split>> plan_splits_of(const BoundOp& op, const GivenTypes& given,
                                                 const GivenMesh& axes, bool may_be_uneven) {
  const std::vector<TensorType> types = types_of(op, given);
  std::vector<MeshAxis> mesh;
  for (const auto& [devices, split_axes] : axes) mesh.push_back({devices, split_axes});
  const Dealing dealing = may_be_uneven ? Dealing::Chunks : Dealing::Even;
  return without_gil([&] { return plan_sharding(op, types, mesh, dealing); });
}

std::optional<int> split_axis(const Placement& placement) {
  return placement.kind == Placement::Kind::Split ? std::optional(placement.axis) : std::nullopt;
}

}  // namespace

void define_sharding(nb::module_& module) {
  nb::class_<Placement>(module, "Placement")
      .def_prop_ro("axis", split_axis)
      .def_prop_ro("is_partial",
                   [](const Placement& own) { return own.kind == Placement::Kind::Partial; })
      .def_ro("scale", &Placement::scale);
  nb::class_<Split>(module, "Split")
      .def_ro("samples", &Split::samples)
      .def_ro("operands", &Split::operands)
      .def_ro("results", &Split::results)
      .def_ro("checks_shards", &Split::checks_shards);
  module.def("splits_of", splits);
  module.def("plan_sharding", plan_splits_of, nb::arg("op"), nb::arg("operands"), nb::arg("mesh"),
             nb::arg("may_be_uneven"));
}

}  // namespace opwright::python
