#pragma once

#include <string>
#include <vector>

#include "gpu/triton/parameters.h"

namespace opwright::gpu {

/// One kernel of a module.
struct Entry {
  std::string name;
  std::vector<Parameter> parameters;
  Expr programs;
  int warps = 4;
  int stages = 1;
};

struct Module {
  /// Python, which holds no text of the op's.
  std::string source;
  /// One for each `Kernel` among the schedule's steps.
  std::vector<Entry> entries;
};

/// The schedule's kernels in Triton. They must be compiled without fusing multiplies and adds, so
/// that an expression has the same bits in all of them. `sizes` gains what is assumed of the widths
/// of integers and of alignment.
Module write_module(Schedule& schedule, Specialisation& sizes, const Settings& settings);

}  // namespace opwright::gpu
