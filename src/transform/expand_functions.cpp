#include "transform/expand_functions.h"

#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "support/error.h"

namespace opwright {
namespace {

using std::numbers::pi;

/// B(2), B(4), ...
constexpr std::array kBernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

Expr apply(Op op, const Expr& x) {
  return make(op, {x});
}

Expr horner(const std::vector<double>& coefficients, const Expr& x) {
  Expr sum = like(x, coefficients.back());
  for (std::size_t k = coefficients.size() - 1; k-- > 0;) sum = sum * x + like(x, coefficients[k]);
  return sum;
}

/// Near zero a series of positive terms; beyond, the continued fraction of `erfc`.
Expr error_function(const Expr& x) {
  const bool is_double = x->type == DType::Float64;
  const Expr a = minimum(apply(Op::Abs, x), like(x, 10));
  const Expr bell = apply(Op::Exp, -(a * a)) * like(x, std::numbers::inv_sqrtpi);
  std::vector<double> series = {2};
  for (int n = 1; n < (is_double ? 32 : 20); ++n) series.push_back(series.back() * 2 / (2 * n + 1));
  Expr fraction = a;
  for (int n = is_double ? 48 : 10; n > 0; --n) fraction = a + like(x, n / 2.0) / fraction;
  const Expr far = like(x, 1) - bell / fraction;
  return select(lt(a, like(x, 2)), x * horner(series, a * a) * bell,
                select(lt(x, like(x, 0)), -far, far));
}

/// From here on, the asymptotic series hold to the type's precision.
int far_enough(const Expr& x) {
  return x->type == DType::Float64 ? 12 : 4;
}

/// x less the nearest integer, times pi.
Expr reduced_angle(const Expr& x) {
  return (x - apply(Op::Round, x)) * like(x, pi);
}

Expr log_gamma(const Expr& x) {
  const Expr one = like(x, 1);
  const Expr is_reflected = le(x, like(x, 0));
  const Expr y = select(is_reflected, one - x, x);
  const Expr is_near = lt(y, like(x, far_enough(x)));
  Expr rising = y;
  for (int k = 1; k < far_enough(x); ++k) rising = rising * (y + like(x, k));
  const Expr z = select(is_near, y + like(x, far_enough(x)), y);

  std::vector<double> series;
  for (int k = 1; k <= std::ssize(kBernoulli); ++k)
    series.push_back(kBernoulli[k - 1] / (2 * k * (2 * k - 1)));
  const Expr stirling = (z - like(x, 0.5)) * (apply(Op::Log, z) - one) +
                        like(x, std::log(2 * pi) / 2 - 0.5) + horner(series, one / (z * z)) / z;
  const Expr direct = stirling - apply(Op::Log, select(is_near, rising, one));
  const Expr reflected = like(x, std::log(pi)) -
                         apply(Op::Log, apply(Op::Abs, apply(Op::Sin, reduced_angle(x)))) - direct;
  const Expr infinity = like(x, INFINITY);
  return select(
      eq(x, one) | eq(x, like(x, 2)), like(x, 0),
      select(eq(apply(Op::Abs, x), infinity), infinity, select(is_reflected, reflected, direct)));
}

/// The n-th derivative of `pi * cot(pi * x)`, which is a polynomial in the cotangent.
Expr cotangent_derivative(int n, const Expr& x) {
  std::vector<double> polynomial = {0, pi};
  for (int step = 0; step < n; ++step) {
    std::vector<double> next(polynomial.size() + 1);
    for (std::size_t k = 1; k < polynomial.size(); ++k) {
      next[k - 1] -= pi * static_cast<double>(k) * polynomial[k];
      next[k + 1] -= pi * static_cast<double>(k) * polynomial[k];
    }
    polynomial = std::move(next);
  }
  const Expr angle = reduced_angle(x);
  return horner(polynomial, apply(Op::Cos, angle) / apply(Op::Sin, angle));
}

Expr polygamma(int n, const Expr& x) {
  const Expr one = like(x, 1);
  const auto power = [&](const Expr& base, int exponent) {
    Expr result = one;
    for (int k = 0; k < exponent; ++k) result = result * base;
    return result;
  };
  const Expr is_reflected = le(x, like(x, 0));
  const Expr y = select(is_reflected, one - x, x);
  const int shift = far_enough(x) + n;
  const Expr z = y + like(x, shift);
  const Expr inverse = one / z;
  const double factorial = std::tgamma(n + 1);

  std::vector<double> series;
  for (int k = 1; k <= std::ssize(kBernoulli); ++k)
    series.push_back(kBernoulli[k - 1] * std::tgamma(2 * k + n) / std::tgamma(2 * k + 1));
  Expr sum = power(inverse, n + 1) *
             (like(x, factorial / 2) + inverse * horner(series, inverse * inverse));
  sum = sum + (n == 0 ? -apply(Op::Log, z) : like(x, factorial / n) * power(inverse, n));
  for (int k = shift; k-- > 0;)
    sum = sum + like(x, factorial) * power(one / (y + like(x, k)), n + 1);
  return select(is_reflected, -sum - cotangent_derivative(n, x), n % 2 == 0 ? -sum : sum);
}

}  // namespace

Expr expansion_of(const Expr& e) {
  switch (e->op) {
    case Op::StraightThrough:
    case Op::StopGradient: return e[0];
    case Op::Scale: return select(eq(e[0], like(e, 0)), like(e, 0), e[0] * e[1]);
    case Op::Inside: return le(0, e[0]) & lt(e[0], e[1]);
    case Op::Erf: return error_function(e[0]);
    case Op::Lgamma: return log_gamma(e[0]);
    case Op::Polygamma:
      expect(e[0]->op == Op::Constant, "the order of a polygamma function varies");
      return polygamma(static_cast<int>(e[0]->value.real), e[1]);
    default: return {};
  }
}

}  // namespace opwright
