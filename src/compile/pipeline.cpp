#include "compile/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "analysis/simplify.h"
#include "ir/printer.h"
#include "ir/sites.h"
#include "ir/verifier.h"
#include "support/dump.h"
#include "transform/absorb_copies.h"
#include "transform/bodies.h"
#include "transform/checks.h"
#include "transform/enumerate_choices.h"
#include "transform/factorise.h"
#include "transform/gather_reads.h"
#include "transform/group_products.h"
#include "transform/hoist_factors.h"
#include "transform/hoist_from_scans.h"
#include "transform/inline_stages.h"
#include "transform/invert_writes.h"
#include "transform/isolate_products.h"
#include "transform/lift.h"
#include "transform/make_pointwise.h"
#include "transform/mark_oversized.h"
#include "transform/merge_updates.h"
#include "transform/nest_sums.h"
#include "transform/privatise_sums.h"
#include "transform/recompute_picked.h"
#include "transform/share_stages.h"
#include "transform/skip_unread.h"
#include "transform/sort_segments.h"
#include "transform/specialise.h"
#include "transform/split_quotients.h"
#include "transform/square_triangles.h"
#include "transform/store_shared.h"
#include "transform/straighten_windows.h"
#include "transform/tidy_carries.h"
#include "transform/unroll_corners.h"
#include "transform/widen_nested_sums.h"

// A pass goes by the name of its function. Most also apply to the bodies of scans.
#define PASS(function, ...)                             \
  Pass {                                                \
    #function, run<function __VA_OPT__(, ) __VA_ARGS__> \
  }

namespace opwright {
namespace {

using Reach = Program (*)(Program, const ProgramPass&);

Program outermost(Program program, const ProgramPass& pass) {
  return pass(std::move(program));
}

template <Program (*Function)(Program), Reach Apply = everywhere_but_on_chains>
Program run(Program program, Specialisation& /*sizes*/) {
  return Apply(std::move(program), Function);
}

template <Program (*Function)(Program, Specialisation&)>
Program run(Program program, Specialisation& sizes) {
  return Function(std::move(program), sizes);
}

Program simplify_bodies(Program program) {
  return program.steps.empty() ? program : simplify(std::move(program));
}

std::string listing_of(const Program& program) {
  std::string text;
  for (const TensorId input : program.inputs) {
    const Tensor& tensor = program.tensors[input];
    std::vector<std::string> sizes;
    for (const Expr& size : tensor.shape) sizes.push_back(to_string(program, size));
    text += fmt::format("input {}: {}[{}]\n", tensor.name, name_of(tensor.dtype),
                        fmt::join(sizes, ", "));
  }
  return text + to_string(program);
}

void inspect(std::string_view name, const Program& program) {
  if (is_dumping()) dump(fmt::format("{}.stages", name), listing_of(with_distinct_names(program)));
  verify(program);
}

Program run_passes(Program program, Specialisation& sizes, std::span<const Pass> passes) {
  for (const Pass& pass : passes) {
    program = pass.run(std::move(program), sizes);
    inspect(pass.name, program);
  }
  return program;
}

Program optimise_by(Program program, std::span<const Pass> passes) {
  program.gradient_rules.clear();
  const bool is_derivative = std::ranges::any_of(
      program.inputs, [&](TensorId input) { return program.tensors[input].is_derivative; });
  inspect(is_derivative ? "differentiated" : "forward", program);
  Specialisation no_sizes({}, {});
  return run_passes(std::move(program), no_sizes, passes);
}

}  // namespace

std::span<const Pass> passes_of_prepare() {
  static constexpr std::array kPasses = {
      PASS(specialise),
      PASS(discharge_checks),
      PASS(simplify_bodies, everywhere),
      PASS(tidy_carries, everywhere),
      PASS(straighten_windows),
      PASS(square_triangles),
      PASS(store_shared, outermost),
      PASS(enumerate_choices),
      PASS(unroll_corners),
      PASS(nest_sums),
      // Early, while stages from one loop still share its variables, and so their reductions. And
      // before differentiation, so that a maximum and the search for its winner read the same sums.
      PASS(lift, everywhere),
      PASS(make_pointwise, everywhere),
      // Products hide behind temporaries until these are inlined.
      PASS(inline_stages, everywhere),
      PASS(share_stages, everywhere),
      // Before differentiation, so that the gradients of what leaves a scan need none either.
      PASS(tidy_carries, everywhere),
      PASS(hoist_from_scans, everywhere),
      PASS(sink_from_scans, everywhere),
      PASS(split_groups),
      PASS(separate_products),
      // Inlining and splitting show more sums to nest, such as one within a matrix operand.
      PASS(nest_sums),
      // After all inlining, which would undo it.
      PASS(factorise),
      PASS(mark_oversized),
      PASS(recompute_picked, outermost),
  };
  return kPasses;
}

std::span<const Pass> passes_of_optimise() {
  static constexpr std::array kPasses = {
      PASS(simplify, everywhere),
      // Differentiation leaves every adjoint as a scatter, with copies between them.
      PASS(make_pointwise, everywhere),
      PASS(tidy_carries, everywhere),
      PASS(inline_stages, everywhere),
      // Early, so that what leaves a scan is optimised as any other stage is.
      PASS(tidy_carries, everywhere),
      PASS(sink_from_scans, everywhere),
      PASS(separate_products),
      PASS(group_products, outermost),
      // A product that can be made a gather needs no temporary, so inversion has the first try.
      PASS(invert_writes),
      PASS(split_scattered_products),
      // Inversion and differentiation both expose new pointwise stages and new invariants.
      PASS(nest_sums),
      PASS(make_pointwise, everywhere),
      PASS(lift, everywhere),
      PASS(inline_stages, everywhere),
      // After inlining, which brings the factors in. What it leaves is pointwise, and often small.
      PASS(hoist_factors),
      PASS(inline_stages, everywhere),
      PASS(share_stages, everywhere),
      PASS(hoist_from_scans, everywhere),
      PASS(privatise_sums, everywhere),
      PASS(widen_nested_sums, outermost),
      PASS(absorb_copies),
      PASS(tidy_carries, everywhere),
      PASS(merge_updates, everywhere),
      // After all inlining, which would undo it.
      PASS(gather_stale_reads, everywhere),
      // The rest are for the CPU alone.
      PASS(store_shared_in_chunks, outermost),
      PASS(skip_unread, outermost),
      // Last, as nothing may move a check away from its screen.
      PASS(screen_checks, outermost),
  };
  return kPasses;
}

Program prepare(Program program, Specialisation& sizes) {
  inspect("elaborated", program);
  // Marked products must keep their form until their derivatives are known.
  static constexpr std::array kForHooks = {PASS(specialise), PASS(discharge_checks),
                                           PASS(simplify_bodies, everywhere),
                                           PASS(tidy_carries, everywhere), PASS(lift, everywhere)};
  const std::span<const Pass> passes = has_sites(program) ? kForHooks : passes_of_prepare();
  return run_passes(std::move(program), sizes, passes);
}

std::optional<Program> prepare_for_cpu(const Program& program) {
  if (has_sites(program)) return std::nullopt;
  std::optional<Program> changed;
  const auto apply = [&](std::string_view name, std::optional<Program> (*pass)(const Program&)) {
    std::optional<Program> next = pass(changed ? *changed : program);
    if (!next) return;
    inspect(name, *next);
    changed = std::move(next);
  };
  apply("sort_segments", sort_segments);
  apply("lift_ragged", lift_ragged);
  return changed;
}

Program optimise(Program program) {
  return optimise_by(std::move(program), passes_of_optimise());
}

Program optimise_for_gpu(Program program) {
  const std::span<const Pass> passes = passes_of_optimise();
  const auto end = std::ranges::find(passes, "store_shared_in_chunks", &Pass::name);
  return optimise_by(std::move(program), {passes.begin(), end});
}

}  // namespace opwright
