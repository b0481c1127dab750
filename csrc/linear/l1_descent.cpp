// Primal coordinate descent for the L1 penalty with the squared hinge loss: a proximal Newton
// step on each weight, halved until the objective falls enough (Yuan et al., 2010).
//
// The dual point is the loss's slope, scaled so that no feature's correlation with it exceeds 1.
#include "linear/schedule.hpp"

namespace fastsvm::linear {
namespace {

// The share of its predicted fall that a step must achieve, and how often it may be halved.
constexpr double kEnoughFall = 0.01;
constexpr int kMostHalvings = 30;

template <class Columns>
class L1Descent {
 public:
  Schedule schedule;

  // The last coordinate is the intercept.
  L1Descent(const Columns& columns, const Loss& loss, Index rows, double scaling,
            Span<double> model, Schedule order)
      : schedule(std::move(order)),
        columns_(columns),
        loss_(loss),
        model_(model),
        intercept_(model.size() - 1),
        coordinates_(scaling > 0 ? model.size() : intercept_),
        intercept_price_(1 / scaling),
        excess_(rows),
        beta_(rows) {
    certify();
  }

  double sweep() {
    worst_ = 0;
    schedule.sweep([&](Index j) { return visit(j); },
                   [&](Index j) { j < intercept_ ? columns_.prefetch(j) : void(); });
    threshold_ = worst_;
    // Scaling the dual point by 1 − worst opens a gap of about worst × the penalty.
    const double guess = worst_ * penalty_share_;
    return guess < kFallPerCertificate * certified_.relative() ? 0 : guess;
  }

  Certificate certify() {
    // A class that begins after the deadline reads the data once.
    if (schedule.expired() && !moved_) return certified_;
    const double penalty = rebuild_excess();
    double value = 0;
    for (Index i = 0; i < length(beta_); ++i) {
      beta_[i] = 2 * loss_.cost[i] * loss_.target[i] * std::max(excess_[i], 0.0);
      value += loss_.value(i, loss_.target[i] * excess_[i]);
    }
    if (intercept_price_ == 0) {
      const Balance balanced(beta_);
      for (double& beta : beta_) beta = balanced(beta);
    }
    double largest = 1;
    schedule.clear();
    for (Index j = 0; j < coordinates_; ++j) {
      double pull = 0;
      for_each(j, [&](Index i, double x) { pull += beta_[i] * x; });
      if (price(j) > 0) largest = std::max(largest, std::abs(pull) / price(j));
      if (model_[j] != 0 || std::abs(pull) >= price(j) * kWatchedPull) schedule.add(j);
      schedule.tick();
    }
    double dual = 0;
    for (Index i = 0; i < length(beta_); ++i) {
      const double beta = beta_[i] / largest;
      if (beta != 0) dual += beta * (loss_.target[i] - beta / (4 * loss_.cost[i]));
    }
    penalty_share_ = penalty > 0 ? penalty / (penalty + value) : 1;
    moved_ = false;
    return certified_ = {penalty + value, penalty + value - dual};
  }

 private:
  // A zero weight is scheduled once its pull is this share of its price. Trades visits that change
  // nothing against further certificates.
  static constexpr double kWatchedPull = 0.7;
  // The schedule is refilled once the gap seems to have fallen by this factor. Trades certificates
  // against polishing weights among which some are missing.
  static constexpr double kFallPerCertificate = 0.01;

  double price(Index j) const { return j == intercept_ ? intercept_price_ : 1; }

  template <class Visit>
  void for_each(Index j, Visit&& visit) const {
    if (j < intercept_) return columns_.for_each(j, visit);
    for (Index i = 0; i < length(excess_); ++i) visit(i, 1.0);
  }

  // Recomputes the excesses from the model, and returns its penalty.
  double rebuild_excess() {
    std::fill(excess_.begin(), excess_.end(), 1.0);
    double penalty = 0;
    for (Index j = 0; j < coordinates_; ++j) {
      if (model_[j] == 0) continue;
      penalty += price(j) * std::abs(model_[j]);
      for_each(j, [&](Index i, double x) { excess_[i] -= model_[j] * x * loss_.target[i]; });
      schedule.tick();
    }
    return penalty;
  }

  // Moves the excesses as a change of weight j does, and returns the change of the loss.
  double shift(Index j, double change) {
    double rise = 0;
    for_each(j, [&](Index i, double x) {
      const double before = std::max(excess_[i], 0.0);
      excess_[i] -= change * x * loss_.target[i];
      const double after = std::max(excess_[i], 0.0);
      rise += loss_.cost[i] * (after - before) * (after + before);
    });
    return rise;
  }

  bool visit(Index j) {
    schedule.charge(j < intercept_ ? columns_.entries(j) : length(excess_));
    double pull = 0, bend = 0;
    for_each(j, [&](Index i, double x) {
      const double factor = 2 * loss_.cost[i] * x * (excess_[i] > 0);
      pull += factor * loss_.target[i] * excess_[i];
      bend += factor * x;
    });
    const double old = model_[j], cost = price(j);
    if (old == 0 && std::abs(pull) <= cost) return cost - std::abs(pull) <= threshold_ * cost;
    const double violation =
        old == 0 ? std::abs(pull) - cost : std::abs(pull - std::copysign(cost, old));
    worst_ = std::max(worst_, cost > 0 ? violation / cost : violation);
    const double pushed = old * bend + pull;
    double change = (bend > 0 ? (pushed - std::clamp(pushed, -cost, cost)) / bend : 0) - old;
    double taken = 0, rise = 0;
    for (int halving = 0; halving < kMostHalvings && change != 0; ++halving, change /= 2) {
      rise += shift(j, change - taken);
      taken = change;
      const double dearer = cost * (std::abs(old + change) - std::abs(old));
      if (rise + dearer <= kEnoughFall * (dearer - pull * change)) break;
    }
    model_[j] = old + taken;
    moved_ = true;
    return true;
  }

  const Columns columns_;
  const Loss loss_;
  const Span<double> model_;
  const Index intercept_, coordinates_;
  const double intercept_price_;
  std::vector<double> excess_;  // 1 − target × decision value
  std::vector<double> beta_;
  Certificate certified_{};
  double penalty_share_ = 1;  // At the last certificate.
  bool moved_ = true;         // Since then.
  double worst_ = 0;          // The largest violation of optimality in this sweep.
  double threshold_ =
      kInfinity;  // A zero weight further than this from moving leaves the schedule.
};

}  // namespace

void descend_l1(const Matrix& columns, const Problems& problems, const Options& options,
                const Solutions& solutions, Team& team) {
  const Index count = columns.cols, width = columns.rows + 1;
  team.run(problems.count, [&](Index k, int) {
    const ProblemLoss loss(problems, k, count);
    with_rows({columns}, [&](const auto& features) {
      L1Descent solver(features, loss.get(), count, problems.intercept_scaling,
                       {solutions.models + k * width, width},
                       Schedule(width, row_work(columns), options.seed, team.monitor()));
      descend(solver, options, solutions, k, team.monitor());
    });
  });
}

}  // namespace fastsvm::linear
