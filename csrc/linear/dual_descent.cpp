// Dual coordinate descent (Hsieh et al., 2008; Ho and Lin, 2012) for all four losses:
//   max Σ (beta × target − epsilon |beta| − [squared] beta² / 4 cost) − ½‖Σ beta × x‖².
//
// A free intercept's proximal update is the method of multipliers on Σ beta = 0.
#include <limits>

#include "linear/schedule.hpp"

namespace fastsvm::linear {
namespace {

template <class Rows>
class DualDescent {
 public:
  Schedule schedule;

  DualDescent(const Rows& rows, const Loss& loss, Span<const double> norms, double scaling,
              Span<double> model, double* beta, Schedule order)
      : schedule(std::move(order)),
        rows_(rows),
        loss_(loss),
        norms_(norms),
        w_(model.slice(0, model.size() - 1)),
        intercept_(model[w_.size()]),
        beta_(beta),
        full_give_(scaling * scaling),
        mismatch_(w_.size()) {
    give_ = give_within_sweep(full_give_, norms, loss.cost);
    std::fill(w_.begin(), w_.end(), 0.0);
    for (Index i = 0; i < norms.size(); ++i) {
      if (loss.cost[i] > 0) schedule.add(i);
      if (beta[i] != 0) rows_.add(i, beta[i], w_.data());
      total_ += beta[i];
      schedule.tick();
    }
    // The sweeps count the dual objective from zero, which a warm start is not at.
    if (std::any_of(beta, beta + norms.size(), [](double b) { return b != 0; })) certify();
  }

  double sweep() {
    row_gaps_ = worst_ = 0;
    intercept_ += give_ * (total_ - intercept_pull());
    schedule.sweep([&](Index i) { return visit(i); }, [&](Index i) { rows_.prefetch(i); });
    threshold_ = worst_;
    // Each row's gap was met before each update, and so lags by about half a sweep.
    const double progress = last_row_gaps_ > row_gaps_ ? std::sqrt(row_gaps_ / last_row_gaps_) : 1;
    last_row_gaps_ = row_gaps_;
    return Certificate{std::abs(dual_) + row_gaps_, row_gaps_ * progress}.relative();
  }

  Certificate certify() {
    const Index count = norms_.size();
    const bool free = full_give_ == kInfinity;
    const Balance balanced = free ? Balance({beta_, count}) : Balance();
    Certificate result{half_square(w_) + intercept_ * intercept_pull() / 2, 0};
    // w less Σ beta × x, summed afresh so that the gap does not rest on accumulated rounding.
    std::copy(w_.begin(), w_.end(), mismatch_.begin());
    total_ = 0;
    schedule.clear();
    for (Index i = 0; i < count; ++i) {
      if (loss_.cost[i] == 0) continue;
      const double r = residual(i), beta = balanced(beta_[i]);
      result.objective += loss_.value(i, r);
      result.gap += loss_.row_gap(i, r, beta);
      if (beta != 0) rows_.add(i, -beta, mismatch_.data());
      total_ += beta_[i];
      if (clearance(i, r) <= threshold_) schedule.add(i);
      schedule.tick();
    }
    result.gap += half_square(mismatch_);
    const double off = total_ - intercept_pull();
    if (!free) result.gap += full_give_ * off * off / 2;
    dual_ = result.objective - result.gap;
    last_row_gaps_ = 0;
    return result;
  }

 private:
  static double half_square(Span<const double> v) {
    return simd::ops().row64.square(v.data(), nullptr, v.size()) / 2;
  }

  double residual(Index i) const { return loss_.target[i] - rows_.dot(i, w_.data()) - intercept_; }

  // The slope of the intercept's penalty, which Σ beta equals at the optimum.
  double intercept_pull() const { return full_give_ > 0 ? intercept_ / full_give_ : 0; }

  // How far the residual may move before beta leaves zero or its bound; not positive if it is free.
  double clearance(Index i, double r) const {
    const double beta = beta_[i];
    if (beta == 0) return loss_.two_sided ? loss_.epsilon - std::abs(r) : -loss_.target[i] * r;
    return std::abs(beta) == loss_.cap(i) ? (beta > 0 ? r : -r) - loss_.epsilon : 0;
  }

  bool visit(Index i) {
    const double r = residual(i), room = clearance(i, r);
    if (room > 0) return room <= threshold_;
    const double old = beta_[i], epsilon = loss_.epsilon;
    row_gaps_ += loss_.row_gap(i, r, old);
    const double ridge = loss_.squared ? 0.5 / loss_.cost[i] : 0;
    const double norm = std::max(norms_[i] + give_, std::numeric_limits<double>::min());
    const double pull = old * norm + r;
    const double wanted = (pull - std::clamp(pull, -epsilon, epsilon)) / (norm + ridge);
    const double beta = std::clamp(wanted, loss_.lower(i), loss_.upper(i)), change = beta - old;
    if (change == 0) return true;
    worst_ = std::max(worst_, std::abs(change) * (norm + ridge));
    dual_ += change * (r - (change * norm + (beta + old) * ridge) / 2) -
             epsilon * (std::abs(beta) - std::abs(old));
    beta_[i] = beta;
    rows_.add(i, change, w_.data());
    intercept_ += give_ * change;
    total_ += change;
    return true;
  }

  const Rows rows_;
  const Loss loss_;
  const Span<const double> norms_;
  const Span<double> w_;
  double& intercept_;
  double* const beta_;
  const double full_give_;  // At the optimum, a penalised intercept is this times Σ beta.
  std::vector<double> mismatch_;
  double give_ = 0;   // The intercept's change within a sweep, for a unit change of Σ beta.
  double total_ = 0;  // Σ beta
  double dual_ = 0;   // The dual objective, roughly.
  double row_gaps_ = 0, last_row_gaps_ = 0;
  double worst_ = 0;              // The largest change of a residual by its own row, in this sweep.
  double threshold_ = kInfinity;  // A row with more clearance leaves the schedule.
};

}  // namespace

void descend_dual(const Data& data, const Problems& problems, const Options& options,
                  const Solutions& solutions, Team& team) {
  const Index count = data.matrix.rows, width = data.matrix.cols + 1;
  const std::vector<double> norms = squared_norms(data, team);
  for_each_problem(problems.count, data.matrix, team, [&](Index k) {
    const ProblemLoss loss(problems, k, count);
    std::vector<double> own_duals(solutions.duals ? 0 : count);
    double* beta = solutions.duals ? solutions.duals + k * count : own_duals.data();
    with_rows(data, [&](const auto& rows) {
      DualDescent solver(rows, loss.get(), norms, problems.intercept_scaling,
                         {solutions.models + k * width, width}, beta,
                         Schedule(count, row_work(data.matrix), options.seed, team.monitor()));
      descend(solver, options, solutions, k, team.monitor());
    });
  });
}

}  // namespace fastsvm::linear
