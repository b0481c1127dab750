// Symmetric matrices: sums of outer products, and their Cholesky factors.
#pragma once

#include <functional>

#include "logistic/vectors.hpp"

namespace fastsvm::logistic {

// Costs are counted in entries of a dense pass. A multiplication costs this much in a matrix
// product, and in a factorisation.
inline constexpr double kProductCost = 0.07, kFactorCost = 0.2;

// Only the lower triangle has a meaning.
struct Square {
  Square() = default;
  // An odd number of cache lines in a row spreads a column over the cache's sets.
  explicit Square(Index order) : size(order), stride(round_up(order, 8) | 8), values(size * stride) {}

  double* operator[](Index i) { return values.data() + i * stride; }
  const double* operator[](Index i) const { return values.data() + i * stride; }

  // Replaces the matrix by L with LLᵀ equal to it, but for a diagonal just large enough to outweigh
  // rounding. A zero on the diagonal becomes 1.
  void factor();
  void solve_lower(double* x) const { simd::ops().factor.solve_lower(triangle(), x); }
  void solve_upper(double* x) const { simd::ops().factor.solve_upper(triangle(), x); }

  Index size = 0, stride = 0;
  Reals values;

 private:
  simd::Triangle triangle() const { return {const_cast<double*>(values.data()), size, stride}; }
};

// Returns Σ vvᵀ over `count` vectors of `size` values, which fill(i, v) writes.
Square sum_outer_products(Index count, Index size, const std::function<void(Index, double*)>& fill,
                          Team& team);

}  // namespace fastsvm::logistic
