// Newton steps for a smooth objective, by preconditioned conjugate gradients.
//
// The first preconditioner gives all rows the same curvature. Each score's own block of the Hessian
// replaces it, or is renewed, once the iterations since the last one have cost as much as that.
// With one score and few features the block is the cheap and exact Hessian, and nothing is
// iterated.
#pragma once

#include "logistic/objective.hpp"

namespace fastsvm::logistic {

class Newton {
 public:
  Newton(Objective& objective, Route& route);

  // Returns a step, which need not do more than bring the gap to `aim`.
  const double* step(double aim);

 private:
  void guess();
  void measure_blocks();
  Square block(Index score) const;
  // Sets out = M⁻¹ in, and returns in · out.
  double precondition(const double* in, double* out) const;
  void iterate(double accuracy);

  Objective& objective_;
  Route& route_;
  Team& team_;
  Buffer<double> step_, residual_, direction_, product_;
  Reals diagonal_;               // The inverse of the preconditioner, if there are no factors.
  std::vector<Square> factors_;  // One for all scores, or one each.
  double sample_ = 0;            // The rows that a block is estimated from.
  double block_cost_ = 0;        // Of all blocks, in passes.
  double spent_ = 0;             // Passes since they were formed.
  bool exact_ = false, measured_ = false, first_ = true;
};

}  // namespace fastsvm::logistic
