// The inner loop of a small float64 matrix product.
#pragma once

#include "base/types.hpp"

namespace fastsvm::simd {

// A panel is a row-major matrix of this many columns: two cache lines a row.
inline constexpr Index kPanelWidth = 16;

struct Strided {
  const double* values;
  Index rows, cols;
  Index row_stride, col_stride;
};

struct PanelOps {
  // out = left × panel. The panel has left.cols rows, and `out` is a panel of left.rows rows.
  void (*multiply)(const Strided& left, const double* panel, double* out);
};

}  // namespace fastsvm::simd
