#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "analysis/strided_view.h"
#include "call/executable.h"
#include "call/lazy.h"

namespace opwright {

/// The state of one run of a cut program.
struct Workspace {
  Hooks hooks;
  std::span<const Scalar> symbols;
  /// By tensor. It has no data where the tensor is not there.
  std::vector<Array> arrays;
  /// The caller's memory for the results, if it gave any.
  std::map<TensorId, Array> homes;
  std::int64_t arithmetic = 0;
};

/// A program that runs between hooks. It is compiled only once a view proves not to do.
class Piece {
 public:
  Piece(Program program, Engine engine);

  const Program& program() const { return program_; }

  /// Its one result, if that lies within another tensor already.
  std::optional<Array> view(const Workspace& workspace) const;
  /// `symbols` are the program's.
  std::vector<Array> run(Workspace& workspace, std::span<const Scalar> symbols) const;

 private:
  Program program_;
  Engine engine_;
  std::optional<StridedView> view_;
  Lazy<Executable> executable_;
};

}  // namespace opwright
