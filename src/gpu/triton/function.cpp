#include "gpu/triton/function.h"

#include <fmt/format.h>

#include <array>

#include "support/error.h"

namespace opwright::gpu {
namespace {

/// An expression that would make a longer line than about this gets a name.
constexpr std::size_t kLongestInline = 44;

constexpr int kComparison = 1;
constexpr int kPrefix = 8;
constexpr int kAtom = 9;

int precedence_of(std::string_view op) {
  constexpr auto kLevels = std::to_array<std::pair<std::string_view, int>>({{"|", 2},
                                                                            {"^", 3},
                                                                            {"&", 4},
                                                                            {"<<", 5},
                                                                            {">>", 5},
                                                                            {"+", 6},
                                                                            {"-", 6},
                                                                            {"*", 7},
                                                                            {"/", 7},
                                                                            {"//", 7},
                                                                            {"%", 7}});
  const auto* level = std::ranges::find(kLevels, op, &std::pair<std::string_view, int>::first);
  return level == kLevels.end() ? kComparison : level->second;
}

}  // namespace

std::string triton_name(DType dtype) {
  return fmt::format("tl.{}", dtype == DType::Bool ? "int1" : name_of(dtype));
}

class Function::Printer {
 public:
  explicit Printer(const Function& function)
      : function_(function), uses_(function.nodes_.size()), texts_(function.nodes_.size()) {
    for (int suite = 0; suite < std::ssize(function.suites_); ++suite) {
      for (const Line& line : function.suites_[suite].lines) count_uses(line.statement, suite);
    }
    for (int id = static_cast<int>(uses_.size()) - 1; id >= 0; --id) {
      const Node& node = function.nodes_[id];
      if (uses_[id] > 0) count_uses(node, node.suite);
      if (uses_[id] > 0 && node.kind == Kind::Parameter) text.parameters.push_back(node.pattern);
      if (node.kind != Kind::Computed) texts_[id] = {node.pattern, node.precedence};
    }
    print(0);
  }

  Text text;

 private:
  struct Spelling {
    std::string text;
    int precedence = kAtom;
  };

  /// A use in a deeper suite counts as many.
  void count_uses(const Node& user, int suite) {
    for (const Operand& operand : user.operands)
      uses_[operand.id] += function_.nodes_[operand.id].suite == suite ? 1 : 2;
  }

  std::string filled(const Node& node) const {
    std::string out;
    std::string_view rest = node.pattern;
    for (const Operand& operand : node.operands) {
      const std::size_t hole = rest.find("{}");
      const Spelling& own = texts_[operand.id];
      out += rest.substr(0, hole);
      out += own.precedence < operand.precedence ? "(" + own.text + ")" : own.text;
      rest.remove_prefix(hole + 2);
    }
    return out.append(rest);
  }

  void print(int id) {
    const Suite& suite = function_.suites_[id];
    const std::string indent(4 * static_cast<std::size_t>(suite.depth + 1), ' ');
    const std::size_t before = text.body.size();
    for (const Line& line : suite.lines) {
      if (line.defined < 0) {
        text.body += indent + filled(line.statement) + "\n";
        if (line.suite >= 0) print(line.suite);
      } else if (uses_[line.defined] > 0) {
        define(line.defined, indent);
      }
    }
    if (text.body.size() == before) text.body += indent + "pass\n";
  }

  void define(int id, const std::string& indent) {
    const Node& node = function_.nodes_[id];
    std::string own = filled(node);
    if (uses_[id] == 1 && node.name.empty() && own.size() <= kLongestInline) {
      texts_[id] = {std::move(own), node.precedence};
      return;
    }
    const std::string stem = node.name.empty() ? "v" : node.name;
    texts_[id] = {stem + std::to_string(counts_[stem]++)};
    text.body += fmt::format("{}{} = {}\n", indent, texts_[id].text, own);
  }

  const Function& function_;
  std::vector<int> uses_;
  std::vector<Spelling> texts_;
  std::map<std::string, int> counts_;
};

Value Function::add(Node node, DType type, Shape shape) {
  const bool is_shared = node.kind != Kind::Variable;
  std::pair key(node.pattern, std::vector<int>());
  for (const Operand& operand : node.operands) key.second.push_back(operand.id);
  if (const auto found = written_.find(key); is_shared && found != written_.end()) {
    if (const Value known{found->second, type, shape}; is_visible(known)) return known;
  }
  const int id = static_cast<int>(nodes_.size());
  if (node.kind == Kind::Computed) {
    Values operands;
    for (const Operand& operand : node.operands) operands.push_back({operand.id});
    node.suite = suite_for(operands);
    suites_[node.suite].lines.push_back({id});
  }
  if (is_shared) written_[std::move(key)] = id;
  nodes_.push_back(std::move(node));
  return {id, type, shape};
}

Value Function::literal(std::string text, DType type) {
  const int precedence = text.starts_with('-') ? kPrefix : kAtom;
  return add({Kind::Literal, std::move(text), {}, precedence}, type, {});
}

Value Function::constant(std::string text, DType type, Shape shape) {
  return add({Kind::Constant, std::move(text), {}, kAtom}, type, shape);
}

Value Function::parameter(std::string name, DType type) {
  return add({Kind::Parameter, std::move(name), {}, kAtom}, type, {});
}

Value Function::binary(std::string_view op, const Value& a, const Value& b, DType type) {
  const int own = precedence_of(op);
  const Value left = is_literal(b) ? typed(a) : a;
  return add({Kind::Computed,
              fmt::format("{{}} {} {{}}", op),
              {{left.id, own == kComparison ? own + 1 : own}, {b.id, own + 1}},
              own},
             type, a.shape | b.shape);
}

Value Function::inverted(const Value& a) {
  return add({Kind::Computed, "~{}", {{typed(a).id, kAtom}}, kPrefix}, a.type, a.shape);
}

Value Function::call(std::string pattern, const Values& operands, DType type,
                     std::optional<Shape> shape) {
  Shape joint;
  for (const Value& operand : operands) joint = joint | operand.shape;
  const bool is_method = pattern.starts_with("{}.");
  Node node = statement_of(std::move(pattern), operands);
  if (is_method) node.operands[0].precedence = kAtom;
  return add(std::move(node), type, shape.value_or(joint));
}

Value Function::named(const Value& value, std::string_view name) {
  Node& node = nodes_[value.id];
  if (node.name.empty()) node.name = name;
  return value;
}

Value Function::converted(const Value& value, DType type) {
  if (value.type == type) return value;
  if (is_literal(value) && is_integer(value.type) && type == DType::Int64) return {value.id, type};
  return call("{}.to(" + triton_name(type) + ")", {typed(value)}, type);
}

Value Function::typed(const Value& value) {
  if (!is_literal(value)) return value;
  return constant(
      fmt::format("tl.full((), {}, {})", nodes_[value.id].pattern, triton_name(value.type)),
      value.type);
}

Value Function::broadcast(const Value& value, Shape shape) {
  if (is_literal(value)) {
    return constant(fmt::format("tl.full({}, {}, {})", spelled(shape), nodes_[value.id].pattern,
                                triton_name(value.type)),
                    value.type, shape);
  }
  if (value.shape == shape) return value;
  return call("tl.broadcast_to({}, " + spelled(shape) + ")", {value}, value.type, shape);
}

Value Function::counting(Shape shape) {
  const char* axes = shape.rows > 1 ? "[:, None]" : "[None, :]";
  return call(
      fmt::format("tl.arange(0, {}){}", shape.rows * shape.lanes, has_two_axes_ ? axes : ""), {},
      DType::Int32, shape);
}

Value Function::folded(std::string_view function, const Value& value, Shape over) {
  const Shape left{over.rows > 1 ? 1 : value.shape.rows, over.lanes > 1 ? 1 : value.shape.lanes};
  if (left == value.shape) return value;
  const std::string axis =
      left.is_scalar() ? "" : fmt::format(", {}, keep_dims=True", left.rows == 1 ? 0 : 1);
  return call(fmt::format("{}({{}}{})", function, axis), {value}, value.type, left);
}

std::string Function::spelled(Shape shape) const {
  if (shape.is_scalar()) return "()";
  return has_two_axes_ ? fmt::format("({}, {})", shape.rows, shape.lanes)
                       : fmt::format("({},)", shape.rows * shape.lanes);
}

int Function::suite_for(const Values& values) const {
  int suite = suites_[current_suite()].floor;
  for (const Value& value : values) {
    expect(is_visible(value), "a value is used outside its loop");
    if (depth_of(value) > suites_[suite].depth) suite = suite_of(value);
  }
  return suite;
}

void Function::open(int parent, bool is_rare) {
  const int id = static_cast<int>(suites_.size());
  suites_.push_back({parent, suites_[parent].depth + 1, is_rare ? id : suites_[parent].floor});
  open_.push_back(id);
}

void Function::close(std::string header, const Values& operands) {
  const int id = current_suite();
  open_.pop_back();
  suites_[id].is_open = false;
  suites_[suites_[id].parent].lines.push_back({-1, statement_of(std::move(header), operands), id});
}

Value Function::variable(std::string_view name, DType type, Shape shape) {
  const int number = variables_.try_emplace(std::string(name)).first->second++;
  return add({Kind::Variable, fmt::format("{}{}", name, number), {}, kAtom, current_suite()}, type,
             shape);
}

Value Function::after_loop(const Value& variable, int suite) {
  return add({Kind::Variable, nodes_[variable.id].pattern, {}, kAtom, suite}, variable.type,
             variable.shape);
}

Value Function::pinned(const Value& value, int suite) {
  Node node = nodes_[value.id];
  node.suite = suite;
  nodes_.push_back(std::move(node));
  return {static_cast<int>(nodes_.size()) - 1, value.type, value.shape};
}

Function::Node Function::statement_of(std::string pattern, const Values& operands) {
  Node node{Kind::Computed, std::move(pattern), {}, kAtom};
  for (const Value& operand : operands) node.operands.push_back({operand.id});
  return node;
}

void Function::statement(int suite, std::string pattern, const Values& operands) {
  suites_[suite].lines.push_back({-1, statement_of(std::move(pattern), operands)});
}

void Function::comment(std::string text) {
  statement(current_suite(), "# " + std::move(text), {});
}

Function::Text Function::text() const {
  return Printer(*this).text;
}

}  // namespace opwright::gpu
