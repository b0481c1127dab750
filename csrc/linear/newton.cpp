#include "linear/newton.hpp"

namespace fastsvm::linear {
namespace {

// The growth of sigma in each round. A narrower band takes fewer rounds, but more steps in each.
constexpr double kSigmaGrowth = 3;
// Beyond this growth of sigma, rounding errors outweigh what a narrower band gains.
constexpr double kMostSigmaGrowth = 1e10;
// A round ends once a step gains less than this share of the rows' gaps.
constexpr double kRoundEnds = 0.05;
// This many steps in a row that neither gain more than rounding nor shrink the gap are a stall.
constexpr Index kMostIdleSteps = 8;
// A tolerance beyond float64's reach leads past the best model. So it is certified and kept at this
// gap, and again after each fall by this factor.
constexpr double kFirstLook = 1e-5, kLookFall = 100;
constexpr double kMostIterations = 500;
// An exact direction is worth about this many rough ones.
constexpr double kExactWorth = 2;

}  // namespace

void Newton::begin(bool squared, double residual, double sigma) {
  squared_ = squared;
  sigma_ = squared ? 2 : residual > 0 ? 1 / residual : 1;
  largest_sigma_ = sigma_ * kMostSigmaGrowth;
  sigma_ = std::max(sigma_, sigma);
  result_ = variables_;
  advance(0);
}

double Newton::penalty() const {
  double sum = 0;
  for (Index k = 0; k < length(ridge_); ++k) sum += ridge_[k] * variables_[k] * variables_[k];
  return sum / 2;
}

Outcome Newton::run(const Options& options) {
  Monitor& monitor = team_.monitor();
  Outcome kept{kInfinity, kInfinity, 0, Status::kConverged};
  double gain = kInfinity, best_gap = kInfinity, next_look = kFirstLook;
  for (Index idle = 0;; ++kept.steps) {
    const double objective = penalty() + sums().loss, off = mismatch(sums().pull);
    const double gap = Certificate{objective, sums().row_gaps + off}.relative();
    monitor.report(gap);
    idle = gain > kRounding * objective || gap < best_gap / 2 ? 0 : idle + 1;
    best_gap = std::min(best_gap, gap);
    // Even after the deadline a problem gets one step, so that every class has a model.
    const Status reason = kept.steps >= options.max_passes      ? Status::kMaxIter
                          : kept.steps > 0 && monitor.expired() ? Status::kMaxTime
                          : idle > kMostIdleSteps               ? Status::kStalled
                                                                : Status::kConverged;
    if (gap <= std::max(options.tol, next_look) || reason != Status::kConverged) {
      next_look = std::min(next_look, gap / kLookFall);
      const Sums fresh = certified_sums();
      const Certificate proof{penalty() + fresh.loss, fresh.row_gaps + mismatch(fresh.pull)};
      if (proof.relative() < kept.gap || !std::isfinite(kept.gap)) {
        kept.objective = proof.objective, kept.gap = proof.relative();
        result_ = variables_;
      }
      kept.sigma = sigma_;
      if (kept.gap <= options.tol) return kept;
      if (reason != Status::kConverged) return kept.status = reason, kept;
      advance(0);  // The certificate has cleared the sums of their rounding.
    }
    // Once the rows' gaps are small, what is left of the gap yields to steps alone.
    const bool rounded_off = !squared_ && sums().row_gaps > options.tol * objective / 2;
    // Conjugate gradients stop early, so their gain understates what is left.
    if (rounded_off && std::max(gain / kRoundEnds, iterated_ ? off : 0) <= sums().row_gaps) {
      update_multipliers();
      sigma_ = std::min(sigma_ * kSigmaGrowth, largest_sigma_);
      advance(0);
    }
    gain = step();
  }
}

// Conjugate gradients go on until they have cost what factorising would have. So neither
// well-conditioned nor ill-conditioned data takes much longer than by the better method.
void Newton::find_direction() {
  const Times time = times();
  const double allowance =
      (time.factorised + std::max(time.setup - kExactWorth * time_iterated_, 0.0)) / kExactWorth;
  const double most = std::floor(allowance / time.iteration);
  iterated_ = iterations_ < most;
  if (iterated_) {
    iterations_ = iterate(static_cast<Index>(std::min(most, kMostIterations)));
    time_iterated_ += iterations_ * time.iteration;
    if (iterations_ < std::min(most, kMostIterations) || most == kInfinity) return;
    iterated_ = false;
    iterations_ = 4 * most;
  }
  factorise();
}

// Returns roughly how much the rounded objective fell.
double Newton::step() {
  find_direction();
  double along = 0, square = 0;
  for (Index k = 0; k < length(ridge_); ++k) {
    along += ridge_[k] * direction_[k] * variables_[k];
    square += ridge_[k] * direction_[k] * direction_[k];
  }
  const double first_slope = along - dot(sums().pull, direction_.data());
  if (!(first_slope < 0 && first_slope > -kInfinity)) return 0;
  aim();
  const double size = line_search(
      [&](double step) {
        const Derivatives rows = probe(step);
        return Derivatives{along + step * square - rows.slope, square + sigma_ * rows.bend};
      },
      first_slope);
  add_scaled(size, direction_, variables_.data());
  advance(size);
  return -first_slope * std::max(size, 1.0) / 2;
}

}  // namespace fastsvm::linear
