#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tables.h"

namespace opwright::standalone {

/// One call of a library's function. Each method takes the next of its arguments, in the order
/// that `export/interface.cpp` declares them, and throws a `Refusal` if they will not do.
class ExportedCall {
 public:
  /// Takes the op's operands, with their data or without, and selects a case by their sizes.
  ExportedCall(const Library& library, const std::int64_t* arguments, bool has_data);

  void give_shapes();
  void run_forward();
  void run_gradients();

 private:
  using Shape = std::span<const std::int64_t>;

  struct Buffer {
    const Operand* operand;
    const char* role;
    std::uintptr_t begin;
    std::uintptr_t end;
  };

  std::int64_t* take_shape(const Operand& operand, const char* role);
  void take_like_result(std::int64_t result, const char* role, bool is_written);
  void pass(std::int64_t data, const Operand& operand, const char* role, Shape shape,
            bool is_written);
  void select();
  std::vector<std::int64_t> words() const;
  /// Gives what the code reports.
  static std::vector<std::int64_t> run(const Code& code, std::vector<std::int64_t> words);

  const Library& library_;
  const std::int64_t* next_;
  /// What a kernel takes: the symbols, and then the addresses.
  std::vector<std::int64_t> symbols_;
  std::vector<std::int64_t> addresses_;
  std::vector<Buffer> buffers_;
  std::vector<Shape> operand_shapes_;

  std::vector<std::int64_t> selection_;
  const Case* case_ = nullptr;
  std::vector<Shape> result_shapes_;
};

}  // namespace opwright::standalone
