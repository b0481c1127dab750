// The hot loops of the linear solvers.
#pragma once

#include "base/types.hpp"

namespace fastsvm::simd {

// Rows of a smoothed loss. At the residual r = residual − step × change, a row's dual variable is
// anchor + sigma × cost × r, moved towards zero by sigma × cost × epsilon and clipped to its box.
struct Smoothing {
  const double* target;  // Its sign is the side of the box, unless the loss is two-sided.
  const double* cost;
  const double* anchor;
  const double* change;
  double* residual;
  double sigma, epsilon;
  bool two_sided;
  bool capped;  // The box ends at ±cost.
};

// What a step leaves of each row.
struct Duals {
  double* beta;
  double* curvature;  // The row's cost where beta is not clipped, and zero elsewhere.
  // The change of beta. If `foreseen`, less the change −sigma × step × curvature × change that the
  // old curvature foresaw, which leaves zero for most rows.
  double* surprise;
  bool foreseen;
};

struct LinearOps {
  // Over rows [first, last), adds Σ beta × change to sums[0] and Σ curvature × change² to sums[1].
  void (*probe)(const Smoothing& rows, double step, Index first, Index last, double* sums);
  // Takes the step, in the residuals and in `duals`.
  void (*advance)(const Smoothing& rows, double step, Index first, Index last, const Duals& duals);
};

}  // namespace fastsvm::simd
