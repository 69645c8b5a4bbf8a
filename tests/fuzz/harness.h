#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);  // NOLINT

namespace opwright::fuzz {

/// Each target defines it. A fault is a crash, or any exception.
void try_input(std::string_view input);

/// Whether the action ran to its end. Only an error that is the user's may stop it, or a limit on
/// its time, since a text can rightly ask for endless work.
bool succeeds(const std::function<void()>& action);

}  // namespace opwright::fuzz
