// Dense float64 algebra for matrices too small to repay waking a BLAS's threads.
// Results are row-major and contiguous.
#pragma once

#include "base/matrix.hpp"
#include "base/monitor.hpp"

namespace fastsvm::moments {

// A panel is a row-major matrix of this many columns: two cache lines a row.
inline constexpr Index kPanelWidth = 16;

// out = left × panel, which is a panel too.
void multiply_panel(const DenseView<double>& left, const double* panel, double* out);

// out += left × right. If `upper`, entries below the diagonal become meaningless.
void add_product(const Matrix& left, const Matrix& right, bool upper, double* out);

// Copies the upper triangle of a square onto the lower one.
void mirror_upper(double* square, Index size);

// Finds the upper triangle W with WᵀCW = I for the covariance C. False if a variance is zero, or
// if an eigenvalue of the correlation matrix is at most `least`.
bool invert_root(const double* covariance, Index size, double least, double* basis,
                 const Limits& limits);

}  // namespace fastsvm::moments
