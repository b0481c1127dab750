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
// It grows while the gradient update costs this many times as much, or free variables fill half.
constexpr Index kUpdateOverBlock = 24;
// A block ends at this share of its first gap. Going further polishes what other rows will undo.
constexpr double kBlockRatio = 0.2;
// A block of all active rows has only the parked ones to undo its work.
constexpr double kWholeBlockRatio = 0.003;
// A block of all rows has nothing to undo it, and goes as far as float32 slopes resolve.
constexpr double kReusedBlockRatio = 1e-4;
// With reused rows, contenders form one block once they are at most this many for each free one.
constexpr Index kContendersPerFree = 2;
constexpr Index kUpdatesPerVariable = 100;

// The noise as a share of the rounding bound, for each unit of ‖c‖.
constexpr double kNoiseShare = 0.04;
// Refreshes correct a float32 run whose noise is up to this many goals.
constexpr double kRefinableGoals = 30;
constexpr int kSingleStrikes = 3, kDoubleStrikes = 10;

// The updates allowed without progress. Trades seconds lost on a hopeless problem against giving
// up on a slow one.
constexpr Index kIdleUpdates = 10'000'000, kIdleUpdatesPerVariable = 20'000;
// A gap below this share of a slope's terms is within float64's rounding, and gets few rounds.
constexpr double kResolution = 1e-14;
constexpr Index kMostBlurredRounds = 50;
// A gap this many times the one that stalled is new work, not the same stall.
constexpr double kRevivingGaps = 100;

}  // namespace

Schedule::Schedule(const SmoOptions& options, const Kernel::Traits& traits, Index variables)
    : options_(options),
      traits_(traits),
      most_idle_updates_(kIdleUpdates + kIdleUpdatesPerVariable * variables),
      single_(traits.has_single),
      block_size_(kFirstBlock) {}

void Schedule::observe(const Extremes& extremes, double squared_norm) {
  extremes_ = extremes;
  norm_ = std::sqrt(squared_norm);
}

bool Schedule::has_margin() const {
  return options_.margin_floor == 0 || extremes_.margin() > options_.margin_floor;
}

double Schedule::goal() const {
  if (options_.margin_floor == 0) return options_.tol;
  return has_margin() ? options_.tol * extremes_.margin() : options_.margin_floor;
}

double Schedule::resolution() const {
  const double level = std::max(std::abs(extremes_.middle(0)), std::abs(extremes_.middle(1)));
  return 0x1p-53 * (traits_.typical * norm_ + 2 * level);
}

double Schedule::noise() const { return single_ ? kNoiseShare * traits_.single_error * norm_ : 0; }

// Aiming below the goal by the noise lets the first audit pass. Where the noise leaves no room for
// that, a second one is certain, and the first may as well come early.
double Schedule::aim() const {
  if (refreshed_) return goal();
  if (noise() > 0.8 * goal()) return std::max(goal(), std::min(noise(), kRefinableGoals * goal()));
  return std::max(goal() - 2 * noise(), goal() / 3);
}

bool Schedule::refresh_pays() const { return gap() <= kRefinableGoals * goal(); }

void Schedule::note_refresh(double claimed_gap) {
  refreshed_ = true;
  strikes_ += claimed_gap <= goal() || gap() > 2 * claimed_gap;
}

bool Schedule::promotion_due() const {
  return single_ && (stalled() || noise() > std::max(gap() / 2, kRefinableGoals * goal()));
}

void Schedule::note_promotion() {
  single_ = stuck_ = false;
  refreshed_ = true;
  strikes_ = 0;
  restart_patience();
}

void Schedule::restart_patience() {
  best_gap_ = gap();
  updates_at_best_ = updates_;
  blurred_rounds_ = 0;
}

bool Schedule::stalled() const {
  return stuck_ || strikes_ >= (single_ ? kSingleStrikes : kDoubleStrikes) ||
         updates_ - updates_at_best_ > most_idle_updates_ ||
         (blurred_rounds_ > kMostBlurredRounds && gap() < blur_);
}

void Schedule::note_wake_after_stall(double stalled_gap) {
  if (gap() <= kRevivingGaps * std::max(stalled_gap, resolution())) return;
  ++strikes_;
  stuck_ = false;
  restart_patience();
}

Index Schedule::whole_block_size(Index free) const {
  constexpr Index kMost = BlockSolver<float>::kMostVariables;
  if (options_.reuse == Reuse::kBlock) return kMost;
  const Index crowd = options_.reuse == Reuse::kRows ? kContendersPerFree * free : 0;
  return std::min(std::max(block_size_ * 3 / 2, crowd), kMost);
}

BlockStop Schedule::block_stop(bool whole) const {
  Index updates = kUpdatesPerVariable * block_size_;
  if (options_.max_updates >= 0) updates = std::min(updates, options_.max_updates - updates_);
  const double whole_ratio = options_.reuse == Reuse::kBlock ? kReusedBlockRatio : kWholeBlockRatio;
  return {std::min(aim(), goal()) * 0.5, whole ? whole_ratio : kBlockRatio, updates};
}

void Schedule::note_round(const Round& round) {
  if (gap() < best_gap_ / 2) restart_patience();
  updates_ += round.updates;
  stuck_ = round.moved == 0;
  const double terms = round.largest_diagonal * norm_ + std::abs(extremes_.middle(0));
  blur_ = kResolution * terms;
  blurred_rounds_ += gap() < blur_;

  const bool cheap = kUpdateOverBlock * block_size_ * block_size_ < round.moved * round.active;
  if (cheap || round.free > most_kept()) grow_block(std::max(block_size_ * 3 / 2, 2 * round.free));
}

void Schedule::expect_free(Index count) { grow_block(std::max(block_size_, 2 * count)); }

void Schedule::grow_block(Index wanted) {
  const bool dear_block = traits_.costly() || options_.reuse == Reuse::kRows;
  const Index largest = dear_block ? kLargestCostlyBlock : kLargestBlock;
  block_size_ = std::min(largest, round_up(wanted, simd::kBlockPadding));
}

}  // namespace fastsvm
