// The two ends of block SMO when the rows are spread over processes: a shard that follows the
// moves, and a coordinator that makes them. The host carries the messages.
//
// Both ends keep the *sources*, the rows that have ever moved, in the order in which they first
// did. A problem has one variable for each row and one group.
#pragma once

#include <vector>

#include "kernel/point_set.hpp"
#include "smo/solver.hpp"

namespace fastsvm {

class RemoteShard {
 public:
  // The shard has these rows of X. The whole problem has `all_rows`. `start` is zero, and outlives
  // it.
  RemoteShard(const Space& space, const Matrix& X, Span<const Index> rows, const Problem& problem,
              Iterate start, Index all_rows, const SmoOptions& options, Team& team);

  Shard& shard() { return shard_; }
  Gradient& gradient() { return gradient_; }
  bool has_single() const { return matrix_.traits().has_single; }

  void add_sources(const Matrix& X);
  // Gives these sources new coefficients. `variables` has each one's place here, or −1.
  void apply(Span<const Index> sources, Span<const Index> variables, const double* coefficients);
  // Parks rows if that pays, given the whole problem's extremes.
  void shrink(const Extremes& whole, Index block_size);
  // Shard::offer, when the whole problem's extremes are only known from before the last moves.
  void offer(const Extremes& stale, Index size, std::vector<Index>& chosen);

 private:
  const Space space_;
  const SmoOptions options_;
  const PointSet targets_;
  PointSet sources_;
  const PointKernel kernel_;
  KernelMatrix matrix_;
  RowCache cache_;
  Gradient gradient_;
  Shard shard_;
};

// A block's variables, as parallel arrays.
struct BlockArrays {
  Span<const Index> sources;
  const double *slope, *lower, *upper;
  double* beta;
};

class Coordinator {
 public:
  // Takes only the width of X. `has_single` says that every shard has float32 tiles.
  Coordinator(const Space& space, const Matrix& X, bool has_single, Index all_rows,
              const SmoOptions& options, Team& team);

  Schedule& schedule() { return schedule_; }

  // Replaces all but the first `kept` sources by the rows of X.
  void set_sources(const Matrix& X, Index kept);
  // Moves the block's beta, and tells the schedule. `active` counts the rows that will follow.
  void solve(BlockArrays arrays, Index active);

 private:
  const Space space_;
  PointSet sources_;
  const PointKernel kernel_;
  Workspace workspace_;
  Schedule schedule_;
};

}  // namespace fastsvm
