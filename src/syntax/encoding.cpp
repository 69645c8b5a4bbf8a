#include "syntax/encoding.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "support/error.h"

namespace opwright::syntax {
namespace {

constexpr std::size_t kMaxMebibytes = 16;

/// The length of the character that `text` starts with, or 0 if that is not UTF-8.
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

}  // namespace

void require_readable(const std::shared_ptr<const Source>& source) {
  const std::string_view text = source->text;
  const auto fail = [&](const std::string& cause, std::size_t at) {
    throw Error(ErrorKind::Compile, cause, {source, at, at + 1});
  };
  if (text.size() > kMaxMebibytes << 20) {
    fail(fmt::format("the text is longer than {} MiB; pass large tables as tensors", kMaxMebibytes),
         0);
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      (text.size() > 1 && (text[0] == '\0') != (text[1] == '\0'))) {
    fail("the text seems to be UTF-16; save it as UTF-8", 0);
  }
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t length = length_of_first(text.substr(at));
    if (length == 0) fail("this character is not UTF-8; save the file as UTF-8", at);
    at += length;
  }
}

}  // namespace opwright::syntax
