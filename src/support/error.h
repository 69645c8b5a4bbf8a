#pragma once

#include <cstdint>
#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

#include "support/source.h"

namespace opwright {

/// All but Internal are the user's to mend. Each maps to one Python exception.
enum class ErrorKind : std::uint8_t { Compile, Value, Type, Index, ZeroDivision, Memory, Internal };

/// The one exception that the core throws. `what()` has the place, the cause and a caret.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& cause, const Span& span = {});

  ErrorKind kind() const { return kind_; }
  const std::string& cause() const { return cause_; }
  const Position& position() const { return position_; }

 private:
  ErrorKind kind_;
  std::string cause_;
  Position position_;
};

/// Reports a fault of the compiler's own.
[[noreturn]] void internal_error(std::string_view cause,
                                 std::source_location where = std::source_location::current());

inline void expect(bool invariant, std::string_view cause,
                   std::source_location where = std::source_location::current()) {
  if (!invariant) internal_error(cause, where);
}

}  // namespace opwright
