// Newton's method for one model.
//
// The variables are the weights, the intercept of the centred rows, and the true intercept, which
// is the former less centre · weights. Keeping both avoids that subtraction, which cancels.
#include "linear/newton.hpp"

namespace fastsvm::linear {
namespace {

class SingleNewton final : public Newton {
 public:
  SingleNewton(Shards& shards, const Single& single, const double* model, Team& team)
      : Newton(team),
        shard_(shards),
        cols_(single.cols),
        centre_(single.centre, single.centre ? cols_ : 0),
        give_(single.intercept_scaling * single.intercept_scaling) {
    variables_.assign(model, model + cols_);
    variables_.insert(variables_.end(), {model[cols_] + dot(centre_, model), model[cols_]});
    ridge_.assign(cols_, 1);
    ridge_.insert(ridge_.end(), {0, give_ > 0 ? 1 / give_ : 0});
    const Shards::Start start = shard_.start(variables_.data());
    mean_cost_ = start.cost / std::max(start.rows, 1.0);
    begin(single.squared, start.spread / start.cost, single.sigma);
  }

  void store(double* model) const {
    std::copy_n(result_.begin(), cols_, model);
    model[cols_] = free() ? result_[cols_] - dot(centre_, model) : result_[cols_ + 1];
  }

 private:
  bool free() const { return give_ == kInfinity; }
  double intercept() const { return variables_[cols_ + 1]; }

  const Sums& sums() const override { return shard_.sums(); }
  void aim() override { shard_.aim(direction_.data()); }
  Derivatives probe(double step) override { return shard_.probe(sigma_, step); }
  void advance(double step) override { shard_.advance(sigma_, step); }
  void update_multipliers() override { shard_.update_multipliers(); }

  Sums certified_sums() override {
    if (free()) return shard_.certify(variables_.data(), shard_.balance());
    Reals centred = variables_;
    centred[cols_] = intercept() + dot(centre_, variables_.data());
    return shard_.certify(centred.data(), Balance());
  }

  // The slope downhill in the weights and one intercept: the centred one if it is free.
  Reals downhill(const Reals& pull) const {
    Reals slope = pull;
    add_scaled(-1, {variables_.data(), cols_}, slope.data());
    if (free()) return slope;
    add_scaled(pull[cols_], centre_, slope.data());
    slope[cols_] -= ridge_.back() * intercept();
    return slope;
  }

  double mismatch(const Reals& pull) const override {
    const Reals off = downhill(pull);
    const double by_intercept = free() ? 0 : give_ * off[cols_] * off[cols_];
    return (dot({off.data(), cols_}, off.data()) + by_intercept) / 2;
  }

  // Stands in for a free intercept's curvature while no row is in the band.
  double intercept_bend(double bend) const {
    return bend > 0 || !free() ? bend : sigma_ * mean_cost_;
  }

  Times times() override { return shard_.times(); }

  Index iterate(Index most) override {
    const Span<const double> centre = free() ? Span<const double>() : centre_;
    Reals scale(cols_ + 1), seen;
    shard_.hessian_diagonal(scale.data());
    const double bend = sigma_ * scale[cols_];
    const double last_ridge = ridge_.back() + (intercept_bend(bend) - bend);
    for (double& entry : scale) entry = 1 + kDiagonalShare * sigma_ * entry;
    scale[cols_] = give_ > 0 ? last_ridge + bend : kInfinity;
    const auto product = [&](const Reals& v, Reals& out) {
      seen = v;
      seen[cols_] += dot(centre, v.data());
      shard_.hessian_times(seen.data(), out.data());
      add_scaled(out[cols_], centre, out.data());
      for (Index k = 0; k < cols_; ++k) out[k] = sigma_ * out[k] + v[k];
      out[cols_] = sigma_ * out[cols_] + last_ridge * v[cols_];
    };
    const Index iterations = conjugate_gradients(product, downhill(sums().pull), scale, most,
                                                 direction_, team_.monitor());
    const double change = direction_.back();
    direction_.back() += dot(centre, direction_.data());
    direction_.push_back(change);
    return iterations;
  }

  // Eliminates the weights, then solves for the centred intercept and the tie.
  void factorise() override {
    const Square& hessian = shard_.hessian(1 / sigma_);
    direction_.assign(cols_ + 2, 0);
    const auto fill = [&] {
      factor_.assign(hessian, cols_, sigma_);
      for (Index k = 0; k < cols_; ++k) factor_[k][k] += 1;
    };
    if (!factor_.factorise(fill, team_)) return;
    const Reals& pull = sums().pull;
    double* const weights = direction_.data();
    Reals cross(cols_), by_tie(centre_.begin(), centre_.end());
    add_scaled(sigma_, {hessian[cols_], cols_}, cross.data());
    Reals by_intercept = cross;
    for (Index k = 0; k < cols_; ++k) weights[k] = pull[k] - variables_[k];
    add_scaled(tie_, centre_, weights);
    factor_.solve(weights);
    factor_.solve(by_intercept.data());
    const double whole = intercept_bend(sigma_ * hessian[cols_][cols_]);
    const double bend = std::max(whole - dot(cross, by_intercept.data()), kRounding * whole);
    const double push = pull[cols_] - tie_ - dot(cross, weights);
    if (free()) {
      direction_[cols_] = bend > 0 ? push / bend : 0;
      return add_scaled(-direction_[cols_], by_intercept, weights);
    }
    if (!by_tie.empty()) factor_.solve(by_tie.data());
    const double link = 1 + dot(by_tie, cross.data()), give = give_ + dot(by_tie, centre_.data());
    const double apart = intercept() - give_ * tie_ - dot(centre_, weights);
    const double determinant = bend * give + link * link;
    const double tie_change = (push * link + bend * apart) / determinant;
    add_scaled(-(push * give - link * apart) / determinant, by_intercept, weights);
    add_scaled(tie_change, by_tie, weights);
    tie_ += tie_change;
    // The shift is derived again, so that no length of step can part the two intercepts.
    direction_[cols_ + 1] = give_ * tie_ - intercept();
    direction_[cols_] = direction_[cols_ + 1] + dot(centre_, weights);
  }

  Shards& shard_;
  const Index cols_;
  const Span<const double> centre_;  // Empty for none.
  const double give_;                // At the optimum, intercept = give × Σ beta.
  double tie_ = 0;                   // The multiplier of the equation between the two intercepts.
  double mean_cost_ = 0;
  Square factor_;
};

}  // namespace

Outcome newton_single(Shards& shards, const Single& single, const Options& options, double* model,
                      Team& team) {
  SingleNewton newton(shards, single, model, team);
  try {
    const Outcome outcome = newton.run(options);
    newton.store(model);
    return outcome;
  } catch (...) {
    newton.store(model);
    throw;
  }
}

}  // namespace fastsvm::linear
