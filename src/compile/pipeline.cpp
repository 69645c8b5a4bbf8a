#include "compile/pipeline.h"

#include <initializer_list>

#include "analysis/simplify.h"
#include "ir/sites.h"
#include "ir/verifier.h"
#include "transform/absorb_copies.h"
#include "transform/checks.h"
#include "transform/enumerate_choices.h"
#include "transform/factorise.h"
#include "transform/hoist_factors.h"
#include "transform/inline_stages.h"
#include "transform/invert_writes.h"
#include "transform/isolate_products.h"
#include "transform/lift.h"
#include "transform/make_pointwise.h"
#include "transform/nest_sums.h"
#include "transform/share_stages.h"
#include "transform/specialise.h"
#include "transform/split_groups.h"
#include "transform/straighten_windows.h"
#include "transform/unroll_corners.h"

namespace opwright {
namespace {

Program run_passes(Program program, std::initializer_list<Program (*)(Program)> passes) {
  for (const auto pass : passes) {
    program = pass(std::move(program));
    verify(program);
  }
  return program;
}

}  // namespace

Program prepare(Program program, Specialisation& sizes) {
  verify(program);
  program = discharge_checks(specialise(std::move(program), sizes), sizes);
  // Hooks need their stages as they are. The pieces between them are optimised later.
  if (has_sites(program)) return run_passes(std::move(program), {lift});
  // Lifting comes early, while stages from one loop still share its variables, and so their
  // reductions. And before differentiation, so that a maximum and the search for its winner read
  // the same sums. Products hide behind temporaries until these are inlined.
  program = run_passes(straighten_windows(std::move(program), sizes),
                       {enumerate_choices, unroll_corners, nest_sums, lift, make_pointwise,
                        inline_stages, share_stages});
  // Factorising is last, as inlining would undo it.
  return run_passes(split_groups(std::move(program), sizes), {separate_products, factorise});
}

Program optimise(Program program) {
  program.gradient_rules.clear();
  return run_passes(
      std::move(program),
      {
          simplify,
          // Differentiation leaves every adjoint as a scatter, with copies between them.
          make_pointwise,
          inline_stages,
          separate_products,
          // A product that can be made a gather needs no temporary, so inversion has the first try.
          invert_writes,
          split_scattered_products,
          // Inversion and differentiation both expose new pointwise stages and new invariants.
          nest_sums,
          make_pointwise,
          lift,
          inline_stages,
          // After inlining, which brings the factors in. What it leaves is pointwise, and often
          // small.
          hoist_factors,
          inline_stages,
          share_stages,
          absorb_copies,
          // Last, as nothing may move a check away from its screen.
          screen_checks,
      });
}

}  // namespace opwright
