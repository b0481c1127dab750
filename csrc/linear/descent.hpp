// The coordinate-descent solvers. Each stops when its relative duality gap, over all rows and
// columns, is at most options.tol. Each subproblem runs on one thread, so no result depends on
// the number of threads.
#pragma once

#include <cstdint>

#include "base/team.hpp"
#include "linear/loss.hpp"
#include "linear/rows.hpp"

namespace fastsvm::linear {

// One problem, given by `loss` alone, or one for each class against the rest.
struct Problems {
  Loss loss;
  Index count = 1;
  const Index* codes = nullptr;  // Each row's class, if there are several problems.
  const double* class_weight =
      nullptr;  // Factors on the cost of a class's rows in its own problem.
  // The intercept is this times a penalised weight: 0 for no intercept, infinite for a free one.
  double intercept_scaling = 1;

  bool free_intercept() const { return intercept_scaling == kInfinity; }
};

struct Options {
  double tol = 1e-4;
  Index max_passes = 1000;  // A pass is as many visits as there are coordinates.
  std::uint64_t seed = 0;
};

// Arrays with one row for each problem. `models` and `duals` hold the start on entry.
struct Solutions {
  double* models = nullptr;  // The weights, then the intercept of the centred rows.
  double* duals = nullptr;   // One for each row of the data. May be null: start from zero.
  double* objective = nullptr;
  double* gap = nullptr;
  Index* passes = nullptr;
  Index* status = nullptr;
};

// min ½‖w‖² + Σ loss, in the dual. Only a free intercept allows a centre.
void descend_dual(const Data& data, const Problems& problems, const Options& options,
                  const Solutions& solutions, Team& team);

// min ‖w‖₁ + Σ squared hinge loss. Each row of `columns` is a feature.
void descend_l1(const Matrix& columns, const Problems& problems, const Options& options,
                const Solutions& solutions, Team& team);

// min ½ Σ_k ‖w_k‖² + Σ_i cost_i max_k ([k ≠ y_i] + w_k·x_i − w_{y_i}·x_i), in the dual, for
// problems.count classes. There is one objective, and `duals` is required, with shape rows ×
// classes.
void descend_crammer_singer(const Matrix& matrix, const Problems& problems, const Options& options,
                            const Solutions& solutions, Team& team);

}  // namespace fastsvm::linear
