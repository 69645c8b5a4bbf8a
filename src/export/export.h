#pragma once

#include <optional>
#include <string>
#include <vector>

#include "call/operator.h"

namespace opwright {

struct ExportRequest {
  /// What the names of files and functions start with. Empty means the op's name.
  std::string name;
  /// At least one call, of whose arrays only the dtypes and shapes count. They may differ in sizes
  /// and in run-time scalars alone. Each gets the kernels that it would get in this process.
  std::vector<Arguments> examples;
  bool has_gradients = true;
  /// By index of parameter. Unset means all the float tensors.
  std::optional<std::vector<int>> wrt;
  /// "x86-64" or "aarch64". Empty means this machine's.
  std::string architecture;
};

struct ExportedLibrary {
  /// The header expects the files to be NAME.h and libNAME.a.
  std::string name;
  std::string header;
  /// A static library that holds its own runtime.
  std::string archive;
  /// What the user should know of it.
  std::vector<std::string> notes;
};

/// Compiles an op ahead of time, for row-major tensors of any sizes. docs/export.md describes the
/// result.
ExportedLibrary export_library(const Operator& op, const ExportRequest& request);

}  // namespace opwright
