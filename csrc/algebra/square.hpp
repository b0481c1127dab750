// Symmetric matrices: sums of outer products, and their Cholesky factors.
#pragma once

#include <functional>

#include "algebra/vectors.hpp"

namespace fastsvm {

// A matrix, padded to whole strips, of which only the lower triangle counts. It starts at zero.
class Square {
 public:
  explicit Square(Index size = 0) { reset(size); }

  void reset(Index size);
  // Becomes factor × the first `size` rows and columns of `other`.
  void assign(const Square& other, Index size, double factor);
  // Copies the lower triangle to the upper one.
  void mirror();

  Index size() const { return size_; }
  Index stride() const { return stride_; }
  double* operator[](Index i) { return values_.data() + i * stride_; }
  const double* operator[](Index i) const { return values_.data() + i * stride_; }

  // out += factor × this × x
  void add_product(double factor, const double* x, double* out) const;

  // Becomes its Cholesky factor L. False if it is not positive definite.
  bool eliminate(Team& team);
  // Becomes that of what fill() writes here. If rounding made that indefinite, its
  // diagonal is enlarged. False if nothing helps.
  template <class Fill>
  bool factorise(const Fill& fill, Team& team) {
    for (double damping : {0.0, 1e-14, 1e-12, 1e-9, 1e-6, 1e-3}) {
      fill();
      for (Index i = 0; i < size_; ++i) (*this)[i][i] *= 1 + damping;
      if (eliminate(team)) return true;
    }
    return false;
  }
  // Returns L for a matrix that may be singular. The diagonal grows just enough to outweigh
  // rounding, and a zero there becomes 1. Values that are not finite give the identity.
  Square root(Team& team) const;

  void solve_lower(double* x) const { simd::ops().factor.solve_lower(triangle(), x); }  // L⁻¹x
  void solve_upper(double* x) const { simd::ops().factor.solve_upper(triangle(), x); }  // L⁻ᵀx
  void solve(double* x) const { solve_lower(x), solve_upper(x); }

 private:
  simd::Triangle triangle() const { return {const_cast<double*>(values_.data()), size_, stride_}; }

  Index size_ = 0, stride_ = 0;
  Buffer<double> values_;
};

// Rough nanoseconds on one core. Only their ratios matter, to the choice of a method.
double factor_time(Index size);
double dense_term_time(Index size);
double sparse_term_time(double entries);

// sum += Σ weight × vvᵀ over `count` terms. No bit depends on the number of threads.

// Writes all of term k's v, and returns its weight.
using DenseTerm = std::function<double(Index k, double* v)>;
void add_outer_products(Index count, const DenseTerm& term, Square& sum, Team& team);

// Writes its entries, places ascending, and returns their number and its weight.
using SparseTerm = std::function<std::pair<Index, double>(Index k, Index* places, double* values)>;
void add_outer_products(Index count, double mean_entries, const SparseTerm& term, Square& sum,
                        Team& team);

}  // namespace fastsvm
