#include "analysis/polynomial.h"

#include <gtest/gtest.h>

#include "place.h"

namespace opwright {
namespace {

constexpr int kSeeds = 1000;

TEST(Polynomial, KeepsValuesEvenWhereTheyWrap) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    Place place(seed, Hazard::Everywhere);
    const Expr e = place.random.integer(5);
    const Expr expanded = canonical(e);
    ASSERT_TRUE(canonical(expanded) == expanded) << to_string(e);
    for (const Assignment& at : place.samples) {
      ASSERT_EQ(integer_of(expanded, at), integer_of(e, at)) << to_string(e) << place.describe(at);
    }
  }
}

TEST(Polynomial, GivesEqualFormsOneExpression) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    Place place(seed, Hazard::Everywhere);
    const Expr a = place.random.integer(2);
    const Expr b = place.random.integer(2);
    const Expr c = place.random.integer(2);
    ASSERT_EQ(to_string(canonical((a + b) * c - b)), to_string(canonical(b * (c - 1) + c * a)));
  }
}

TEST(Polynomial, IsItsQuotientTimesTheDivisorPlusTheRest) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    Place place(seed, Hazard::Everywhere);
    const Polynomial p = Polynomial::of(place.random.integer(4));
    const Polynomial::Term divisor{{place.loops[0].variable}, place.random.dice.between(1, 3)};
    const auto [quotient, rest] = p.divide(divisor);
    ASSERT_EQ(to_string((quotient * Polynomial(divisor) + rest).to_expr()), to_string(p.to_expr()));
    ASSERT_TRUE(rest.divide(divisor).quotient.terms().empty()) << to_string(p.to_expr());
  }
}

TEST(Polynomial, StopsExpandingWhatGrowsTooLarge) {
  Expr power = variable("i") + variable("j") + 1;
  for (int level = 0; level < 40; ++level) power = power * power;
  EXPECT_LT(Polynomial::of(power).terms().size(), 200);
}

TEST(Affine, SeparatesAVariableFromTheRest) {
  const Expr i = variable("i");
  const Expr n = variable("n");
  const std::optional<Affine> line = as_affine((i + 1) * n - i + n / 2, i);
  ASSERT_TRUE(line);
  EXPECT_TRUE(line->slope == canonical(n - 1));
  EXPECT_TRUE(line->offset == canonical(n + n / 2));
  EXPECT_FALSE(as_affine(i * i, i));
  EXPECT_FALSE(as_affine(i + i / 2, i));
}

}  // namespace
}  // namespace opwright
