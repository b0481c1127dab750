// The body of PanelOps.
#pragma once

#include "simd/panel_ops.hpp"
#include "simd/vector.hpp"

namespace fastsvm::simd::FASTSVM_LEVEL {
namespace panel {

inline constexpr int kWidth = kLanes<double>;
inline constexpr int kVectors = kPanelWidth / kWidth;
// The most rows whose sums all stay in registers.
inline constexpr int kTallest = kWidth == 8 ? 8 : kWidth == 4 ? 3 : 1;

// Multiplies the rows from `first` on: kRows at a time, and the rest in lower tiles.
template <int kRows>
FASTSVM_INLINE void multiply_from(Index first, const Strided left, const double* panel,
                                  double* out) {
  for (; first + kRows <= left.rows; first += kRows) {
    Vec<double> sums[kRows][kVectors] = {};
    const double* column = left.values + first * left.row_stride;
    for (Index k = 0; k < left.cols; ++k, column += left.col_stride) {
      FASTSVM_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Vec<double> factor = splat(column[r * left.row_stride]);
        FASTSVM_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] += factor * load(panel + k * kPanelWidth + v * kWidth);
        }
      }
    }
    FASTSVM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      FASTSVM_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        store(out + (first + r) * kPanelWidth + v * kWidth, sums[r][v]);
      }
    }
  }
  if constexpr (kRows > 1) multiply_from<kRows / 2>(first, left, panel, out);
}

inline void multiply(const Strided& left, const double* panel, double* out) {
  multiply_from<kTallest>(0, left, panel, out);
}

}  // namespace panel

constexpr PanelOps panel_ops() { return {panel::multiply}; }

}  // namespace fastsvm::simd::FASTSVM_LEVEL
