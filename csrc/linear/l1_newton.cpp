// A proximal Newton method for min ‖w‖₁ + Σ squared hinge loss, on a working set of features that
// grows from the worst violators.
//
// The dual point is the loss's slope, scaled so that no feature's pull exceeds its price.
#include <numeric>

#include "linear/columns.hpp"
#include "linear/lasso.hpp"
#include "linear/newton.hpp"

namespace fastsvm::linear {
namespace {

// The slope of a squared loss is this times cost × excess.
constexpr double kSigma = 2;
// A working set has the non-zero weights and as many more, or kSpareFeatures more if that is
// larger. Trades the cost of its steps against the number of working sets.
constexpr Index kSpareFeatures = 50;
// A feature whose pull is below this share of its price is unlikely to be needed soon.
constexpr double kWatchedPull = 0.7;
// A working set is solved until its gap is this share of the whole problem's.
constexpr double kWorkingGap = 0.2;
// The share of its diagonal that is added to the Hessian, which is often singular. It falls after a
// full step, and rises after one that the rows outside the Hessian cut short.
constexpr double kFirstDamping = 1e-3, kLeastDamping = 1e-13, kDampingFall = 0.2, kDampingRise = 4;
constexpr double kFullStep = 0.7, kShortStep = 0.3;
// This many steps in a row that lower neither the objective nor the gap are a stall.
constexpr Index kMostIdleSteps = 8;

class Progress {
 public:
  bool stalled(const Certificate& now) {
    const bool better = now.objective < objective_ * (1 - 1e-14) || now.relative() < gap_ / 2;
    objective_ = std::min(objective_, now.objective), gap_ = std::min(gap_, now.relative());
    idle_ = better ? 0 : idle_ + 1;
    return idle_ > kMostIdleSteps;
  }

 private:
  double objective_ = kInfinity, gap_ = kInfinity;
  Index idle_ = 0;
};

class L1Newton {
 public:
  L1Newton(const Data& data, const Loss& loss, double scaling, double* model, Team& team)
      : data_(data),
        loss_(loss),
        cols_(data.matrix.cols),
        intercept_price_(1 / scaling),
        model_(model),
        team_(team),
        pull_(cols_ + 1) {
    const Index used = cols_ - std::count(model, model + cols_, 0.0);
    // An optimum needs no more weights than rows. Adding them is quicker than removing them.
    if (used > data.matrix.rows) std::fill_n(model, cols_ + 1, 0.0);
    if (scaling == 0) model[cols_] = 0;
  }

  Outcome run(const Options& options) {
    Progress progress;
    Monitor& monitor = team_.monitor();
    // With no pull known, the first working set only yields the start's certificate.
    for (double aim = kInfinity;;) {
      choose_working_set();
      const bool whole = length(chosen_) == cols_;
      const Index before = steps_;
      const Certificate proof = solve_working_set(whole ? options.tol : aim, options.max_passes);
      if (aim < kInfinity && steps_ == before) ++steps_;
      const double gap = proof.relative();
      monitor.report(gap);
      const auto end = [&](Status status) { return Outcome{proof.objective, gap, steps_, status}; };
      if (gap <= options.tol) return end(Status::kConverged);
      if (steps_ >= options.max_passes) return end(Status::kMaxIter);
      if (expired()) return end(Status::kMaxTime);
      if (progress.stalled(proof) || !std::isfinite(gap)) return end(Status::kStalled);
      aim = std::max(options.tol / 2, kWorkingGap * gap);
    }
  }

 private:
  // Even after the deadline a problem gets one step, so that every class has a model.
  bool expired() const { return steps_ > 0 && team_.monitor().expired(); }

  void choose_working_set() {
    std::vector<Index> others;
    chosen_.clear();
    for (Index j = 0; j < cols_; ++j) {
      if (model_[j] != 0) {
        chosen_.push_back(j);
      } else if (std::abs(pull_[j]) > kWatchedPull) {
        others.push_back(j);
      }
    }
    const auto last =
        others.begin() + std::min(length(others), std::max(kSpareFeatures, length(chosen_)));
    std::nth_element(others.begin(), last, others.end(), [&](Index a, Index b) {
      return std::pair(std::abs(pull_[a]), b) > std::pair(std::abs(pull_[b]), a);
    });
    chosen_.insert(chosen_.end(), others.begin(), last);
    std::sort(chosen_.begin(), chosen_.end());
    // A copy of most columns would save less than it costs.
    if (2 * std::max(length(chosen_), kSpareFeatures) >= cols_) {
      chosen_.resize(cols_);
      std::iota(chosen_.begin(), chosen_.end(), 0);
    }
  }

  // Steps until the set's own gap is within `aim`. Returns the certificate over all features.
  Certificate solve_working_set(double aim, Index most_steps) {
    const bool whole = length(chosen_) == cols_;
    if (!whole) working_.take_columns(data_, chosen_);
    Shard shard(whole ? data_ : Data{working_.matrix()}, loss_, nullptr, nullptr, team_);
    point_.clear();
    for (Index j : chosen_) point_.push_back(model_[j]);
    point_.push_back(model_[cols_]);
    price_.assign(chosen_.size(), 1);
    price_.push_back(intercept_price_);
    const auto restart = [&] { shard.start(point_.data()), shard.advance(kSigma, 0); };
    restart();
    Progress progress;
    const Index before = steps_;
    for (Reals pull; steps_ < most_steps && !expired() && aim < kInfinity; ++steps_) {
      const Certificate own = certificate(shard, shard.data(), pull = shard.sums().pull, false);
      if (whole) team_.monitor().report(own.relative());
      if (own.relative() <= aim || progress.stalled(own)) break;
      step(shard);
    }
    if (steps_ > before) restart();  // No certificate rests on accumulated rounding.
    for (Index p = 0; p < length(chosen_); ++p) model_[chosen_[p]] = point_[p];
    model_[cols_] = point_.back();
    if (whole) pull_ = shard.sums().pull;
    return certificate(shard, data_, pull_, !whole);
  }

  // `pull` is Σ beta z over the features of `data`. It is summed here if it is `stale`.
  Certificate certificate(const Shard& shard, const Data& data, Reals& pull, bool stale) {
    const Reals* beta = &shard.beta();
    Reals balanced;
    if (intercept_price_ == 0) {
      balanced.resize(beta->size());
      std::transform(beta->begin(), beta->end(), balanced.begin(), Balance(*beta));
      beta = &balanced, stale = true;
    }
    if (stale) sum_rows(data, beta->data(), pull.data(), team_);
    double largest =
        intercept_price_ > 0 ? std::max(1.0, std::abs(pull.back()) / intercept_price_) : 1;
    for (Index j = 0; j + 1 < length(pull); ++j) largest = std::max(largest, std::abs(pull[j]));
    double objective = shard.sums().loss, dual = 0;
    for (Index p = 0; p < length(point_); ++p) objective += penalty(p, point_[p]);
    for (Index i = 0; i < length(*beta); ++i) {
      const double size = std::abs((*beta)[i]) * (1 / largest);
      dual += size * (1 - size / std::max(4 * loss_.cost[i], std::numeric_limits<double>::min()));
    }
    return {objective, objective - dual};
  }

  double penalty(Index p, double weight) const {
    return weight == 0 ? 0 : price_[p] * std::abs(weight);
  }

  // Works on the Hessian if that is quicker than the passes that its columns last took.
  void lower_model(Shard& shard, Reals& goal) {
    // In passes: transposing the rows. In factorisations: a step on the Hessian.
    constexpr double kTransposing = 6, kFactorisations = 3;
    // The first Hessian serves about this many steps.
    constexpr double kReuse = 2;
    const Matrix& matrix = shard.data().matrix;
    const Lasso lasso{shard.sums().pull, price_, damping_};
    const double by_columns = (kTransposing + passes_) * shard.curved_rows() * row_time(matrix);
    const double by_hessian =
        shard.hessian_rows() * outer_product_time(matrix) / (shard.has_hessian() ? 1 : kReuse) +
        kFactorisations * factor_time(matrix.cols);
    if (matrix.cols <= kMostFactorised &&
        by_hessian <= by_columns + 5 * kSpareFeatures * matrix.cols) {
      hessian_.assign(shard.hessian(0), matrix.cols + 1, kSigma);
      hessian_.mirror();
      return lower_lasso(hessian_, lasso, goal, team_);
    }
    columns_.transpose(shard.data(), shard.curvature().data(), kSigma);
    passes_ = lower_lasso(columns_.matrix(), lasso, goal, team_);
  }

  void step(Shard& shard) {
    Reals direction = point_;
    lower_model(shard, direction);
    double first_slope = 0;
    for (Index p = 0; p < length(point_); ++p) {
      first_slope += penalty(p, direction[p]) - penalty(p, point_[p]);
      direction[p] -= point_[p];
    }
    first_slope -= dot(direction, shard.sums().pull.data());
    if (!(first_slope < 0 && first_slope > -kInfinity)) return;
    shard.aim(direction.data());
    const auto derivatives = [&](double step) {
      const Derivatives rows = shard.probe(kSigma, step);
      double slope = -rows.slope;
      for (Index p = 0; p < length(point_); ++p) {
        if (direction[p] == 0) continue;
        const double moved = point_[p] + step * direction[p];
        slope += std::copysign(price_[p], moved == 0 ? point_[p] : moved) * direction[p];
      }
      return Derivatives{slope, kSigma * rows.bend};
    };
    const double size = line_search(derivatives, first_slope, 1);
    if (size > kFullStep) damping_ = std::max(damping_ * kDampingFall, kLeastDamping);
    if (size < kShortStep) damping_ = std::min(damping_ * kDampingRise, 1.0);
    add_scaled(size, direction, point_.data());
    shard.advance(kSigma, size);
  }

  const Data data_;
  const Loss loss_;
  const Index cols_;
  const double intercept_price_;
  double* const model_;
  Team& team_;
  Reals pull_;  // On all features, at the last certificate.
  std::vector<Index> chosen_;
  Reals point_, price_;  // Of the working set, then the intercept.
  Extract working_, columns_;
  Square hessian_;
  double damping_ = kFirstDamping;
  double passes_ = 5;  // That a step on the columns is expected to take.
  Index steps_ = 0;
};

}  // namespace

Outcome newton_l1(const Data& data, const Loss& loss, double intercept_scaling,
                  const Options& options, double* model, Team& team) {
  return L1Newton(data, loss, intercept_scaling, model, team).run(options);
}

}  // namespace fastsvm::linear
