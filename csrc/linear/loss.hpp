// The four losses as one. With the residual r = target − decision value, a row's excess is how far
// r lies outside [−epsilon, epsilon], and its loss is cost × excess or cost × excess². A
// classifier's target is ±1, its epsilon is 0, and only a residual of the target's sign counts.
//
// The dual variable beta of a row has the residual's sign, so that w = Σ beta × x.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/types.hpp"

namespace fastsvm::linear {

struct Loss {
  const double* target = nullptr;
  const double* cost = nullptr;  // C times the row's weight.
  double epsilon = 0;
  bool two_sided = false;  // Regression.
  bool squared = false;

  double cap(Index i) const { return squared ? kInfinity : cost[i]; }
  double lower(Index i) const { return two_sided || target[i] < 0 ? -cap(i) : 0; }
  double upper(Index i) const { return two_sided || target[i] > 0 ? cap(i) : 0; }

  double value(Index i, double residual) const {
    const double beyond = two_sided ? std::abs(residual) - epsilon : target[i] * residual;
    const double excess = (beyond + std::abs(beyond)) / 2;  // No branch to mispredict.
    return cost[i] * excess * (squared ? excess : 1);
  }

  // The row's share of the duality gap, for a beta in its box. It is zero just when beta is the
  // loss's slope at this residual.
  double row_gap(Index i, double residual, double beta) const {
    const double curved = squared && cost[i] > 0 ? beta * (beta / (4 * cost[i])) : 0;
    return value(i, residual) - beta * residual + epsilon * std::abs(beta) + curved;
  }
};

// The sums of the positive dual variables, and of the negative ones negated. Shrinking the heavier
// side makes them all sum to zero, as a free intercept demands, and each stays in its box.
struct Balance {
  double above = 0, below = 0;

  Balance() = default;
  explicit Balance(Span<const double> beta) {
    for (double b : beta) above += std::max(b, 0.0), below -= std::min(b, 0.0);
  }
  double operator()(double beta) const {
    return (beta > 0) == (above > below) && above != below
               ? beta * (std::min(above, below) / std::max(above, below))
               : beta;
  }
};

}  // namespace fastsvm::linear
