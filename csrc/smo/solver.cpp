#include "smo/solver.hpp"

#include <algorithm>
#include <cmath>

#include "smo/shard.hpp"

namespace fastsvm {
namespace {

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
                  copy_or_zeros(iterate.basis, problem.rows), options.reuse),
        shard_(problem, iterate.beta, gradient_),
        schedule_(options, workspace.matrix.traits(), problem.variables()) {}

  Outcome run() {
    if (!evaluate_start()) return abandon();
    for (;;) {
      monitor_.check();
      measure();
      if (schedule_.audit_due() && audit()) return outcome(Status::kConverged);
      if (schedule_.out_of_updates()) return give_up(Status::kMaxIter);
      if (out_of_time()) return give_up(Status::kMaxTime);
      if (schedule_.promotion_due()) {
        promote();
        continue;
      }
      if (schedule_.stalled() && !revive()) return give_up(Status::kStalled);
      if (shrinking_pays()) shard_.shrink(schedule_.extremes());
      choose_block();
      schedule_.note_round(schedule_.single() ? take_round(workspace_.single_block)
                                              : take_round(workspace_.double_block));
    }
  }

 private:
  bool evaluate_start() {
    for (Index v = 0; v < problem_.variables(); ++v) {
      if (shard_.is_free(v)) chosen_.push_back(v);
    }
    free_count_ = length(chosen_);
    schedule_.expect_free(free_count_);
    Moves start;
    for (Index row = 0; row < problem_.rows; ++row) {
      const double c = shard_.coefficient(row);
      // A rescaled solution is put back on its bounds by an ulp or so, which is no change.
      if (std::abs(c - gradient_.coefficients()[row]) > 1e-15 * std::abs(c)) start.add(row, c);
    }
    return gradient_.jump(start);
  }

  void measure() {
    schedule_.observe(shard_.extremes(), gradient_.squared_norm());
    monitor_.report(schedule_.gap() * options_.tol / schedule_.goal());
  }

  // Every problem gets one round, so that each part of a model is usable.
  bool out_of_time() const {
    return schedule_.updates() > 0 && monitor_.seconds_left() < gradient_.seconds_to_wake();
  }

  void wake() {
    if (!gradient_.any_parked()) return;
    gradient_.wake();
    measure();
  }

  // Makes the extremes those of float64. With `support`, the objective too.
  void refresh(bool support) {
    const double claimed = schedule_.gap();
    const auto rows = shard_.doubtful(shard_.certain_extremes(), support);
    gradient_.refresh(rows);
    measure();
    schedule_.note_refresh(claimed);
  }

  // The active rows are at the goal in the working precision. Are all rows, in float64?
  bool audit() {
    wake();
    if (!schedule_.refresh_pays()) return false;
    if (!options_.exact_gap) {
      const Extremes possible = shard_.possible_extremes();
      if (possible.gap() <= schedule_.goal()) {
        schedule_.observe(possible, gradient_.squared_norm());
        return true;
      }
    }
    refresh(/*support=*/options_.exact_objective && shard_.totals().blurred(options_.tol));
    return schedule_.met();
  }

  void promote() {
    wake();
    refresh(/*support=*/true);
    gradient_.promote();
    schedule_.note_promotion();
  }

  // A stall among the active rows is not the end if parked or blurred ones violate far more.
  bool revive() {
    const double stalled_gap = schedule_.gap();
    wake();
    refresh(/*support=*/true);
    schedule_.note_wake_after_stall(stalled_gap);
    return !schedule_.stalled();
  }

  Outcome give_up(Status status) {
    wake();
    refresh(/*support=*/status != Status::kMaxTime);
    return outcome(schedule_.met() ? Status::kConverged : status);
  }

  // Time ran out before the start had been evaluated on all rows.
  Outcome abandon() {
    measure();
    Outcome result = outcome(Status::kMaxTime);
    result.gap = kInfinity;
    result.quadratic = result.objective = std::nan("");
    return result;
  }

  // Parked rows will have to recompute the values of the variables that still move, whereas a cache
  // of whole rows only reads them. So with a cache, parking waits until those reads have cost as
  // much, or the rows do not fit. The rule ignores the cache's real share, which varies by threads.
  bool shrinking_pays() const {
    constexpr double kReadCycles = 80;
    const Index active = gradient_.active().size(), moving = free_count_ + schedule_.block_size();
    if (!options_.shrinking || options_.reuse != Reuse::kNothing) return false;
    if (active <= schedule_.block_size()) return false;
    const Kernel::Traits& traits = workspace_.matrix.traits();
    return !traits.cached() || gradient_.any_parked() ||
           moving * active * (schedule_.single() ? 4 : 8) > options_.cache_bytes ||
           kReadCycles * static_cast<double>(moves_) > traits.cost * static_cast<double>(moving);
  }

  // Takes all active variables if they are few. Reused rows are never parked, so there the
  // contenders stand in for the active variables.
  bool choose_whole_block() {
    const Index most = schedule_.whole_block_size(free_count_);
    if (options_.reuse == Reuse::kRows) {
      std::vector<Index> contenders = shard_.contenders(schedule_.extremes());
      if (length(contenders) > most) return false;
      chosen_ = std::move(contenders);
    } else {
      if (gradient_.active().size() * problem_.sides > most) return false;
      chosen_ = shard_.movable();
    }
    return true;
  }

  // Keeps the newest free variables of the last block, and fills up with violators.
  void choose_block() {
    whole_ = choose_whole_block();
    if (!whole_) {
      const Index kept = std::min(length(chosen_), schedule_.most_kept());
      chosen_.resize(kept);
      shard_.offer(schedule_.extremes(), schedule_.block_size(), chosen_);
      std::rotate(chosen_.begin(), chosen_.begin() + kept, chosen_.end());
    }
    block_.clear();
    for (Index v : chosen_) {
      block_.push_back({problem_.row(v), problem_.group(v), shard_.slope(v), beta_[v],
                        problem_.lower[v], problem_.upper[v]});
    }
  }

  template <class T>
  Round take_round(BlockSolver<T>& solver) {
    const auto fill = [&](Span<const Index> rows, T* const* out) {
      gradient_.fill_block<T>(rows, out);
    };
    Round round{};
    round.updates = solver.solve(block_, fill, schedule_.block_stop(whole_), monitor_);
    round.largest_diagonal = solver.largest_diagonal();
    apply_block(solver, round);
    return round;
  }

  template <class T>
  void apply_block(const BlockSolver<T>& solver, Round& round) {
    // A block of exactly the active rows, in order, already holds the values of the update.
    const bool reuse = whole_ && problem_.sides == 1 && !problem_.groups &&
                       length(block_) == gradient_.active().size();
    std::vector<const T*> filled;
    std::vector<Index> moved;
    for (Index k = 0; k < length(block_); ++k) {
      const Index v = chosen_[k];
      if (block_[k].beta != beta_[v]) {
        free_count_ -= shard_.is_free(v);
        shard_.set(v, block_[k].beta);
        free_count_ += shard_.is_free(v);
        moved.push_back(v);
        if (reuse) filled.push_back(solver.kernel_row(k));
      }
      if (shard_.is_free(v)) chosen_[round.free++] = v;
    }
    chosen_.resize(round.free);
    Moves moves;
    for (Index v : moved) moves.add(problem_.row(v), shard_.coefficient(problem_.row(v)));
    reuse ? gradient_.set_filled(moves, filled) : gradient_.set(moves);
    for (Index v : moved) {
      if (!shard_.is_free(v)) gradient_.retire(problem_.row(v));
    }
    round.moved = length(moved);
    round.active = gradient_.active().size();
    moves_ += round.moved;
  }

  Outcome outcome(Status status) const {
    const Totals totals = shard_.totals();
    Outcome result{};
    for (int group = 0; group < 2; ++group) {
      // The goal of a margin is set by the middles, so those are what a converged fit reports.
      const bool by_middle =
          totals.free_count[group] == 0 || (options_.margin_floor > 0 && schedule_.met());
      result.multipliers[group] = by_middle ? schedule_.extremes().middle(group)
                                            : totals.free_slope[group] / totals.free_count[group];
    }
    result.gap = std::max(schedule_.gap(), schedule_.resolution());
    result.quadratic = totals.quadratic;
    result.objective = totals.quadratic / 2 - totals.linear;
    result.updates = schedule_.updates();
    const bool proven = schedule_.has_margin() && result.gap <= schedule_.goal();
    result.status = status == Status::kConverged && !proven ? Status::kStalled : status;
    return result;
  }

  const Problem problem_;
  const double* const beta_;
  const SmoOptions options_;
  Workspace& workspace_;
  Monitor& monitor_;
  Gradient gradient_;
  Shard shard_;
  Schedule schedule_;

  std::vector<Index> chosen_;
  std::vector<BlockVariable> block_;
  Index free_count_ = 0;
  Index moves_ = 0;
  bool whole_ = false;  // The block has all the variables that shrinking would leave.
};

}  // namespace

Outcome solve(const Problem& problem, Iterate iterate, const SmoOptions& options,
              Workspace& workspace) {
  return Solver(problem, iterate, options, workspace).run();
}

}  // namespace fastsvm
