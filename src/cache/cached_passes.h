#pragma once

#include <span>
#include <string>

#include "analysis/size_classes.h"
#include "cpu/llvm/compile.h"
#include "ir/specialisation.h"
#include "ir/specialised_program.h"

/// The costly parts of compiling, each behind the disk cache.
///
/// An entry's key is the program that goes in, this build and the processor. Source positions are
/// no part of it: what comes out has those of the program that went in, wherever its text is now.
namespace opwright {

/// The result of `prepare`, and all the conditions that it holds under. `symbols` are the values
/// that `sizes` was made from.
SpecialisedProgram prepare_cached(const Program& program, Specialisation& sizes,
                                  std::span<const Scalar> symbols);

struct CompiledProgram {
  /// After `optimise`.
  Program program;
  /// For this CPU.
  std::string object;
};

CompiledProgram compile_cached(const Program& program, const SizeClasses& classes,
                               KnownObjects& known);

}  // namespace opwright
