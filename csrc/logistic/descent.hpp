// Proximal Newton steps for an objective with an L1 penalty.
//
// Coordinate descent minimises the damped quadratic model over a working set: the non-zero
// coefficients and the worst violators. It takes the scores in turn, and keeps each one's intercept
// at its best, which centres the columns. Sweeps go through the columns, or through the score's
// block of the Hessian once they would cost more than forming it.
#pragma once

#include <random>

#include "logistic/objective.hpp"

namespace fastsvm::logistic {

class Descent {
 public:
  Descent(Objective& objective, Route& route);

  // Returns a step, which need not do more than bring the gap to `aim`.
  const double* step(double aim);

 private:
  // One score's part of the model. Its members have an entry for each feature of the working set.
  struct Block {
    Places features, order;
    Reals means;             // Of the stored column, weighted by `bends`.
    Reals curvatures;        // About that mean.
    Square hessian;          // About those means, in both triangles; empty until it is formed.
    Reals bends;             // For each row.
    Reals chances, changes;  // A softmax's probability, and its score's change, for each row.
    double total = 0;        // Of `bends`.
  };

  void damp();
  void choose();
  void load_columns();
  void measure_columns(Block& block);
  void form_hessian(Block& block);
  double hessian_cost() const;
  double visit(Index score, double accuracy);
  double sweep_columns(Index score, double& shift);
  double sweep_hessian(Index score, double& shift, double accuracy);
  double move(Index score, Index c, double slope, double& worst);
  void level();
  void shuffle(Places& order);

  double offset(Index j) const { return design_.sparse() ? design_.centre(j) : 0; }
  double dot_column(Index j, const double* v) const;
  // out += factor × column, times `weights` unless that is null.
  void add_column(Index j, double factor, const double* weights, double* out) const;

  Objective& objective_;
  Design& design_;
  Route& route_;
  const Index rows_, width_, scores_;
  Buffer<double> step_;
  std::vector<Block> blocks_;
  Places shared_;      // Features with all their scores in the working set.
  Reals response_;     // The Hessian of each row's loss times its change, for the present score.
  Reals mean_change_;  // Of a row's scores, weighted by its probabilities.
  Reals change_;       // Of the present score, in this visit.
  simd::Lines sparse_{};
  std::vector<const double*> dense_;
  std::vector<Buffer<double>> storage_;
  Reals dampings_;         // Curvature added to each feature's coordinates.
  double caution_ = 0;     // See damp().
  double relaxation_ = 1;  // The multiple of its best move that a coordinate makes.

  bool loaded_ = false;
  double sweeps_ = 0;  // In this step, for each score.
  std::minstd_rand random_;
};

}  // namespace fastsvm::logistic
