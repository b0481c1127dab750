// The variables of some rows with their gradients, and the scans that say how near the optimum is.
//
// The results of several sets of rows combine by maximum, minimum or sum.
#pragma once

#include <vector>

#include "kernel/operator.hpp"
#include "smo/block.hpp"
#include "smo/problem.hpp"

namespace fastsvm {

// Sums over some rows, from which the intercept and the objective follow.
struct Totals {
  double quadratic = 0;          // cᵀKc
  double linear = 0;             // pᵀβ
  double free_neg_grad[2] = {};  // Summed over each group's variables strictly inside their bounds.
  double free_count[2] = {};
  double support = 0;        // The variables that are not zero.
  double squared_error = 0;  // Σ (β × its row's error bound)²
  double sum = 0, size = 0;  // Σc and Σ|c|
  double second_sum = 0;     // Σβ over group 1.

  // Adds those of other rows.
  void add(const Totals& other);

  // Do the groups have these sums, to a rounding that is small against the solution itself?
  bool balanced(const double* wanted) const;

  // Should all support vectors be re-evaluated in float64, for the sake of the objective and ‖w‖²?
  bool too_inexact(double tol) const;
};

class Variables {
 public:
  // It keeps `beta` up to date, and scans the ascending rows that are `active` at the time.
  Variables(const Problem& problem, double* beta, Sums sums, const std::vector<Index>& active,
            Team& team);

  double neg_grad(Index variable) const {
    return problem_.linear[variable] - sums_.value[problem_.row(variable)];
  }
  bool is_free(Index variable) const {
    return rise_[variable] > -kInfinity && fall_[variable] < kInfinity;
  }
  double coefficient(Index row) const {
    return problem_.variables_per_row == 1 ? beta_[row] : beta_[2 * row] + beta_[2 * row + 1];
  }
  Moves coefficients_of(Span<const Index> variables) const {
    Moves moves;
    for (Index v : variables) moves.add(problem_.row(v), coefficient(problem_.row(v)));
    return moves;
  }
  // How far a variable's negative gradient lies on the wrong side of a multiplier.
  double violation(Index variable, double multiplier) const {
    const double shifted = multiplier + sums_.value[problem_.row(variable)];
    return std::max(rise_[variable] - shifted, shifted - fall_[variable]);
  }
  BlockVariable for_block(Index v) const {
    return {problem_.row(v), problem_.group(v), neg_grad(v),
            beta_[v],        problem_.lower[v], problem_.upper[v]};
  }
  // Frees a block from the equality that its problem does not have.
  void add_reservoir(std::vector<BlockVariable>& block) const {
    static constexpr double kNoPenalty[2] = {};
    if (!problem_.equalities && !block.empty())
      block.push_back({block[0].row, 0, 0, 0, -kInfinity, kInfinity, kNoPenalty});
  }
  // Leaves the gradient to the caller.
  void set(Index variable, double value);

  // Over the active rows.
  Extremes extremes() const;

  // The extremes that are certain whatever the rounding errors: the true ones lie beyond.
  Extremes certain_extremes() const;
  // The extremes that rounding errors leave possible: the true ones lie within.
  Extremes possible_extremes() const;

  // Throws invalid_argument if the gradient has overflowed.
  Totals totals() const;

 protected:
  static constexpr Index kPiece = 4096;  // Its scan takes several times as long as handing it over.
  bool shares_scans() const { return length(active_) >= 2 * kPiece; }

  template <class Visit>
  void for_each_active(Visit&& visit) const {
    for_each_in(active_, visit);
  }
  template <class Visit>
  void for_each_in(Span<const Index> rows, Visit&& visit) const;
  // Calls merge(scan(rows)) for pieces of the active rows, in order. The scans run on threads.
  template <class Scan, class Merge>
  void scan_pieces(const Scan& scan, const Merge& merge) const;

  const Problem problem_;
  double* const beta_;
  const Sums sums_;
  const std::vector<Index>& active_;
  Team& team_;
  // p where the variable can rise (fall), and otherwise the infinity that no search picks.
  std::vector<double> rise_, fall_;

 private:
  template <int kErrors>
  Extremes shifted_extremes() const;
};

// Calls visit(variable, group, neg_grad if it can rise, neg_grad if it can fall). Where it cannot,
// the value is the infinity that no search picks.
template <class Visit>
void Variables::for_each_in(Span<const Index> rows, Visit&& visit) const {
  const double *values = sums_.value, *rise = rise_.data(), *fall = fall_.data();
  if (problem_.variables_per_row == 1 && !problem_.groups) {
    for (Index i : rows) visit(i, 0, rise[i] - values[i], fall[i] - values[i]);
    return;
  }
  for (Index i : rows) {
    for (Index v = i * problem_.variables_per_row; v < (i + 1) * problem_.variables_per_row; ++v) {
      if (problem_.group(v)) {
        visit(v, 1, rise[v] - values[i], fall[v] - values[i]);
      } else {
        visit(v, 0, rise[v] - values[i], fall[v] - values[i]);
      }
    }
  }
}

template <class Scan, class Merge>
void Variables::scan_pieces(const Scan& scan, const Merge& merge) const {
  const Span<const Index> rows = active_;
  if (!shares_scans()) return merge(scan(rows));
  std::vector<decltype(scan(rows))> found(ceil_div(rows.size(), kPiece));
  team_.run(length(found), [&](Index k, int) { found[k] = scan(rows.slice(k * kPiece, kPiece)); });
  std::for_each(found.begin(), found.end(), merge);
}

}  // namespace fastsvm
