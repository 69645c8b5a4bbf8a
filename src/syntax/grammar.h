#pragma once

#include <initializer_list>
#include <utility>

#include "syntax/lexer.h"
#include "syntax/tree.h"

namespace opwright::syntax {

/// Recursive descent, with a method for each rule. The rules are in statements.cpp, expressions.cpp
/// and literals.cpp.
class Grammar {
 public:
  Grammar(std::shared_ptr<const Source> source, std::vector<Token> tokens, int depth = 0)
      : source_(std::move(source)), tokens_(std::move(tokens)), depth_(depth) {}

  Tree module();
  /// An expression that takes up all the tokens.
  Tree lone_expression();

 private:
  /// Bounds the parser's own recursion.
  class Nested {
   public:
    explicit Nested(Grammar& grammar);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --grammar_.depth_; }

   private:
    Grammar& grammar_;
  };

  const Token& peek(std::size_t ahead = 0) const;
  const Token& take();
  bool at(std::string_view text) const;
  bool at(TokenKind kind) const { return peek().kind == kind; }
  bool at_any(std::initializer_list<std::string_view> texts) const;
  static bool is_name(const Token& token);
  bool at_name() const { return is_name(peek()); }
  bool accept(std::string_view text);
  void require(std::string_view text);
  std::string name();
  /// Skips to the bracket that closes the innermost open one, and takes it.
  void skip_to_closer();
  [[noreturn]] void fail(const std::string& cause) const;
  [[noreturn]] void expected(std::string_view what) const;

  /// A node that runs from `begin` to the last token taken.
  Tree finish(Kind kind, std::size_t begin, std::string text, std::vector<Tree> parts) const;
  template <typename... Parts>
  Tree node(Kind kind, std::size_t begin, std::string text = {}, Parts... parts) const {
    std::vector<Tree> list;
    (list.push_back(std::move(parts)), ...);
    return finish(kind, begin, std::move(text), std::move(list));
  }

  void statement(std::vector<Tree>& block);
  void simple_statements(std::vector<Tree>& block);
  Tree simple_statement();
  Tree assignment();
  Tree import_statement();
  Tree alias();
  Tree block();
  Tree if_statement();
  Tree for_statement();
  Tree while_statement();
  Tree function();
  Tree parameters(std::string_view closer);
  Tree skip_compound(std::string_view refusal);
  void check_target(const Tree& target) const;

  bool at_expression() const;
  /// Items with commas between them: a Tuple, unless there is no comma.
  Tree comma_list(Tree (Grammar::*item)());
  Tree expressions() { return comma_list(&Grammar::starred_expression); }
  Tree starred_expression();
  Tree target();
  Tree expression();
  Tree lambda();
  Tree logical(bool conjunction);
  Tree negation();
  Tree comparison();
  Tree binary(int lowest);
  Tree unary();
  Tree postfix();
  Tree call(Tree function, std::size_t begin);
  Tree index_item();
  Tree atom();
  Tree display();
  Tree comprehension(Kind kind, std::size_t begin, Tree element);

  Tree number();
  Tree strings();
  void format_parts(const Span& inside, bool raw, std::vector<Tree>& parts) const;

  std::shared_ptr<const Source> source_;
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int depth_;
};

}  // namespace opwright::syntax
