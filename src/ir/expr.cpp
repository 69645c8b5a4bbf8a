#include "ir/expr.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <iterator>

#include "ir/operation.h"
#include "support/error.h"
#include "support/interruption.h"

namespace opwright {
namespace {

/// Passes recurse over operands, so this bounds their use of the stack.
constexpr int kMaxDepth = 2500;

void add_variables(std::vector<VariableId>& all, const std::vector<VariableId>& more) {
  if (std::ranges::includes(all, more)) return;
  std::vector<VariableId> merged;
  merged.reserve(all.size() + more.size());
  std::ranges::set_union(all, more, std::back_inserter(merged));
  all = std::move(merged);
}

/// Fills in the derived fields.
Expr finish(Node node) {
  // Every pass makes expressions as it goes, so this one place can end any of them.
  throw_if_interrupted();
  const auto byte = [](auto field, int position) {
    return static_cast<std::uint64_t>(field) << (8 * position);
  };
  node.fingerprint.absorb(byte(node.op, 0) | byte(node.type, 1) | byte(node.reduction, 2) |
                          byte(node.storage, 3));
  // A node uses at most one of these fields.
  node.fingerprint.absorb(node.value.integer ^ std::bit_cast<std::int64_t>(node.value.real) ^
                          node.id ^ node.tensor);
  node.reads_memory = node.op == Op::Load || node.op == Op::Read;
  node.has_reduce = node.op == Op::Reduce;
  for (const Expr& operand : node.args) {
    expect(static_cast<bool>(operand), "an operand is missing");
    node.fingerprint.absorb(operand->fingerprint);
    add_variables(node.variables, operand->variables);
    node.reads_memory |= operand->reads_memory;
    node.has_reduce |= operand->has_reduce;
    node.depth = std::max(node.depth, operand->depth + 1);
  }
  if (node.op == Op::Variable) node.variables = {node.id};
  if (node.op == Op::Reduce) {
    std::erase(node.variables, node.args[0]->id);
    add_variables(node.variables, node.args[1]->variables);
    add_variables(node.variables, node.args[2]->variables);
  }
  if (node.depth > kMaxDepth) {
    throw Error(ErrorKind::Compile,
                fmt::format("an expression is more than {} operations deep; write the unrolled "
                            "part as a loop over a tensor",
                            kMaxDepth));
  }
  return Expr(std::make_shared<const Node>(std::move(node)));
}

Expr fold(Node node) {
  std::array<Scalar, 3> operands;
  for (std::size_t i = 0; i < node.args.size(); ++i) {
    if (node.args[i]->op != Op::Constant) return finish(std::move(node));
    operands[i] = node.args[i]->value;
  }
  return constant(node.type, apply_operation(node, std::span(operands).first(node.args.size())));
}

bool are_complements(const Expr& a, const Expr& b) {
  return (a->op == Op::Not && a[0] == b) || (b->op == Op::Not && b[0] == a);
}

Expr logical_identity(Op op, const Expr& a, const Expr& b) {
  const bool absorbing = op == Op::Or;
  if (is_constant(a, absorbing) || is_constant(b, absorbing) || are_complements(a, b)) {
    return boolean(absorbing);
  }
  if (a->op == Op::Constant) return b;
  return b->op == Op::Constant || a == b ? a : Expr();
}

Expr select_identity(const Expr& condition, const Expr& then, const Expr& otherwise) {
  if (is_true(condition) || then == otherwise) return then;
  if (is_false(condition)) return otherwise;
  if (condition->op == Op::Not) return select(condition[0], otherwise, then);
  if (then->type == DType::Bool) return (condition & then) | (~condition & otherwise);
  if (then->op == Op::Select && then[0] == condition) return select(condition, then[1], otherwise);
  if (otherwise->op == Op::Select && otherwise[0] == condition) {
    return select(condition, then, otherwise[2]);
  }
  return {};
}

/// The identities that hold for integers and not for floats.
Expr integer_identity(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::Add: return is_constant(a, 0) ? b : is_constant(b, 0) ? a : Expr();
    case Op::Sub: return is_constant(b, 0) ? a : a == b ? Expr(0) : Expr();
    case Op::Mul: return is_constant(a, 0) || is_constant(b, 0) ? Expr(0) : Expr();
    case Op::FloorDiv: return is_constant(b, 1) || is_constant(a, 0) ? a : Expr();
    case Op::Mod: return is_constant(b, 1) ? Expr(0) : Expr();
    case Op::StopGradient:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: return a;
    case Op::Le:
    case Op::Eq: return a == b ? boolean(true) : Expr();
    case Op::Lt:
    case Op::Ne: return a == b ? boolean(false) : Expr();
    default: return {};
  }
}

/// A simpler expression with the very same value and gradient, or nothing.
Expr identity(Op op, const Exprs& args) {
  const Expr& a = args.front();
  const Expr& b = args.back();
  if (op == Op::Select) return select_identity(a, args[1], b);
  if ((op == Op::And || op == Op::Or) && a->type == DType::Bool) return logical_identity(op, a, b);
  if ((op == Op::Not || op == Op::Neg) && a->op == op) return a[0];
  if ((op == Op::Min || op == Op::Max) && a == b) return a;
  if (op == Op::Mul && is_constant(a, 1)) return b;
  if ((op == Op::Mul || op == Op::Div || op == Op::Pow) && is_constant(b, 1)) return a;
  if (op == Op::Pow && is_constant(b, 2)) return a * a;
  return is_float(a->type) ? Expr() : integer_identity(op, a, b);
}

void expect_integers(const Exprs& index) {
  for (const Expr& e : index) expect(e && e->type == DType::Int64, "an index is not an integer");
}

}  // namespace

Expr::Expr(std::int64_t value) : Expr(constant(DType::Int64, {.integer = value})) {}

Expr constant(DType type, Scalar value) {
  expect(type == widened(type), "a constant's type is not widened");
  if (type == DType::Float32) value.real = static_cast<float>(value.real);
  value = is_float(type) ? Scalar{.real = value.real} : Scalar{.integer = value.integer};
  return finish({.op = Op::Constant, .type = type, .value = value});
}

Expr number(DType type, double value) {
  return cast(type, constant(DType::Float64, {.real = value}));
}

Expr boolean(bool value) {
  return constant(DType::Bool, {.integer = value ? 1 : 0});
}

Expr variable(std::string name, DType type) {
  static std::atomic<VariableId> last = 0;
  return finish({.op = Op::Variable, .type = type, .id = ++last, .name = std::move(name)});
}

Expr load(TensorId tensor, DType dtype, Exprs index) {
  expect_integers(index);
  return finish(
      {.op = Op::Load, .type = widened(dtype), .args = std::move(index), .tensor = tensor});
}

Expr reduce(Reduction reduction, Expr variable, Expr begin, Expr end, Expr guard, Expr body,
            Span span) {
  expect_integers({variable, begin, end});
  expect(variable->op == Op::Variable && guard->type == DType::Bool, "a malformed reduction");
  const DType type = reduction >= Reduction::ArgMax ? DType::Int64 : body->type;
  return finish({.op = Op::Reduce,
                 .type = type,
                 .args = {std::move(variable), std::move(begin), std::move(end), std::move(guard),
                          std::move(body)},
                 .reduction = reduction,
                 .span = std::move(span)});
}

Expr read(DType storage, Expr base, Expr offset, Expr predicate) {
  if (is_false(predicate)) return number(widened(storage), 0);
  return finish({.op = Op::Read,
                 .type = widened(storage),
                 .args = {std::move(base), std::move(offset), std::move(predicate)},
                 .storage = storage});
}

Expr cast(DType type, const Expr& value) {
  expect(type == widened(type), "a cast to a type that is not widened");
  return type == value->type ? value : fold({.op = Op::Cast, .type = type, .args = {value}});
}

Expr bitcast(DType type, const Expr& value) {
  expect(
      is_float(type) ? value->type == DType::Int64 : type == DType::Int64 && is_float(value->type),
      "a bit cast is not between a float and an integer");
  return fold({.op = Op::Bitcast, .type = type, .args = {value}});
}

Expr narrow(DType storage, const Expr& value) {
  expect(widened(storage) == value->type, "a value is narrowed to a dtype of another kind");
  if (storage == value->type || is_long(storage) ||
      (value->op == Op::Narrow && value->storage == storage))
    return value;
  return fold({.op = Op::Narrow, .type = value->type, .args = {value}, .storage = storage});
}

Expr make(Op op, Exprs args) {
  const Operation& operation = operation_of(op);
  expect(std::ssize(args) == operation.arity && args.front() && args.back(), "missing operands");
  const DType type = args.back()->type;
  const bool agree = op == Op::Select ? args[0]->type == DType::Bool && args[1]->type == type
                                      : args[0]->type == type;
  if (!agree ||
      (is_float(type) ? operation.on_reals == nullptr : operation.on_integers == nullptr)) {
    internal_error(fmt::format("`{}` is applied to {} and {}", operation.name,
                               name_of(args[0]->type), name_of(type)));
  }
  if (Expr simpler = identity(op, args)) return simpler;
  return fold({.op = op, .type = is_comparison(op) ? DType::Bool : type, .args = std::move(args)});
}

Expr make(const Node& node, Exprs args) {
  switch (node.op) {
    case Op::Load: return load(node.tensor, node.type, std::move(args));
    case Op::Reduce:
      return reduce(node.reduction, args[0], args[1], args[2], args[3], args[4], node.span);
    case Op::Read: return read(node.storage, args[0], args[1], args[2]);
    case Op::Cast: return cast(node.type, args[0]);
    case Op::Bitcast: return bitcast(node.type, args[0]);
    case Op::Narrow: return narrow(node.storage, args[0]);
    default: return make(node.op, std::move(args));
  }
}

Expr with_args(const Expr& e, Exprs args) {
  return args == e->args ? e : make(*e, std::move(args));
}

Expr identity_of(Reduction reduction, DType type) {
  switch (reduction) {
    case Reduction::Sum: return number(type, 0);
    case Reduction::Product: return number(type, 1);
    case Reduction::Max:
    case Reduction::ArgMax: return type == DType::Bool ? boolean(false) : number(type, -INFINITY);
    case Reduction::Min:
    case Reduction::ArgMin: return number(type, INFINITY);
  }
  return {};
}

Op joining_op(Reduction reduction) {
  constexpr std::array kOps = {Op::Add, Op::Mul, Op::Max, Op::Min};
  return kOps.at(static_cast<std::size_t>(reduction));
}

std::optional<std::int64_t> as_integer(const Expr& e) {
  if (e->op != Op::Constant || e->type != DType::Int64) return std::nullopt;
  return e->value.integer;
}

bool is_constant(const Expr& e, double value) {
  return e->op == Op::Constant &&
         (is_float(e->type) ? e->value.real : static_cast<double>(e->value.integer)) == value;
}

bool is_minus_zero(const Expr& e) {
  return is_constant(e, 0) && is_float(e->type) && std::signbit(e->value.real);
}

bool uses(const Expr& e, const Expr& variable) {
  return std::ranges::binary_search(e->variables, variable->id);
}

bool uses_any(const Expr& e, std::span<const Expr> variables) {
  return std::ranges::any_of(variables, [&](const Expr& variable) { return uses(e, variable); });
}

bool uses_only(const Expr& e, std::span<const Expr> variables) {
  return !e->reads_memory && std::ranges::all_of(e->variables, [&](VariableId id) {
    return contains(variables, id, &Node::id);
  });
}

}  // namespace opwright
