#include "portable/narrow.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "portable/replay.h"

namespace opwright::portable {
namespace {

using enum Primitive;

/// Bounds on the elements that are not NaN. Doubles are exact as far as int32 reaches.
struct Interval {
  double low = -INFINITY;
  double high = INFINITY;

  bool is_within(const Interval& other) const { return other.low <= low && high <= other.high; }
  bool is_finite() const { return std::isfinite(low) && std::isfinite(high); }
  double magnitude() const { return std::max(-low, high); }
};

Interval hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

/// Unbounded for int64, whose arithmetic wraps beyond what a double holds exactly.
Interval interval_of(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  if (is_float(dtype) || is_long(dtype)) return {};
  const double count = std::ldexp(1, 8 * bytes_of(dtype));
  return is_unsigned(dtype) ? Interval{0, count - 1} : Interval{-count / 2, (count / 2) - 1};
}

constexpr Interval kInt32 = {-0x1p31 + 1, 0x1p31 - 1};
constexpr Interval kExact = {-0x1p53, 0x1p53};

/// What is known of elements in `range` once they have wrapped to a dtype.
Interval stored(const Interval& range, DType dtype) {
  if (is_float(dtype)) return range;
  if (dtype != DType::Int64)
    return range.is_within(interval_of(dtype)) ? range : interval_of(dtype);
  return {range.low <= kExact.low ? -INFINITY : std::min(range.low, kExact.high / 2),
          range.high >= kExact.high ? INFINITY : std::max(range.high, kExact.low / 2)};
}

/// Of `a < b`, or of `a <= b`. NaN may make a comparison of floats false.
Interval of_comparison(const Interval& a, const Interval& b, bool is_strict, bool are_floats) {
  const bool may_hold = is_strict ? a.low < b.high : a.low <= b.high;
  const bool must_hold = !are_floats && (is_strict ? a.high < b.low : a.high <= b.low);
  return {must_hold ? 1.0 : 0.0, may_hold ? 1.0 : 0.0};
}

Interval of_integers(Primitive primitive, const Interval& a, const Interval& b) {
  if (primitive == Modulo) return {std::min(b.low + 1, 0.0), std::max(b.high - 1, 0.0)};
  if (primitive == And && (a.low >= 0 || b.low >= 0))
    return {0, std::min(a.low < 0 ? b.high : a.high, b.low < 0 ? a.high : b.high)};
  if (!a.is_finite() || !b.is_finite()) return {};
  switch (primitive) {
    case Add: return {a.low + b.low, a.high + b.high};
    case Subtract: return {a.low - b.high, a.high - b.low};
    case Multiply: {
      const auto [low, high] =
          std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return Interval{low, high}.is_within(kExact) ? Interval{low, high} : Interval{};
    }
    case FloorDivide:
      if (b.low < 1) return {-a.magnitude(), a.magnitude()};
      return {std::min(std::floor(a.low / b.low), 0.0), std::max(std::ceil(a.high / b.low), 0.0)};
    default: return {};
  }
}

class Narrower {
 public:
  Narrower(Builder& builder, bool keeps_float64) : b_(builder), keeps_float64_(keeps_float64) {}

  DType carried(DType dtype) const {
    return dtype == DType::Float64 && !keeps_float64_ ? DType::Float32 : dtype;
  }

  Value written(const Instruction& old, const Values& operands) {
    const Interval range = ranges_[old.result.id] = stored(derived(old), old.result.dtype);
    if (old.primitive == Constant ||
        (old.primitive == Broadcast && constants_.contains(old.operands[0].id)))
      constants_.insert(old.result.id);
    if (old.result.dtype == DType::Bool && range.low == range.high)
      return b_.like(old.result, range.low);
    if (const std::optional<std::size_t> only = decided(old))
      return b_.convert(operands[*only], dtype_for(old.result));
    if (old.primitive == Convert) return b_.convert(operands[0], dtype_for(old.result));
    if (old.primitive == Table) return b_.convert(copy(b_, old, {}), carried(old.result.dtype));

    const bool is_narrow = is_narrowable(old);
    const auto chosen = [&](DType dtype) {
      return dtype == DType::Int64 && is_narrow ? DType::Int32 : carried(dtype);
    };
    Values given;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      given.push_back(is_index(old, i) ? as_index(old, operands[i])
                                       : b_.convert(operands[i], chosen(old.operands[i].dtype)));
    }
    const DType dtype = old.primitive == Argsort ? DType::Int64 : chosen(old.result.dtype);
    return b_.op(old.primitive, given, dtype, old.result.shape, old.properties);
  }

 private:
  static bool is_index(const Instruction& old, std::size_t operand) {
    switch (old.primitive) {
      case Gather:
      case Scatter: return operand == 1;
      case SparseProduct:
      case SampledProduct: return !is_float(old.operands[operand].dtype);
      default: return false;
    }
  }

  /// An index is in range, so it fits if its axis does.
  Value as_index(const Instruction& old, const Value& index) {
    const auto fits_at = [&](const Value& value) {
      const std::int64_t axis = old.primitive == Gather ? old.integer("axis") : 0;
      return of_size(value.shape[std::min(axis, value.rank() - 1)]).is_within(kInt32);
    };
    const bool is_narrow = std::ranges::all_of(old.operands, fits_at) && fits_at(old.result);
    return b_.convert(index, is_narrow ? DType::Int32 : DType::Int64);
  }

  /// The operand that a choice always gives.
  std::optional<std::size_t> decided(const Instruction& old) const {
    if (old.primitive != Select && old.primitive != Minimum && old.primitive != Maximum)
      return std::nullopt;
    const Interval a = range_of(old.operands[0]);
    if (old.primitive == Select)
      return a.low == a.high ? std::optional<std::size_t>(a.low != 0 ? 1 : 2) : std::nullopt;
    const Interval b = range_of(old.operands[1]);
    const bool keeps_first = old.primitive == Minimum ? a.high <= b.low : b.high <= a.low;
    return keeps_first && constants_.contains(old.operands[1].id) ? std::optional<std::size_t>(0)
                                                                  : std::nullopt;
  }

  Interval range_of(const Value& value) const {
    const auto found = ranges_.find(value.id);
    return found != ranges_.end() ? found->second : interval_of(value.dtype);
  }

  bool fits(const Value& value) const {
    return value.dtype != DType::Int64 || range_of(value).is_within(interval_of(DType::Int32));
  }

  DType dtype_for(const Value& value) const {
    return value.dtype == DType::Int64 && fits(value) ? DType::Int32 : carried(value.dtype);
  }

  bool is_narrowable(const Instruction& old) const {
    if (old.primitive == ShiftLeft || old.primitive == ShiftRight || old.primitive == Bitcast)
      return false;
    for (std::size_t i = 0; i < old.operands.size(); ++i) {
      if (!is_index(old, i) && !fits(old.operands[i])) return false;
    }
    return fits(old.result);
  }

  /// The simplifier knows the bounds of the symbols.
  Interval of_size(const Expr& e) const {
    if (e->op == Op::Constant && is_float(e->type))
      return std::isnan(e->value.real) ? Interval{} : Interval{e->value.real, e->value.real};
    if (e->op == Op::Constant) {
      const auto value = static_cast<double>(e->value.integer);
      return {value, value};
    }
    if (e->type != DType::Int64) return interval_of(e->type);
    const auto bound = static_cast<std::int64_t>(kInt32.high);
    if (!is_true(b_.simplified(le(e, bound)))) return {};
    if (is_true(b_.simplified(le(0, e)))) return {0, kInt32.high};
    return is_true(b_.simplified(le(-bound, e))) ? kInt32 : Interval{};
  }

  Interval converted(const Instruction& old) const {
    const Interval a = range_of(old.operands[0]);
    if (old.result.dtype == DType::Bool) return {};
    if (!is_float(old.result.dtype)) return {std::floor(a.low), std::ceil(a.high)};
    // Rounding moves a bound by less than this share of it, unless it overflows.
    const double slack = (a.magnitude() / 64) + 0x1p-20;
    return a.magnitude() < (bytes_of(old.result.dtype) > 2 ? 0x1p100 : 0x1p15)
               ? Interval{a.low - slack, a.high + slack}
               : Interval{};
  }

  Interval derived(const Instruction& old) const {
    if (old.primitive == Constant) return of_size(old.get<Expr>("value"));
    if (old.primitive == Iota) return {0, of_size(old.result.shape[0]).high - 1};
    if (old.operands.empty() || contains(old.operands[0].shape, 0)) return {};
    const Interval a = range_of(old.operands.front());
    const Interval b = range_of(old.operands.back());
    if (const std::optional<std::size_t> only = decided(old)) return range_of(old.operands[*only]);
    const bool are_floats = is_float(old.operands.back().dtype);
    switch (old.primitive) {
      case Less:
      case LessEqual: return of_comparison(a, b, old.primitive == Less, are_floats);
      case Greater:
      case GreaterEqual: return of_comparison(b, a, old.primitive == Greater, are_floats);
      case Convert: return converted(old);
      case Select: return hull(range_of(old.operands[1]), b);
      case Minimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
      case Maximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
      case Negate: return a.is_finite() ? Interval{-a.high, -a.low} : Interval{};
      case Abs: return a.is_finite() ? Interval{0, a.magnitude()} : Interval{};
      case Floor:
      case Ceil:
      case Round: return {std::floor(a.low), std::ceil(a.high)};
      case Reshape:
      case Broadcast:
      case Transpose:
      case Reverse:
      case Slice:
      case Gather: return a;
      case Pad: return hull(a, of_size(old.get<Expr>("value")));
      case Concatenate: {
        Interval all = a;
        for (const Value& operand : old.operands) all = hull(all, range_of(operand));
        return all;
      }
      case Argsort: return {0, of_size(old.result.shape.back()).high};
      case CumulativeSum: return {0, of_size(old.get<Expr>("most")).high};
      case Scatter:
        if (old.kind() == Reduction::Sum && !are_floats && a.is_finite() && b.is_finite()) {
          const Interval terms = {0, of_size(old.operands[1].shape[0]).high};
          return of_integers(Add, a, of_integers(Multiply, b, terms));
        }
        [[fallthrough]];
      case Reduce:
        return old.kind().value_or(Reduction::Max) >= Reduction::Max ? hull(a, b) : Interval{};
      default: return are_floats ? Interval{} : of_integers(old.primitive, a, b);
    }
  }

  Builder& b_;
  bool keeps_float64_;
  /// By old value.
  std::unordered_map<int, Interval> ranges_;
  /// Those that cannot be NaN if they have bounds.
  std::unordered_set<int> constants_;
};

}  // namespace

Region narrow_types(const Region& body, Builder builder, bool keeps_float64) {
  Narrower narrower(builder, keeps_float64);
  return replay(
      body, builder,
      [&](const Instruction& old, const Values& operands) {
        return narrower.written(old, operands);
      },
      [&](DType dtype) { return narrower.carried(dtype); });
}

}  // namespace opwright::portable
