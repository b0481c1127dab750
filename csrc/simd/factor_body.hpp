// The bodies of FactorOps.
#pragma once

#include "simd/factor_ops.hpp"
#include "simd/vector.hpp"

namespace fastsvm::simd::FASTSVM_LEVEL {

// out[r] = x · (rows + r·stride) over `size` entries.
template <int kRows>
FASTSVM_INLINE void dot_rows(const double* x, const double* rows, Index stride, Index size,
                             double* out) {
  constexpr int kWidth = kLanes<double>;
  Vec<double> even[kRows] = {}, odd[kRows] = {};
  Index k = 0;
  for (; k + 2 * kWidth <= size; k += 2 * kWidth) {
    const Vec<double> first = load(x + k), second = load(x + k + kWidth);
    FASTSVM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      even[r] += first * load(rows + r * stride + k);
      odd[r] += second * load(rows + r * stride + k + kWidth);
    }
  }
  FASTSVM_UNROLL
  for (int r = 0; r < kRows; ++r) out[r] = sum_lanes<double>(even[r] + odd[r]);
  for (; k < size; ++k) {
    FASTSVM_UNROLL
    for (int r = 0; r < kRows; ++r) out[r] += x[k] * rows[r * stride + k];
  }
}

FASTSVM_INLINE void subtract_multiple(double factor, const double* __restrict from, Index size,
                                      double* __restrict x) {
  for (Index k = 0; k < size; ++k) x[k] -= factor * from[k];
}

// Finishes columns [first, last) of kRows rows, whose earlier columns are done.
template <int kRows>
FASTSVM_INLINE void eliminate(Triangle a, double* rows, Index first, Index last) {
  for (Index j = first; j < last; ++j) {
    const double* pivot_row = a.values + j * a.stride;
    const double per_pivot = 1 / pivot_row[j];
    double dots[kRows];
    dot_rows<kRows>(pivot_row, rows, a.stride, j, dots);
    FASTSVM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      rows[r * a.stride + j] = (rows[r * a.stride + j] - dots[r]) * per_pivot;
    }
  }
}

inline bool factor(Triangle a) {
  constexpr int kPanel = 4;  // Rows that share one pass over the finished ones.
  for (Index i = 0, done = 0; i < a.size; ++i) {
    double* row = a.values + i * a.stride;
    if (i % kPanel == 0) {
      done = i + kPanel <= a.size ? i : 0;
      eliminate<kPanel>(a, row, 0, done);
    }
    eliminate<1>(a, row, done, i);
    double square;
    dot_rows<1>(row, row, 0, i, &square);
    if (!(row[i] > square)) return false;
    row[i] = __builtin_sqrt(row[i] - square);
  }
  return true;
}

inline void solve_lower(Triangle l, double* x) {
  Index first = 0;
  while (first < l.size && x[first] == 0) ++first;
  for (Index i = first; i < l.size; ++i) {
    const double* row = l.values + i * l.stride;
    double dot;
    dot_rows<1>(x + first, row + first, 0, i - first, &dot);
    x[i] = (x[i] - dot) / row[i];
  }
}

inline void solve_upper(Triangle l, double* x) {
  for (Index i = l.size - 1; i >= 0; --i) {
    const double* row = l.values + i * l.stride;
    x[i] /= row[i];
    subtract_multiple(x[i], row, i, x);
  }
}

inline void project_out(const double* unit, Index size, double* x) {
  double dot;
  dot_rows<1>(unit, x, 0, size, &dot);
  subtract_multiple(dot, unit, size, x);
}

constexpr FactorOps factor_ops() { return {factor, solve_lower, solve_upper, project_out}; }

}  // namespace fastsvm::simd::FASTSVM_LEVEL
