#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/source.h"

namespace opwright::syntax {

/// Each kind's comment gives its `parts`, and its `text` in quotes.
enum class Kind : std::uint8_t {
  /// An optional part that is left out.
  Absent,
  /// "why, and what to write instead": Python that is not in the language. Reaching it is an error.
  Unsupported,

  Name,  ///< "name"
  None,
  Ellipsis,
  Bool,
  Integer,
  Real,
  String,       ///< "characters"
  Bytes,        ///< "bytes"
  Format,       ///< String or Field...
  Field,        ///< "conversion" value
  Tuple,        ///< item...
  List,         ///< item...
  Set,          ///< item...
  Starred,      ///< value
  Unary,        ///< "operator" operand
  Binary,       ///< "operator" left, right
  Logical,      ///< "and" or "or" left, right
  Comparison,   ///< first, Link...
  Link,         ///< "operator" operand
  Conditional,  ///< test, then, otherwise
  Call,         ///< function, (argument or Keyword)...
  Keyword,      ///< "name" value
  Attribute,    ///< "name" object
  Subscript,    ///< object, index
  Slice,        ///< start?, stop?, step?
  Generator,    ///< element, (Clause or Filter)...
  ListComprehension,
  Clause,  ///< target, iterable
  Filter,  ///< test

  /// "name" parameters as a Tuple, Block, decorators as a Tuple. A lambda is one too.
  Function,
  /// "name" annotation?, default?
  Parameter,
  RestParameter,
  KeywordParameter,

  Block,     ///< statement...
  Evaluate,  ///< value
  Assign,    ///< value, target...
  Augment,   ///< "operator" target, value
  If,        ///< test, Block, Block
  For,       ///< target, iterable, Block, Block of the `else`
  While,     ///< test, Block, Block of the `else`
  Return,    ///< value
  Assert,    ///< test, message?
  Raise,     ///< exception
  Continue,
  Break,
  Import,      ///< Alias...
  ImportFrom,  ///< "module" Alias...
  Alias,       ///< "dotted name" Name?
};

struct Tree {
  Kind kind = Kind::Absent;
  Span span;
  std::string text;
  std::vector<Tree> parts;
  std::int64_t integer = 0;  ///< Bool, Integer
  double real = 0;           ///< Real
  int height = 1;

  const Tree& operator[](std::size_t part) const { return parts[part]; }
  bool is(Kind other) const { return kind == other; }
};

/// Whether two trees are the same but for layout and position.
bool same_code(const Tree& a, const Tree& b);

/// The text that a tree was parsed from, on one line.
std::string spelling_of(const Tree& tree);

}  // namespace opwright::syntax
