// What the coordinate-descent solvers share: the order of visits, shrinking, and when to stop.
#pragma once

#include <algorithm>
#include <iterator>
#include <numeric>
#include <vector>

#include "linear/descent.hpp"

namespace fastsvm::linear {

// A constant feature is shared by all rows and would shorten every step. So an intercept stays a
// primal variable, tied by a proximal term to its value after the last sweep. Returns its change
// within a sweep for a unit change of Σ beta. At the optimum it is `full_give` × Σ beta.
inline double give_within_sweep(double full_give, Span<const double> norms, const double* cost) {
  // It moves like the weight of a feature with at most this share of the mean squared norm. Trades
  // the speed of the intercept against that of the weights.
  constexpr double kShare = 0.03;
  const double mean = std::accumulate(norms.begin(), norms.end(), 0.0) / norms.size();
  const double most_cost = *std::max_element(cost, cost + norms.size());
  return 1 / (1 / full_give + 1 / std::max(kShare * mean, 1 / (most_cost * norms.size())));
}

// The coordinates that are still worth a visit, in a fresh random order for each sweep.
class Schedule {
 public:
  Schedule(Index coordinates, Index work_per_visit, std::uint64_t seed, Monitor& monitor)
      : coordinates_(coordinates),
        between_checks_(ceil_div(kCheckWork, work_per_visit)),
        random_(seed),
        monitor_(monitor) {
    active_.reserve(coordinates);
  }

  Index size() const { return length(active_); }
  Index visits() const { return visits_; }
  Index coordinates() const { return coordinates_; }
  bool expired() const { return expired_; }
  void clear() { active_.clear(); }
  void add(Index coordinate) { active_.push_back(coordinate); }

  template <class Wanted>
  std::vector<Index> select(const Wanted& wanted) const {
    std::vector<Index> list;
    std::copy_if(active_.begin(), active_.end(), std::back_inserter(list), wanted);
    return list;
  }

  // Lets the host in. Call it for the visits made outside sweep().
  void tick(Index visits = 1) {
    if ((ticks_ += visits) < between_checks_) return;
    ticks_ = 0;
    monitor_.check();
    expired_ = monitor_.expired();
  }

  // Calls visit(coordinate), which returns whether to keep it, and ahead(a later coordinate).
  template <class Visit, class Ahead>
  void sweep(const Visit& visit, const Ahead& ahead) {
    sweep(active_, visit, ahead);
  }

  // The same for a list of the solver's own.
  template <class Visit, class Ahead>
  void sweep(std::vector<Index>& list, const Visit& visit, const Ahead& ahead) {
    const Index count = length(list);
    // std::shuffle differs between standard libraries.
    for (Index k = count; k > 1; --k) {
      const auto pick = static_cast<Index>((static_cast<__uint128_t>(draw()) * k) >> 64);
      std::swap(list[k - 1], list[pick]);
    }
    Index kept = 0;
    for (Index k = 0; k < count && !expired_; ++k) {
      if (k + kLookAhead < count) ahead(list[k + kLookAhead]);
      const Index coordinate = list[k];
      if (visit(coordinate)) list[kept++] = coordinate;
      tick();
    }
    list.resize(kept);
    visits_ += std::max<Index>(count, 1);
  }

 private:
  // The entries visited between two looks at the monitor.
  static constexpr Index kCheckWork = 1 << 19;
  static constexpr Index kLookAhead = 2;

  // SplitMix64 (Steele et al., 2014), whose one word of state costs a tiny fit nothing to seed.
  std::uint64_t draw() {
    std::uint64_t bits = random_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    return (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  }

  Index coordinates_, between_checks_, ticks_ = 0, visits_ = 0;
  bool expired_ = false;
  std::vector<Index> active_;
  std::uint64_t random_;
  Monitor& monitor_;
};

// Runs a solver and records its end as problem `slot`. The solver has
//   schedule:  its Schedule, filled;
//   sweep():   visits the schedule, and returns a guess at the relative gap;
//   certify(): returns the true Certificate, and refills the schedule from all coordinates.
template <class Solver>
void descend(Solver& solver, const Options& options, const Solutions& solutions, Index slot,
             Monitor& monitor) {
  // The passes between two certificates at most. Trades their cost against time spent on a
  // schedule that has lost coordinates which it needs.
  constexpr Index kPassesPerCertificate = 8;
  const Schedule& schedule = solver.schedule;
  const Index pass = std::max<Index>(schedule.coordinates(), 1);
  Certificate certificate{};
  Status status = Status::kConverged;
  Index passes = 0;
  for (double aim = options.tol;;) {
    const Index before = schedule.visits();
    const Index allowed = std::min(kPassesPerCertificate, options.max_passes - passes) * pass;
    double guess;
    do {
      guess = solver.sweep();
    } while (guess > aim && schedule.visits() - before + schedule.size() <= allowed &&
             !schedule.expired());
    passes += std::min(ceil_div(schedule.visits() - before, pass), allowed / pass);
    certificate = solver.certify();
    const double gap = certificate.relative();
    monitor.report(gap);
    if (gap <= options.tol) break;
    const bool slow =
        passes >= kPassesPerCertificate &&
        passes * std::log(options.tol) < options.patience * std::log(std::min(gap, 0.99));
    if (!std::isfinite(gap) || monitor.expired() || passes >= options.max_passes || slow) {
      status = monitor.expired() ? Status::kMaxTime : Status::kMaxIter;
      if (!std::isfinite(gap)) status = Status::kStalled;
      break;
    }
    // The guess was too hopeful, so ask more of the next one.
    if (guess <= aim) aim *= 0.7;
  }
  solutions.objective[slot] = certificate.objective;
  solutions.gap[slot] = certificate.relative();
  solutions.passes[slot] = passes;
  solutions.status[slot] = static_cast<Index>(status);
}

// ‖x − centre‖² of each row.
inline std::vector<double> squared_norms(const Data& data, Team& team) {
  constexpr Index kTaskWork = 1 << 17;
  std::vector<double> norms(data.matrix.rows);
  with_rows(data, [&](const auto& rows) {
    const Index grain = ceil_div(kTaskWork, row_work(data.matrix));
    team.run_ranges(length(norms), grain, [&](Index first, Index last, int) {
      for (Index i = first; i < last; ++i) {
        norms[i] = rows.squared_norm(i);
      }
    });
  });
  return norms;
}

}  // namespace fastsvm::linear
