#pragma once

#include <array>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "support/array.h"

namespace opwright::gpu {

struct Buffer {
  enum class Role : std::uint8_t {
    /// Input number `detail`, as it is; or a row-major copy of it.
    Operand,
    Copy,
    /// A result or a temporary, whose memory may hold anything at first.
    New,
    Table,
    /// A view of the call's stash, `detail` bytes in.
    Stash,
    /// The error record (`schedule/checks.h`).
    Errors,
    /// List number `detail` of a sparse gradient's numbered rows.
    Slots,
  };

  Role role = Role::New;
  DType dtype = DType::Float32;
  std::vector<std::int64_t> shape;
  std::int64_t detail = 0;
  /// A table's row-major elements.
  std::shared_ptr<const Array> contents;
};

/// Calls a kernel with the step's buffers, and then `scalars`.
struct Launch {
  std::string name;
  std::int64_t programs = 0;
  std::vector<std::int64_t> scalars;
  int warps = 4;
  int stages = 1;
  /// It has the op's own names, so it is for people alone.
  std::string description;
};

/// Gives the second buffer the leading positions of the stable order of each row of the first.
struct HostSort {
  bool descending = false;
};

/// Multiplies two batches of matrices into a third. These are the shapes and strides of their
/// views.
struct HostProduct {
  std::array<std::array<std::vector<std::int64_t>, 2>, 3> views;
};

/// One call on a GPU, as plain data. A host only allocates, and runs the steps in order on one
/// stream.
struct Plan {
  struct Step {
    std::variant<Launch, HostSort, HostProduct> action;
    std::vector<int> buffers;
    /// The temporaries that no later step needs.
    std::vector<int> freed;
  };

  /// The Python module of the kernels, which is the same for a whole class of sizes.
  std::shared_ptr<const std::string> source;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<int> results;
  /// Whether the results are only sizes that data decides. The host must read them, and ask again.
  bool measures = false;
};

}  // namespace opwright::gpu
