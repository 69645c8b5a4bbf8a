#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "gpu/triton/emitter.h"
#include "ir/operation.h"
#include "ir/traverse.h"
#include "transform/expand_functions.h"

namespace opwright::gpu {
namespace {

DType wider(const Value& a, const Value& b) {
  return std::max(a.type, b.type);
}

/// Python's, for those that Triton spells so.
std::string_view operator_of(Op op) {
  return operation_of(op).name;
}

}  // namespace

bool Emitter::has_floats(const Expr& e) {
  return e->has_reduce ||
         std::ranges::any_of(nodes_of(e), [](const Expr& node) { return is_float(node->type); });
}

Value Emitter::value(const Expr& e) {
  if (const auto known = values_.find(e); known != values_.end() && out_.is_visible(known->second))
    return known->second;
  const Value made = compute(e);
  return values_[e] = made;
}

Value Emitter::compute(const Expr& e) {
  if (e->op == Op::Constant) return constant(e);
  // The host's float64 costs nothing, where a device's may be very slow.
  if (context_.sizes.knows(e) && (e->op == Op::Variable || has_floats(e))) return from_host(e);
  switch (e->op) {
    case Op::Variable:
    case Op::Read: internal_error("an expression has no value in this kernel");
    case Op::Load: return is_register(e->tensor) ? registers_.at(e->tensor) : widened_load(e);
    case Op::Reduce: return reduction(e);
    case Op::Cast: return cast_of(e);
    case Op::Bitcast: {
      const bool is_single = e->type == DType::Float32 || e[0]->type == DType::Float32;
      const DType bits = is_single ? DType::Int32 : DType::Int64;
      const DType to = is_float(e->type) ? e->type : bits;
      const Value from = out_.typed(value(e[0]));
      return out_.call("{}.to(" + triton_name(to) + ", bitcast=True)",
                       {is_float(e->type) ? out_.converted(from, bits) : from}, to);
    }
    case Op::Narrow: {
      const Value stored = out_.converted(out_.typed(value(e[0])), e->storage);
      if (is_float(e->type) || e->storage == DType::UInt32) return out_.converted(stored, e->type);
      return out_.converted(stored, DType::Int32);
    }
    case Op::StraightThrough:
    case Op::StopGradient: return value(e[0]);
    case Op::Inside: {
      const Value test = within(e[0], e[1]);
      return test ? test : constant(boolean(true));
    }
    case Op::Select: {
      const Value test = value(e[0]);
      // What holds for whole rows or columns spares their loads, and leaves the others wide.
      if (e[1]->op == Op::Load && is_constant(e[2], 0) && !is_minus_zero(e[2]) &&
          !values_.contains(e[1]) && !is_register(e[1]->tensor)) {
        const Shape loaded = address(e[1]->tensor, e[1]->args).shape;
        if (test.shape.is_scalar() || (test.shape != loaded && (test.shape | loaded) == loaded))
          return widened_load(e[1], test);
      }
      const Value then = value(e[1]);
      return where(test, then, value(e[2]));
    }
    default: break;
  }
  if (is_float(e[0]->type)) return on_floats(e);
  return e[0]->type == DType::Bool ? on_bools(e) : on_integers(e);
}

Value Emitter::constant(const Expr& e) {
  const auto [integer, real] = e->value;
  if (e->type == DType::Bool) return out_.typed(out_.literal(std::to_string(integer), DType::Bool));
  if (e->type == DType::Int64) {
    // Triton would take some larger ones for unsigned.
    const bool is_short = integer == static_cast<std::int32_t>(integer);
    const Value plain = out_.literal(std::to_string(integer), is_short ? DType::Int32 : e->type);
    return is_short ? plain : out_.typed(plain);
  }
  if (is_minus_zero(e)) {
    return out_.binary("*", out_.typed(out_.literal("0.0", e->type)), out_.literal("-1.0", e->type),
                       e->type);
  }
  const auto single = static_cast<float>(real);
  std::string text = e->type == DType::Float32 ? fmt::to_string(single) : fmt::to_string(real);
  // The short form of a float32 could round twice on its way through Python.
  if (static_cast<float>(std::strtod(text.c_str(), nullptr)) != single) text = fmt::to_string(real);
  if (!std::isfinite(real)) {
    text = std::isnan(real) ? "float(\"nan\")" : fmt::format("float(\"{}\")", real);
  } else if (text.find_first_of(".e") == std::string::npos) {
    text += ".0";
  }
  // A comparison takes a Python float for a float32, if it is a normal one.
  const bool is_plain = !std::isfinite(real) || real == 0 ||
                        (std::isnormal(single) && static_cast<double>(single) == real);
  const Value plain = out_.literal(text, e->type);
  return is_plain ? plain : out_.typed(plain);
}

Value Emitter::from_host(const Expr& e) {
  const bool has_64_bits =
      e->type == DType::Float64 || (e->type == DType::Int64 && !bounds_.is_small(e));
  Value given = out_.parameter(parameters_.of_scalar(e, has_64_bits), DType::Int32);
  if (has_64_bits) given = out_.call("widen({})", {given}, DType::Int64);
  if (e->type == DType::Bool) return compared("!=", given, value(0));
  if (!is_float(e->type)) return given;
  return out_.named(
      out_.call("{}.to(" + triton_name(e->type) + ", bitcast=True)", {given}, e->type), "real");
}

Value Emitter::cast_of(const Expr& e) {
  const Value from = out_.typed(value(e[0]));
  if (e->type == DType::Bool) return compared("!=", from, value(number(e[0]->type, 0)));
  if (e->type != DType::Int64) return out_.converted(from, e->type);
  if (from.type == DType::Bool) return out_.converted(from, DType::Int32);
  if (!bounds_.is_small(e)) return out_.call("truncate({})", {from}, DType::Int64);
  return out_.converted(where(compared("==", from, from), from, value(number(from.type, 0))),
                        DType::Int32);
}

Value Emitter::library(const std::string& function, Values operands) {
  for (Value& operand : operands) operand = out_.typed(operand);
  return out_.call(function + (operands.size() == 1 ? "({})" : "({}, {})"), operands,
                   operands[0].type);
}

Value Emitter::on_floats(const Expr& e) {
  if (e->op == Op::Polygamma) {
    const Expr wide = make(e->op, {cast(DType::Float64, e[0]), cast(DType::Float64, e[1])});
    return value(cast(e->type, expansion_of(wide)));
  }
  if (e->op == Op::Scale) return value(expansion_of(e));
  const Values x = mapped(e->args, [&](const Expr& operand) { return value(operand); });
  const bool is_single = e->type == DType::Float32;
  switch (e->op) {
    case Op::Add:
    case Op::Sub:
    case Op::Mul: return out_.binary(operator_of(e->op), x[0], x[1], e->type);
    case Op::Div:
      return is_single ? library("tl.div_rn", x) : out_.binary("/", x[0], x[1], e->type);
    // Triton's own negation may subtract from zero, which loses the sign of a zero.
    case Op::Neg: return out_.binary("*", x[0], value(number(e->type, -1)), e->type);
    case Op::FloorDiv: return library("real_quotient", x);
    case Op::Mod: return library("real_modulo", x);
    case Op::Min: return library("lesser", x);
    case Op::Max: return library("greater", x);
    case Op::Sigmoid: return library("sigmoid", x);
    case Op::Sqrt: return library(is_single ? "tl.sqrt_rn" : "tl.sqrt", x);
    case Op::Round: return library("libdevice.nearbyint", x);
    case Op::Abs:
    case Op::Floor:
    case Op::Ceil: return library(fmt::format("tl.{}", operator_of(e->op)), x);
    default:
      // Triton's own `exp` and `log` are approximate.
      return is_comparison(e->op) ? compared(operator_of(e->op), x[0], x[1])
                                  : library(fmt::format("libdevice.{}", operator_of(e->op)), x);
  }
}

Value Emitter::on_bools(const Expr& e) {
  switch (e->op) {
    case Op::Not: return out_.inverted(value(e[0]));
    case Op::Min: return value(e[0] & e[1]);
    case Op::Max: return value(e[0] | e[1]);
    case Op::And:
    case Op::Or:
    case Op::Xor: {
      const Value first = value(e[0]);
      return out_.binary(operator_of(e->op), first, value(e[1]), DType::Bool);
    }
    default: break;
  }
  Exprs numbers;
  for (const Expr& operand : e->args) numbers.push_back(cast(DType::Int64, operand));
  const Expr outcome = make(e->op, numbers);
  return value(is_comparison(e->op) ? outcome : ne(outcome & 1, 0));
}

Value Emitter::on_integers(const Expr& e) {
  if (e->op == Op::Max && e[1] == 0 && facts_.proves(le(0, e[0]))) return value(e[0]);
  Value a = value(e[0]);
  Value b = value(e->args.back());
  if (is_comparison(e->op)) return compared(operator_of(e->op), a, b);
  const std::int64_t count = as_integer(e->args.back()).value_or(-1);
  const bool is_plain_shift = count >= 0 && count < 32;
  const bool cannot_grow = e->op == Op::Min || e->op == Op::Max || e->op == Op::Mod ||
                           (e->op >= Op::And && e->op <= Op::Not) ||
                           (e->op == Op::ShiftRight && is_plain_shift);
  const bool is_small = bounds_.is_small(e);
  const bool is_shift = e->op == Op::ShiftLeft || e->op == Op::ShiftRight;
  const DType type = cannot_grow || (is_small && !is_shift) ? wider(a, b) : DType::Int64;
  a = out_.converted(a, type);
  b = out_.converted(b, type);
  const auto outcome = [&] {
    switch (e->op) {
      case Op::FloorDiv:
      case Op::Mod: return quotient(e, a, b);
      case Op::Neg: return out_.binary("-", value(0), a, type);
      case Op::Not: return out_.inverted(a);
      case Op::Abs: return library("tl.abs", {a});
      case Op::Min: return library("tl.minimum", {a, b});
      case Op::Max: return library("tl.maximum", {a, b});
      case Op::Pow: return library("integer_power", {a, b});
      case Op::Floor:
      case Op::Ceil:
      case Op::Round: return a;
      default:
        if (!is_shift || is_plain_shift) return out_.binary(operator_of(e->op), a, b, type);
        return library(e->op == Op::ShiftLeft ? "shift_left" : "shift_right", {a, b});
    }
  };
  return out_.converted(outcome(), is_small ? DType::Int32 : type);
}

/// Triton's `//` and `%` are C's. A divisor that varies may be zero in an idle lane.
Value Emitter::quotient(const Expr& e, const Value& a, const Value& b) {
  const bool is_quotient = e->op == Op::FloorDiv;
  if (!context_.sizes.knows(e[1]) || !context_.holds(lt(0, e[1])))
    return library(is_quotient ? "integer_quotient" : "integer_modulo", {a, b});
  if (context_.holds(le(0, e[0])) || facts_.proves(le(0, e[0])))
    return out_.binary(operator_of(e->op), a, b, a.type);
  return library(is_quotient ? "floor_divide" : "floor_modulo", {a, b});
}

Value Emitter::compared(std::string_view op, Value a, Value b) {
  const DType type = wider(a, b);
  // A literal is compared as it is.
  if (!out_.is_literal(a) && !out_.is_literal(b)) {
    a = out_.converted(a, type);
    b = out_.converted(b, type);
  }
  return out_.binary(op, a, b, DType::Bool);
}

Value Emitter::within(const Expr& index, const Expr& size) {
  const Value above =
      facts_.proves(le(0, index)) ? Value() : compared(">=", value(index), value(0));
  if (facts_.proves(lt(index, size))) return above;
  const Value own = value(index);
  const Value below = compared("<", own, value(size));
  return above ? out_.binary("&", above, below, DType::Bool) : below;
}

Value Emitter::where(const Value& condition, Value then, Value otherwise) {
  if (!condition) return then;
  const DType type = wider(then, otherwise);
  then = out_.converted(then, type);
  otherwise = out_.converted(otherwise, type);
  if (out_.is_literal(otherwise)) then = out_.typed(then);
  return out_.call("tl.where({}, {}, {})", {condition, then, otherwise}, type);
}

Value Emitter::all_of(Values conditions) {
  std::erase_if(conditions, [](const Value& each) { return !each; });
  // What changes least comes first, so that it is joined once.
  std::ranges::sort(conditions, {}, [&](const Value& each) {
    return std::tuple(out_.depth_of(each), each.shape.lanes, each.shape.rows, each.id);
  });
  Value all;
  int last = -1;
  for (const Value& each : conditions) {
    if (each.id != last) all = all ? out_.binary("&", all, each, DType::Bool) : each;
    last = each.id;
  }
  return all;
}

}  // namespace opwright::gpu
