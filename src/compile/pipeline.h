#pragma once

#include <span>
#include <string_view>

#include "ir/specialisation.h"

namespace opwright {

/// A pass from stages to stages. Only those of `prepare` may ask about the call's sizes.
struct Pass {
  std::string_view name;
  Program (*run)(Program, Specialisation&);
};

/// The passes of the two functions below, in order. One may occur more than once.
std::span<const Pass> passes_of_prepare();
std::span<const Pass> passes_of_optimise();

// Both verify the program after each pass, and dump it if OPWRIGHT_DUMP is set.

/// Runs once for a call's sizes, before any differentiation.
Program prepare(Program program, Specialisation& sizes);

/// Follows `prepare` with what only the CPU takes well. Gives nothing if that changes nothing.
std::optional<Program> prepare_for_cpu(const Program& program);

/// Runs on each program to be compiled, after any differentiation.
Program optimise(Program program);
/// The same but for the last few, which suit chunks, shortened loops and a serial search for the
/// first failure of a check.
Program optimise_for_gpu(Program program);

}  // namespace opwright
