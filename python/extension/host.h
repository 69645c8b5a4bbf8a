#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "gil.h"
#include "hosts/bound_op.h"
#include "signals.h"

/// What the packages for the frameworks need of the core.
namespace opwright::python {

namespace nb = nanobind;

/// Ctrl-C ends the work. It starts again if Python's handler raises nothing, as a system call does.
template <typename Work>
auto without_gil(const Work& work) {
  while (true) {
    const Interruptible interruptible(watch_for_interrupt());
    try {
      const ReleasedGil released;
      return work();
    } catch (const Interrupted&) {
      continue;
    }
  }
}

using Sizes = std::vector<std::optional<std::int64_t>>;
/// A dtype's name, a shape, and a scalar's value or None.
using GivenTypes = std::vector<std::tuple<std::string, Sizes, std::optional<nb::object>>>;

std::vector<TensorType> types_of(const BoundOp& op, const GivenTypes& given);

/// Matches a Python call to an op's parameters. Gives the `BoundOp` and a list of its operands,
/// which are the caller's own objects.
nb::tuple bind_operands(const Operator& op, const nb::tuple& positional, const nb::dict& keywords);

void define_bound_ops(nb::module_& module);
void define_decompositions(nb::module_& module);
void define_jax(nb::module_& module);
void define_torch(nb::module_& module);
void define_tensorflow(nb::module_& module);

}  // namespace opwright::python
