// The coordinate-descent solvers. Each stops when its relative duality gap, over all rows and
// columns, is at most options.tol. Each subproblem runs on one thread, so no result depends on
// the number of threads.
#pragma once

#include "linear/problem.hpp"

namespace fastsvm::linear {

// min ½‖w‖² + Σ loss, in the dual. Only a free intercept allows a centre.
void descend_dual(const Data& data, const Problems& problems, const Options& options,
                  const Solutions& solutions, Team& team);

// min ½ Σ_k ‖w_k‖² + Σ_i cost_i max_k ([k ≠ y_i] + w_k·x_i − w_{y_i}·x_i), in the dual, for
// problems.count classes. There is one objective, and `duals` is required, with shape rows ×
// classes.
void descend_crammer_singer(const Matrix& matrix, const Problems& problems, const Options& options,
                            const Solutions& solutions, Team& team);

}  // namespace fastsvm::linear
