#include "support/special_functions.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

namespace opwright {
namespace {

using std::numbers::pi;

TEST(Polygamma, MatchesClosedForms) {
  EXPECT_NEAR(polygamma(0, 1), -std::numbers::egamma, 1e-14);
  EXPECT_NEAR(polygamma(0, 0.5), -std::numbers::egamma - (2 * std::numbers::ln2), 1e-14);
  EXPECT_NEAR(polygamma(1, 0.5), pi * pi / 2, 1e-14);
  EXPECT_NEAR(polygamma(3, 1), pi * pi * pi * pi / 15, 1e-14);
}

TEST(Polygamma, KeepsItsRecurrenceAcrossZeroAndIntoTheSeries) {
  for (int order = 0; order < 5; ++order) {
    for (const double x : {-30.4, -2.5, -0.3, 0.7, 19.5, 23.5, 1000.0}) {
      const double step = std::tgamma(order + 1) / (x * std::pow(-x, order));
      const double next = polygamma(order, x + 1);
      EXPECT_NEAR(next - polygamma(order, x), step, 1e-12 * (std::abs(next) + std::abs(step)))
          << "order " << order << " at " << x;
    }
  }
}

TEST(Polygamma, EndsAtPolesInfinitiesAndNan) {
  EXPECT_EQ(polygamma(0, 0), -INFINITY);
  EXPECT_EQ(polygamma(1, -2), INFINITY);
  EXPECT_EQ(polygamma(0, INFINITY), INFINITY);
  EXPECT_EQ(polygamma(1, INFINITY), 0);
  EXPECT_TRUE(std::isnan(polygamma(0, -2)));
  EXPECT_TRUE(std::isnan(polygamma(0, NAN)));
}

}  // namespace
}  // namespace opwright
