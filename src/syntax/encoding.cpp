#include "syntax/encoding.h"

#include <fmt/core.h>

#include <string_view>

#include "support/error.h"
#include "support/utf8.h"

namespace opwright::syntax {
namespace {

constexpr std::size_t kMaxMebibytes = 16;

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
