// The route of a problem so small that setting up the general one would outlast its solution.
//
// It holds the whole kernel matrix in float64, solves one block of all variables, and evaluates
// every row afresh after each round. So nothing is ever parked or blurred.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "smo/block.hpp"
#include "smo/schedule.hpp"

namespace fastsvm {

class SmallSolver {
 public:
  static bool suits(const Problem& problem, const Kernel::Traits& traits);

  SmallSolver(KernelMatrix& kernel, BlockSolver<double>& block) : kernel_(kernel), block_(block) {}

  // Moves a feasible `beta` to the solution, and leaves its `sums`.
  Outcome run(const Problem& problem, double* beta, Sums sums, SmoOptions options);

 private:
  Report evaluate(const Slopes& slopes, Sums sums);
  Round take_round(const Problem& problem, const double* beta, Slopes& slopes, BlockStop stop);

  KernelMatrix& kernel_;
  BlockSolver<double>& block_;
  // All of these only keep their storage from one problem to the next.
  std::vector<Index> rows_;
  Buffer<double> storage_;
  std::vector<double*> values_;
  std::vector<BlockVariable> variables_;
  Moves support_;
};

}  // namespace fastsvm
