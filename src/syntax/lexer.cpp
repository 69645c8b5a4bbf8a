#include "syntax/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "support/error.h"
#include "support/utf8.h"

namespace opwright::syntax {
namespace {

constexpr std::size_t kMaxMebibytes = 16;
/// This bounds the memory of the syntax tree, at some 250 bytes to a token.
constexpr std::size_t kMaxTokens = 500000;
/// This bounds the lexer's recursion, through f-strings in the fields of f-strings.
constexpr int kMaxFieldDepth = 30;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kOpeners = "([{";
constexpr std::string_view kClosers = ")]}";
constexpr std::string_view kShortSymbols = "+-*/%@&|^~<>=.,:;()[]{}";
/// Longest first.
constexpr std::array<std::string_view, 24> kLongSymbols = {
    "**=", "//=", ">>=", "<<=", "...", "**", "//", "<<", ">>", "<=", ">=", "==",
    "!=",  "->",  "+=",  "-=",  "*=",  "/=", "%=", "@=", "&=", "|=", "^=", ":="};

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
bool is_line_break(char c) {
  return c == '\n' || c == '\r';
}
bool is_quote(char c) {
  return c == '"' || c == '\'';
}
bool is_in_name(char c) {
  const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  return is_letter || is_digit(c) || c == '_' || static_cast<unsigned char>(c) >= 0x80;
}

/// Throws unless the text is UTF-8, and of a size that the compiler takes.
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

/// The width of an indentation with tabs of 8 and of 1. Python wants both to tell the same story.
struct Indentation {
  int wide = 0;
  int narrow = 0;
};

class Lexer {
 public:
  Lexer(const Span& span, bool bracketed, int field_depth = 0)
      : source_(span.source),
        text_(std::string_view(source_->text).substr(0, span.end)),
        at_(span.begin),
        bracketed_(bracketed),
        field_depth_(field_depth) {}

  std::vector<Token> run() {
    if (text_.substr(at_).starts_with(kByteOrderMark)) at_ += kByteOrderMark.size();
    if (!bracketed_) start_line();
    while (at_ < text_.size()) next();
    if (!brackets_.empty()) {
      fail(fmt::format("this `{}` is never closed", text_[brackets_.back()]), brackets_.back());
    }
    if (!bracketed_) end_line();
    for (std::size_t i = 1; i < levels_.size(); ++i) add(TokenKind::Dedent, at_);
    add(TokenKind::End, at_);
    return std::move(tokens_);
  }

  /// The text starts with the field's brace.
  Field field() {
    brace_ = at_++;
    if (field_depth_ > kMaxFieldDepth) {
      fail(fmt::format(
               "this f-string is nested more than {} deep; give its parts names of their own",
               kMaxFieldDepth),
           *brace_);
    }
    while (at_ < text_.size() && !at_end_of_expression()) next();
    const std::size_t stop = at_;
    add(TokenKind::End, at_);
    while (peek() != '}') {
      if (at_ >= text_.size()) fail_unclosed(*brace_);
      at_ = peek() == '{' ? end_of_field() : at_ + 1;
    }
    return {std::move(tokens_), stop, at_ + 1};
  }

 private:
  bool at_end_of_expression() const {
    return brackets_.empty() &&
           (peek() == '}' || peek() == ':' || (peek() == '!' && peek(1) != '='));
  }

  std::size_t end_of_field() const {
    return Lexer({source_, at_, text_.size()}, true, field_depth_ + 1).field().end;
  }

  /// In a field that is never closed, the f-string's last quote seems to open a string.
  [[noreturn]] void fail_unclosed(std::size_t begin) const {
    if (brace_) fail(kLoneBrace, *brace_);
    fail("this string is never closed", begin);
  }

  [[noreturn]] void fail(const std::string& cause, std::size_t where) const {
    throw Error(ErrorKind::Compile, cause, {source_, where, where + 1});
  }

  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
  }

  void add(TokenKind kind, std::size_t begin) {
    if (tokens_.size() == kMaxTokens) {
      fail(fmt::format("the text has more than {} tokens; write tables as `bytes`, or pass them "
                       "as tensors",
                       kMaxTokens),
           begin);
    }
    tokens_.push_back({kind, text_.substr(begin, at_ - begin), begin});
  }

  void next() {
    const char c = peek();
    if (c == ' ' || c == '\t' || c == '\f') {
      ++at_;
    } else if (c == '#') {
      while (at_ < text_.size() && !is_line_break(peek())) ++at_;
    } else if (is_line_break(c)) {
      const bool joined = bracketed_ || !brackets_.empty();
      if (!joined) end_line();
      skip_line_break();
      if (!joined) start_line();
    } else if (c == '\\') {
      if (!is_line_break(peek(1))) fail("a `\\` must be the last character of its line", at_);
      ++at_;
      skip_line_break();
    } else if (is_digit(c) || (c == '.' && is_digit(peek(1)))) {
      number();
    } else if (is_in_name(c) || is_quote(c)) {
      name_or_string();
    } else {
      symbol();
    }
  }

  void skip_line_break() { at_ += peek() == '\r' && peek(1) == '\n' ? 2 : 1; }

  void end_line() {
    if (!tokens_.empty() && tokens_.back().kind != TokenKind::Newline) add(TokenKind::Newline, at_);
  }

  void start_line() {
    Indentation width;
    for (; peek() == ' ' || peek() == '\t' || peek() == '\f'; ++at_) {
      width.wide = peek() == '\t' ? (width.wide / 8 + 1) * 8 : width.wide + 1;
      ++width.narrow;
      if (peek() == '\f') width = {};
    }
    if (at_ == text_.size() || peek() == '#' || is_line_break(peek())) return;

    bool consistent = width.narrow > levels_.back().narrow;
    if (width.wide > levels_.back().wide) {
      levels_.push_back(width);
      add(TokenKind::Indent, at_);
    } else {
      for (; width.wide < levels_.back().wide; levels_.pop_back()) add(TokenKind::Dedent, at_);
      if (width.wide != levels_.back().wide) {
        fail("this line's indentation matches no enclosing block", at_);
      }
      consistent = width.narrow == levels_.back().narrow;
    }
    if (!consistent) fail("this indentation mixes tabs and spaces; use only one of them", at_);
  }

  void number() {
    const std::size_t begin = at_;
    const bool hexadecimal = peek() == '0' && (peek(1) == 'x' || peek(1) == 'X');
    while (is_in_name(peek()) || peek() == '.') {
      const bool exponent = !hexadecimal && (peek() == 'e' || peek() == 'E');
      at_ += exponent && (peek(1) == '+' || peek(1) == '-') ? 2 : 1;
    }
    add(TokenKind::Number, begin);
  }

  void name_or_string() {
    const std::size_t begin = at_;
    while (is_in_name(peek())) {
      refuse_lookalike();
      ++at_;
    }
    const std::string_view name = text_.substr(begin, at_ - begin);
    if (is_quote(peek()) && name.size() <= 2 && name.find_first_not_of("rRbBfFtTuU") == name.npos) {
      string(begin, name.find_first_of("fFtT") != name.npos, name.find_first_of("rR") != name.npos);
    } else {
      add(TokenKind::Name, begin);
    }
  }

  /// Text pasted from a paper brings spaces, quotes and operators that are not Python's.
  void refuse_lookalike() const {
    for (const std::string_view lead : {"\xc2\xa0", "\xc3\x97", "\xe2\x80", "\xe2\x88"}) {
      if (text_.substr(at_).starts_with(lead)) {
        fail("this character is not Python; retype it in ASCII", at_);
      }
    }
  }

  /// As from Python 3.12, a field may hold any expression, with the string's own quotes too.
  void string(std::size_t begin, bool has_fields, bool raw) {
    const bool triple = peek(1) == peek() && peek(2) == peek();
    const std::string_view quote = text_.substr(at_, triple ? 3 : 1);
    at_ += quote.size();
    while (peek() != quote[0] || !text_.substr(at_).starts_with(quote)) {
      if (at_ >= text_.size() || (!triple && is_line_break(peek()))) fail_unclosed(begin);
      if (has_fields && peek() == '{') {
        at_ = peek(1) == '{' ? at_ + 2 : end_of_field();
      } else {
        at_ += literal_length(text_.substr(at_), raw);
      }
    }
    at_ += quote.size();
    add(TokenKind::String, begin);
  }

  void symbol() {
    const std::size_t begin = at_;
    const char c = peek();
    if (kShortSymbols.find(c) == kShortSymbols.npos && !(c == '!' && peek(1) == '=')) {
      fail(c > ' ' && c < '\x7f' ? fmt::format("`{}` means nothing in Python", c)
                                 : "the text has a control character here",
           at_);
    }
    if (kOpeners.find(c) != kOpeners.npos) brackets_.push_back(at_);
    if (const std::size_t kind = kClosers.find(c); kind != kClosers.npos) {
      if (brackets_.empty() || text_[brackets_.back()] != kOpeners[kind]) {
        fail(fmt::format("this `{}` closes no `{}`", c, kOpeners[kind]), at_);
      }
      brackets_.pop_back();
    }
    const auto found = std::ranges::find_if(
        kLongSymbols, [&](std::string_view s) { return text_.substr(at_).starts_with(s); });
    at_ += found == kLongSymbols.end() ? 1 : found->size();
    add(TokenKind::Symbol, begin);
  }

  std::shared_ptr<const Source> source_;
  std::string_view text_;
  std::size_t at_;
  bool bracketed_;
  int field_depth_;
  /// Where the field opens, if the text is one.
  std::optional<std::size_t> brace_;
  std::vector<std::size_t> brackets_;
  std::vector<Indentation> levels_ = {{}};
  std::vector<Token> tokens_;
};

void append_utf8(std::string& text, std::uint32_t code) {
  const int trailing = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  constexpr std::array<std::uint32_t, 4> kLeads = {0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLeads[trailing] | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i)
    text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

/// Appends what the escape after a backslash stands for, and gives its length.
std::size_t append_escape(std::string& text, std::string_view rest, bool bytes, const Span& span) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  const char c = rest.empty() ? '\0' : rest[0];
  if (is_line_break(c)) return rest.starts_with("\r\n") ? 2 : 1;
  if (const std::size_t letter = kLetters.find(c); letter != kLetters.npos) {
    text += kMeanings[letter];
    return 1;
  }
  const bool octal = c >= '0' && c <= '7';
  if (!octal && c != 'x' && (bytes || (c != 'u' && c != 'U'))) {
    text += '\\';
    return 0;
  }
  const std::size_t length = octal ? 3 : c == 'x' ? 2 : c == 'u' ? 4 : 8;
  const std::string_view digits = rest.substr(octal ? 0 : 1, length);
  std::uint32_t code = 0;
  const char* end = std::from_chars(digits.begin(), digits.end(), code, octal ? 8 : 16).ptr;
  if ((!octal && static_cast<std::size_t>(end - digits.begin()) != length) || code > 0x10ffff) {
    throw Error(ErrorKind::Compile, fmt::format("this string has a malformed `\\{}`", c), span);
  }
  if (bytes) {
    text += static_cast<char>(code);
  } else {
    append_utf8(text, code);
  }
  return end - rest.begin();
}

}  // namespace

std::vector<Token> tokenise(const std::shared_ptr<const Source>& source) {
  require_readable(source);
  return Lexer({source, 0, source->text.size()}, false).run();
}

std::vector<Token> tokenise_expression(const Span& span) {
  return Lexer(span, true).run();
}

Field tokenise_field(const Span& span) {
  return Lexer(span, true).field();
}

std::size_t literal_length(std::string_view text, bool raw) {
  if (text.size() < 2 || text[0] != '\\' || text[1] == '{' || text[1] == '}') return 1;
  if (!raw && text.starts_with("\\N{")) {
    const std::size_t close = text.find_first_of("{}'\"\\\r\n", 3);
    if (close != text.npos && text[close] == '}') return close + 1;
  }
  return text.starts_with("\\\r\n") ? 3 : 2;
}

std::string unescape(const Span& inside, bool raw, bool bytes) {
  std::string_view rest = inside.source->text;
  rest = rest.substr(inside.begin, inside.end - inside.begin);
  std::string text;
  while (!rest.empty()) {
    const char c = rest[0];
    rest.remove_prefix(1);
    if (c == '\\' && !raw) {
      rest.remove_prefix(append_escape(text, rest, bytes, inside));
    } else if (c != '\r' || !rest.starts_with('\n')) {
      text += c == '\r' ? '\n' : c;
    }
  }
  return text;
}

}  // namespace opwright::syntax
