#include "smo/schedule.hpp"

#include <algorithm>
#include <cmath>

namespace fastsvm {
namespace {

// A block costs its size squared, and saves rounds. It starts small for the sake of problems with
// few support vectors, and stays smaller where its values cost more than the update's.
constexpr Index kFirstBlock = 64;
constexpr Index kLargestBlock = 1024;
constexpr Index kLargestCostlyBlock = 512;
// It grows while the gradient's update takes this many times as many kernel values as the block, or
// while free variables fill half of it.
constexpr Index kUpdateOverBlock = 24;
// A block ends at this share of its first gap. Going further polishes what other rows will undo.
constexpr double kBlockRatio = 0.2;
// A block of all active rows has only the shrunk ones to undo its work.
constexpr double kWholeBlockRatio = 0.003;
// A block of all rows has nothing to undo it, and goes as far as a float32 gradient resolves.
constexpr double kOneBlockRatio = 1e-4;
// With kept rows, near violators form one block once they are at most this many for each free one.
constexpr Index kNearViolatorsPerFree = 2;
// The limit on a block's pair updates.
constexpr Index kUpdatesPerVariable = 100;

// The noise as a share of the rounding bound, for each unit of ‖c‖.
constexpr double kNoiseShare = 0.04;
// Audits can correct a float32 run whose noise is up to this many times the goal.
constexpr double kRefinableGoals = 30;
// So many audits that find a violation which rounding hid count as a stall.
constexpr int kMostSuspectSingle = 3, kMostSuspectDouble = 10;

// The updates allowed without progress. Trades seconds lost on a hopeless problem against giving
// up on a slow one.
constexpr Index kIdleUpdates = 10'000'000, kIdleUpdatesPerVariable = 20'000;
// A gap below this share of a gradient's terms is within float64's rounding, and gets few rounds.
constexpr double kResolution = 1e-14;
constexpr Index kMostUnresolvedRounds = 50;
// A gap this many times the one that stalled is new work, not the same stall.
constexpr double kRevivingGaps = 100;

}  // namespace

Schedule::Schedule(const SmoOptions& options, const KernelTraits& traits, bool single,
                   Index variables)
    : options_(options),
      traits_(traits),
      n_variables_(variables),
      most_idle_updates_(kIdleUpdates + kIdleUpdatesPerVariable * variables),
      single_(single),
      block_size_(kFirstBlock) {}

Action Schedule::next(const Report& report) {
  const double claimed_gap = gap();
  extremes_ = report.extremes;
  norm_ = std::sqrt(report.squared_norm);
  spare_seconds_ = report.spare_seconds;
  switch (last_) {
    case Action::kUnshrink: last_ = after_unshrink(report); break;
    case Action::kRecompute:
    case Action::kRecomputeSupport: last_ = after_recompute(claimed_gap, report.possible); break;
    default: last_ = after_round();
  }
  return last_;
}

Action Schedule::after_round() {
  // A warm start that only noise puts beyond the goal may need no update at all.
  const bool may_be_solved = rounds_ == 0 && !recomputed_ &&
                             gap() <= std::min(goal() + 4 * noise(), kRefinableGoals * goal());
  return may_be_solved || gap() <= aim() ? begin_audit(Reason::kConvergence) : round_or_audit();
}

Action Schedule::round_or_audit() {
  if (updates_ == options_.max_updates) return begin_audit(Reason::kEnd, Status::kMaxIter);
  // Every problem gets one round, so that each part of a model is usable.
  if (updates_ > 0 && spare_seconds_ < 0) return begin_audit(Reason::kEnd, Status::kMaxTime);
  const bool noisy = noise() > std::max(gap() / 2, kRefinableGoals * goal());
  if (single_ && (stalled() || noisy)) return begin_audit(Reason::kPromotion);
  stalled_gap_ = gap();
  return stalled() ? begin_audit(Reason::kStall) : Action::kRound;
}

Action Schedule::begin_audit(Reason reason, Status status) {
  reason_ = reason;
  status_ = status;
  return Action::kUnshrink;
}

Action Schedule::after_unshrink(const Report& report) {
  if (reason_ != Reason::kConvergence) {
    const bool late = status_ == Status::kMaxTime && !(gap() <= kRefinableGoals * goal());
    return late || !options_.exact_objective ? Action::kRecompute : Action::kRecomputeSupport;
  }
  // Skip the float64 pass while the gap is large: later float32 updates would add the error back.
  if (!(gap() <= kRefinableGoals * goal())) return round_or_audit();
  if (!options_.exact_gap && report.possible.gap() <= goal()) {
    extremes_ = report.possible;
    doubt_ = 0;
    return Action::kStop;
  }
  const bool support = options_.exact_objective && report.totals.too_inexact(options_.tol);
  return support ? Action::kRecomputeSupport : Action::kRecompute;
}

Action Schedule::after_recompute(double claimed_gap, const Extremes& possible) {
  recomputed_ = true;
  doubt_ = possible.gap() - gap();
  const bool rounding_hid_a_violation = claimed_gap <= goal() || gap() > 2 * claimed_gap;
  if (rounding_hid_a_violation) ++suspect_audits_;
  switch (reason_) {
    case Reason::kConvergence: return met() ? Action::kStop : round_or_audit();
    case Reason::kPromotion:
      single_ = stuck_ = false;
      suspect_audits_ = 0;
      restart_patience();
      return Action::kPromote;
    case Reason::kStall:
      // A stall among the active rows is not the end if shrunk or inexact ones violate far more.
      if (gap() > kRevivingGaps * std::max(stalled_gap_, resolution())) {
        ++suspect_audits_;
        stuck_ = false;
        restart_patience();
      }
      return stalled() ? begin_audit(Reason::kEnd, Status::kStalled) : Action::kRound;
    case Reason::kEnd: break;
  }
  if (met()) status_ = Status::kConverged;
  return Action::kStop;
}

SmoOutcome Schedule::outcome(const Totals& totals) const {
  SmoOutcome result{};
  for (int group = 0; group < 2; ++group) {
    // The goal of a margin is set by the middles, so those are what a converged fit reports.
    const bool by_middle = totals.free_count[group] == 0 || (options_.margin_floor > 0 && met());
    result.multipliers[group] = by_middle ? extremes_.middle(group)
                                          : totals.free_neg_grad[group] / totals.free_count[group];
  }
  result.balanced = totals.balanced(options_.group_sums);
  // A gap that only rounding may have put within the goal is reported at its worst.
  const bool doubtful = gap() <= goal() && gap() + doubt_ > goal();
  result.gap =
      result.balanced ? std::max(gap() + (doubtful ? doubt_ : 0), resolution()) : kInfinity;
  result.quadratic = totals.quadratic;
  result.objective = totals.quadratic / 2 - totals.linear;
  result.updates = updates_;
  const bool proven = has_margin() && result.gap <= goal();
  result.status = status_ == Status::kConverged && !proven ? Status::kStalled : status_;
  result.route = options_.route;
  result.single = single_;
  result.rounds = rounds_;
  return result;
}

bool Schedule::has_margin() const {
  return options_.margin_floor == 0 || extremes_.margin() > options_.margin_floor;
}

double Schedule::goal() const {
  if (options_.margin_floor == 0) return options_.tol;
  return has_margin() ? options_.tol * extremes_.margin() : options_.margin_floor;
}

double Schedule::resolution() const {
  const double multiplier = std::max(std::abs(extremes_.middle(0)), std::abs(extremes_.middle(1)));
  return 0x1p-53 * (traits_.typical * norm_ + 2 * multiplier);
}

double Schedule::noise() const { return single_ ? kNoiseShare * traits_.single_error * norm_ : 0; }

// Aiming below the goal by the noise lets the first audit pass. Where the noise leaves no room for
// that, a second one is certain, and the first may as well come early.
double Schedule::aim() const {
  if (recomputed_) return provable_gap();
  if (noise() > 0.8 * goal()) return std::max(goal(), std::min(noise(), kRefinableGoals * goal()));
  return std::max(goal() - 2 * noise(), goal() / 3);
}

void Schedule::restart_patience() {
  best_gap_ = gap();
  updates_at_best_ = updates_;
  unresolved_rounds_ = 0;
}

bool Schedule::stalled() const {
  return stuck_ || suspect_audits_ >= (single_ ? kMostSuspectSingle : kMostSuspectDouble) ||
         updates_ - updates_at_best_ > most_idle_updates_ ||
         (unresolved_rounds_ > kMostUnresolvedRounds && gap() < rounding_);
}

Index Schedule::whole_block_size(Index free) const {
  constexpr Index kMost = BlockSolver<float>::kMostVariables;
  if (options_.one_block()) return kMost;
  const Index crowd = options_.route == Route::kKeptRows ? kNearViolatorsPerFree * free : 0;
  return std::min(std::max(2 * block_size_, crowd), kMost);
}

BlockStop Schedule::block_stop(bool whole) const {
  Index updates = kUpdatesPerVariable * block_size_;
  if (options_.max_updates >= 0) updates = std::min(updates, options_.max_updates - updates_);
  const double whole_ratio = options_.one_block() ? kOneBlockRatio : kWholeBlockRatio;
  return {std::min(aim(), goal()) * 0.5, whole ? whole_ratio : kBlockRatio, updates,
          norm_ * std::sqrt(static_cast<double>(n_variables_))};
}

void Schedule::note_round(const Round& round) {
  if (gap() < best_gap_ / 2) restart_patience();
  updates_ += round.updates;
  ++rounds_;
  // What float32 sums skip can be what holds neighbourhoods back.
  stuck_ = round.moved == 0 || (single_ && round.stagnant);
  const double terms = round.largest_diagonal * norm_ + std::abs(extremes_.middle(0));
  rounding_ = kResolution * terms;
  unresolved_rounds_ += gap() < rounding_;

  const bool cheap = kUpdateOverBlock * block_size_ * block_size_ < round.moved * round.active;
  if (cheap || round.free > most_kept()) grow_block(std::max(block_size_ * 3 / 2, 2 * round.free));
}

void Schedule::expect_free(Index count) { grow_block(std::max(block_size_, 2 * count)); }

void Schedule::grow_block(Index wanted) {
  const bool dear_block = traits_.costly() || options_.route == Route::kKeptRows;
  const Index largest = dear_block ? kLargestCostlyBlock : kLargestBlock;
  block_size_ = std::min(largest, round_up(wanted, simd::kBlockPadding));
}

}  // namespace fastsvm
