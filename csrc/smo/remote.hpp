// The two ends of block SMO when the rows are spread over processes: a shard that follows the
// moves, and a coordinator that makes them. The host carries the messages.
//
// Both ends keep the *sources*, the rows that have ever moved, in the order in which they first
// did. A problem has one variable for each row and one group.
#pragma once

#include <vector>

#include "kernel/point_kernel.hpp"
#include "smo/early_stop.hpp"
#include "smo/working_set.hpp"

namespace fastsvm {

// On one shard's rows or, joined by the coordinator, on all. The host carries its bytes. A shard
// knows of no deadline, so its spare seconds are minus those that unshrinking would take.
struct ShardReport : Report {
  Extremes certain;  // After an audit, as are the totals and the possible extremes.
  Index active = 0;
};

class RemoteShard {
 public:
  // The shard has these rows of X. The whole problem has `all_rows`. `start` is zero, and outlives
  // it.
  RemoteShard(const KernelFunction& function, const Matrix& X, Span<const Index> rows,
              const Problem& problem, Iterate start, Index all_rows, const SmoOptions& options,
              Team& team);

  bool has_single() const { return operator_->has_single(); }

  void add_sources(const Matrix& X);
  // Gives these sources new coefficients. `variables` has each one's place here, or −1.
  void apply(Span<const Index> sources, Span<const Index> variables, const double* coefficients);
  void shrink_if_it_pays(const ShardReport& whole, Index block_size);
  // ActiveVariables::select_working_set, when the whole problem's extremes are only known from
  // before the last moves.
  void select_working_set(const ShardReport& stale, Index size, std::vector<Index>& chosen);
  ShardReport report() const;
  // Carries out any action but a round, and reports on all rows.
  ShardReport audit(Action action, const ShardReport& whole);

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
  // Takes each shard's latest report, and returns that on the whole problem.
  const ShardReport& observe(const std::vector<ShardReport>& parts);
  Action next(double seconds_left);
  // After kStop. An unfinished fit takes its intercept from a sketch of the variables, if given.
  SmoOutcome outcome(const std::vector<Keyed>& sketch) const;

  // Replaces all but the first `kept` sources by the rows of X.
  void set_sources(const Matrix& X, Index kept);
  // Moves the block's beta, and tells the schedule.
  void solve(BlockArrays arrays);

 private:
  const KernelFunction function_;
  PointSet sources_;
  const PointKernel kernel_;
  Workspace workspace_;
  Schedule schedule_;
  ShardReport whole_;
};

}  // namespace fastsvm
