#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/error.h"
#include "syntax/grammar.h"

namespace opwright::syntax {
namespace {

struct Refusal {
  std::string_view keyword;
  std::string_view message;
  bool has_block = false;
};

constexpr std::array<Refusal, 8> kRefusals = {{
    {"try", "`try` is not supported, as an error ends the op; test the condition with `if`", true},
    {"with", "`with` is not supported; use it around the call of the op instead", true},
    {"class", "classes are not supported; use functions and tuples", true},
    {"async", "`async` is not supported; write a plain `def` or `for`", true},
    {"match", "`match` is not supported; write `if` and `elif`", true},
    {"del", "`del` is not supported; leave it out, as memory is freed when it is no longer needed"},
    {"global", "`global` is not supported, as an op changes nothing outside; return the value"},
    {"nonlocal", "`nonlocal` is not supported; return the value from the inner function"},
}};

const Refusal* refusal_for(std::string_view keyword) {
  const auto* found = std::ranges::find(kRefusals, keyword, &Refusal::keyword);
  return found == kRefusals.end() ? nullptr : found;
}

}  // namespace

Tree Grammar::module() {
  std::vector<Tree> statements;
  while (!at(TokenKind::End)) statement(statements);
  return finish(Kind::Block, 0, {}, std::move(statements));
}

void Grammar::statement(std::vector<Tree>& block) {
  const std::size_t begin = peek().begin;
  std::vector<Tree> decorators;
  while (accept("@")) {
    decorators.push_back(expression());
    if (!at(TokenKind::Newline)) expected("the end of the line");
    take();
  }
  // `match` is a keyword only on a line that opens a block.
  std::size_t length = 0;
  while (peek(length).kind != TokenKind::Newline && peek(length).kind != TokenKind::End) ++length;
  const bool opens_block = length > 0 && peek(length - 1).text == ":";
  const Refusal* refusal = at("match") && !opens_block ? nullptr : refusal_for(peek().text);

  if (refusal != nullptr && refusal->has_block) {
    block.push_back(skip_compound(refusal->message));
  } else if (at("def") || !decorators.empty()) {
    Tree defined = function();
    defined.parts.push_back(finish(Kind::Tuple, begin, {}, std::move(decorators)));
    block.push_back(std::move(defined));
  } else if (at("if")) {
    block.push_back(if_statement());
  } else if (at("for")) {
    block.push_back(for_statement());
  } else if (at("while")) {
    block.push_back(while_statement());
  } else if (at(TokenKind::Indent)) {
    fail("this line is indented, but no block opens before it");
  } else {
    simple_statements(block);
  }
}

Tree Grammar::skip_compound(std::string_view refusal) {
  const bool is_class = take().text == "class";
  Tree tree = node(Kind::Unsupported, tokens_[next_ - 1].begin, std::string(refusal));
  if (is_class) tree.parts.push_back(atom());
  do {
    while (take().kind != TokenKind::Newline) {
    }
    if (!at(TokenKind::Indent)) continue;
    int open = 0;
    do {
      open += at(TokenKind::Indent) ? 1 : at(TokenKind::Dedent) ? -1 : 0;
      take();
    } while (open > 0);
  } while (at_any({"else", "except", "finally"}));
  return tree;
}

void Grammar::simple_statements(std::vector<Tree>& block) {
  do {
    if (!accept("pass")) block.push_back(simple_statement());
  } while (accept(";") && !at(TokenKind::Newline));
  if (!at(TokenKind::Newline)) expected("the end of the line");
  take();
}

Tree Grammar::simple_statement() {
  const std::size_t begin = peek().begin;
  if (const Refusal* refusal = refusal_for(peek().text);
      refusal != nullptr && !refusal->has_block) {
    take();
    if (at_expression()) expressions();
    return node(Kind::Unsupported, begin, std::string(refusal->message));
  }
  // `type` is a keyword only before a name.
  if (at("type") && is_name(peek(1))) {
    take();
    Tree defined = atom();
    if (accept("[")) skip_to_closer();
    require("=");
    expression();
    return node(Kind::Unsupported, begin, "`type` is not supported; write the annotation out",
                std::move(defined));
  }
  if (accept("continue")) return node(Kind::Continue, begin);
  if (accept("break")) return node(Kind::Break, begin);
  if (accept("return")) {
    return node(Kind::Return, begin, {}, at_expression() ? expressions() : node(Kind::None, begin));
  }
  if (accept("assert")) {
    Tree test = expression();
    return node(Kind::Assert, begin, {}, std::move(test), accept(",") ? expression() : Tree());
  }
  if (accept("raise")) {
    if (!at_expression()) {
      return node(Kind::Unsupported, begin, "`raise` needs an exception, such as ValueError(...)");
    }
    Tree exception = expression();
    if (accept("from")) expression();
    return node(Kind::Raise, begin, {}, std::move(exception));
  }
  return at_any({"import", "from"}) ? import_statement() : assignment();
}

Tree Grammar::assignment() {
  const std::size_t begin = peek().begin;
  std::vector<Tree> parts;
  parts.push_back(expressions());
  if (at_any({"+=", "-=", "*=", "/=", "//=", "%=", "**=", "@=", "&=", "|=", "^=", "<<=", ">>="})) {
    check_target(parts[0]);
    if (parts[0].is(Kind::Tuple) || parts[0].is(Kind::List) || parts[0].is(Kind::Starred)) {
      fail("invalid syntax: this operator updates one name or one element");
    }
    std::string operation(take().text);
    operation.pop_back();
    parts.push_back(expressions());
    return finish(Kind::Augment, begin, std::move(operation), std::move(parts));
  }
  if (accept(":")) {
    expression();
    if (!at("=")) return node(Kind::Block, begin);
  }
  if (!at("=")) return finish(Kind::Evaluate, begin, {}, std::move(parts));
  while (accept("=")) {
    check_target(parts.back());
    parts.push_back(expressions());
  }
  std::rotate(parts.begin(), parts.end() - 1, parts.end());
  return finish(Kind::Assign, begin, {}, std::move(parts));
}

void Grammar::check_target(const Tree& target) const {
  if (target.is(Kind::Tuple) || target.is(Kind::List) || target.is(Kind::Starred)) {
    for (const Tree& part : target.parts) check_target(part);
    if (std::ranges::count(target.parts, Kind::Starred, &Tree::kind) <= 1) return;
  } else if (target.is(Kind::Name) || target.is(Kind::Subscript) || target.is(Kind::Attribute)) {
    return;
  }
  throw Error(ErrorKind::Compile, "invalid syntax: this cannot be assigned to", target.span);
}

Tree Grammar::import_statement() {
  const std::size_t begin = peek().begin;
  const bool from = accept("from");
  std::string module;
  while (from && (at_name() || at_any({".", "..."}))) module += take().text;
  require("import");
  const bool bracketed = from && accept("(");
  std::vector<Tree> aliases;
  do {
    aliases.push_back(alias());
  } while (accept(",") && !at(")"));
  if (bracketed) require(")");
  return finish(from ? Kind::ImportFrom : Kind::Import, begin, module, std::move(aliases));
}

Tree Grammar::alias() {
  const std::size_t begin = peek().begin;
  std::string dotted = accept("*") ? "*" : name();
  while (accept(".")) dotted.append(".").append(name());
  return node(Kind::Alias, begin, dotted, accept("as") ? node(Kind::Name, begin, name()) : Tree());
}

Tree Grammar::block() {
  const Nested nested(*this);
  require(":");
  const std::size_t begin = peek().begin;
  std::vector<Tree> statements;
  if (at(TokenKind::Newline)) {
    take();
    if (!at(TokenKind::Indent)) expected("an indented block");
    take();
    while (!at(TokenKind::Dedent)) statement(statements);
    take();
  } else {
    simple_statements(statements);
  }
  return finish(Kind::Block, begin, {}, std::move(statements));
}

Tree Grammar::if_statement() {
  const Nested nested(*this);
  const std::size_t begin = take().begin;
  Tree test = expression();
  Tree then = block();
  Tree otherwise = at("elif")       ? node(Kind::Block, begin, {}, if_statement())
                   : accept("else") ? block()
                                    : node(Kind::Block, begin);
  return node(Kind::If, begin, {}, std::move(test), std::move(then), std::move(otherwise));
}

Tree Grammar::for_statement() {
  const std::size_t begin = take().begin;
  Tree targets = comma_list(&Grammar::target);
  check_target(targets);
  require("in");
  Tree iterable = expressions();
  Tree body = block();
  Tree otherwise = accept("else") ? block() : node(Kind::Block, begin);
  return node(Kind::For, begin, {}, std::move(targets), std::move(iterable), std::move(body),
              std::move(otherwise));
}

Tree Grammar::while_statement() {
  const std::size_t begin = take().begin;
  Tree test = expression();
  Tree body = block();
  Tree otherwise = accept("else") ? block() : node(Kind::Block, begin);
  return node(Kind::While, begin, {}, std::move(test), std::move(body), std::move(otherwise));
}

Tree Grammar::function() {
  const std::size_t begin = peek().begin;
  require("def");
  std::string called = name();
  if (accept("[")) skip_to_closer();
  require("(");
  Tree list = parameters(")");
  require(")");
  if (accept("->")) expression();
  return node(Kind::Function, begin, std::move(called), std::move(list), block());
}

Tree Grammar::parameters(std::string_view closer) {
  const std::size_t first = peek().begin;
  std::vector<Tree> list;
  Kind kind = Kind::Parameter;
  for (bool more = true; more && !at(closer); more = accept(",")) {
    const std::size_t begin = peek().begin;
    const bool keywords = accept("**");
    const bool rest = accept("*");
    if (rest) kind = Kind::KeywordParameter;
    if (accept("/") || (rest && at(","))) continue;
    if (at_name() && std::ranges::find(list, peek().text, &Tree::text) != list.end()) {
      fail(fmt::format("two parameters are named `{}`", peek().text));
    }
    std::string called = name();
    Tree annotation = closer == ")" && accept(":") ? starred_expression() : Tree();
    Tree value = accept("=") ? expression() : Tree();
    list.push_back(keywords ? node(Kind::Unsupported, begin,
                                   "`**` parameters are not supported; name each keyword")
                            : node(rest ? Kind::RestParameter : kind, begin, std::move(called),
                                   std::move(annotation), std::move(value)));
  }
  return finish(Kind::Tuple, first, {}, std::move(list));
}

}  // namespace opwright::syntax
