#include "gpu/plan/measure.h"

#include <algorithm>
#include <utility>

#include "analysis/access.h"
#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright::gpu {
namespace {

/// The integers that a size loads; or the whole size, if it is more than arithmetic on those.
Exprs data_in(const Expr& size) {
  const Exprs loads = loads_in({size});
  const auto is_plain = [](const Expr& load) {
    return load->type == DType::Int64 && load->args.empty();
  };
  return std::ranges::all_of(loads, is_plain) ? loads : Exprs{size};
}

bool has_endless_scan(const Program& program) {
  bool found = false;
  for_each_of<Scan>(program.stages, [&](const Scan& scan) { found |= scan.count == kEndless; });
  return found;
}

/// The program that computes `sizes`. It makes the checks up to the first that must wait, so that
/// they keep their order; but a `while` may rely on any other to end.
Program measuring(Program program, const Exprs& sizes, const auto& must_wait) {
  program.results.clear();
  for (const Expr& e : sizes)
    program.results.push_back(program.define("size", DType::Int64, {}, {}, e, {}));
  Program in_order = program;
  in_order.checks.erase(std::ranges::find_if(in_order.checks, must_wait), in_order.checks.end());
  in_order = prune(std::move(in_order));
  if (!has_endless_scan(in_order)) return in_order;
  std::erase_if(program.checks, must_wait);
  return prune(std::move(program));
}

}  // namespace

Measured up_to_next_size(Program program, std::size_t symbols) {
  while (true) {
    std::vector<bool> waits(program.tensors.size());
    const auto any_waits = [&](const std::vector<TensorId>& tensors) {
      return std::ranges::any_of(tensors, [&](TensorId tensor) { return waits[tensor]; });
    };
    Exprs wanted;
    for (const Stage& stage : program.stages) {
      Exprs shape;
      for (const TensorId tensor : tensors_defined(stage))
        shape = joined({shape, program.tensors[tensor].shape});
      const bool must_wait =
          !tensors_read(shape).empty() || any_waits(tensors_read(program, stage));
      for (const TensorId result : results_of(stage)) waits[result] = must_wait;
      for (const Expr& size : shape) {
        for (const Expr& e : data_in(size)) {
          if (!any_waits(tensors_read({e})) && !contains(wanted, e)) wanted.push_back(e);
        }
      }
    }
    if (wanted.empty()) {
      if (program.symbols.size() != symbols)
        throw Error(ErrorKind::Value, "these are not the numbers that the op's plans measured");
      return {std::move(program)};
    }
    if (program.symbols.size() == symbols) {
      const auto must_wait = [&](const Check& check) {
        return any_waits(tensors_read(expressions_of(check)));
      };
      return {measuring(std::move(program), wanted, must_wait), true};
    }
    Substitution measured;
    for (const Expr& e : wanted)
      measured.add(e, program.symbols.emplace_back(Symbol{variable("measured"), false}).variable);
    program.has_modest_arithmetic = false;
    program = prune(map_expressions(std::move(program), std::ref(measured)));
  }
}

}  // namespace opwright::gpu
