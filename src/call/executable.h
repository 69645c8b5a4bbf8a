#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "call/context.h"
#include "ir/evaluate.h"

namespace opwright {

class MachineCode;

/// A program made ready to run by one engine. Immutable, so threads may share it.
class Executable {
 public:
  Executable(Program program, Engine engine);
  ~Executable();

  const Program& program() const { return program_; }

  /// `shapes` are those of the results. They go where `allocate` says, if it is given.
  Results run(const Context& context, std::span<const Scalar> symbols,
              std::span<const Array* const> inputs, const Shapes& shapes,
              const Allocate& allocate = {}) const;
  Results run(const Context& context, std::span<const Scalar> symbols,
              std::span<const Array* const> inputs, const Allocate& allocate = {}) const;

 private:
  class Run;

  Program program_;
  /// Null for an interpreter.
  std::unique_ptr<MachineCode> code_;
  std::vector<TensorId> tables_;
  /// The calls of `program_`, each by its first result.
  std::map<TensorId, Extern> calls_;
};

}  // namespace opwright
