// Minimises  Σ shareᵢ lossᵢ + ½ l2 ‖W‖² + l1 ‖W‖₁  for a sigmoid or a softmax, whose intercepts are
// free. Stops when the gap, the largest entry of the projected gradient in the variables that
// objective.hpp describes, is at most options.tol.
#pragma once

#include "base/matrix.hpp"
#include "base/team.hpp"

namespace fastsvm::logistic {

struct Problem {
  const Index* codes = nullptr;
  const double* shares = nullptr;  // Positive, with a sum of 1.
  Index scores = 1;                // 1 for two classes, else their number.
  double l2 = 0, l1 = 0;
  bool fit_intercept = true;
};

struct Options {
  double tol = 0;
  Index max_iter = 0;
  bool warm = false;  // The model holds a start.
};

struct Model {
  double* coef = nullptr;  // scores × features; zeros unless the start is warm.
  double* intercept = nullptr;
};

// The ways that a fit took, for tests.
struct Route {
  bool span = false;     // It started in the span of the rows.
  bool columns = false;  // Its passes went by columns.
  Index features = 0;    // The columns that were kept.
  Index hessians = 0;    // Steps for which blocks of the Hessian were formed.
  Index inner = 0;       // Conjugate-gradient iterations, or sweeps over columns.
};

struct Outcome {
  double value = 0, gap = kInfinity;
  Index iterations = 0;
  // kSkipped leaves the model alone: the features are too extreme for these methods.
  Status status = Status::kSkipped;
  bool separable = false;  // No penalty and no training error.
  Route route;
};

// A dense matrix must have a stride of 1.
Outcome solve(const Matrix& X, const Problem& problem, const Options& options, const Model& model,
              const Limits& limits);

}  // namespace fastsvm::logistic
