#include <fmt/core.h>

#include <charconv>
#include <limits>

#include "support/error.h"
#include "syntax/grammar.h"

namespace opwright::syntax {
namespace {

int base_of(std::string_view digits) {
  if (digits.size() < 2 || digits[0] != '0') return 10;
  switch (digits[1]) {
    case 'x':
    case 'X': return 16;
    case 'o':
    case 'O': return 8;
    case 'b':
    case 'B': return 2;
    default: return 10;
  }
}

/// The first brace at or after `at` that is no part of an escape, or the text's end.
std::size_t find_brace(std::string_view text, std::size_t at, bool raw) {
  while (at < text.size() && text[at] != '{' && text[at] != '}') {
    at += literal_length(text.substr(at), raw);
  }
  return at;
}

}  // namespace

Tree Grammar::number() {
  const Token& token = take();
  std::string digits(token.text);
  std::erase(digits, '_');
  if (digits.back() == 'j' || digits.back() == 'J') {
    return node(Kind::Unsupported, token.begin,
                "complex numbers are not supported; keep the two parts in separate tensors");
  }
  const int base = base_of(digits);
  const bool real = base == 10 && digits.find_first_of(".eE") != digits.npos;
  Tree tree = node(real ? Kind::Real : Kind::Integer, token.begin);
  const char* first = digits.data() + (base == 10 ? 0 : 2);
  const char* last = digits.data() + digits.size();
  std::uint64_t bits = 0;
  const auto [end, error] =
      real ? std::from_chars(first, last, tree.real) : std::from_chars(first, last, bits, base);
  // One from 2**63 on is negative here.
  tree.integer = static_cast<std::int64_t>(bits);
  if (end != last || error == std::errc::invalid_argument) {
    throw Error(ErrorKind::Compile, fmt::format("`{}` is not a number", token.text), tree.span);
  }
  if (error == std::errc::result_out_of_range) {
    if (!real) {
      return node(
          Kind::Unsupported, token.begin,
          "this integer does not fit in 64 bits; write it as a float, or keep its low bits");
    }
    tree.real = digits.find('-') == digits.npos ? std::numeric_limits<double>::infinity() : 0;
  }
  return tree;
}

Tree Grammar::strings() {
  const std::size_t begin = peek().begin;
  Kind kind = Kind::String;
  std::vector<Tree> parts;
  bool is_template = false;
  while (at(TokenKind::String)) {
    const Token& token = take();
    const std::size_t quote = token.text.find_first_of("'\"");
    const auto has = [&](std::string_view letters) {
      return token.text.substr(0, quote).find_first_of(letters) != std::string_view::npos;
    };
    const std::size_t width =
        token.text.substr(quote).starts_with(std::string(3, token.text[quote])) ? 3 : 1;
    const Span inside{source_, token.begin + quote + width, token.end() - width};
    is_template = is_template || has("tT");
    if (has("fF")) {
      kind = Kind::Format;
      format_parts(inside, has("rR"), parts);
    } else {
      if (has("bB")) kind = Kind::Bytes;
      parts.push_back({Kind::String, inside, unescape(inside, has("rR"), has("bB"))});
    }
  }
  if (is_template) {
    return node(Kind::Unsupported, begin, "template strings are not supported; write an f-string");
  }
  if (kind == Kind::Format) return finish(kind, begin, {}, std::move(parts));
  std::string text;
  for (const Tree& part : parts) text += part.text;
  return node(kind, begin, std::move(text));
}

void Grammar::format_parts(const Span& inside, bool raw, std::vector<Tree>& parts) const {
  const std::string_view text = std::string_view(source_->text).substr(0, inside.end);
  for (std::size_t at = inside.begin; at < text.size();) {
    const std::size_t brace = find_brace(text, at, raw);
    const bool doubled = brace + 1 < text.size() && text[brace + 1] == text[brace];
    const Span literal{source_, at, doubled ? brace + 1 : brace};
    parts.push_back({Kind::String, literal, unescape(literal, raw, false)});
    at = brace + 2;
    if (doubled || brace == text.size()) continue;

    if (text[brace] == '}')
      throw Error(ErrorKind::Compile, kLoneBrace, {source_, brace, brace + 1});
    auto [tokens, stop, end] = tokenise_field({source_, brace, inside.end});
    if (tokens.size() > 1 && tokens.end()[-2].text == "=") {
      const Span code{source_, brace + 1, stop};
      parts.push_back({Kind::String, code, unescape(code, true, false)});
      tokens.erase(tokens.end() - 2);
    }
    // A format specification changes only how a message looks, and is ignored.
    const std::string conversion(text.substr(stop + 1, text[stop] == '!' ? 1 : 0));
    parts.push_back(node(Kind::Field, brace, conversion,
                         Grammar(source_, std::move(tokens), depth_).lone_expression()));
    at = end;
  }
}

}  // namespace opwright::syntax
