#pragma once

#include <map>
#include <memory>
#include <span>

#include "analysis/size_classes.h"
#include "call/context.h"
#include "cpu/llvm/compile.h"
#include "ir/evaluate.h"

namespace opwright {

/// A program made ready to run by one engine. It is compiled when it is first run on each class of
/// sizes. Threads may share it.
class Executable {
 public:
  Executable(Program program, Engine engine);
  ~Executable();

  /// `shapes` are those of the results. They go where `allocate` says, if it is given.
  Results run(const Context& context, std::span<const Scalar> symbols,
              std::span<const Array* const> inputs, const Shapes& shapes,
              const Allocate& allocate = {}) const;
  Results run(const Context& context, std::span<const Scalar> symbols,
              std::span<const Array* const> inputs, const Allocate& allocate = {}) const;

 private:
  class Run;
  struct Kernel;
  /// And whether the steps are timed.
  using Key = std::pair<SizeClasses, bool>;

  const Kernel& kernel_for(const Key& key) const;
  std::unique_ptr<Kernel> make_kernel(const Key& key) const;

  Program program_;
  Engine engine_;
  SizeClassifier classifier_;
  /// Under `lock_tables`.
  mutable std::map<Key, std::unique_ptr<const Kernel>> kernels_;
  /// Under this executable's `CompileLock`.
  mutable KnownObjects objects_;
};

}  // namespace opwright
