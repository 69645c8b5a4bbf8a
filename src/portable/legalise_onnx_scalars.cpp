#include <algorithm>
#include <cmath>

#include "portable/legalise.h"
#include "portable/replay.h"

namespace opwright::portable {
namespace {

using enum Primitive;

/// Further than this from 0 and from 1, no optimiser takes a scalar for either.
constexpr double kNearlyNeutral = 1e-4;

/// ONNX Script's optimiser drops a term of 1e-8 or a factor of 1.00001, unless it has an axis.
/// Any scalar may turn out to be a constant of the model.
Values with_no_neutral_scalar(Builder& b, const Values& x) {
  const auto may_be_dropped = [&](const Value& each) {
    const Expr known = b.splat_of(each);
    const double value = known ? known->value.real : 0;
    return each.rank() == 0 && std::min(std::abs(value), std::abs(value - 1)) < kNearlyNeutral;
  };
  const Exprs ones(std::max<std::size_t>({1, x[0].shape.size(), x[1].shape.size()}), 1);
  return mapped(
      x, [&](const Value& each) { return may_be_dropped(each) ? b.reshape(each, ones) : each; });
}

bool may_be_minus_zero(const Builder& b, const Value& x) {
  const Expr known = b.splat_of(x);
  return !known || is_minus_zero(known);
}

/// ONNX Runtime drops the sign of a -0 from Where's first branch, and trades a Not for the
/// branches' order.
Value chosen(Builder& b, const Value& condition, const Value& then, const Value& otherwise) {
  if (!may_be_minus_zero(b, then)) return b.select(condition, then, otherwise);
  const Value opposite = b.map(Xor, {condition, b.constant(boolean(true))});
  if (!may_be_minus_zero(b, otherwise)) return b.select(opposite, otherwise, then);
  const Value one = b.scalar(then.dtype, 1);
  return b.map(Multiply, {b.select(opposite, one, then), b.select(condition, one, otherwise)});
}

/// ONNX Runtime's own is zero from -18 down.
Value sigmoid(Builder& b, const Value& x) {
  const Value one = b.scalar(x.dtype, 1);
  return b.map(Divide, {one, b.map(Add, {one, b.map(Exp, {b.map(Negate, {x})})})});
}

}  // namespace

Region legalise_onnx_scalars(const Region& body, Builder b) {
  return replay(body, b, [&](const Instruction& old, const Values& x) {
    if (!is_float(old.result.dtype)) return copy(b, old, x);
    switch (old.primitive) {
      case Add:
      case Subtract:
      case Multiply:
      case Divide:
        return b.reshape(b.map(old.primitive, with_no_neutral_scalar(b, x)), old.result.shape);
      case Select: return chosen(b, x[0], x[1], x[2]);
      case Sigmoid: return sigmoid(b, x[0]);
      default: return copy(b, old, x);
    }
  });
}

}  // namespace opwright::portable
