// Solves the programme of smo/problem.hpp by block SMO, from a guess: see make_feasible.
// Stops when the maximal violating pair's gap, in float64 and over all rows, is at most the goal,
// and the equalities hold.
#pragma once

#include "base/team.hpp"
#include "kernel/kernel_matrix.hpp"
#include "kernel/row_cache.hpp"
#include "smo/block.hpp"
#include "smo/problem.hpp"
#include "smo/schedule.hpp"
#include "smo/small.hpp"

namespace fastsvm {

// The start on entry and the solution on return.
struct Iterate {
  double* beta;
  Sums sums;  // Kc and its error bound, for each row.
  // The coefficients that `sums` belongs to on entry, if not zero. They need not be the start's.
  const double* basis;
};

// What a thread keeps from one problem to the next.
struct Workspace {
  Workspace(const Kernel& kernel, Team& team, Index cache_bytes)
      : matrix(kernel, team), cache(cache_bytes) {}

  // Turns to the problem on these rows of the kernel, and forgets the last one's values.
  void select(Span<const Index> rows) {
    matrix.select(rows);
    cache.clear();
    single_block.clear();
    double_block.clear();
  }

  KernelMatrix matrix;
  RowCache cache;
  BlockSolver<float> single_block;
  BlockSolver<double> double_block;
  SmallSolver small{matrix, double_block};
};

Outcome solve(const Problem& problem, Iterate iterate, SmoOptions options, Workspace& workspace);

}  // namespace fastsvm
