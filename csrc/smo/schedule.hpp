// The outer loop's decisions: what gap to aim for, how large a block to take, when float32 has to
// give way to float64, and when to give up. It sees no data, only the summary of each round.
#pragma once

#include "base/monitor.hpp"
#include "kernel/kernel.hpp"
#include "smo/block.hpp"
#include "smo/gradient.hpp"
#include "smo/problem.hpp"

namespace fastsvm {

struct SmoOptions {
  double tol = 1e-3;
  // If positive, the goal is tol·ρ, where ρ is half the second group's multiplier less the first's.
  // A fit whose ρ and gap both fall below this floor has no margin, and ends as stalled.
  double margin_floor = 0;
  Index max_updates = -1;  // Negative for no limit.
  bool shrinking = true;
  bool exact_objective = true;  // False if only the solution and its gap will be read.
  bool exact_gap = true;        // False if an upper bound that meets the goal will do.
  Index cache_bytes = 0;        // The room that decisions assume, whatever the threads leave.
  Reuse reuse = Reuse::kNothing;
};

// What one block did.
struct Round {
  Index updates;            // Pair updates.
  Index moved, free;        // Of the block's variables.
  Index active;             // The rows that followed the moves.
  double largest_diagonal;  // Of the block's kernel.
};

class Schedule {
 public:
  Schedule(const SmoOptions& options, const Kernel::Traits& traits, Index variables);

  // Takes in the latest extremes, and ‖c‖². All the questions below refer to them.
  void observe(const Extremes& extremes, double squared_norm);

  const Extremes& extremes() const { return extremes_; }
  double gap() const { return extremes_.gap(); }
  double goal() const;
  bool has_margin() const;
  bool met() const { return gap() <= goal(); }
  Index updates() const { return updates_; }
  bool out_of_updates() const { return updates_ == options_.max_updates; }

  // About the rounding of a float64 slope. No smaller gap can be told from zero, or certified.
  double resolution() const;
  // The usual float32 error of a slope. It only steers; the certificate rests on the bound.
  double noise() const;
  // The gap is small enough for an audit in float64 to be likely to confirm it.
  bool audit_due() const { return gap() <= aim(); }
  // The gap is near enough to the goal for float64 slopes to stay sharp until the end.
  bool refresh_pays() const;
  // After a refresh, with the gap that was claimed before it.
  void note_refresh(double claimed_gap);

  bool single() const { return single_; }
  bool promotion_due() const;
  void note_promotion();
  bool stalled() const;
  void note_wake_after_stall(double stalled_gap);

  // Makes room for a start that has this many free variables.
  void expect_free(Index count);
  Index block_size() const { return block_size_; }
  Index most_kept() const { return block_size_ / 2; }  // Free variables from the last block.
  // Up to this many active variables are better taken as one block, and solved much further.
  Index whole_block_size(Index free) const;
  BlockStop block_stop(bool whole = false) const;
  void note_round(const Round& round);

 private:
  double aim() const;
  void restart_patience();
  void grow_block(Index wanted);

  const SmoOptions options_;
  const Kernel::Traits traits_;
  const Index most_idle_updates_;
  bool single_;

  Extremes extremes_;
  double norm_ = 0;
  Index block_size_;
  Index updates_ = 0;
  bool refreshed_ = false;

  // Progress is a halving of the gap.
  double best_gap_ = kInfinity;
  Index updates_at_best_ = 0;
  Index blurred_rounds_ = 0;  // Since then, with the gap inside float64's own rounding.
  double blur_ = 0;           // That rounding.
  int strikes_ = 0;           // Audits spoilt by rounding.
  bool stuck_ = false;        // The last block moved nothing.
};

}  // namespace fastsvm
