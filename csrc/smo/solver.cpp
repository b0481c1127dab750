#include "smo/solver.hpp"

#include <algorithm>
#include <cmath>

#include "smo/shard.hpp"

namespace fastsvm {
namespace {

constexpr Index kFirstBlock = 64;
constexpr Index kLargestBlock = 1024;
constexpr Index kLargestCachedBlock = 512;
constexpr double kBlockRatio = 0.2;
constexpr Index kUpdatesPerVariable = 100;

// The usual float32 error of a slope, as a share of its bound per unit of ‖c‖. It only steers the
// switch to float64; the certificate rests on the bound.
constexpr double kNoiseShare = 0.04;
// Float64 re-evaluation corrects a float32 run whose noise is up to this many goals. It is also not
// spent before the gap is that close, as later steps would blur it again.
constexpr double kRefinableGoals = 30;
// Audits that rounding may spoil before a precision is given up.
constexpr int kSingleStrikes = 3, kDoubleStrikes = 10;

// Notices when the gap has stopped halving.
class Patience {
 public:
  explicit Patience(Index variables) : most_updates_(kBaseUpdates + kUpdatesEach * variables) {}

  void observe(double gap, Index updates, bool at_resolution) {
    if (gap < best_ / 2) restart(gap, updates);
    idle_updates_ = updates - updates_at_best_;
    blurred_rounds_ += at_resolution;
  }
  void restart(double gap, Index updates) {
    best_ = gap;
    updates_at_best_ = updates;
    idle_updates_ = blurred_rounds_ = 0;
  }
  bool exhausted() const {
    return idle_updates_ > most_updates_ || blurred_rounds_ > kBlurredRounds;
  }

 private:
  // Trades seconds lost on a hopeless problem against giving up on a slow one.
  static constexpr Index kBaseUpdates = 10'000'000, kUpdatesEach = 20'000;
  // Rounds allowed while the gap is within float64's own rounding.
  static constexpr Index kBlurredRounds = 50;

  const Index most_updates_;
  double best_ = kInfinity;
  Index updates_at_best_ = 0, idle_updates_ = 0, blurred_rounds_ = 0;
};

std::vector<double> copy_or_zeros(const double* values, Index size) {
  return values ? std::vector<double>(values, values + size) : std::vector<double>(size);
}

class Solver {
 public:
  Solver(const Problem& problem, Iterate iterate, const SmoOptions& options, Workspace& workspace)
      : problem_(problem),
        beta_(iterate.beta),
        options_(options),
        workspace_(workspace),
        monitor_(workspace.matrix.team().monitor()),
        gradient_(workspace.matrix, workspace.cache, iterate.sums, problem.rows,
                  copy_or_zeros(iterate.basis, problem.rows)),
        shard_(problem, iterate.beta, gradient_),
        patience_(problem.variables()) {}

  Outcome run() {
    if (!evaluate_start()) return outcome(Status::kMaxTime, /*whole=*/false);
    for (;;) {
      monitor_.check();
      measure();
      if (gap() <= goal() && audit()) return outcome(Status::kConverged);
      if (updates_ == options_.max_updates) return give_up(Status::kMaxIter);
      if (updates_ > 0 && monitor_.seconds_left() < gradient_.seconds_to_wake()) {
        return give_up(Status::kMaxTime);
      }
      if (single() ? stalled() || too_noisy() : false) {
        promote();
        continue;
      }
      if (stalled()) return give_up(Status::kStalled);
      if (may_shrink()) shard_.shrink(extremes_);
      choose_block();
      single() ? solve_block(workspace_.single_block) : solve_block(workspace_.double_block);
      apply_block();
    }
  }

 private:
  bool single() const { return gradient_.precision() == Precision::kSingle; }
  double gap() const { return extremes_.gap(); }
  double margin() const { return (extremes_.middle(1) - extremes_.middle(0)) / 2; }
  bool has_margin() const { return options_.margin_floor == 0 || margin() > options_.margin_floor; }
  double goal() const {
    if (options_.margin_floor == 0) return options_.tol;
    return has_margin() ? options_.tol * margin() : options_.margin_floor;
  }
  double noise() const {
    return kNoiseShare * workspace_.matrix.traits().single_error *
           std::sqrt(gradient_.squared_norm());
  }
  bool too_noisy() const { return noise() > std::max(gap() / 2, kRefinableGoals * goal()); }
  bool stalled() const {
    return stuck_ || patience_.exhausted() ||
           strikes_ >= (single() ? kSingleStrikes : kDoubleStrikes);
  }

  bool evaluate_start() {
    Moves start;
    for (Index row = 0; row < problem_.rows; ++row) {
      const double c = shard_.coefficient(row);
      // A rescaled solution is put back on its bounds by an ulp or so, which is no change.
      if (std::abs(c - gradient_.coefficients()[row]) > 1e-15 * std::abs(c)) start.add(row, c);
    }
    return gradient_.jump(start);
  }

  void measure() {
    extremes_ = shard_.extremes();
    monitor_.report(gap() * options_.tol / goal());
  }

  void wake() {
    if (!gradient_.any_parked()) return;
    gradient_.wake();
    measure();
  }

  // Makes the extremes those of float64. With `support`, the objective too.
  void refresh(bool support) {
    const auto rows = shard_.doubtful(shard_.certain_extremes(), support);
    gradient_.refresh(rows);
    measure();
  }

  // The active rows have reached the goal. Have all rows, in float64?
  bool audit() {
    wake();
    if (gap() > kRefinableGoals * goal()) return false;
    const double claimed = gap();
    refresh(/*support=*/!audited_ && objective_needs_float64());
    audited_ = true;
    if (gap() <= goal()) return true;
    strikes_ += claimed <= goal() || gap() > 2 * claimed;
    return false;
  }

  bool objective_needs_float64() const {
    // Re-evaluating this few support vectors costs next to nothing.
    constexpr Index kFew = 512;
    constexpr double kRelativeError = 1e-7;
    const auto& c = gradient_.coefficients();
    if (length(c) - std::count(c.begin(), c.end(), 0.0) <= kFew) return true;
    const Totals totals = shard_.totals();
    return noise() * std::sqrt(gradient_.squared_norm()) >
           kRelativeError * std::abs(totals.quadratic - 2 * totals.linear) * 10;
  }

  void promote() {
    wake();
    refresh(/*support=*/true);
    gradient_.promote();
    patience_.restart(gap(), updates_);
    stuck_ = false;
    strikes_ = 0;
  }

  Outcome give_up(Status status) {
    wake();
    refresh(/*support=*/status != Status::kMaxTime);
    return outcome(gap() <= goal() ? Status::kConverged : status);
  }

  // A cache of whole rows spares the work of waking. So rows are parked only if it cannot hold the
  // variables that keep moving. The rule ignores the cache's real share, which depends on threads.
  bool may_shrink() const {
    if (!options_.shrinking || gradient_.active().size() <= block_size_) return false;
    if (!gradient_.caches() || workspace_.matrix.traits().cost < 0) return true;
    const Index row_bytes = gradient_.active().size() * (single() ? 4 : 8);
    return (free_count_ + block_size_) * row_bytes > options_.cache_bytes;
  }

  // Keeps the newest free variables of the last block, and fills up with the worst violators.
  void choose_block() {
    chosen_.resize(std::min<Index>(length(chosen_), block_size_ * 0.5));
    const Index kept = length(chosen_);
    shard_.offer(extremes_, block_size_, chosen_);
    std::rotate(chosen_.begin(), chosen_.begin() + kept, chosen_.end());
    block_.clear();
    for (Index v : chosen_) {
      block_.push_back({problem_.row(v), problem_.group(v), shard_.slope(v), beta_[v],
                        problem_.lower[v], problem_.upper[v]});
    }
  }

  template <class T>
  void solve_block(BlockSolver<T>& solver) {
    BlockStop stop{goal() * 0.5, kBlockRatio, kUpdatesPerVariable * block_size_};
    if (options_.max_updates >= 0) {
      stop.updates = std::min(stop.updates, options_.max_updates - updates_);
    }
    const auto fill = [&](Span<const Index> targets, Span<const Index> sources, T* const* out) {
      gradient_.fill<T>(targets, sources, out);
    };
    updates_ += solver.solve(block_, fill, stop, monitor_);

    constexpr double kResolution = 1e-14;
    const double terms = solver.largest_diagonal() * std::sqrt(gradient_.squared_norm());
    patience_.observe(gap(), updates_,
                      gap() < kResolution * (terms + std::abs(extremes_.middle(0))));
  }

  void apply_block() {
    std::vector<Index> rows;
    Index free = 0;
    for (Index k = 0; k < length(block_); ++k) {
      const Index v = chosen_[k];
      if (block_[k].beta != beta_[v]) {
        free_count_ -= shard_.is_free(v);
        shard_.set(v, block_[k].beta);
        free_count_ += shard_.is_free(v);
        rows.push_back(block_[k].row);
      }
      if (shard_.is_free(v)) chosen_[free++] = v;
    }
    chosen_.resize(free);
    stuck_ = rows.empty();
    Moves moves;
    for (Index row : rows) moves.add(row, shard_.coefficient(row));
    gradient_.set(moves);
    grow_block(length(rows), free);
  }

  // A block costs its size squared, so it grows only while that is small beside the update, or
  // while the free variables crowd it.
  void grow_block(Index moved, Index free) {
    const Index largest = gradient_.caches() ? kLargestCachedBlock : kLargestBlock;
    const bool cheap = block_size_ * block_size_ * 64 < moved * gradient_.active().size();
    const bool crowded = free > block_size_ * 0.5;
    if (cheap || crowded) block_size_ = std::min(largest, round_up(block_size_ * 3 / 2, 32));
  }

  Outcome outcome(Status status, bool whole = true) {
    if (!whole) measure();
    const Totals totals = shard_.totals();
    Outcome result{};
    for (int group = 0; group < 2; ++group) {
      // The goal of a margin is set by the middles, so those are what a converged fit reports.
      const bool by_middle =
          totals.free_count[group] == 0 || (options_.margin_floor > 0 && gap() <= goal());
      result.multipliers[group] =
          by_middle ? extremes_.middle(group) : totals.free_slope[group] / totals.free_count[group];
    }
    result.gap = whole ? gap() : kInfinity;
    result.quadratic = whole ? totals.quadratic : std::nan("");
    result.objective = result.quadratic / 2 - totals.linear;
    result.updates = updates_;
    result.status = status == Status::kConverged && !has_margin() ? Status::kStalled : status;
    return result;
  }

  const Problem problem_;
  const double* const beta_;
  const SmoOptions options_;
  Workspace& workspace_;
  Monitor& monitor_;
  Gradient gradient_;
  Shard shard_;
  Patience patience_;

  Extremes extremes_;
  Index block_size_ = kFirstBlock;
  std::vector<Index> chosen_;
  std::vector<BlockVariable> block_;
  Index updates_ = 0, free_count_ = 0;
  int strikes_ = 0;
  bool stuck_ = false, audited_ = false;
};

}  // namespace

Outcome solve(const Problem& problem, Iterate iterate, const SmoOptions& options,
              Workspace& workspace) {
  return Solver(problem, iterate, options, workspace).run();
}

}  // namespace fastsvm
