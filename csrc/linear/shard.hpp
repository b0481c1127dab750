// The rows z = (x − centre, 1) with one loss, and their state in Newton's method.
//
// The residuals are updated step by step rather than recomputed. The rows on the margin then keep
// tiny rounding errors, which the large factor `sigma` would otherwise blow up.
#pragma once

#include "linear/hessian.hpp"
#include "linear/passes.hpp"
#include "linear/steps.hpp"

namespace fastsvm::linear {

struct Sums {
  double loss = 0, row_gaps = 0;
  Reals pull;  // Σ beta z
};

// Σ weight z zᵀ, summed once for all classes against the rest, whose first step is their dearest.
struct SharedHessian {
  const double* weight = nullptr;
  Square sum;
};

// Of the ways to a direction.
struct Times {
  double iteration;   // Of conjugate gradients.
  double factorised;  // What each factorised step takes; infinite if there are too many unknowns.
  double setup;       // What only the first one takes.
};

// All that Newton's method asks of the rows, wherever they are. Each answer is a sum over rows.
class Shards {
 public:
  // The rows with a cost, Σ cost, and Σ cost × a residual's size.
  struct Start {
    double rows = 0, cost = 0, spread = 0;
  };

  virtual ~Shards() = default;
  virtual Start start(const double* model) = 0;
  // Sets the direction of the next step.
  virtual void aim(const double* direction) = 0;
  // Σ beta × change and Σ curvature × change², as they would be after that step.
  virtual Derivatives probe(double sigma, double step) = 0;
  virtual void advance(double sigma, double step) = 0;
  virtual const Sums& sums() const = 0;  // After advance().
  virtual void update_multipliers() = 0;
  virtual Balance balance() = 0;
  // The sums at `model` from scratch, with balanced dual variables.
  virtual Sums certify(const double* model, const Balance& balanced) = 0;

  // Σ curvature z zᵀ, with errors small beside its diagonal + `negligible`.
  virtual const Square& hessian(double negligible) = 0;
  virtual void hessian_diagonal(double* out) = 0;
  virtual void hessian_times(const double* v, double* out) = 0;
  virtual Times times() const = 0;
};

class Shard final : public Shards {
 public:
  // `beta`, the first multipliers, and `shared` may be null.
  Shard(const Data& data, const Loss& loss, const double* beta, const SharedHessian* shared,
        Team& team);

  // For a shard that outlives the call that made it.
  void use(Team& team) { team_ = &team; }
  const Data& data() const { return data_; }
  const Reals& beta() const { return beta_; }
  // A row's cost if its loss is curved at its residual, else zero.
  const Reals& curvature() const { return curvature_; }

  Start start(const double* model) override;
  void aim(const double* direction) override;
  Derivatives probe(double sigma, double step) override;
  void advance(double sigma, double step) override;
  const Sums& sums() const override { return sums_; }
  void update_multipliers() override { anchor_ = beta_; }
  Balance balance() override { return Balance(beta_); }
  Sums certify(const double* model, const Balance& balanced) override;
  const Square& hessian(double negligible) override;
  void hessian_diagonal(double* out) override {
    sum_squares(data_, curvature_.data(), out, *team_);
  }
  void hessian_times(const double* v, double* out) override {
    sum_projections(data_, curvature_.data(), v, out, *team_);
  }
  Times times() const override;

  Index curved_rows() const;
  // The outer products that hessian() would take.
  Index hessian_rows() const;
  bool has_hessian() const { return !in_hessian_.empty(); }

 private:
  simd::Smoothing smoothing(double sigma);
  Index changed_rows() const;
  void residual_at(const double* model, Reals& out);
  void sum_pull();
  bool add_to_hessian(double negligible);

  const Data data_;
  const Loss loss_;
  const SharedHessian* shared_;
  Team* team_;
  const Index count_, width_;
  Reals anchor_, beta_, residual_, curvature_, surprise_;
  Reals change_;  // Of the decision values, along the direction.
  Reals direction_, scratch_;
  // The pull and the Hessian are updated from the rows that change. Peaks measure the cancellation.
  Sums sums_;
  double pull_peak_ = kInfinity;
  Square hessian_;
  Reals hessian_peak_;
  Reals in_hessian_;  // The curvature at which it was summed.
  std::vector<WeightedRow> changes_;
  bool hessian_is_current_ = false;
};

}  // namespace fastsvm::linear
