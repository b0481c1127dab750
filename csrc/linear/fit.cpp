#include "linear/fit.hpp"

#include "linear/descent.hpp"
#include "linear/newton.hpp"

namespace fastsvm::linear {
namespace {

class Fit {
 public:
  Fit(const Matrix& matrix, const Problems& problems, const Options& options,
      const Solutions& solutions, Team& team)
      : matrix_(matrix),
        problems_(problems),
        options_(options),
        out_(solutions),
        team_(team),
        width_(matrix.cols + 1) {}

  // Returns the data's magnitude. The centre is the point of each column's range nearest to zero.
  // So a wild cell cannot make any entry larger, and a sparse column keeps its unstored zeros.
  double measure() {
    Reals low(matrix_.cols), high(matrix_.cols);
    column_ranges(matrix_, low.data(), high.data(), team_);
    double largest = 0;
    bool offset = false;
    for (Index j = 0; j < matrix_.cols; ++j) {
      largest = std::max({largest, -low[j], high[j]});
      low[j] = std::min(std::max(0.0, low[j]), high[j]);
      offset |= low[j] != 0;
    }
    if (offset) centre_ = std::move(low);
    return largest;
  }

  void descend(Index passes) {
    Options brief = options_;
    brief.max_passes = passes;
    // With kinks the first passes say less about the later ones, and Newton's method is dearer.
    if (passes < options_.max_passes) brief.patience = (problems_.loss.squared ? 1.5 : 4) * passes;
    if (problems_.joint) return descend_crammer_singer(matrix_, problems_, brief, out_, team_);
    for (Index k = 0; k < problems_.count; ++k) shift_intercept(out_.models + k * width_, +1);
    descend_dual(centred_if(problems_.free_intercept()), problems_, brief, out_, team_);
    for (Index k = 0; k < problems_.count; ++k) shift_intercept(out_.models + k * width_, -1);
  }

  // Returns whether any problem needed it.
  bool newton(bool descended) {
    std::vector<Index> unfinished;
    for (Index k = 0; k < (problems_.joint ? 1 : problems_.count); ++k) {
      if (!descended) out_.passes[k] = 0, out_.objective[k] = kInfinity;
      if (!descended || !(out_.gap[k] <= options_.tol)) unfinished.push_back(k);
    }
    if (!descended && !problems_.l1 && problems_.loss.squared) share_hessian();
    for_each_problem(length(unfinished), matrix_, team_, [&](Index p) { improve(unfinished[p]); });
    return !unfinished.empty();
  }

 private:
  Data centred_if(bool wanted) const {
    return {matrix_, wanted && !centre_.empty() ? centre_.data() : nullptr};
  }
  // Only a factorisation can tie a penalised intercept to a centred one without losing digits.
  Data single_data() const {
    return centred_if(problems_.free_intercept() || matrix_.cols <= kMostFactorised);
  }
  void shift_intercept(double* model, double sign) const {
    if (problems_.free_intercept()) model[width_ - 1] += sign * dot(centre_, model);
  }

  // It pays if each class's part of it costs less than the passes of one rough direction.
  void share_hessian() {
    constexpr double kRoughPasses = 4;
    const double each =
        outer_product_time(matrix_) / problems_.count + factor_time(width_) / matrix_.rows;
    if (problems_.count == 1 || matrix_.cols > kMostFactorised ||
        each > kRoughPasses * row_time(matrix_))
      return;
    std::vector<WeightedRow> rows(matrix_.rows);
    for (Index i = 0; i < matrix_.rows; ++i) rows[i] = {i, problems_.loss.cost[i]};
    shared_.weight = problems_.loss.cost;
    shared_.sum.reset(width_);
    add_outer_products(single_data(), rows, shared_.sum, team_);
  }

  Outcome run_newton(Index k, double* model, double* duals) {
    Options rest = options_;
    rest.max_passes -= out_.passes[k];
    if (problems_.joint) return newton_joint(matrix_, problems_, rest, model, duals, team_);
    const ProblemLoss loss(problems_, k, matrix_.rows);
    const double scaling = problems_.intercept_scaling;
    if (!problems_.l1) {
      Shard shard(single_data(), loss.get(), duals, shared_.weight ? &shared_ : nullptr, team_);
      const Single single{matrix_.cols, shard.data().centre, scaling, loss.get().squared,
                          out_.sigma ? out_.sigma[k] : 0};
      const Outcome outcome = newton_single(shard, single, rest, model, team_);
      if (duals) std::copy(shard.beta().begin(), shard.beta().end(), duals);
      if (out_.sigma) out_.sigma[k] = outcome.sigma;
      return outcome;
    }
    shift_intercept(model, +1);
    const Outcome outcome =
        newton_l1(centred_if(problems_.free_intercept()), loss.get(), scaling, rest, model, team_);
    shift_intercept(model, -1);
    return outcome;
  }

  // A run that is cut short behind descent's model leaves that in place.
  void improve(Index k) {
    const Index models = problems_.joint ? problems_.count : 1;
    double* const model = out_.models + k * width_;
    double* const duals = out_.duals ? out_.duals + k * matrix_.rows : nullptr;
    const bool descended = out_.objective[k] < kInfinity;
    const Reals old_model(model, model + (descended ? models * width_ : 0));
    const Reals old_duals(duals, duals + (descended && duals ? models * matrix_.rows : 0));
    if (descended && team_.monitor().expired()) {
      out_.status[k] = static_cast<Index>(Status::kMaxTime);
      return;
    }
    const Outcome outcome = run_newton(k, model, duals);
    out_.passes[k] += outcome.steps;
    out_.status[k] = static_cast<Index>(outcome.status);
    if (outcome.status != Status::kConverged && outcome.objective > out_.objective[k]) {
      std::copy(old_model.begin(), old_model.end(), model);
      std::copy(old_duals.begin(), old_duals.end(), duals);
    } else {
      out_.objective[k] = outcome.objective, out_.gap[k] = outcome.gap;
    }
  }

  const Matrix& matrix_;
  const Problems& problems_;
  const Options& options_;
  const Solutions& out_;
  Team& team_;
  const Index width_;
  Reals centre_;  // Empty for none.
  SharedHessian shared_;
};

}  // namespace

Report fit(const Matrix& matrix, const Problems& problems, const Options& options, const Plan& plan,
           const Solutions& solutions, Team& team) {
  Fit stages(matrix, problems, options, solutions, team);
  Report report{stages.measure()};
  if (!(report.largest <= plan.largest_allowed)) return report;
  const Index passes = problems.l1 ? 0 : plan.descent_passes;
  if (passes > 0) stages.descend(passes);
  if (passes == 0 || (passes < options.max_passes && !team.monitor().expired())) {
    report.newton = stages.newton(passes > 0);
  }
  report.finite =
      std::all_of(solutions.models, solutions.models + problems.count * (matrix.cols + 1),
                  [](double weight) { return std::isfinite(weight); });
  return report;
}

}  // namespace fastsvm::linear
