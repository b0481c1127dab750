// The losses of logistic regression, over the tables of product_ops.hpp.
#pragma once

#include "base/types.hpp"

namespace fastsvm::simd {

// Consecutive rows of a problem. Their tables have `scores` columns in use.
struct Labelled {
  const Index* codes;
  const double* shares;
  Index count, scores, width;
};

struct LogisticOps {
  // Returns the rows' loss and replaces their scores by its derivatives. `state` receives
  // share × p(1 − p) for a sigmoid, and the probabilities for a softmax.
  double (*loss)(const Labelled&, double* scores, double* state);
  // Multiplies each row's changes of score by the Hessian of its loss.
  void (*bend)(const Labelled&, const double* state, double* changes);
};

}  // namespace fastsvm::simd
