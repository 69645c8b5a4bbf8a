#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tables.h"

namespace opwright::standalone {

/// Thrown within a call, and caught before it returns.
struct Refusal {
  Status status;
  std::string message;
};

/// `details` are as a kernel reports them.
Refusal refusal_of(const Failure& failure, std::span<const std::int64_t> details);

/// As Python prints it.
std::string text_of(std::span<const std::int64_t> shape);

}  // namespace opwright::standalone
