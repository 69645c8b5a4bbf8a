#include "syntax/tree.h"

#include <algorithm>

namespace opwright::syntax {

bool same_code(const Tree& a, const Tree& b) {
  return a.kind == b.kind && a.text == b.text && a.integer == b.integer && a.real == b.real &&
         std::ranges::equal(a.parts, b.parts, same_code);
}

std::string spelling_of(const Tree& tree) {
  std::string line;
  for (std::size_t i = tree.span.begin; i < tree.span.end; ++i) {
    const char c = tree.span.source->text[i];
    const bool blank = c == ' ' || c == '\t' || c == '\r' || c == '\n';
    if (!blank || !line.ends_with(' ')) line += blank ? ' ' : c;
  }
  return line;
}

}  // namespace opwright::syntax
