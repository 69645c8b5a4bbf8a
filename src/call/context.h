#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "hooks/hooks.h"
#include "support/array.h"

namespace opwright {

enum class Engine : std::uint8_t {
  Compiled,
  /// Interprets the program as it was elaborated and differentiated.
  Interpreter,
  /// Interprets the program after every stage-level pass.
  TransformedInterpreter,
};

enum class Device : std::uint8_t { Cpu, Gpu };

struct TimedRun;

/// How a call runs. The core is told this with each call, and keeps none of it for a thread.
struct Context {
  Engine engine = Engine::Compiled;
  Hooks hooks;
  Device device = Device::Cpu;
  /// If set, kernels time their steps, and each run is appended here.
  std::vector<TimedRun>* profile = nullptr;
};

struct Results {
  /// Row-major, and owned.
  std::vector<Array> arrays;
  bool is_tuple = false;
  /// Float operations, where an interpreter counted them.
  std::int64_t arithmetic = 0;
};

/// Gives row-major memory for a result, aligned for its dtype. It may throw.
using Allocate = std::function<void*(int index, DType dtype, std::span<const std::int64_t> shape)>;

}  // namespace opwright
