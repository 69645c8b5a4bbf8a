#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "cpu/llvm/processor.h"

/// An object file of constant data, and of functions that do nothing but pass it on.
namespace opwright::glue {

/// The address of these bytes, which are aligned for any element and followed by a zero.
struct Bytes {
  std::string bytes;
};

/// The address of a function of another object file.
struct Symbol {
  std::string name;
};

/// 64 bits: a number, or an address. A vector stands for the address of its words.
struct Word : std::variant<std::int64_t, Bytes, Symbol, std::vector<Word>> {
  using variant::variant;
};

/// A C function that returns `callee(data, arguments)`, where `arguments` is an array of words.
struct Entry {
  std::string name;
  std::string callee;
  /// For each parameter, whether it is a double. The others are pointers or 64-bit integers.
  std::vector<bool> is_double;
};

std::string object_of(const std::vector<Word>& data, const std::vector<Entry>& entries,
                      const Processor& processor);

}  // namespace opwright::glue
