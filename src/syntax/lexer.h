#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/source.h"

namespace opwright::syntax {

enum class TokenKind : std::uint8_t { Name, Number, String, Symbol, Newline, Indent, Dedent, End };

struct Token {
  TokenKind kind = TokenKind::End;
  /// As it is written: a string has its prefix and quotes.
  std::string_view text;
  std::size_t begin = 0;

  std::size_t end() const { return begin + text.size(); }
};

/// Splits a whole text as Python does. The last token is End.
std::vector<Token> tokenise(const std::shared_ptr<const Source>& source);

/// Splits a part of a text as though it stood in brackets, where line breaks mean nothing.
std::vector<Token> tokenise_expression(const Span& span);

/// The characters that the inside of a string literal stands for. `bytes` makes `\x` and octal
/// escapes single bytes, where they are otherwise code points in UTF-8.
std::string unescape(const Span& inside, bool raw, bool bytes);

}  // namespace opwright::syntax
