#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/dtype.h"

namespace opwright::gpu {

/// Of a block. A side of 1 is broadcast, and with two such the value is a scalar.
struct Shape {
  int rows = 1;
  int lanes = 1;

  bool is_scalar() const { return rows == 1 && lanes == 1; }
  Shape operator|(const Shape& other) const {
    return {std::max(rows, other.rows), std::max(lanes, other.lanes)};
  }
  bool operator==(const Shape&) const = default;
};

/// A Triton expression. For a pointer, `type` is what it points to.
struct Value {
  int id = -1;
  DType type = DType::Int32;
  Shape shape;

  explicit operator bool() const { return id >= 0; }
};

using Values = std::vector<Value>;

/// `tl.float32`, and so on.
std::string triton_name(DType dtype);

/// Writes the body of a Python function.
///
/// Expressions are pure. Each is written once, in the outermost suite that has its operands, and
/// only if a statement needs it. A short one that is used once is written in place. In a `pattern`,
/// each `{}` stands for the next operand.
class Function {
 public:
  /// Whether blocks have two axes. If not, only one of their sides is ever above 1.
  explicit Function(bool has_two_axes) : has_two_axes_(has_two_axes) {}

  /// A Python number, which takes the type of what it meets.
  Value literal(std::string text, DType type);
  /// An expression without operands, which is written wherever it is used.
  Value constant(std::string text, DType type, Shape shape = {});
  Value parameter(std::string name, DType type);
  Value binary(std::string_view op, const Value& a, const Value& b, DType type);
  Value inverted(const Value& a);
  /// Its shape is that of all its operands together, unless one is given.
  Value call(std::string pattern, const Values& operands, DType type,
             std::optional<Shape> shape = {});
  /// Keeps a value on a line of its own. The name gets a number.
  Value named(const Value& value, std::string_view name);

  /// A value in another type. A literal stays one.
  Value converted(const Value& value, DType type);
  /// A literal as a Triton scalar, and any other value as it is.
  Value typed(const Value& value);
  Value broadcast(const Value& value, Shape shape);
  /// 0, 1, ... along the one side of `shape`.
  Value counting(Shape shape);
  /// `tl.sum` or the like, over those sides that `over` has.
  Value folded(std::string_view function, const Value& value, Shape over);

  bool is_literal(const Value& value) const { return nodes_[value.id].kind == Kind::Literal; }
  /// Whether the value can be used in the current suite.
  bool is_visible(const Value& value) const { return suites_[suite_of(value)].is_open; }

  // Suites: the bodies of loops and of `if`.
  int current_suite() const { return open_.back(); }
  int suite_of(const Value& value) const { return nodes_[value.id].suite; }
  int depth_of(const Value& value) const { return suites_[suite_of(value)].depth; }
  /// The outermost suite that has all of `values`.
  int suite_for(const Values& values) const;
  /// Begins a suite within `parent`. No expression moves out of one that `is_rare`.
  void open(int parent, bool is_rare = false);
  void close(std::string header, const Values& operands);

  /// A new variable, as the current suite sees it. It is for the caller to assign it.
  Value variable(std::string_view name, DType type, Shape shape);
  /// What a variable holds in `suite`, after the loop that assigned it.
  Value after_loop(const Value& variable, int suite);
  /// A parameter or a literal as a new value of `suite`. What is computed from it stays there,
  /// after the statements so far, and is not taken for anything earlier: a load sees the stores
  /// before it.
  Value pinned(const Value& value, int suite);
  void statement(int suite, std::string pattern, const Values& operands);
  void comment(std::string text);

  struct Text {
    std::string body;
    /// Those that it uses.
    std::vector<std::string> parameters;
  };
  Text text() const;

 private:
  enum class Kind : std::uint8_t { Literal, Constant, Parameter, Variable, Computed };

  struct Operand {
    int id = 0;
    /// It needs parentheses if it binds less tightly.
    int precedence = 0;
  };
  struct Node {
    Kind kind = Kind::Computed;
    std::string pattern;
    std::vector<Operand> operands;
    int precedence = 0;
    int suite = 0;
    std::string name;
  };
  /// Defines a node; or else is a statement, which may head a suite.
  struct Line {
    int defined = -1;
    Node statement;
    int suite = -1;
  };
  struct Suite {
    int parent = 0;
    int depth = 0;
    /// Where expressions are written that need no deeper suite.
    int floor = 0;
    bool is_open = true;
    std::vector<Line> lines;
  };
  class Printer;

  Value add(Node node, DType type, Shape shape);
  static Node statement_of(std::string pattern, const Values& operands);
  std::string spelled(Shape shape) const;

  bool has_two_axes_;
  std::vector<Node> nodes_;
  std::vector<Suite> suites_ = {{}};
  std::vector<int> open_ = {0};
  std::map<std::pair<std::string, std::vector<int>>, int> written_;
  std::map<std::string, int, std::less<>> variables_;
};

}  // namespace opwright::gpu
