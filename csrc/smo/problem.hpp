// The quadratic programme behind every kernel machine:
//
//   min ½ cᵀKc − pᵀβ   subject to   lower ≤ β ≤ upper   and   Σβ constant in each group.
//
// Each row has one variable β or, in regression, two; the row's coefficient c is their sum. There
// is one group, or two in the ν forms. A variable's negative gradient, `neg_grad`, is
// p − (Kc)[its row]. At the optimum, in each group, no variable that can rise has a larger one than
// a variable that can fall. The largest such difference is the maximal violating pair's *gap*.
//
// For a classifier, β = yα and p = y, so `neg_grad` is LIBSVM's −y∇f(α). At the optimum a group's
// free variables share one negative gradient, the *multiplier* of its equality. With one group that
// is the intercept.
//
// Without an intercept there is no equality. That is as if one more variable, unbounded and with a
// gradient of 0, took up Σβ.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/types.hpp"

namespace fastsvm {

// A row's variables lie next to each other.
struct Problem {
  Index rows = 0;
  int variables_per_row = 1;       // 1 or 2.
  const double* linear = nullptr;  // p
  const double* lower = nullptr;
  const double* upper = nullptr;
  const std::uint8_t* groups = nullptr;  // 0 or 1. Null if there is one group.
  bool equalities = true;                // False if there is no intercept.

  Index variables() const { return rows * variables_per_row; }
  Index row(Index variable) const { return variable >> (variables_per_row - 1); }
  int group_count() const { return groups ? 2 : 1; }
  int group(Index variable) const { return groups && groups[variable]; }

  std::vector<double> coefficients(const double* beta) const {
    std::vector<double> sums(rows);
    for (Index v = 0; v < variables(); ++v) sums[row(v)] += beta[v];
    return sums;
  }
};

// In each group, the largest negative gradient among the variables that can rise, and the smallest
// among those that can fall: m(α) and M(α) in LIBSVM's papers.
struct Extremes {
  double top[2] = {-kInfinity, -kInfinity};
  double bottom[2] = {kInfinity, kInfinity};

  // Takes in those of other variables.
  void join(const Extremes& other) {
    for (int group = 0; group < 2; ++group) {
      top[group] = std::max(top[group], other.top[group]);
      bottom[group] = std::min(bottom[group], other.bottom[group]);
    }
  }

  // The maximal violating pair's gap.
  double gap() const { return std::max({top[0] - bottom[0], top[1] - bottom[1], 0.0}); }

  // A group's multiplier, as well as its extremes tell it.
  double middle(int group) const {
    const bool has_top = top[group] > -kInfinity, has_bottom = bottom[group] < kInfinity;
    if (has_top && has_bottom) return (top[group] + bottom[group]) / 2;
    return has_top ? top[group] : has_bottom ? bottom[group] : 0;
  }
  // ρ of the ν forms.
  double margin() const { return (middle(1) - middle(0)) / 2; }
};

}  // namespace fastsvm
