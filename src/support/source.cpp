#include "support/source.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace opwright {
namespace {

/// An excerpt shows no more than this many bytes on each side of where its span begins.
constexpr std::size_t kWidestExcerpt = 200;

bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) != 0x80;
}

int count_characters(std::string_view text) {
  return static_cast<int>(std::ranges::count_if(text, starts_character));
}

/// The text before a span, less any byte-order mark.
std::string_view text_before(const Span& span) {
  const std::string_view before = std::string_view(span.source->text).substr(0, span.begin);
  return before.substr(before.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

/// The part of the span's first line that comes before it.
std::string_view lead_of(const Span& span) {
  const std::string_view before = text_before(span);
  return before.substr(before.find_last_of("\r\n") + 1);
}

/// Each of LF, CRLF and CR ends a line.
int count_line_ends(std::string_view text) {
  auto count = static_cast<int>(std::ranges::count(text, '\n'));
  for (std::size_t at = text.find('\r'); at != text.npos; at = text.find('\r', at + 1)) {
    if (!text.substr(at).starts_with("\r\n")) ++count;
  }
  return count;
}

/// The start of the character that holds byte `at`, or the text's end.
std::size_t boundary_near(std::string_view text, std::size_t at) {
  if (at >= text.size()) return text.size();
  while (at > 0 && !starts_character(text[at])) --at;
  return at;
}

}  // namespace

Position position_of(const Span& span) {
  if (!span.source) return {};
  const int line = 1 + count_line_ends(text_before(span));
  const int column = 1 + count_characters(lead_of(span));
  Origin origin{.file = "<text>"};
  for (const Origin& candidate : span.source->origins) {
    if (std::pair(candidate.text_line, candidate.text_column) <= std::pair(line, column))
      origin = candidate;
  }
  return {.file = origin.file,
          .line = origin.file_line + line - origin.text_line,
          .column = origin.indent + column};
}

std::string excerpt_of(const Span& span) {
  if (!span.source) return {};
  const std::string_view text = span.source->text;
  std::string_view lead = lead_of(span);
  lead.remove_prefix(boundary_near(lead, std::max(lead.size(), kWidestExcerpt) - kWidestExcerpt));
  std::string_view rest = text.substr(std::min(span.begin, text.size()));
  rest = rest.substr(0, rest.find_first_of("\r\n"));
  rest = rest.substr(0, boundary_near(rest, kWidestExcerpt));

  std::string caret;
  for (const char byte : lead) {
    if (starts_character(byte)) caret += byte == '\t' ? '\t' : ' ';
  }
  caret += '^';
  caret.append(std::max(count_characters(rest.substr(0, span.end - span.begin)) - 1, 0), '~');
  return std::string(lead).append(rest).append("\n").append(caret);
}

}  // namespace opwright
