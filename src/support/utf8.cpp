#include "support/utf8.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace opwright {
namespace {

bool is_control(std::string_view character) {
  if (character == "\n" || character == "\t") return false;
  return character < " " || character == "\x7f" ||
         (character >= "\xc2\x80" && character < "\xc2\xa0");
}

}  // namespace

std::size_t length_of_first(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  std::uint32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<std::uint32_t, 3> kLeast = {0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kLeast[length - 2] || code > 0x10ffff || is_surrogate ? 0 : length;
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, length_of_first(text));
    shown += character.empty() || is_control(character) ? "\xef\xbf\xbd" : character;
    text.remove_prefix(std::max<std::size_t>(character.size(), 1));
  }
  return shown;
}

}  // namespace opwright
