#include "support/special_functions.h"

#include <array>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

namespace opwright {
namespace {

/// The derivative of π cot(πx) of the given order. Each is a polynomial in the cotangent.
double cotangent_derivative(int order, double x) {
  std::vector<double> coefficients = {0, 1};
  for (int step = 0; step < order; ++step) {
    std::vector<double> next(coefficients.size() + 1);
    for (std::size_t k = 1; k < coefficients.size(); ++k) {
      const double term = static_cast<double>(k) * coefficients[k];
      next[k - 1] -= term;
      next[k + 1] -= term;
    }
    coefficients = std::move(next);
  }
  const double cotangent = 1 / std::tan(std::numbers::pi * (x - std::round(x)));
  double sum = coefficients.back();
  for (std::size_t k = coefficients.size() - 1; k-- > 0;) sum = (sum * cotangent) + coefficients[k];
  return sum * std::pow(std::numbers::pi, order + 1);
}

}  // namespace

double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

double polygamma(double order, double x) {
  const double sign = std::fmod(order, 2) == 0 ? -1 : 1;
  if (x < 0) {
    if (x == std::floor(x)) return sign < 0 ? NAN : INFINITY;
    return (-sign * polygamma(order, 1 - x)) - cotangent_derivative(static_cast<int>(order), x);
  }
  // Step up by the recurrence to where the asymptotic series is good to the last place.
  double sum = 0;
  while (x < 20 + order) {
    sum += std::tgamma(order + 1) / std::pow(x, order + 1);
    x += 1;
  }
  sum += order == 0 ? -std::log(x) : std::tgamma(order) / std::pow(x, order);
  sum += std::tgamma(order + 1) / (2 * std::pow(x, order + 1));
  constexpr std::array kBernoulli = {1.0 / 6,   -1.0 / 30, 1.0 / 42,
                                     -1.0 / 30, 5.0 / 66,  -691.0 / 2730};
  double k = 2;
  for (const double bernoulli : kBernoulli) {
    sum += bernoulli * std::tgamma(k + order) / (std::tgamma(k + 1) * std::pow(x, k + order));
    k += 2;
  }
  return sign * sum;
}

}  // namespace opwright
