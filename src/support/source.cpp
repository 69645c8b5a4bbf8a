#include "support/source.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace opwright {
namespace {

bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) != 0x80;
}

int count_characters(std::string_view text) {
  return static_cast<int>(std::ranges::count_if(text, starts_character));
}

/// The part of the span's first line that comes before it.
std::string_view lead_of(const Span& span) {
  const std::string_view before = std::string_view(span.source->text).substr(0, span.begin);
  return before.substr(before.rfind('\n') + 1);
}

}  // namespace

Position position_of(const Span& span) {
  if (!span.source) return {};
  const std::string_view before = std::string_view(span.source->text).substr(0, span.begin);
  const int line = 1 + static_cast<int>(std::ranges::count(before, '\n'));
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
  const std::string_view lead = lead_of(span);
  std::string_view rest = text.substr(std::min(span.begin, text.size()));
  rest = rest.substr(0, rest.find_first_of("\r\n"));

  std::string caret;
  for (const char byte : lead) {
    if (starts_character(byte)) caret += byte == '\t' ? '\t' : ' ';
  }
  caret += '^';
  caret.append(std::max(count_characters(rest.substr(0, span.end - span.begin)) - 1, 0), '~');
  return std::string(lead).append(rest).append("\n").append(caret);
}

}  // namespace opwright
