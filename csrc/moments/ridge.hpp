// Solves  min Σ sᵢ (tᵢ − wᵀ(xᵢ − c))² + alpha ‖w‖²  for sparse rows and alpha > 0, by conjugate
// gradients, once for each column of targets. c is the rows' weighted mean, or zero.
//
// With the residual r of the normal equations, the objective is at most ‖r‖² / alpha above its
// least. A solve stops when that is 1e-18 of Σ sᵢtᵢ², which gives the fitted values nine digits.
#pragma once

#include "base/matrix.hpp"
#include "base/monitor.hpp"

namespace fastsvm::moments {

struct RidgeProblem {
  Matrix matrix;
  const double* weights;
  const Index* codes;
  const double* aims;  // Row i has the `outputs` targets in row codes[i] of this.
  Index outputs;
  double alpha;
  bool centred;
  Index most_iterations;
};

// Fills the zeroed `coef`, an output to a row, and `centre`. False if rounding or the bound on
// iterations kept any solve from its stop; `coef` is then meaningless.
bool solve_ridge(const RidgeProblem& problem, const Limits& limits, double* coef, double* centre);

}  // namespace fastsvm::moments
