// Newton's method for min ½ Σ ridge × variable² + Σ loss. It stops at a certified relative gap.
//
// A squared loss is minimised directly. The other losses have kinks, which an augmented Lagrangian
// rounds off over a band of residuals of width 1/sigma: only the rows in that band enter the
// Hessian. Whenever the rounded problem is nearly solved, its slopes become the next multipliers
// and the band narrows. The multipliers converge to the dual variables.
#pragma once

#include "linear/problem.hpp"
#include "linear/shard.hpp"

namespace fastsvm::linear {

struct Outcome {
  double objective, gap;  // The gap is relative.
  Index steps;
  Status status;
  double sigma = 0;  // At the end.
};

// Each solver improves `model` and, unless they are null, `duals`.

// One model with the L2 penalty. Its intercept is that of the rows without their centre.
struct Single {
  Index cols;
  const double* centre;
  double intercept_scaling;
  bool squared;
  double sigma = 0;  // Where an earlier run on the same problem ended, if not zero.
};
// If the shards throw, `model` is left as the last one certified.
Outcome newton_single(Shards& shards, const Single& single, const Options& options, double* model,
                      Team& team);

// Crammer–Singer, as in descend_crammer_singer.
Outcome newton_joint(const Matrix& matrix, const Problems& problems, const Options& options,
                     double* models, double* duals, Team& team);

// min ‖w‖₁ + Σ squared hinge loss. Only a free intercept allows a centre; it is the centred rows'.
Outcome newton_l1(const Data& data, const Loss& loss, double intercept_scaling,
                  const Options& options, double* model, Team& team);

// The steps and the rounds, for a subclass that knows its variables.
class Newton {
 public:
  Outcome run(const Options& options);

 protected:
  // The share of the rows' diagonal in the preconditioner. All of it would over-correct sparse
  // data, where most eigenvalues are the penalty's own.
  static constexpr double kDiagonalShare = 0.01;
  static constexpr double kRounding = 1e-14;

  explicit Newton(Team& team) : team_(team) {}
  ~Newton() = default;

  // Call it once the rows are at `variables_`. `residual` is the size of a typical one.
  void begin(bool squared, double residual, double sigma = 0);

  virtual const Sums& sums() const = 0;
  // The sums from scratch, for feasible dual variables.
  virtual Sums certified_sums() = 0;
  // The part of the duality gap that is due to the weights not being Σ beta x.
  virtual double mismatch(const Reals& pull) const = 0;
  virtual Times times() = 0;
  // Both set `direction_`. The first returns the iterations that it took.
  virtual Index iterate(Index most) = 0;
  virtual void factorise() = 0;
  // The rows' operations, as in Shard.
  virtual void aim() = 0;
  virtual Derivatives probe(double step) = 0;
  virtual void advance(double step) = 0;
  virtual void update_multipliers() = 0;

  Team& team_;
  Reals variables_, ridge_, direction_;
  Reals result_;  // The best variables that were certified.
  double sigma_ = 0;

 private:
  double penalty() const;
  void find_direction();
  double step();

  bool squared_ = false;
  bool iterated_ = false;  // The last direction came from conjugate gradients.
  double largest_sigma_ = 0;
  double iterations_ = 3;  // What conjugate gradients are expected to need.
  double time_iterated_ = 0;
};

}  // namespace fastsvm::linear
