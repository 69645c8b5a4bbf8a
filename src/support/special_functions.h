#pragma once

namespace opwright {

/// log |Γ(x)|. Unlike `std::lgamma`, it writes no global.
double log_gamma(double x);

/// The derivative of `log_gamma` of order `order + 1`, for a whole `order` that is not negative.
double polygamma(double order, double x);

}  // namespace opwright
