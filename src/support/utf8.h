#pragma once

#include <string>
#include <string_view>

namespace opwright {

/// The length of the character that `text` starts with, or 0 if that is not UTF-8.
std::size_t length_of_first(std::string_view text);

/// The text with U+FFFD for each byte that is not UTF-8, and for each control character but a line
/// feed or a tab. An op's text can then neither break a host's string nor command a terminal.
std::string printable(std::string_view text);

}  // namespace opwright
