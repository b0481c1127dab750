#include "smo/path.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace fastsvm {
namespace {

// Up to this many are kept as one block. In a larger one, pair updates cost more than rounds.
constexpr Index kMostBlockVariables = 1024;
// Beyond this, reading a whole row takes longer than computing its cheap values on the active rows.
constexpr Index kMostCheapRows = 8192;

// The problem at one scale of its bounds.
class Stage {
 public:
  explicit Stage(const Problem& unit)
      : unit_(unit), lower_(unit.variables()), upper_(unit.variables()) {}

  Problem problem() const {
    Problem scaled = unit_;
    scaled.lower = lower_.data();
    scaled.upper = upper_.data();
    return scaled;
  }
  double scale() const { return scale_; }

  void set_scale(double scale) {
    scale_ = scale;
    for (Index v = 0; v < unit_.variables(); ++v) {
      lower_[v] = scale * unit_.lower[v];
      upper_[v] = scale * unit_.upper[v];
    }
  }

  // Would a larger scale release any coefficient? If not, the solution and its gap stay the same.
  bool holds_back(const double* beta) const {
    for (Index v = 0; v < unit_.variables(); ++v) {
      if (beta[v] == upper_[v] && unit_.upper[v] > 0) return true;
      if (beta[v] == lower_[v] && unit_.lower[v] < 0) return true;
    }
    return false;
  }

  // A solution times any factor up to the ratio of the scales is feasible, and has known sums. The
  // objective along that ray is s²·βᵀKβ/2 − s·pᵀβ. Where few coefficients are bounded its least
  // value is near s = 1, and the solution is better left as it is.
  double stretch(Iterate solution, double next_scale) const {
    double quadratic = 0, linear = 0;
    for (Index v = 0; v < unit_.variables(); ++v) {
      quadratic += solution.beta[v] * solution.sums.value[unit_.row(v)];
      linear += solution.beta[v] * unit_.linear[v];
    }
    const double ratio = next_scale / scale_;
    return linear > quadratic * std::sqrt(ratio) ? ratio : 1;
  }

 private:
  const Problem unit_;
  std::vector<double> lower_, upper_;
  double scale_ = 0;
};

void copy_scaled(Iterate from, double factor, const Problem& problem, Iterate to) {
  const Index rows = problem.rows;
  const auto scaled = [factor](double value) { return factor * value; };
  std::transform(from.beta, from.beta + problem.variables(), to.beta, scaled);
  std::transform(from.sums.value, from.sums.value + rows, to.sums.value, scaled);
  std::transform(from.sums.error, from.sums.error + rows, to.sums.error, scaled);
}

}  // namespace

bool reuse_pays(const Kernel& kernel, Index rows, Index cache_bytes) {
  const KernelTraits traits = kernel.traits();
  const bool fits = rows * (kernel.has_single() ? 4 : 8) <= cache_bytes / rows;
  return fits && !traits.cheap_sums && (traits.costly() || rows <= kMostCheapRows);
}

void follow_path(const Problem& problem, Iterate start, const Path& path, SmoOptions options,
                 Workspace& workspace, Trail trail) {
  if (path.reuse_values && options.route == Route::kAuto) {
    options.route =
        problem.variables() <= kMostBlockVariables ? Route::kKeptBlock : Route::kKeptRows;
  }
  Stage stage(problem);
  stage.set_scale(path.solved_scale);
  Iterate last = start;
  SmoOutcome outcome{};
  for (Index step = 0; step < path.scales.size(); ++step) {
    const Index at = step * trail.row_stride;
    const Iterate next{trail.beta + at * problem.variables_per_row,
                       {trail.sums.value + at, trail.sums.error + at},
                       nullptr};
    const bool converged = step > 0 && outcome.status == Status::kConverged;
    const bool settled = converged && !stage.holds_back(last.beta);
    if (settled || workspace.kernel->team().monitor().expired()) {
      copy_scaled(last, 1, problem, next);
      outcome.updates = outcome.rounds = 0;
      if (!settled) {
        outcome.status = Status::kMaxTime;
        outcome.gap = kInfinity;
      }
    } else {
      const bool solved = stage.scale() > 0;
      copy_scaled(last, solved ? stage.stretch(last, path.scales[step]) : 1, problem, next);
      const std::vector<double> evaluated_at = problem.coefficients(next.beta);
      const Iterate seed{next.beta, next.sums, solved ? evaluated_at.data() : nullptr};
      stage.set_scale(path.scales[step]);
      outcome = solve(stage.problem(), seed, options, workspace);
    }
    trail.outcomes[step * trail.outcome_stride] = outcome;
    last = next;
  }
}

}  // namespace fastsvm
