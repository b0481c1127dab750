#include "smo/block_smo.hpp"

#include <algorithm>
#include <cmath>

namespace fastsvm {
namespace {

std::vector<double> copy_or_zeros(const double* values, Index size) {
  return values ? std::vector<double>(values, values + size) : std::vector<double>(size);
}

}  // namespace

BlockSmo::BlockSmo(const Problem& problem, Iterate iterate, const SmoOptions& options,
                   KernelOperator& kernel, Workspace& workspace)
    : problem_(problem),
      beta_(iterate.beta),
      options_(options),
      kernel_(kernel),
      gradient_(kernel, options.route, iterate.sums, problem.rows,
                copy_or_zeros(iterate.evaluated_at, problem.rows)),
      variables_(problem, iterate.beta, gradient_),
      schedule_(options, kernel.traits(), kernel.has_single(), problem.variables()),
      workspace_(workspace),
      monitor_(kernel.team().monitor()) {}

SmoOutcome BlockSmo::run() {
  if (!start()) return abandon();
  for (Action action = Action::kRound; action != Action::kStop;) {
    monitor_.check();
    action = schedule_.next(report(action));
    monitor_.report(schedule_.progress());
    carry_out(action);
  }
  return schedule_.outcome(variables_.totals());
}

void BlockSmo::carry_out(Action action) {
  switch (action) {
    case Action::kRound:
      shrink_if_it_pays();
      select_working_set();
      schedule_.note_round(schedule_.single() ? take_round(workspace_.single_block)
                                              : take_round(workspace_.double_block));
      break;
    case Action::kUnshrink: gradient_.unshrink(); break;
    case Action::kRecompute:
    case Action::kRecomputeSupport:
      variables_.recompute(variables_.certain_extremes(), action == Action::kRecomputeSupport);
      break;
    case Action::kPromote: gradient_.promote(); break;
    case Action::kStop: break;
  }
}

bool BlockSmo::start() {
  for (Index v = 0; v < problem_.variables(); ++v) {
    if (variables_.is_free(v)) working_set_.push_back(v);
  }
  free_count_ = length(working_set_);
  schedule_.expect_free(free_count_);
  // A rescaled solution is put back on its bounds by an ulp or so, which is no change.
  const auto differs = [&](Index row) {
    const double c = variables_.coefficient(row);
    return std::abs(c - gradient_.coefficients()[row]) > 1e-15 * std::abs(c);
  };
  // Free variables will move again, so their values go through the cache, a block at a time.
  for (Index k = 0; kernel_.caches() && k < free_count_ && !monitor_.expired();) {
    Moves free;
    for (; k < free_count_ && free.size() < schedule_.block_size(); ++k) {
      const Index row = problem_.row(working_set_[k]);
      const bool repeated = k > 0 && problem_.row(working_set_[k - 1]) == row;
      if (!repeated && differs(row)) free.add(row, variables_.coefficient(row));
    }
    gradient_.set(free);
  }
  Moves coefficients;
  for (Index row = 0; row < problem_.rows; ++row) {
    if (differs(row)) coefficients.add(row, variables_.coefficient(row));
  }
  return gradient_.initialise(coefficients);
}

Report BlockSmo::report(Action last) const {
  const double spare = monitor_.seconds_left() - gradient_.seconds_to_unshrink();
  Report found{variables_.extremes(), gradient_.squared_norm(), spare, {}, {}};
  if (last == Action::kUnshrink && options_.exact_objective) found.totals = variables_.totals();
  const bool recomputed = last == Action::kRecompute || last == Action::kRecomputeSupport;
  if (recomputed || (last == Action::kUnshrink && !options_.exact_gap))
    found.possible = variables_.possible_extremes();
  return found;
}

// Time ran out before the start had been evaluated on all rows.
SmoOutcome BlockSmo::abandon() {
  schedule_.next(report(Action::kRound));
  SmoOutcome result = schedule_.outcome(variables_.totals());
  result.status = Status::kMaxTime;
  result.gap = kInfinity;
  result.quadratic = result.objective = std::nan("");
  return result;
}

void BlockSmo::shrink_if_it_pays() {
  if (shrinking_pays()) variables_.shrink(schedule_.extremes());
}

// Shrunk rows will have to recompute the values of the variables that still move, whereas a cache
// of whole rows only reads them. So with a cache, shrinking waits until those reads have cost as
// much, or the rows do not fit. The rule ignores the cache's real share, which varies by threads.
bool BlockSmo::shrinking_pays() const {
  constexpr double kReadCycles = 80;
  const Index active = length(gradient_.active()), moving = free_count_ + schedule_.block_size();
  if (!options_.shrinking || options_.keeps_values()) return false;
  if (active <= schedule_.block_size()) return false;
  return !kernel_.caches() || gradient_.any_shrunk() ||
         moving * active * (schedule_.single() ? 4 : 8) > options_.assumed_cache_bytes ||
         kReadCycles * static_cast<double>(moves_) >
             kernel_.traits().cost * static_cast<double>(moving);
}

// Takes all active variables if they are few. Where the cache keeps whole rows none is shrunk, so
// there the variables that shrinking would leave stand in for the active ones.
bool BlockSmo::select_all() {
  const Index most = schedule_.whole_block_size(free_count_);
  if (options_.route == Route::kKeptRows) {
    std::vector<Index> near = variables_.near_violators(schedule_.extremes());
    if (length(near) > most) return false;
    working_set_ = std::move(near);
  } else {
    if (length(gradient_.active()) * problem_.variables_per_row > most) return false;
    working_set_ = variables_.movable();
  }
  return true;
}

// Keeps the newest free variables of the last block, and fills up with violators.
void BlockSmo::select_working_set() {
  whole_ = select_all();
  if (!whole_) {
    const Index kept = std::min(length(working_set_), schedule_.most_kept());
    working_set_.resize(kept);
    variables_.select_working_set(schedule_.extremes(), schedule_.block_size(), working_set_);
    // Newcomers go first, so that the next round keeps them rather than older ones.
    std::rotate(working_set_.begin(), working_set_.begin() + kept, working_set_.end());
  }
  block_.clear();
  for (Index v : working_set_) block_.push_back(variables_.for_block(v));
  variables_.add_reservoir(block_);
}

template <class T>
Round BlockSmo::take_round(BlockSolver<T>& solver) {
  const auto fill = [&](Span<const Index> rows, T* const* out) {
    kernel_.fill_block<T>(rows, out);
  };
  Round round = solver.solve(block_, fill, schedule_.block_stop(whole_), kernel_.team());
  update_gradient(solver, round);
  return round;
}

// Takes on the block's solution, leaves its free variables in the working set, and completes
// `round`.
template <class T>
void BlockSmo::update_gradient(const BlockSolver<T>& solver, Round& round) {
  // A block of exactly the active rows, in order, already holds the values of the update.
  const bool has_values = whole_ && problem_.variables_per_row == 1 && !problem_.groups &&
                          length(working_set_) == length(gradient_.active());
  std::vector<T*> filled;
  std::vector<Index> moved;
  for (Index k = 0; k < length(working_set_); ++k) {
    const Index v = working_set_[k];
    if (block_[k].beta != beta_[v]) {
      free_count_ -= variables_.is_free(v);
      variables_.set(v, block_[k].beta);
      free_count_ += variables_.is_free(v);
      moved.push_back(v);
      if (has_values) filled.push_back(solver.kernel_row(k));
    }
    if (variables_.is_free(v)) working_set_[round.free++] = v;
  }
  working_set_.resize(round.free);
  const Moves moves = variables_.coefficients_of(moved);
  if (has_values) {
    gradient_.set_filled(moves, filled.data());
  } else {
    gradient_.set(moves);
  }
  for (Index v : moved) {
    if (!variables_.is_free(v)) kernel_.retire(problem_.row(v));
  }
  round.moved = length(moved);
  round.active = length(gradient_.active());
  moves_ += round.moved;
}

}  // namespace fastsvm
