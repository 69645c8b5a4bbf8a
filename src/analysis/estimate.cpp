#include "analysis/estimate.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

#include "analysis/polynomial.h"

namespace opwright {
namespace {

constexpr std::int64_t kTypicalSize = 64;
constexpr double kLargestEstimate = 0x1p40;

const char* random_seed() {
  static const char* const seed = std::getenv("OPWRIGHT_RANDOM_ESTIMATES");
  return seed;
}

/// From 1 to 1024, and as often below 32 as above.
std::int64_t random_size() {
  thread_local std::mt19937_64 generator(std::strtoull(random_seed(), nullptr, 10));
  return std::llround(std::exp2(std::uniform_real_distribution(0.0, 10.0)(generator)));
}

std::optional<double> by_classes(const Expr& size);

std::optional<double> atom_by_classes(const Expr& atom) {
  if (atom->op == Op::Variable && atom->value.integer > 0) return atom->value.integer;
  if (atom->op != Op::FloorDiv && atom->op != Op::Min && atom->op != Op::Max) return std::nullopt;
  const std::optional<double> a = by_classes(atom[0]);
  const std::optional<double> b = by_classes(atom[1]);
  if (!a || !b) return std::nullopt;
  if (atom->op != Op::FloorDiv) return atom->op == Op::Min ? std::min(*a, *b) : std::max(*a, *b);
  // Two classes say little of their quotient.
  return std::max(as_integer(atom[1]) ? *a / std::max(*b, 1.0) : std::min<double>(*a, kTypicalSize),
                  1.0);
}

/// The largest term, as classes are too coarse for a difference.
std::optional<double> by_classes(const Expr& size) {
  const Polynomial sum = Polynomial::of(size);
  if (const std::optional<std::int64_t> value = sum.as_constant()) return *value;
  double largest = 1;
  for (const auto& [atoms, coefficient] : sum.terms()) {
    auto term = static_cast<double>(coefficient);
    for (const Expr& atom : atoms) {
      const std::optional<double> factor = atom_by_classes(atom);
      if (!factor) return std::nullopt;
      term *= *factor;
    }
    largest = std::max(largest, term);
  }
  return std::min(largest, kLargestEstimate);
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
  if (const std::optional<std::int64_t> value = Polynomial::of(size).as_constant()) return *value;
  return std::llround(by_classes(size).value_or(kTypicalSize));
}

std::int64_t estimate(const Loop& loop) {
  return estimate(loop.extent());
}

double estimate(const Loops& loops) {
  return estimate_elements(mapped(loops, &Loop::extent));
}

double estimate_elements(const Exprs& shape) {
  double elements = 1;
  for (const Expr& size : shape) elements *= static_cast<double>(estimate(size));
  return elements;
}

double estimate(const Tensor& tensor) {
  return estimate_elements(mapped(tensor.layout, [&](int axis) { return tensor.shape[axis]; }));
}

bool has_random_estimates() {
  return random_seed() != nullptr;
}

}  // namespace opwright
