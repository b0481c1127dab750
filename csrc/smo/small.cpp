#include "smo/small.hpp"

#include <algorithm>
#include <numeric>

#include "simd/ops.hpp"

namespace fastsvm {

// Beyond this many rows, float32 values of those that move cost less than float64 ones of all.
bool SmallSolver::suits(const Problem& problem, const Kernel::Traits& traits) {
  constexpr Index kMostRows = 128;
  constexpr double kMostWork = 4e9;  // About 0.1 s, in which Ctrl-C goes unheard.
  const auto pairs = static_cast<double>(problem.rows * problem.rows);
  return problem.rows <= kMostRows && pairs * traits.cost <= kMostWork;
}

Outcome SmallSolver::run(const Problem& problem, double* beta, Sums sums, SmoOptions options) {
  const Index count = problem.rows, stride = round_up(count, kTileLanes) + 8;
  rows_.resize(count), values_.resize(count), storage_.reserve(count * stride);
  std::iota(rows_.begin(), rows_.end(), 0);
  for (Index s : rows_) values_[s] = storage_.data() + s * stride;
  kernel_.fill_among(rows_, values_.data());

  Kernel::Traits traits = kernel_.traits();
  traits.has_single = false;
  options.reuse = Reuse::kBlock;
  Schedule schedule(options, traits, problem.variables());
  Slopes slopes(problem, beta, sums, rows_, kernel_.team());
  Report report = evaluate(slopes, sums);
  for (Action action; (action = schedule.next(report)) != Action::kStop;) {
    if (action != Action::kStep) continue;
    schedule.note_round(take_round(problem, beta, slopes, schedule.block_stop(true)));
    report = evaluate(slopes, sums);
  }
  return schedule.outcome(slopes.totals());
}

Report SmallSolver::evaluate(const Slopes& slopes, Sums sums) {
  Report report;
  support_.clear();
  std::fill_n(sums.value, rows_.size(), 0.0);
  for (Index s : rows_) {
    const double c = slopes.coefficient(s), *row = values_[s];
    if (c == 0) continue;
    simd::ops().row64.add(row, nullptr, c, sums.value, length(rows_));
    support_.add(s, c);
    report.squared_norm += c * c;
  }
  kernel_.estimate_errors(rows_, support_, sums.error);
  report.extremes = slopes.extremes(), report.possible = slopes.possible_extremes();
  report.spare_seconds = kernel_.team().monitor().seconds_left();
  return report;
}

Round SmallSolver::take_round(const Problem& problem, const double* beta, Slopes& slopes,
                              BlockStop stop) {
  variables_.clear();
  for (Index v = 0; v < problem.variables(); ++v) variables_.push_back(slopes.for_block(v));
  slopes.add_reservoir(variables_);
  const auto fill = [&](Span<const Index> rows, double* const* out) {
    for (Index s = 0; s < rows.size(); ++s) {
      // The padding, which is most of the smallest blocks, repeats one row.
      if (s > 0 && rows[s] == rows[s - 1]) {
        std::copy_n(out[s - 1], rows.size(), out[s]);
        continue;
      }
      for (Index t = 0; t < rows.size(); ++t) out[s][t] = values_[rows[s]][rows[t]];
    }
  };
  Round round = block_.solve(variables_, fill, stop, kernel_.team());
  for (Index v = 0; v < problem.variables(); ++v) {
    round.moved += variables_[v].beta != beta[v];
    slopes.set(v, variables_[v].beta);
  }
  return round;
}

}  // namespace fastsvm
