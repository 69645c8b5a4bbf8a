#pragma once

#include <array>
#include <cstdint>

#include "runtime/abi.h"

/// The constant data of an exported library, which `export/tables.cpp` writes a word at a time.
///
/// This is no stored format. A library holds its own runtime, under names that no other build of
/// the runtime has.
namespace opwright::standalone {

/// Those that the C interface has too have the same numbers there.
enum class Status : std::uint8_t {
  Ok = 0,
  NotExported = 1,
  ValueError = 2,
  TypeError = 3,
  IndexError = 4,
  ZeroDivisionError = 5,
  MemoryError = 6,
  UsageError = 8,
};

template <typename T>
struct List {
  std::int64_t count;
  const T* items;

  const T* begin() const { return items; }
  const T* end() const { return items + count; }
  const T& operator[](std::int64_t i) const { return items[i]; }
};

/// The rank of a run-time int or float.
constexpr std::int64_t kScalar = -1;

struct Operand {
  const char* name;
  std::int64_t dtype;
  std::int64_t rank;
};

/// What a failed check says: a piece of text before each of its details, and one after the last.
struct Failure {
  std::int64_t status;
  List<const char*> pieces;
  /// A `DType` for each detail.
  List<std::int64_t> types;
};

struct Code {
  /// By `runtime::VectorUnit`.
  std::array<runtime::Kernel, 3> kernels;
  List<const void*> tables;
  List<Failure> failures;
};

/// The code for one class of sizes.
struct Case {
  const Code* forward;
  const Code* gradients;
};

struct Library {
  List<Operand> operands;
  List<Operand> results;
  /// The positions of the operands that have gradients.
  List<std::int64_t> sources;
  /// Takes the symbols alone. It fails, or reports the number of a case and the results' sizes.
  const Code* selector;
  List<Case> cases;
};

}  // namespace opwright::standalone
