#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hooks/hooks.h"
#include "hooks/strided_view.h"
#include "ir/program.h"

/// A routine is a callee that can be run: code of ours around a hook's function.
namespace opwright {

/// What a routine or a subprogram runs on.
struct Frame {
  Hooks hooks;
  std::vector<Scalar> symbols;
  /// What it reads, and row-major memory for what it writes.
  std::map<TensorId, Array> arrays;
};

using Procedure = std::function<void(const Frame&)>;

/// A stage that calls `body`. Its frames know tensors by the ids that they have here, whatever
/// later passes make of those in the stage.
Extern call_routine(std::string name, std::vector<TensorId> operands, std::vector<TensorId> results,
                    const Span& span, Procedure body);

/// Runs such a stage. `arrays` are its operands, and then its results.
void run_routine(const Extern& call, const Hooks& hooks, std::span<const Scalar> symbols,
                 std::span<const Array> arrays);

/// The program that computes `results`, by their own stages and by those of the tensors that
/// `is_inside` accepts. What else they read is an input, unless data decides its size.
Program outline_stages(Program program, std::vector<TensorId> results,
                       const std::function<bool(TensorId)>& is_inside = {});

/// Makes a program runnable. It need not be compiled until it first runs.
using Compile = std::function<Procedure(const Program&)>;

/// A program that a routine runs when it needs to, if at all.
class Subprogram {
 public:
  Subprogram(Program program, const Compile& compile);

  const Program& program() const { return program_; }
  void run(const Frame& frame) const { run_(frame); }
  /// Its one result: in place, if that lies within another tensor and `suits`; else computed.
  Array result(Frame frame, const std::function<bool(const Array&)>& suits = {}) const;

 private:
  Program program_;
  Procedure run_;
  std::optional<StridedView> view_;
};

}  // namespace opwright
