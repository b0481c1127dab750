// Symmetric matrices: sums of the rows' outer products, and their Cholesky factors.
//
// The times are rough nanoseconds on one core. Only their ratios matter, to the choice of a method.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "base/team.hpp"
#include "linear/rows.hpp"

namespace fastsvm::linear {

// Up to this many unknowns a Hessian may be formed and factorised. Trades its memory against
// conjugate gradients, which ill-conditioned data slows down.
inline constexpr Index kMostFactorised = 1500;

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

  // Becomes the Cholesky factor of what fill() writes here. If rounding made that indefinite, its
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
  // x ← (LLᵀ)⁻¹x, for this factor L.
  void solve(double* x);

 private:
  bool eliminate(Team& team);

  Index size_ = 0, stride_ = 0;
  Buffer<double> values_;
};

struct WeightedRow {
  Index row;
  double weight;
};

// gram += Σ weight z zᵀ, with z = (x − centre, 1).
void add_outer_products(const Data& data, Span<const WeightedRow> rows, Square& gram, Team& team);

// The time to multiply one row by a vector, and then add it to another.
double row_time(const Matrix& matrix);
double outer_product_time(const Matrix& matrix);
double factor_time(Index size);

}  // namespace fastsvm::linear
