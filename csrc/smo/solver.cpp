#include "smo/solver.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "smo/early_stop.hpp"
#include "smo/feasible.hpp"
#include "smo/neighbourhoods.hpp"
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
    Narrow* const narrow = workspace_.matrix.narrow();
    if (narrow) narrow->set_goal(options_.tol);
    if (!evaluate_start()) return abandon();
    if (narrow) {
      neighbourhoods_.emplace(problem_, beta_, options_.totals, shard_, gradient_,
                              workspace_.matrix);
      schedule_.expect_free(problem_.variables());
    }
    for (Action action = Action::kStep;;) {
      monitor_.check();
      action = schedule_.next(report(action));
      monitor_.report(schedule_.progress());
      if (narrow) narrow->set_goal(schedule_.goal());
      switch (action) {
        case Action::kStep: step(); break;
        case Action::kWake:
          if (neighbourhoods_) neighbourhoods_->balance();
          gradient_.wake();
          break;
        case Action::kRefresh:
        case Action::kRefreshSupport:
          shard_.refresh(shard_.certain_extremes(), action == Action::kRefreshSupport);
          break;
        case Action::kPromote: gradient_.promote(); break;
        case Action::kStop: return schedule_.outcome(shard_.totals());
      }
    }
  }

  const std::vector<double>& coefficients() const { return gradient_.coefficients(); }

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

  Report report(Action last) const {
    const double spare = monitor_.seconds_left() - gradient_.seconds_to_wake();
    Report found{shard_.extremes(), gradient_.squared_norm(), spare, {}, {}};
    if (last == Action::kWake && options_.exact_objective) found.totals = shard_.totals();
    const bool refreshed = last == Action::kRefresh || last == Action::kRefreshSupport;
    if (refreshed || (last == Action::kWake && !options_.exact_gap))
      found.possible = shard_.possible_extremes();
    return found;
  }

  void step() {
    if (neighbourhoods_ && neighbourhoods_->hopeless()) {
      neighbourhoods_->balance(), neighbourhoods_.reset();
      return;
    }
    if (shrinking_pays()) shard_.shrink(schedule_.extremes());
    if (neighbourhoods_) {
      const BlockStop stop = schedule_.block_stop();
      return schedule_.note_round(schedule_.single() ? neighbourhoods_->take_round<float>(stop)
                                                     : neighbourhoods_->take_round<double>(stop));
    }
    choose_block();
    schedule_.note_round(schedule_.single() ? take_round(workspace_.single_block)
                                            : take_round(workspace_.double_block));
  }

  // Time ran out before the start had been evaluated on all rows.
  Outcome abandon() {
    schedule_.next(report(Action::kStep));
    Outcome result = schedule_.outcome(shard_.totals());
    result.status = Status::kMaxTime;
    result.gap = kInfinity;
    result.quadratic = result.objective = std::nan("");
    return result;
  }

  // Parked rows will have to recompute the values of the variables that still move, whereas a cache
  // of whole rows only reads them. So with a cache, parking waits until those reads have cost as
  // much, or the rows do not fit. The rule ignores the cache's real share, which varies by threads.
  bool shrinking_pays() const {
    constexpr double kReadCycles = 80;
    const Index active = length(gradient_.active()), moving = free_count_ + schedule_.block_size();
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
      if (length(gradient_.active()) * problem_.sides > most) return false;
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
    for (Index v : chosen_) block_.push_back(shard_.for_block(v));
    shard_.add_reservoir(block_);
  }

  template <class T>
  Round take_round(BlockSolver<T>& solver) {
    const auto fill = [&](Span<const Index> rows, T* const* out) {
      gradient_.fill_block<T>(rows, out);
    };
    Round round =
        solver.solve(block_, fill, schedule_.block_stop(whole_), workspace_.matrix.team());
    apply_block(solver, round);
    return round;
  }

  template <class T>
  void apply_block(const BlockSolver<T>& solver, Round& round) {
    // A block of exactly the active rows, in order, already holds the values of the update.
    const bool reuse = whole_ && problem_.sides == 1 && !problem_.groups &&
                       length(chosen_) == length(gradient_.active());
    std::vector<const T*> filled;
    std::vector<Index> moved;
    for (Index k = 0; k < length(chosen_); ++k) {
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
    const Moves moves = shard_.coefficients_of(moved);
    reuse ? gradient_.set_filled(moves, filled) : gradient_.set(moves);
    for (Index v : moved) {
      if (!shard_.is_free(v)) gradient_.retire(problem_.row(v));
    }
    round.moved = length(moved);
    round.active = length(gradient_.active());
    moves_ += round.moved;
  }

  const Problem problem_;
  const double* const beta_;
  const SmoOptions options_;
  Workspace& workspace_;
  Monitor& monitor_;
  Gradient gradient_;
  Shard shard_;
  Schedule schedule_;
  std::optional<Neighbourhoods> neighbourhoods_;

  std::vector<Index> chosen_;
  std::vector<BlockVariable> block_;
  Index free_count_ = 0;
  Index moves_ = 0;
  bool whole_ = false;  // The block has all the variables that shrinking would leave.
};

// An iterate that was once far larger than the solution leaves its rounding in Σβ. Starting again
// from the solution takes that out.
Outcome solve_in_order(const Problem& problem, Iterate iterate, SmoOptions options,
                       Workspace& workspace) {
  constexpr int kMostRestarts = 3;
  std::vector<double> basis;
  Index updates = 0;
  for (int restarts = 0;; ++restarts) {
    make_feasible(problem, options.totals, iterate.beta);
    Outcome outcome;
    if (options.reuse == Reuse::kNothing &&
        SmallSolver::suits(problem, workspace.matrix.traits())) {
      outcome = workspace.small.run(problem, iterate.beta, iterate.sums, options);
    } else {
      Solver solver(problem, iterate, options, workspace);
      outcome = solver.run();
      if (!outcome.balanced) basis = solver.coefficients(), iterate.basis = basis.data();
    }
    if (options.max_updates >= 0) options.max_updates -= outcome.updates;
    outcome.updates = updates += outcome.updates;
    if (!problem.equalities) outcome.multipliers[0] = 0;
    if (outcome.status == Status::kConverged || !problem.equalities) return outcome;
    if (outcome.balanced || outcome.status != Status::kStalled || restarts == kMostRestarts) {
      balance_multipliers(problem, iterate, options.totals, outcome.multipliers);
      return outcome;
    }
  }
}

}  // namespace

Outcome solve(const Problem& problem, Iterate iterate, SmoOptions options, Workspace& workspace) {
  const Narrow* narrow = options.reuse == Reuse::kNothing ? workspace.matrix.try_narrow() : nullptr;
  if (!narrow) return solve_in_order(problem, iterate, options, workspace);
  const std::vector<Index>& order = narrow->order();
  const auto ordered = [&](const auto* values, int sides) {
    std::vector<std::decay_t<decltype(*values)>> copy(values ? problem.rows * sides : 0);
    for (Index k = 0; k < length(copy); ++k)
      copy[k] = values[order[k >> (sides - 1)] * sides + (k & (sides - 1))];
    return copy;
  };
  const int sides = problem.sides;
  const auto linear = ordered(problem.linear, sides), lower = ordered(problem.lower, sides),
             upper = ordered(problem.upper, sides), basis = ordered(iterate.basis, 1);
  const auto groups = ordered(problem.groups, sides);
  auto beta = ordered(iterate.beta, sides), values = ordered(iterate.sums.value, 1),
       errors = ordered(iterate.sums.error, 1);
  const Outcome outcome = solve_in_order(
      {problem.rows, sides, linear.data(), lower.data(), upper.data(),
       problem.groups ? groups.data() : nullptr, problem.equalities},
      {beta.data(), {values.data(), errors.data()}, iterate.basis ? basis.data() : nullptr},
      options, workspace);
  for (Index k = 0; k < problem.rows; ++k) {
    std::copy_n(&beta[k * sides], sides, iterate.beta + order[k] * sides);
    iterate.sums.value[order[k]] = values[k], iterate.sums.error[order[k]] = errors[k];
  }
  return outcome;
}

}  // namespace fastsvm
