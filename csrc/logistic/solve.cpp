#include "logistic/solve.hpp"

#include <cmath>

#include "logistic/descent.hpp"
#include "logistic/newton.hpp"

namespace fastsvm::logistic {
namespace {

// These four are those of fastsvm/_solvers/logistic/lbfgs_rounds.py, which gives their reasons.
constexpr double kSmallFirstGap = 0.01, kSmallObjective = 0.1, kWorstStart = 100,
                 kLowestAim = 1e-12;
// Steps in a row that may improve neither the value nor the gap.
constexpr int kPatience = 3;
// The passes that the span of the rows may cost to set up: about those of a short fit.
constexpr double kSpanPasses = 20;

// When a fit has gone far enough.
struct Aim {
  double tol, share;

  double at(const Objective& objective) const {
    const bool penalised = objective.problem.l1 > 0 || objective.problem.l2 > 0;
    const double part = std::min(share, penalised ? objective.value() / kSmallObjective : 1);
    return std::max(tol * part, std::min(tol, kLowestAim));
  }
  bool met(const Objective& objective) const { return objective.gap() <= at(objective); }
};

template <class Method>
Status minimise(Objective& objective, const Aim& aim, Index max_iter, Outcome& outcome) {
  Method method(objective, outcome.route);
  double least_gap = objective.gap();
  for (int idle = 0; !aim.met(objective); ++outcome.iterations) {
    if (outcome.iterations >= max_iter) return Status::kMaxIter;
    if (objective.team.monitor().expired()) return Status::kMaxTime;
    if (idle == kPatience || !std::isfinite(objective.value())) return Status::kStalled;
    const double to_beat = objective.value() - objective.noise();
    objective.advance(method.step(aim.at(objective)));
    idle = objective.value() < to_beat || objective.gap() < 0.9 * least_gap ? 0 : idle + 1;
    least_gap = std::min(least_gap, objective.gap());
  }
  return Status::kConverged;
}

bool span_pays(const Design& design, const Problem& problem) {
  const double n = design.rows(), d = design.features();
  const double cost = n * d * (1 + kProductCost * n / 2) + kFactorCost * n * n * n / 6;
  return !design.sparse() && problem.l1 == 0 && d >= 2 * n &&
         cost <= kSpanPasses * design.pass_cost();
}

// An L2 optimum is a combination of the rows. With XXᵀ = LLᵀ, the rows of L pose the same problem
// in as many features as there are rows, and its solution V gives W = XᵀL⁻ᵀV.
void solve_in_span(Objective& objective, const Aim& aim, Index max_iter, Outcome& outcome) {
  const Problem& problem = objective.problem;
  const Index n = objective.design.rows(), width = objective.width;
  Square factor = objective.design.row_products().root(objective.team);
  for (Index i = 0; i < n; ++i) std::fill(factor[i] + i + 1, factor[i] + n, 0);
  Design design({n, n, factor[0], false, factor.stride(), 1}, problem.shares, problem.scores,
                problem.fit_intercept, objective.team);
  if (!design.usable()) return;
  Objective small(design, problem, false, objective.team);
  double *intercepts = objective.point() + objective.features * width, *v = small.point();
  Reals column(n), factors(n * width);
  for (Index k = 0; k < problem.scores; ++k) {
    for (Index i = 0; i < n; ++i) column[i] = objective.scores()[i * width + k] - intercepts[k];
    factor.solve_lower(column.data());
    for (Index i = 0; i < n; ++i) v[i * width + k] = column[i];
    v[n * width + k] = intercepts[k];
  }
  small.evaluate();
  minimise<Newton>(small, aim, max_iter, outcome);
  for (Index k = 0; k < problem.scores; ++k) {
    for (Index i = 0; i < n; ++i) column[i] = v[i * width + k];
    factor.solve_upper(column.data());
    for (Index i = 0; i < n; ++i) factors[i * width + k] = column[i];
  }
  const auto respond = [&](Index first, Index count, double* z) {
    std::copy_n(&factors[first * width], count * width, z);
    return 0.0;
  };
  Buffer<double> zeros(objective.size);
  clear(objective.team, zeros.data(), objective.size);
  objective.design.pass(zeros.data(), respond, 0, objective.point());
  std::copy_n(v + n * width, width, intercepts);
  objective.evaluate();
  outcome.route.span = true;
}

void read_model(const Model& model, Index cols, Objective& objective) {
  const Index d = objective.features, width = objective.width, scores = objective.problem.scores;
  double* table = objective.point();
  for (Index k = 0; k < scores; ++k) {
    double at_centre = model.intercept[k];
    for (Index j = 0; j < d; ++j) {
      table[j * width + k] = model.coef[k * cols + objective.design.source(j)];
      at_centre += table[j * width + k] * objective.design.origin(j);
    }
    table[d * width + k] = objective.problem.fit_intercept ? at_centre : 0;
  }
  if (objective.problem.l1 == 0) balance(table, d + 1, scores, width);
  std::fill_n(model.coef, scores * cols, 0);
}

void write_model(const Objective& objective, Index cols, const Model& model) {
  constexpr Index kRun = 128;  // Features that stay in cache while their scores are picked.
  const Index d = objective.features, width = objective.width, scores = objective.problem.scores;
  const double* table = objective.point();
  each_piece(objective.team, d, width, [&](Index first, Index count) {
    for (Index run = first; run < first + count; run += kRun) {
      for (Index k = 0; k < scores; ++k) {
        for (Index j = run; j < std::min(run + kRun, first + count); ++j) {
          model.coef[k * cols + objective.design.source(j)] = table[j * width + k];
        }
      }
    }
  });
  std::copy_n(table + d * width, scores, model.intercept);
  for (Index j = 0; j < d; ++j) {
    const double origin = objective.design.origin(j);
    for (Index k = 0; k < scores; ++k) model.intercept[k] -= origin * table[j * width + k];
  }
  balance(model.intercept, 1, scores, scores);
}

}  // namespace

Outcome solve(const Matrix& X, const Problem& problem, const Options& options, const Model& model,
              const Limits& limits) {
  Team team(limits);
  Outcome outcome;
  Design design(X, problem.shares, problem.scores, problem.fit_intercept, team);
  if (!design.usable()) return outcome;
  outcome.route.columns = design.by_columns(), outcome.route.features = design.features();
  Objective objective(design, problem, problem.l1 == 0 && X.cols <= kMostCoupled, team);
  Aim aim{options.tol, 1};
  if (options.warm) {
    read_model(model, X.cols, objective);
    objective.evaluate();
  }
  if (!options.warm || !(objective.value() <= kWorstStart)) {
    if (options.warm) clear(team, objective.point(), objective.size);
    objective.start_cold();
    objective.evaluate();
    aim.share = std::min(1.0, objective.gap() / kSmallFirstGap);
  }
  if (span_pays(design, problem) && !aim.met(objective) && options.max_iter > 0 &&
      !team.monitor().expired()) {
    solve_in_span(objective, aim, options.max_iter, outcome);
  }
  outcome.status = problem.l1 > 0 ? minimise<Descent>(objective, aim, options.max_iter, outcome)
                                  : minimise<Newton>(objective, aim, options.max_iter, outcome);
  outcome.value = objective.value(), outcome.gap = objective.gap();
  outcome.separable = problem.l1 == 0 && problem.l2 == 0 && objective.separates();
  write_model(objective, X.cols, model);
  return outcome;
}

}  // namespace fastsvm::logistic
