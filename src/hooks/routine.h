#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "hooks/hooks.h"
#include "hooks/strided_view.h"
#include "ir/program.h"

/// A routine is a callee that can be run: code of ours around a hook's function.
namespace opwright {

/// What a routine or a subprogram runs on.
struct Frame {
  Hooks hooks;
  /// Those of the program, and then the steps of the scans around the call.
  std::vector<Scalar> symbols;
  /// What it reads, and row-major memory for what it writes.
  std::map<TensorId, Array> arrays;
};

using Procedure = std::function<void(const Frame&)>;

/// A stage for `program`, which may be the body of a scan, that calls `body`. Its frames know
/// tensors by the ids that they have here, whatever later passes make of those in the stage. It
/// also takes the steps and the sizes from data, as tensors of rank 0.
Extern call_routine(Program& program, std::string name, const std::vector<TensorId>& operands,
                    std::vector<TensorId> results, const Span& span, Procedure body);

/// Gives one of a call's tensors, by its position among the operands and then the results.
using Locate = std::function<Array(std::size_t position, std::vector<std::int64_t> shape)>;

/// Runs such a stage, and gives its results.
std::vector<Array> run_routine(const Extern& call, const Hooks& hooks,
                               std::span<const Scalar> symbols, const Locate& locate);

/// The tensors of a program, and the symbols of its frames.
Program declarations_of(const Program& program);

/// The program that computes `results`, by their own stages and by those of the tensors `inside`.
/// What else they read is an input. It has the symbols of a frame, and no steps.
Program outline_stages(Program program, std::vector<TensorId> results,
                       const std::set<TensorId>& inside = {});

/// Makes a program runnable. It need not be compiled until it first runs.
using Compile = std::function<Procedure(const Program&)>;

/// A program that a routine runs when it needs to, if at all.
class Subprogram {
 public:
  Subprogram(Program program, const Compile& compile);

  const Program& program() const { return program_; }
  void run(Frame frame) const { run_(with_sizes(std::move(frame))); }
  /// Its one result: in place, if that lies within another tensor and `suits`; else computed.
  Array result(Frame frame, const std::function<bool(const Array&)>& suits = {}) const;

 private:
  Frame with_sizes(Frame frame) const;

  Program program_;
  /// The tensors that decide the sizes of its inputs. Each has become one more symbol.
  std::vector<TensorId> sizes_;
  Procedure run_;
  std::optional<StridedView> view_;
};

}  // namespace opwright
