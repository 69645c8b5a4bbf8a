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

/// The first of `stops` at or after `at` that is outside brackets and quotes, or the text's end.
std::size_t find_outside_brackets(std::string_view text, std::size_t at, std::string_view stops) {
  for (int open = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (text.substr(at).starts_with("!=")) continue;
    if (open == 0 && stops.find(c) != stops.npos) return at;
    if (c == '(' || c == '[' || c == '{') ++open;
    if (c == ')' || c == ']' || c == '}') --open;
    if (c == '\'' || c == '"') at = std::min(text.find(c, at + 1), text.size() - 1);
  }
  return text.size();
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
  const auto [end, error] = real ? std::from_chars(first, last, tree.real)
                                 : std::from_chars(first, last, tree.integer, base);
  if (end != last || error == std::errc::invalid_argument) {
    throw Error(ErrorKind::Compile, fmt::format("`{}` is not a number", token.text), tree.span);
  }
  if (error == std::errc::result_out_of_range) {
    if (!real) {
      return node(Kind::Unsupported, token.begin,
                  "this integer does not fit in 64 bits; write it as a float");
    }
    tree.real = digits.find('-') == digits.npos ? std::numeric_limits<double>::infinity() : 0;
  }
  return tree;
}

Tree Grammar::strings() {
  const std::size_t begin = peek().begin;
  Kind kind = Kind::String;
  std::vector<Tree> parts;
  while (at(TokenKind::String)) {
    const Token& token = take();
    const std::size_t quote = token.text.find_first_of("'\"");
    const auto has = [&](std::string_view letters) {
      return token.text.substr(0, quote).find_first_of(letters) != std::string_view::npos;
    };
    const std::size_t width =
        token.text.substr(quote).starts_with(std::string(3, token.text[quote])) ? 3 : 1;
    const Span inside{source_, token.begin + quote + width, token.end() - width};
    if (has("fF")) {
      kind = Kind::Format;
      format_parts(inside, has("rR"), parts);
    } else {
      if (has("bB")) kind = Kind::Bytes;
      parts.push_back({Kind::String, inside, unescape(inside, has("rR"), has("bB"))});
    }
  }
  if (kind == Kind::Format) return finish(kind, begin, {}, std::move(parts));
  std::string text;
  for (const Tree& part : parts) text += part.text;
  return node(kind, begin, std::move(text));
}

void Grammar::format_parts(const Span& inside, bool raw, std::vector<Tree>& parts) const {
  const std::string_view text = std::string_view(source_->text).substr(0, inside.end);
  for (std::size_t at = inside.begin; at < text.size();) {
    const std::size_t brace = std::min(text.find_first_of("{}", at), text.size());
    const bool doubled = brace + 1 < text.size() && text[brace + 1] == text[brace];
    const Span literal{source_, at, doubled ? brace + 1 : brace};
    parts.push_back({Kind::String, literal, unescape(literal, raw, false)});
    at = brace + 2;
    if (doubled || brace == text.size()) continue;

    const std::size_t stop = find_outside_brackets(text, brace + 1, "!:}");
    const std::size_t close = find_outside_brackets(text, stop, "}");
    if (text[brace] == '}' || close == text.size()) {
      throw Error(ErrorKind::Compile, "this brace has no partner; double it to print it",
                  {source_, brace, brace + 1});
    }
    Span code{source_, brace + 1, stop};
    if (const std::size_t last = text.find_last_not_of(' ', stop - 1); text[last] == '=') {
      parts.push_back({Kind::String, code, unescape(code, true, false)});
      code.end = last;
    }
    // A format specification changes only how a message looks, and is ignored.
    const std::string conversion(text.substr(stop + 1, text[stop] == '!' ? 1 : 0));
    parts.push_back(node(Kind::Field, brace, conversion,
                         Grammar(source_, tokenise_expression(code), depth_).lone_expression()));
    at = close + 1;
  }
}

}  // namespace opwright::syntax
