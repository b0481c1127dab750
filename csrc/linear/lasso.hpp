// Lowers  ½ dᵀ(H + damping × diag H)d − pull · d + price · |start + d|,  the model behind a step of
// the L1 penalty, until its worst violation of optimality has fallen enough.
//
// Coordinate descent finds the signs. Where it crawls, the weights that are not zero move together,
// along the Newton direction of their face, and each stops at zero.
#pragma once

#include "linear/hessian.hpp"
#include "linear/steps.hpp"

namespace fastsvm::linear {

struct Lasso {
  const Reals& pull;
  const Reals& price;  // Infinite for a weight that stays at zero.
  double damping;
};

// Both take `point` from the start to start + d.

// H is given, with both of its triangles, and faces are factorised.
void lower_lasso(const Square& hessian, const Lasso& lasso, Reals& point, Team& team);

// H = columns × columnsᵀ, and faces take conjugate gradients. Returns the passes over `columns`
// that it took, or a guess at those it would have needed.
double lower_lasso(const Matrix& columns, const Lasso& lasso, Reals& point, Team& team);

}  // namespace fastsvm::linear
