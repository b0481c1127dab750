// The objective at a point that moves: its value, gradient and gap, its Hessian, and line searches.
//
// The gap is measured in variables in which a guess at the Hessian, c XᵀSX + l2 I, is the identity.
// With an L1 penalty or many features only its diagonal is used. The Python objective in
// fastsvm/_solvers/logistic/objective.py measures the same.
#pragma once

#include "algebra/design.hpp"
#include "logistic/solve.hpp"

namespace fastsvm::logistic {

// The guess c at a row's curvature p(1 − p).
inline constexpr double kCurvature = 0.01;
// The gap uses the whole guess up to this many features, where it costs no more than a short fit.
inline constexpr Index kMostCoupled = 256;

// Takes from each row of a softmax's table what all its scores share, which the loss ignores.
inline void balance(double* table, Index rows, Index scores, Index width) {
  if (scores == 1) return;
  for (double* row = table; row < table + rows * width; row += width) {
    const double mean = std::accumulate(row, row + scores, 0.0) / scores;
    for (Index k = 0; k < scores; ++k) row[k] -= mean;
  }
}

class Objective {
 public:
  Objective(Design& design, const Problem& problem, bool coupled, Team& team);

  Design& design;
  const Problem& problem;
  Team& team;
  const Index features, width, size;  // Of a model's table, which has a row more than features.

  double* point() { return point_.data(); }
  const double* point() const { return point_.data(); }
  const double* gradient() const { return gradient_.data(); }  // Of the smooth part.
  double value() const { return value_; }
  double gap() const { return gap_; }
  double last_length() const { return length_; }  // The share of the last step that was taken.
  double noise() const;                           // Smaller changes of the value are rounding.
  double unit(Index j) const {
    return units_[j];
  }  // A feature's diagonal variable, in coefficients.
  const Square& scatter() const { return scatter_; }  // XᵀSX, if the gap uses all of it.
  const double* scores() const { return scores_.data(); }
  bool separates() const;

  void start_cold();  // Sets the point to the best model without features.
  void evaluate();    // Brings everything up to date with the point.
  // Moves some way along a direction of descent, and evaluates.
  void advance(const double* step);

  void multiply_hessian(const double* direction, double* out);
  // A row's probability of a softmax's class, and the Hessian's diagonal entry for a row's score.
  double chance(Index i, Index k) const { return state_[i * width + k]; }
  double bend(Index i, Index k) const {
    return width == 1 ? state_[i] : problem.shares[i] * chance(i, k) * (1 - chance(i, k));
  }

 private:
  struct Probe {
    double loss, slope;
  };
  simd::Labelled labelled(Index first, Index count) const;
  double measure_gap() const;
  double l1_change(const double* step, double from, double to) const;
  Probe probe(double length) const;
  double exact_length(const double* step, double first_slope, double slope) const;
  double sufficient_length(const double* step, double first_loss, double promise) const;

  Buffer<double> point_, gradient_, scores_, earlier_scores_, state_;
  Reals units_;
  Square scatter_, metric_;
  double loss_ = 0, value_ = 0, gap_ = 0, length_ = 1;
};

}  // namespace fastsvm::logistic
