#pragma once

#include <memory>
#include <span>
#include <vector>

#include "call/context.h"
#include "ir/program.h"

namespace opwright {

class MachineCode;
class Pieces;

using Shapes = std::vector<std::vector<std::int64_t>>;

/// The sizes of some of a program's tensors, for these values of its symbols.
Shapes shapes_of(const Program& program, std::span<const TensorId> tensors,
                 std::span<const Scalar> symbols);

/// A program made ready to run by one engine. Immutable, so threads may share it.
class Executable {
 public:
  Executable(Program program, Engine engine);
  ~Executable();

  const Program& program() const { return program_; }

  /// `shapes` are those of the results. Compiled code puts them where `allocate` says, if given.
  Results run(const Context& context, std::span<const Scalar> symbols,
              std::span<const Array* const> inputs, const Shapes& shapes,
              const Allocate& allocate = {}) const;
  Results run(const Context& context, std::span<const Scalar> symbols,
              std::span<const Array* const> inputs, const Allocate& allocate = {}) const;

 private:
  Program program_;
  /// Null for an interpreter.
  std::unique_ptr<MachineCode> code_;
  std::vector<TensorId> tables_;
  /// Takes the place of the code if the program has sites.
  std::shared_ptr<const Pieces> pieces_;
};

}  // namespace opwright
