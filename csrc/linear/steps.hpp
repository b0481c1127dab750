// The numerical steps that the Newton methods share.
#pragma once

#include <cmath>

#include "algebra/vectors.hpp"
#include "base/monitor.hpp"

namespace fastsvm::linear {

// The first two derivatives of a function of the step.
struct Derivatives {
  double slope, bend;
};

// Minimises a convex function of the step. Its slope is piecewise linear, so a Newton step may
// overshoot: a bracket guards it.
template <class Probe>
double line_search(const Probe& derivatives, double first_slope, double longest = kInfinity) {
  // The search ends once the slope has fallen to this share of its start.
  constexpr double kFlatEnough = 0.02;
  constexpr int kMostProbes = 60;
  double low = 0, low_slope = first_slope, high = kInfinity, high_slope = kInfinity, step = 1;
  for (int probe = 0; probe < kMostProbes; ++probe) {
    const auto [slope, bend] = derivatives(step);
    if (std::abs(slope) <= -kFlatEnough * first_slope || (slope < 0 && step == longest))
      return step;
    if (slope < 0) {
      low = step, low_slope = slope;
    } else {
      high = step, high_slope = slope;
    }
    step = std::min(bend > 0 ? step - slope / bend : kInfinity, longest);
    if (low < step && step < high) continue;
    if (high == kInfinity) {
      step = 4 * low;
    } else if (probe % 2 && std::isfinite(high_slope)) {
      step = low + (high - low) * low_slope / (low_slope - high_slope);
    } else {
      step = low > 0 ? std::sqrt(low * high) : high / 8;
    }
  }
  return low;
}

// Roughly solves A x = residual, where product(v, out) sets out = A v and `scale` is a diagonal
// preconditioner. Returns the iterations taken, which are at most `most`.
template <class Product>
Index conjugate_gradients(const Product& product, Reals residual, const Reals& scale, Index most,
                          Reals& x, Monitor& monitor) {
  // The relative residual at which to stop. Trades iterations against Newton steps.
  constexpr double kResidual = 0.1;
  const Index size = length(residual);
  Reals scaled(size), image(size);
  x.assign(size, 0);
  for (Index k = 0; k < size; ++k) scaled[k] = residual[k] / scale[k];
  Reals direction = scaled;
  const double first = dot(residual, scaled.data());
  Index iterations = 0;
  for (double left = first; iterations < most;) {
    product(direction, image);
    ++iterations;
    const double bend = dot(direction, image.data()), last = left;
    if (!(bend > 0)) break;
    add_scaled(left / bend, direction, x.data());
    add_scaled(-left / bend, image, residual.data());
    for (Index k = 0; k < size; ++k) scaled[k] = residual[k] / scale[k];
    left = dot(residual, scaled.data());
    monitor.check();
    if (left <= kResidual * kResidual * first || monitor.expired()) break;
    for (Index k = 0; k < size; ++k) direction[k] = scaled[k] + left / last * direction[k];
  }
  return iterations;
}

}  // namespace fastsvm::linear
