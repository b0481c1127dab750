// The two ends of block SMO when the rows are spread over processes: a shard that follows the
// moves, and a coordinator that makes them. The host carries the messages.
//
// Both ends keep the *sources*, the rows that have ever moved, in the order in which they first
// did. A problem has one variable for each row and one group.
#pragma once

#include <vector>

#include "kernel/point_kernel.hpp"
#include "smo/solver.hpp"
#include "smo/working_set.hpp"

namespace fastsvm {

class RemoteShard {
 public:
  // The shard has these rows of X. The whole problem has `all_rows`. `start` is zero, and outlives
  // it.
  RemoteShard(const KernelFunction& function, const Matrix& X, Span<const Index> rows,
              const Problem& problem, Iterate start, Index all_rows, const SmoOptions& options,
              Team& team);

  ActiveVariables& variables() { return variables_; }
  Gradient& gradient() { return gradient_; }
  bool has_single() const { return operator_->has_single(); }

  void add_sources(const Matrix& X);
  // Gives these sources new coefficients. `variables` has each one's place here, or −1.
  void apply(Span<const Index> sources, Span<const Index> variables, const double* coefficients);
  // Shrinks if that pays, given the whole problem's extremes.
  void shrink(const Extremes& whole, Index block_size);
  // ActiveVariables::select_working_set, when the whole problem's extremes are only known from
  // before the last moves.
  void select_working_set(const Extremes& stale, Index size, std::vector<Index>& chosen);

 private:
  const KernelFunction function_;
  const SmoOptions options_;
  const PointSet targets_;
  PointSet sources_;
  const PointKernel kernel_;
  const std::unique_ptr<KernelOperator> operator_;
  Gradient gradient_;
  ActiveVariables variables_;
};

// A block's variables, as parallel arrays.
struct BlockArrays {
  Span<const Index> sources;
  const double *neg_grad, *lower, *upper;
  double* beta;
};

class Coordinator {
 public:
  // Takes only the width of X. `has_single` says that every shard has float32 tiles.
  Coordinator(const KernelFunction& function, const Matrix& X, bool has_single, Index all_rows,
              const SmoOptions& options, Team& team);

  Schedule& schedule() { return schedule_; }

  // Replaces all but the first `kept` sources by the rows of X.
  void set_sources(const Matrix& X, Index kept);
  // Moves the block's beta, and tells the schedule. `active` counts the rows that will follow.
  void solve(BlockArrays arrays, Index active);

 private:
  const KernelFunction function_;
  PointSet sources_;
  const PointKernel kernel_;
  Workspace workspace_;
  Schedule schedule_;
};

}  // namespace fastsvm
