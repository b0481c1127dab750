// The bodies of product_ops.hpp.
#pragma once

#include "simd/product_ops.hpp"
#include "simd/vector.hpp"

namespace fastsvm::simd::FASTSVM_LEVEL {
namespace product {

using V = Vec<double>;
inline constexpr Index kWidth = kLanes<double>;
// The widest vector that divides every padded row.
inline constexpr Index kShortWidth = kWidth < kTablePadding ? kWidth : kTablePadding;
typedef double Short __attribute__((vector_size(kShortWidth * sizeof(double))));

template <class U>
FASTSVM_INLINE U read(const double* from) {
  U v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class U>
FASTSVM_INLINE void write(double* to, U v) {
  __builtin_memcpy(to, &v, sizeof v);
}

// out[r] += (line r) · x
template <int kLines, class T>
FASTSVM_INLINE void dot_lines(const T* a, Index stride, Index size, const double* x, double* out) {
  V sums[kLines] = {};
  Index k = 0;
  for (; k + kWidth <= size; k += kWidth) {
    FASTSVM_UNROLL
    for (int r = 0; r < kLines; ++r) sums[r] += load_wide(a + r * stride + k) * load(x + k);
  }
  double totals[kLines];
  FASTSVM_UNROLL
  for (int r = 0; r < kLines; ++r) totals[r] = sum_lanes<double>(sums[r]);
  FASTSVM_UNROLL
  for (Index lane = 0; lane < kWidth - 1; ++lane, ++k) {
    if (k >= size) break;
    FASTSVM_UNROLL
    for (int r = 0; r < kLines; ++r) totals[r] += a[r * stride + k] * x[k];
  }
  FASTSVM_UNROLL
  for (int r = 0; r < kLines; ++r) out[r] += totals[r];
}

// out += Σ x[r] × (line r)
template <int kLines, class T>
FASTSVM_INLINE void add_lines(const T* a, Index stride, Index size, const double* x, double* out) {
  double factors[kLines];
  FASTSVM_UNROLL
  for (int r = 0; r < kLines; ++r) factors[r] = x[r];
  Index k = 0;
  for (; k + kWidth <= size; k += kWidth) {
    V sum = load(out + k);
    FASTSVM_UNROLL
    for (int r = 0; r < kLines; ++r) sum += factors[r] * load_wide(a + r * stride + k);
    store(out + k, sum);
  }
  FASTSVM_UNROLL
  for (Index lane = 0; lane < kWidth - 1; ++lane, ++k) {
    if (k >= size) break;
    double sum = out[k];
    FASTSVM_UNROLL
    for (int r = 0; r < kLines; ++r) sum += factors[r] * a[r * stride + k];
    out[k] = sum;
  }
}

template <class T>
void multiply_vector(const Strided<T> a, const double* x, double* out) {
  constexpr int kLines = 8;
  Index i = 0;
  if (a.col_stride == 1) {
    const Index stride = a.row_stride;
    for (; i + kLines <= a.rows; i += kLines) {
      dot_lines<kLines>(a.values + i * stride, stride, a.cols, x, out + i);
    }
    for (; i < a.rows; ++i) dot_lines<1>(a.values + i * stride, stride, a.cols, x, out + i);
  } else {
    const Index stride = a.col_stride;
    for (; i + kLines <= a.cols; i += kLines) {
      add_lines<kLines>(a.values + i * stride, stride, a.rows, x + i, out);
    }
    for (; i < a.cols; ++i) add_lines<1>(a.values + i * stride, stride, a.rows, x + i, out);
  }
}

// kRows rows of `a` from `first` on, times kVectors vectors of each row of `in`.
template <int kRows, int kVectors, class U, class T>
FASTSVM_INLINE void multiply_tile(const Strided<T>& a, Index first, const double* in, Index stride,
                                  double* out) {
  constexpr Index kStep = sizeof(U) / sizeof(double);
  U sums[kRows][kVectors] = {};
  const T* x = a.values + first * a.row_stride;
  for (Index k = 0; k < a.cols; ++k, x += a.col_stride, in += stride) {
    FASTSVM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const double factor = x[r * a.row_stride];
      FASTSVM_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] += factor * read<U>(in + v * kStep);
    }
  }
  FASTSVM_UNROLL
  for (int r = 0; r < kRows; ++r) {
    FASTSVM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      double* to = out + (first + r) * stride + v * kStep;
      write(to, read<U>(to) + sums[r][v]);
    }
  }
}

template <int kVectors, class U, class T>
void multiply_panel(const Strided<T> a, const double* in, Index stride, double* out) {
  // As many sums as the registers hold: AVX-512 has 32, and the others may have 16.
  constexpr int kRows = kWidth == 8 || kVectors == 1 ? 8 : 4;
  Index i = 0;
  for (; i + kRows <= a.rows; i += kRows) multiply_tile<kRows, kVectors, U>(a, i, in, stride, out);
  for (; i + 2 <= a.rows; i += 2) multiply_tile<2, kVectors, U>(a, i, in, stride, out);
  if (i < a.rows) multiply_tile<1, kVectors, U>(a, i, in, stride, out);
}

template <class T>
void multiply(const Strided<T>& a, const double* in, Index width, Index stride, double* out) {
  if (width == 1) return multiply_vector(a, in, out);
  constexpr Index kDepth = 128;  // Rows of `in` whose panel stays in the first-level cache.
  for (Index k = 0; k < a.cols; k += kDepth, in += kDepth * stride) {
    const Strided<T> part{a.values + k * a.col_stride, a.rows, min(kDepth, a.cols - k),
                          a.row_stride, a.col_stride};
    for (Index c = 0; c < width;) {
      const Index vectors = min<Index>((width - c) / kWidth, 3);
      if (vectors == 3) multiply_panel<3, V>(part, in + c, stride, out + c);
      if (vectors == 2) multiply_panel<2, V>(part, in + c, stride, out + c);
      if (vectors == 1) multiply_panel<1, V>(part, in + c, stride, out + c);
      if (vectors == 0) multiply_panel<1, Short>(part, in + c, stride, out + c);
      c += vectors ? vectors * kWidth : kShortWidth;
    }
  }
}

template <class T>
void moments(const Strided<T>& a, const double* shares, const double* origin,
             double* __restrict sums, double* __restrict squares) {
  if (a.col_stride == 1) {
    for (Index i = 0; i < a.rows; ++i) {
      const T* x = a.values + i * a.row_stride;
      for (Index j = 0; j < a.cols; ++j) {
        const double away = x[j] - origin[j], part = shares[i] * away;
        sums[j] += part, squares[j] += part * away;
      }
    }
    return;
  }
  for (Index j = 0; j < a.cols; ++j) {
    const T* x = a.values + j * a.col_stride;
    V sum = {}, square = {};
    Index i = 0;
    for (; i + kWidth <= a.rows; i += kWidth) {
      const V away = load_wide(x + i) - origin[j], part = load(shares + i) * away;
      sum += part, square += part * away;
    }
    sums[j] += sum_lanes<double>(sum), squares[j] += sum_lanes<double>(square);
    for (; i < a.rows; ++i) {
      const double away = x[i] - origin[j], part = shares[i] * away;
      sums[j] += part, squares[j] += part * away;
    }
  }
}

// out += factor × in, for one padded row.
FASTSVM_INLINE void add_row(double factor, const double* in, Index width, double* out) {
  Index c = 0;
  for (; c + kWidth <= width; c += kWidth) store(out + c, load(out + c) + factor * load(in + c));
  if (c < width) write(out + c, read<Short>(out + c) + factor * read<Short>(in + c));
}

template <int kVectors, class U>
FASTSVM_INLINE void gather_panel(const Lines& a, Index line, const double* in, Index width,
                                 double* out) {
  constexpr Index kStep = sizeof(U) / sizeof(double);
  U sums[kVectors] = {};
  for (Index k = a.starts[line]; k < a.starts[line + 1]; ++k) {
    const double* row = in + a.places[k] * width;
    FASTSVM_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v] += a.values[k] * read<U>(row + v * kStep);
  }
  FASTSVM_UNROLL
  for (int v = 0; v < kVectors; ++v) write(out + v * kStep, read<U>(out + v * kStep) + sums[v]);
}

inline void gather(const Lines& lines, const double* in, Index width, double* out) {
  const Lines a = lines;
  for (Index i = 0; i < a.count; ++i, out += width) {
    if (width == 1) {
      double even = 0, odd = 0;
      Index k = a.starts[i];
      for (; k + 2 <= a.starts[i + 1]; k += 2) {
        even += a.values[k] * in[a.places[k]];
        odd += a.values[k + 1] * in[a.places[k + 1]];
        asm("" : "+r"(k));  // Vectorised, this loop takes longer.
      }
      if (k < a.starts[i + 1]) even += a.values[k] * in[a.places[k]];
      *out += even + odd;
      continue;
    }
    Index c = 0;
    for (; c + 4 * kWidth <= width; c += 4 * kWidth)
      gather_panel<4, V>(a, i, in + c, width, out + c);
    for (; c + 2 * kWidth <= width; c += 2 * kWidth)
      gather_panel<2, V>(a, i, in + c, width, out + c);
    for (; c + kWidth <= width; c += kWidth) gather_panel<1, V>(a, i, in + c, width, out + c);
    if (c < width) gather_panel<1, Short>(a, i, in + c, width, out + c);
  }
}

inline void scatter(const Lines& lines, const double* in, Index width, double* out) {
  const Lines a = lines;
  for (Index i = 0; i < a.count; ++i, in += width) {
    const Index first = a.starts[i], last = a.starts[i + 1];
    if (width > 1) {
      for (Index k = first; k < last; ++k)
        add_row(a.values[k], in, width, out + a.places[k] * width);
    } else if (const double factor = *in; factor != 0) {
      for (Index k = first; k < last; ++k) out[a.places[k]] += factor * a.values[k];
    }
  }
}

inline void add_products(double factor, const double* a, const double* b, Index size,
                         double* __restrict out) {
  for (Index k = 0; k < size; ++k) out[k] += factor * a[k] * b[k];
}

}  // namespace product

constexpr ProductOps product_ops() {
  return {{product::multiply<float>, product::moments<float>},
          {product::multiply<double>, product::moments<double>},
          product::gather,
          product::scatter,
          product::add_products};
}

}  // namespace fastsvm::simd::FASTSVM_LEVEL
