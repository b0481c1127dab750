// The rows z = (x − centre, 1) with one loss, and their state in Newton's method.
//
// The residuals are updated step by step rather than recomputed. The rows on the margin then keep
// tiny rounding errors, which the large factor `sigma` would otherwise blow up.
#pragma once

#include "linear/passes.hpp"
#include "linear/square.hpp"
#include "linear/steps.hpp"

namespace fastsvm::linear {

struct Sums {
  double loss = 0, row_gaps = 0;
  Vector pull;  // Σ beta z
};

// Σ weight z zᵀ, summed once for all classes against the rest, whose first step is their dearest.
struct SharedHessian {
  const double* weight = nullptr;
  Square sum;
};

class Shard {
 public:
  // `beta`, the first multipliers, and `shared` may be null.
  Shard(const Data& data, const Loss& loss, const double* beta, const SharedHessian* shared,
        Team& team);

  const Data& data() const { return data_; }
  const Vector& beta() const { return beta_; }
  const Vector& residual() const { return residual_; }
  // A row's cost if its loss is curved at its residual, else zero.
  const Vector& curvature() const { return curvature_; }
  const Sums& sums() const { return sums_; }

  void start(const double* model);
  // Sets the direction of the next step.
  void aim(const double* direction);
  // Σ beta × change and Σ curvature × change², as they would be after that step.
  Derivatives probe(double sigma, double step);
  void advance(double sigma, double step);
  void update_multipliers() { anchor_ = beta_; }
  // The sums at `model` from scratch, with a factor on each sign of beta.
  Sums certify(const double* model, const Balance& balanced);

  Index curved_rows() const;
  // The outer products that hessian() would take.
  Index hessian_rows() const;
  bool has_hessian() const { return !in_hessian_.empty(); }
  // Σ curvature z zᵀ, with errors small beside its diagonal + `negligible`.
  const Square& hessian(double negligible);

 private:
  simd::Smoothing smoothing(double sigma);
  Index changed_rows() const;
  void residual_at(const double* model, Vector& out);
  void sum_pull();
  bool add_to_hessian(double negligible);

  const Data data_;
  const Loss loss_;
  const SharedHessian* shared_;
  Team& team_;
  const Index count_, width_;
  Vector anchor_, beta_, residual_, curvature_, surprise_;
  Vector change_;  // Of the decision values, along the direction.
  Vector direction_, scratch_;
  // The pull and the Hessian are updated from the rows that change. Peaks measure the cancellation.
  Sums sums_;
  double pull_peak_ = kInfinity;
  Square hessian_;
  Vector hessian_peak_;
  Vector in_hessian_;  // The curvature at which it was summed.
  std::vector<WeightedRow> changes_;
  bool hessian_is_current_ = false;
};

}  // namespace fastsvm::linear
