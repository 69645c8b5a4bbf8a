#include "syntax/grammar.h"

namespace opwright::syntax {
namespace {

/// Zero for what is no binary operator. `**` binds tighter than a sign, and has a rule of its own.
int precedence_of(std::string_view symbol) {
  if (symbol == "|") return 1;
  if (symbol == "^") return 2;
  if (symbol == "&") return 3;
  if (symbol == "<<" || symbol == ">>") return 4;
  if (symbol == "+" || symbol == "-") return 5;
  return symbol == "*" || symbol == "/" || symbol == "//" || symbol == "%" || symbol == "@" ? 6 : 0;
}

}  // namespace

Tree Grammar::lone_expression() {
  Tree tree = expressions();
  if (!at(TokenKind::End)) expected("the end of the expression");
  return tree;
}

bool Grammar::at_expression() const {
  return at_name() || at(TokenKind::Number) || at(TokenKind::String) ||
         at_any({"(", "[", "{", "-", "+", "~", "*", "...", "not", "lambda", "None", "True", "False",
                 "yield", "await"});
}

Tree Grammar::comma_list(Tree (Grammar::*item)()) {
  const std::size_t begin = peek().begin;
  std::vector<Tree> items;
  items.push_back((this->*item)());
  if (!at(",") && !items[0].is(Kind::Starred)) return std::move(items[0]);
  const bool slices = item == &Grammar::index_item;
  while (accept(",") && (at_expression() || (slices && at(":")))) items.push_back((this->*item)());
  return finish(Kind::Tuple, begin, {}, std::move(items));
}

Tree Grammar::starred_expression() {
  const std::size_t begin = peek().begin;
  return accept("*") ? node(Kind::Starred, begin, {}, expression()) : expression();
}

Tree Grammar::target() {
  const std::size_t begin = peek().begin;
  return accept("*") ? node(Kind::Starred, begin, {}, postfix()) : postfix();
}

Tree Grammar::expression() {
  const Nested nested(*this);
  const std::size_t begin = peek().begin;
  if (at("lambda")) return lambda();
  if (accept("yield") || accept("await")) {
    accept("from");
    if (at_expression()) expressions();
    return node(Kind::Unsupported, begin,
                "`yield` and `await` are not supported; return a generator expression or a list");
  }
  Tree value = logical(false);
  if (accept(":=")) {
    expression();
    return node(Kind::Unsupported, begin, "`:=` is not supported; assign on a line of its own");
  }
  if (!accept("if")) return value;
  Tree test = logical(false);
  require("else");
  return node(Kind::Conditional, begin, {}, std::move(test), std::move(value), expression());
}

Tree Grammar::lambda() {
  const std::size_t begin = take().begin;
  Tree list = parameters(":");
  require(":");
  Tree body = node(Kind::Block, begin, {}, node(Kind::Return, begin, {}, expression()));
  return node(Kind::Function, begin, "lambda", std::move(list), std::move(body),
              node(Kind::Tuple, begin));
}

Tree Grammar::logical(bool conjunction) {
  const std::size_t begin = peek().begin;
  const std::string word = conjunction ? "and" : "or";
  const auto operand = [&] { return conjunction ? negation() : logical(true); };
  Tree left = operand();
  while (accept(word)) left = node(Kind::Logical, begin, word, std::move(left), operand());
  return left;
}

Tree Grammar::negation() {
  const std::size_t begin = peek().begin;
  if (!accept("not")) return comparison();
  const Nested nested(*this);
  return node(Kind::Unary, begin, "not", negation());
}

Tree Grammar::comparison() {
  const std::size_t begin = peek().begin;
  std::vector<Tree> parts;
  parts.push_back(binary(1));
  while (at_any({"<", "<=", ">", ">=", "==", "!=", "in", "is", "not"})) {
    const std::size_t link = peek().begin;
    std::string operation(take().text);
    if (operation == "not") {
      require("in");
      operation = "not in";
    }
    if (operation == "is" && accept("not")) operation = "is not";
    parts.push_back(node(Kind::Link, link, std::move(operation), binary(1)));
  }
  if (parts.size() == 1) return std::move(parts[0]);
  return finish(Kind::Comparison, begin, {}, std::move(parts));
}

Tree Grammar::binary(int lowest) {
  const std::size_t begin = peek().begin;
  Tree left = unary();
  while (precedence_of(peek().text) >= lowest) {
    const std::string operation(take().text);
    Tree right = binary(precedence_of(operation) + 1);
    left = node(Kind::Binary, begin, operation, std::move(left), std::move(right));
  }
  return left;
}

Tree Grammar::unary() {
  const Nested nested(*this);
  const std::size_t begin = peek().begin;
  if (at_any({"-", "+", "~"})) {
    const std::string operation(take().text);
    return node(Kind::Unary, begin, operation, unary());
  }
  Tree base = postfix();
  if (!accept("**")) return base;
  return node(Kind::Binary, begin, "**", std::move(base), unary());
}

Tree Grammar::postfix() {
  const std::size_t begin = peek().begin;
  Tree value = atom();
  while (at_any({"(", "[", "."})) {
    if (accept("(")) {
      value = call(std::move(value), begin);
    } else if (accept(".")) {
      value = node(Kind::Attribute, begin, name(), std::move(value));
    } else {
      take();
      Tree index = comma_list(&Grammar::index_item);
      require("]");
      value = node(Kind::Subscript, begin, {}, std::move(value), std::move(index));
    }
  }
  return value;
}

Tree Grammar::call(Tree function, std::size_t begin) {
  std::vector<Tree> parts;
  parts.push_back(std::move(function));
  for (bool more = true; more && !at(")"); more = accept(",")) {
    const std::size_t start = peek().begin;
    if (accept("**")) {
      expression();
      parts.push_back(
          node(Kind::Unsupported, start, "`**` arguments are not supported; pass each by name"));
    } else if (at_name() && peek(1).text == "=") {
      const std::string keyword = name();
      take();
      parts.push_back(node(Kind::Keyword, start, keyword, expression()));
    } else {
      Tree argument = starred_expression();
      if (at("for")) argument = comprehension(Kind::Generator, start, std::move(argument));
      parts.push_back(std::move(argument));
    }
  }
  require(")");
  return finish(Kind::Call, begin, {}, std::move(parts));
}

Tree Grammar::index_item() {
  const std::size_t begin = peek().begin;
  Tree start = at(":") ? Tree() : starred_expression();
  if (!accept(":")) return start;
  Tree stop = at_expression() ? expression() : Tree();
  Tree step = accept(":") && at_expression() ? expression() : Tree();
  return node(Kind::Slice, begin, {}, std::move(start), std::move(stop), std::move(step));
}

Tree Grammar::atom() {
  const std::size_t begin = peek().begin;
  if (at(TokenKind::Number)) return number();
  if (at(TokenKind::String)) return strings();
  if (at_any({"(", "[", "{"})) return display();
  if (accept("None")) return node(Kind::None, begin);
  if (accept("...")) return node(Kind::Ellipsis, begin);
  if (at_any({"True", "False"})) {
    const bool value = take().text == "True";
    Tree tree = node(Kind::Bool, begin);
    tree.integer = value ? 1 : 0;
    return tree;
  }
  if (!at_name()) expected("a value");
  return node(Kind::Name, begin, name());
}

Tree Grammar::display() {
  const std::size_t begin = peek().begin;
  const char opener = take().text[0];
  const std::string_view closer = opener == '(' ? ")" : opener == '[' ? "]" : "}";
  std::vector<Tree> items;
  if (!at(closer) && !at("**")) items.push_back(starred_expression());

  if (opener == '{' && (items.empty() || at_any({":", "for"}))) {
    skip_to_closer();
    return node(Kind::Unsupported, begin,
                "dicts and set comprehensions are not supported; use a tuple, or `if` and `elif`");
  }
  if (at("for")) {
    const Kind kind = opener == '(' ? Kind::Generator : Kind::ListComprehension;
    Tree tree = comprehension(kind, begin, std::move(items[0]));
    tree.span.end = peek().end();
    require(closer);
    return tree;
  }
  if (opener == '(' && items.size() == 1 && accept(")")) return std::move(items[0]);
  while (accept(",") && !at(closer)) items.push_back(starred_expression());
  require(closer);
  const Kind kind = opener == '(' ? Kind::Tuple : opener == '[' ? Kind::List : Kind::Set;
  return finish(kind, begin, {}, std::move(items));
}

Tree Grammar::comprehension(Kind kind, std::size_t begin, Tree element) {
  std::vector<Tree> parts;
  parts.push_back(std::move(element));
  while (at_any({"for", "if"})) {
    const std::size_t start = peek().begin;
    if (take().text == "if") {
      parts.push_back(node(Kind::Filter, start, {}, logical(false)));
      continue;
    }
    Tree targets = comma_list(&Grammar::target);
    check_target(targets);
    require("in");
    parts.push_back(node(Kind::Clause, start, {}, std::move(targets), logical(false)));
  }
  return finish(kind, begin, {}, std::move(parts));
}

}  // namespace opwright::syntax
