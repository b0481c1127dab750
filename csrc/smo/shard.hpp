// The variables of some rows, or all, and every scan over them: violators, shrinking, doubt.
//
// The results of several shards combine by maximum, minimum or sum, and each scan that needs the
// extremes of the whole problem takes them as an argument.
#pragma once

#include <vector>

#include "smo/gradient.hpp"
#include "smo/problem.hpp"

namespace fastsvm {

// Sums over a shard's rows, from which the intercept and the objective follow.
struct Totals {
  double quadratic = 0;       // cᵀKc
  double linear = 0;          // pᵀβ
  double free_slope[2] = {};  // Over each group's variables strictly inside their bounds.
  double free_count[2] = {};
  double support = 0;        // The variables that are not zero.
  double squared_blur = 0;   // Σ (β × its row's error bound)²
  double sum = 0, size = 0;  // Σc and Σ|c|
  double second_sum = 0;     // Σβ over group 1.

  // Do the groups have these sums, to a rounding that is small against the solution itself?
  bool balanced(const double* wanted) const;

  // Should all support vectors be re-evaluated in float64, for the sake of the objective and ‖w‖²?
  bool blurred(double tol) const;
};

class Shard {
 public:
  // The shard's rows are the gradient's targets. It keeps `beta` up to date.
  Shard(const Problem& problem, double* beta, Gradient& gradient);

  double slope(Index variable) const {
    return problem_.linear[variable] - gradient_.values()[problem_.row(variable)];
  }
  bool is_free(Index variable) const {
    return rise_[variable] > -kInfinity && fall_[variable] < kInfinity;
  }
  double coefficient(Index row) const {
    return problem_.sides == 1 ? beta_[row] : beta_[2 * row] + beta_[2 * row + 1];
  }
  // Leaves the gradient to the caller.
  void set(Index variable, double value);

  // Over the active rows.
  Extremes extremes() const;

  // Appends active violators to `chosen`, which holds free variables, until it has about `size` or
  // none is left. The worst at both ends of each group are always among them.
  void offer(const Extremes& extremes, Index size, std::vector<Index>& chosen);

  // Every active variable that can move.
  std::vector<Index> movable() const;

  // Those of them that are free, or near enough to violating that shrink() would keep them.
  std::vector<Index> contenders(const Extremes& extremes) const;

  // Parks the rows whose variables sit on a bound and are far from violating, if there are many.
  void shrink(const Extremes& extremes);

  // The extremes that are certain whatever the rounding errors: the true ones lie beyond.
  Extremes certain_extremes() const { return shifted_extremes(-1); }
  // The extremes that rounding errors leave possible: the true ones lie within.
  Extremes possible_extremes() const { return shifted_extremes(+1); }
  // Evaluates in float64 the rows whose true slope could lie beyond `certain`; with `support`, also
  // every inexact row that has a coefficient.
  void refresh(const Extremes& certain, bool support);

  // Throws invalid_argument if the gradient has overflowed.
  Totals totals() const;

 private:
  struct Candidate {
    double violation;
    Index variable;
  };
  class Selection;

  Extremes shifted_extremes(double errors) const;
  void hide(Index variable) { rise_[variable] = -kInfinity, fall_[variable] = kInfinity; }
  void offer_sample(const Extremes& extremes, Index count, std::vector<Index>& chosen);
  void offer_worst(const Extremes& extremes, Index count, std::vector<Index>& chosen);
  template <class Visit>
  void for_each_active(Visit&& visit) const;

  const Problem problem_;
  double* const beta_;
  Gradient& gradient_;
  // p where the variable can rise (fall), and otherwise the infinity that no search picks.
  std::vector<double> rise_, fall_;
  std::vector<Candidate> candidates_;
  std::vector<Index> positions_;
  Index cursors_[2] = {};  // Where the samples of rising and of falling variables go on.
};

}  // namespace fastsvm
