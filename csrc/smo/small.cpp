#include "smo/small.hpp"

#include <algorithm>
#include <numeric>

#include "simd/ops.hpp"

namespace fastsvm {

bool SmallSolver::suits(const Problem& problem, const KernelTraits& traits) {
  constexpr double kMostWork = 4e9;  // About 0.1 s, in which Ctrl-C goes unheard.
  const auto pairs = static_cast<double>(problem.rows * problem.rows);
  return problem.rows <= kMostSmallRows && pairs * traits.cost <= kMostWork;
}

SmoOutcome SmallSolver::run(const Problem& problem, double* beta, Sums sums, SmoOptions options) {
  const Index count = problem.rows, stride = round_up(count, kTileLanes) + 8;
  rows_.resize(count);
  values_.resize(count);
  storage_.reserve(count * stride);
  std::iota(rows_.begin(), rows_.end(), 0);
  for (Index s : rows_) values_[s] = storage_.data() + s * stride;
  kernel_.fill_small(rows_, values_.data());

  Schedule schedule(options, kernel_.traits(), /*single=*/false, problem.variables());
  Variables variables(problem, beta, sums, rows_, kernel_.team());
  Report report = evaluate(variables, sums);
  for (Action action; (action = schedule.next(report)) != Action::kStop;) {
    if (action != Action::kRound) continue;
    schedule.note_round(take_round(problem, beta, variables, schedule.block_stop(true)));
    report = evaluate(variables, sums);
  }
  return schedule.outcome(variables.totals());
}

Report SmallSolver::evaluate(const Variables& variables, Sums sums) {
  Report report;
  support_.clear();
  std::fill_n(sums.value, rows_.size(), 0.0);
  for (Index s : rows_) {
    const double c = variables.coefficient(s), *row = values_[s];
    if (c == 0) continue;
    simd::ops().row64.add(row, nullptr, c, sums.value, length(rows_));
    support_.add(s, c);
    report.squared_norm += c * c;
  }
  kernel_.estimate_errors(rows_, support_, sums.error);
  report.extremes = variables.extremes();
  report.possible = variables.possible_extremes();
  report.spare_seconds = kernel_.team().monitor().seconds_left();
  return report;
}

Round SmallSolver::take_round(const Problem& problem, const double* beta, Variables& variables,
                              BlockStop stop) {
  members_.clear();
  for (Index v = 0; v < problem.variables(); ++v) members_.push_back(variables.for_block(v));
  variables.add_reservoir(members_);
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
  Round round = block_.solve(members_, fill, stop, kernel_.team());
  for (Index v = 0; v < problem.variables(); ++v) {
    round.moved += members_[v].beta != beta[v];
    variables.set(v, members_[v].beta);
  }
  return round;
}

}  // namespace fastsvm
