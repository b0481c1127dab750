// The outer loop's decisions and their order: what gap to aim for, how large a block to take, when
// to audit, when float32 has to give way to float64, and when to stop. It sees no data.
//
// An *audit* is kUnshrink and then kRecompute, after which the gap is that of all rows in float64.
// A fit converges only on an audit whose gap, with room for float64's own rounding, meets the goal.
#pragma once

#include "base/monitor.hpp"
#include "kernel/kernel.hpp"
#include "smo/block.hpp"
#include "smo/variables.hpp"

namespace fastsvm {

struct SmoOptions {
  double tol = 1e-3;
  double group_sums[2] = {};  // The Σβ that each group is to have.
  // If positive, the goal is tol·ρ, where ρ is half the second group's multiplier less the first's.
  // A fit whose ρ and gap both fall below this floor has no margin, and ends as stalled.
  double margin_floor = 0;
  Index max_updates = -1;  // Negative for no limit.
  bool shrinking = true;
  bool exact_objective = true;    // False if only the solution and its gap will be read.
  bool exact_gap = true;          // False if an upper bound that meets the goal will do.
  Index assumed_cache_bytes = 0;  // For decisions. The cache's real size varies with the threads.
  Route route = Route::kAuto;     // solve() replaces it by the route that it takes.

  bool keeps_values() const { return route == Route::kKeptBlock || route == Route::kKeptRows; }
  bool one_block() const { return route == Route::kKeptBlock || route == Route::kSmall; }
};

// What the owner of the rows is to do next. It then reports.
enum class Action : int {
  kRound,             // Solve a block, update the gradient, and call note_round().
  kUnshrink,          // Bring the shrunk rows up to date.
  kRecompute,         // Evaluate in float64 the rows that could set the gap.
  kRecomputeSupport,  // The same, and every support vector too.
  kPromote,           // Make all later work float64.
  kStop,
};

// The state of the active rows.
struct Report {
  Extremes extremes;
  double squared_norm = 0;   // ‖c‖²
  double spare_seconds = 0;  // Until the deadline, less what unshrinking would take.
  Totals totals;             // After kUnshrink, if the options ask for an exact objective.
  Extremes possible;         // After kRecompute; after kUnshrink too, unless the gap must be exact.
};

struct SmoOutcome {
  double multipliers[2];  // Of each group's equality: the negative gradient of its free variables.
  double gap;             // Infinite if time ran out before the start had been evaluated.
  double quadratic;       // cᵀKc
  double objective;
  Index updates;
  Status status;
  bool balanced;  // The equalities hold. If not, the gap proves nothing, and is infinite.
  Route route;
  bool single;  // It ended in float32 tiles.
  Index rounds;
};

class Schedule {
 public:
  Schedule(const SmoOptions& options, const KernelTraits& traits, bool single, Index variables);

  // Takes in the report on the start or on the last action.
  Action next(const Report& report);
  // Forgets the last action, for rows that have been rebuilt from the coefficients.
  void resume() { last_ = Action::kRound; }
  // After kStop, given the totals of all rows.
  SmoOutcome outcome(const Totals& totals) const;

  const Extremes& extremes() const { return extremes_; }
  double progress() const { return gap() * options_.tol / goal(); }  // The gap in tol's units.
  double goal() const;                     // The gap at which the fit has converged.
  bool single() const { return single_; }  // Kernel values are float32.

  // Makes room for a start that has this many free variables.
  void expect_free(Index count);
  Index block_size() const { return block_size_; }
  Index most_kept() const { return block_size_ / 2; }  // Free variables from the last block.
  // Up to this many active variables are better taken as one block, and solved much further.
  Index whole_block_size(Index free) const;
  BlockStop block_stop(bool whole = false) const;
  void note_round(const Round& round);

 private:
  // Why an audit is under way: to end the fit if the goal is met, to go over to float64, to look
  // beyond the active rows after a stall, or to report on a fit that has to end.
  enum class Reason { kConvergence, kPromotion, kStall, kEnd };

  Action after_round();
  Action after_unshrink(const Report& report);
  Action after_recompute(double claimed_gap, const Extremes& possible);
  // For a gap that is not known to meet the goal: another round, unless a limit, noise or a stall
  // calls for an audit.
  Action round_or_audit();
  Action begin_audit(Reason reason, Status status = Status::kConverged);

  double gap() const { return extremes_.gap(); }
  bool has_margin() const;
  // The goal, less room for the doubt. If that leaves next to nothing, the goal cannot be proved.
  double provable_gap() const { return doubt_ < 0.9 * goal() ? goal() - doubt_ : goal(); }
  bool met() const { return gap() <= provable_gap(); }
  // About the rounding of a float64 gradient. No smaller gap can be told from zero, or certified.
  double resolution() const;
  // The usual float32 error of a gradient. It only steers; the certificate rests on the bound.
  double noise() const;
  // A gap small enough for an audit in float64 to be likely to confirm the goal.
  double aim() const;
  bool stalled() const;
  void restart_patience();
  void grow_block(Index wanted);

  const SmoOptions options_;
  const KernelTraits traits_;
  const Index n_variables_, most_idle_updates_;
  bool single_;

  Action last_ = Action::kRound;
  Reason reason_ = Reason::kConvergence;
  Status status_ = Status::kConverged;
  Extremes extremes_;
  double norm_ = 0;  // ‖c‖
  double spare_seconds_ = 0, stalled_gap_ = 0;
  Index block_size_;
  Index updates_ = 0, rounds_ = 0;
  bool recomputed_ = false;  // There has been an audit.
  double doubt_ = 0;         // What float64's own rounding could add to the gap, at the last audit.

  // Progress is a halving of the gap.
  double best_gap_ = kInfinity;
  Index updates_at_best_ = 0;
  Index unresolved_rounds_ = 0;  // Since then, with the gap inside float64's own rounding.
  double rounding_ = 0;          // That rounding.
  int suspect_audits_ = 0;       // Audits spoilt by rounding.
  bool stuck_ = false;           // The last block moved nothing.
};

}  // namespace fastsvm
