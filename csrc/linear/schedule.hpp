// What the coordinate-descent solvers share: the order of visits, shrinking, and when to stop.
#pragma once

#include <limits>
#include <random>
#include <vector>

#include "linear/descent.hpp"

namespace fastsvm::linear {

struct Certificate {
  double objective;
  double gap;  // Absolute.

  // Rounding can make a gap zero or less, which proves nothing. No objective is below zero.
  double relative() const {
    return objective == 0 ? 0 : std::max(gap / objective, std::numeric_limits<double>::epsilon());
  }
};

// The coordinates that are still worth a visit, in a fresh random order for each sweep.
class Schedule {
 public:
  Schedule(Index coordinates, Index work_per_visit, std::uint64_t seed, Monitor& monitor)
      : coordinates_(coordinates),
        work_per_visit_(work_per_visit),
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

  // Lets the host in. Call it for the visits made outside sweep().
  void tick(Index visits = 1) {
    if ((ticks_ += visits) < between_checks_) return;
    ticks_ = 0;
    monitor_.check();
    expired_ = monitor_.expired();
  }

  // Counts a visit to far more entries than usual as several.
  void charge(Index entries) {
    visits_ += entries / work_per_visit_;
    tick(entries / work_per_visit_);
  }

  // Calls visit(coordinate), which returns whether to keep it, and ahead(a later coordinate).
  template <class Visit, class Ahead>
  void sweep(const Visit& visit, const Ahead& ahead) {
    const Index count = size();
    // std::shuffle differs between standard libraries.
    for (Index k = count; k > 1; --k) {
      const auto pick = static_cast<Index>((static_cast<__uint128_t>(random_()) * k) >> 64);
      std::swap(active_[k - 1], active_[pick]);
    }
    Index kept = 0;
    for (Index k = 0; k < count && !expired_; ++k) {
      if (k + kLookAhead < count) ahead(active_[k + kLookAhead]);
      const Index coordinate = active_[k];
      if (visit(coordinate)) active_[kept++] = coordinate;
      tick();
    }
    active_.resize(kept);
    visits_ += std::max<Index>(count, 1);
  }

 private:
  // The entries visited between two looks at the monitor.
  static constexpr Index kCheckWork = 1 << 19;
  static constexpr Index kLookAhead = 2;

  Index coordinates_, work_per_visit_, between_checks_, ticks_ = 0, visits_ = 0;
  bool expired_ = false;
  std::vector<Index> active_;
  std::mt19937_64 random_;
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
    if (!std::isfinite(gap) || monitor.expired() || passes >= options.max_passes) {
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

// The loss of one of the problems.
class ProblemLoss {
 public:
  ProblemLoss(const Problems& problems, Index which, Index rows) : loss_(problems.loss) {
    if (!problems.codes) return;
    target_.resize(rows);
    cost_.resize(rows);
    for (Index i = 0; i < rows; ++i) {
      const bool own = problems.codes[i] == which;
      target_[i] = own ? 1 : -1;
      cost_[i] = loss_.cost[i] * (own ? problems.class_weight[which] : 1);
    }
    loss_.target = target_.data();
    loss_.cost = cost_.data();
  }
  ProblemLoss(const ProblemLoss&) = delete;

  const Loss& get() const { return loss_; }

 private:
  Loss loss_;
  std::vector<double> target_, cost_;
};

// ‖x − centre‖² of each row.
inline std::vector<double> squared_norms(const Data& data, Team& team) {
  constexpr Index kTaskWork = 1 << 17;
  std::vector<double> norms(data.matrix.rows);
  with_rows(data, [&](const auto& rows) {
    const Index grain = ceil_div(kTaskWork, row_work(data.matrix));
    team.run_ranges(length(norms), grain, [&](Index first, Index last, int) {
      for (Index i = first; i < last; ++i) {
        double sum = 0;
        rows.for_each(i, [&](Index, double x) { sum += x * x; });
        norms[i] = sum;
      }
    });
  });
  return norms;
}

}  // namespace fastsvm::linear
