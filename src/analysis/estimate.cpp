#include "analysis/estimate.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

#include "analysis/polynomial.h"

namespace opwright {
namespace {

constexpr std::int64_t kTypicalSize = 64;

const char* random_seed() {
  static const char* const seed = std::getenv("OPWRIGHT_RANDOM_ESTIMATES");
  return seed;
}

/// From 1 to 1024, and as often below 32 as above.
std::int64_t random_size() {
  thread_local std::mt19937_64 generator(std::strtoull(random_seed(), nullptr, 10));
  return std::llround(std::exp2(std::uniform_real_distribution(0.0, 10.0)(generator)));
}

}  // namespace

std::optional<std::int64_t> constant_extent(const Loop& loop) {
  return Polynomial::of(loop.extent()).as_constant();
}

std::optional<double> constant_iterations(const Loops& loops) {
  double iterations = 1;
  for (const Loop& loop : loops) {
    const std::optional<std::int64_t> extent = constant_extent(loop);
    if (!extent) return std::nullopt;
    iterations *= static_cast<double>(std::max<std::int64_t>(*extent, 0));
  }
  return iterations;
}

std::int64_t estimate(const Expr& size) {
  if (has_random_estimates()) return random_size();
  return Polynomial::of(size).as_constant().value_or(kTypicalSize);
}

std::int64_t estimate(const Loop& loop) {
  return estimate(loop.extent());
}

double estimate(const Loops& loops) {
  double iterations = 1;
  for (const Loop& loop : loops) iterations *= static_cast<double>(estimate(loop));
  return iterations;
}

double estimate(const Tensor& tensor) {
  double elements = 1;
  for (const int axis : tensor.layout)
    elements *= static_cast<double>(estimate(tensor.shape[axis]));
  return elements;
}

bool has_random_estimates() {
  return random_seed() != nullptr;
}

}  // namespace opwright
