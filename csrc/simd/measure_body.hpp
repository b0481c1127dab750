// The bodies of TileOps' measures: products and distances of dense rows, where they lie.
#pragma once

#include "simd/tile_ops.hpp"
#include "simd/vector.hpp"

namespace fastsvm::simd::FASTSVM_LEVEL {

template <class T>
inline constexpr int kFewVectors = kFewLanes / kLanes<T> < 4 ? kFewLanes / kLanes<T> : 4;

template <Measure kMeasure, class V>
FASTSVM_INLINE V term(V x, V z) {
  if constexpr (kMeasure == Measure::kProduct) return x * z;
  if constexpr (kMeasure == Measure::kSquaredDistance) return (x - z) * (x - z);
  return max(x - z, z - x);
}

// Takes several rows at once, which share the loads of x, or one row in several chains.
template <class T, Measure kMeasure, int kRows, int kChains>
FASTSVM_INLINE void measure_rows(const T* x, const T* z, Index depth, Index stride, T* out) {
  Vec<T> sums[kRows][kChains] = {};
  Index k = 0;
  for (; k + kChains * kLanes<T> <= depth; k += kChains * kLanes<T>) {
    FASTSVM_UNROLL
    for (int i = 0; i < kRows * kChains; ++i) {
      const Index r = i / kChains, at = k + i % kChains * kLanes<T>;
      sums[r][i % kChains] += term<kMeasure>(load(x + at), load(z + r * stride + at));
    }
  }
  for (; kChains > 1 && k + kLanes<T> <= depth; k += kLanes<T>) {
    sums[0][0] += term<kMeasure>(load(x + k), load(z + k));
  }
  FASTSVM_UNROLL
  for (int r = 0; r < kRows; ++r) {
    for (int c = 1; c < kChains; ++c) sums[r][0] += sums[r][c];
    T sum = k ? sum_lanes<T>(sums[r][0]) : 0;
    // The bound keeps the compiler from vectorising these few terms.
    for (int i = 0; i < kLanes<T> - 1 && k + i < depth; ++i) {
      sum += term<kMeasure>(x[k + i], z[r * stride + k + i]);
    }
    out[r] += sum;
  }
}

template <class T, Measure kMeasure>
void measure_as(const T* x, DenseRows<T> rows, T* out) {
  const auto [z, count, depth, stride] = rows;
  Index r = 0;
  for (; r + 4 <= count; r += 4) {
    measure_rows<T, kMeasure, 4, 1>(x, z + r * stride, depth, stride, out + r);
  }
  for (; r < count; ++r) measure_rows<T, kMeasure, 1, 4>(x, z + r * stride, depth, stride, out + r);
}

template <class T, Measure kMeasure, int kRows>
FASTSVM_INLINE void measure_strip(const T* panel, const T* z, Index depth, Index stride, T* out) {
  constexpr int kVectors = kFewVectors<T>;
  for (int lane = 0; lane < kFewLanes; lane += kVectors * kLanes<T>) {
    Vec<T> sums[kRows * kVectors] = {};
    for (Index k = 0; k < depth; ++k) {
      FASTSVM_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        const Vec<T> x = load(panel + k * kFewLanes + lane + i % kVectors * kLanes<T>);
        sums[i] += term<kMeasure>(x, splat(z[i / kVectors * stride + k]));
      }
    }
    FASTSVM_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      T* to = out + i / kVectors * kFewLanes + lane + i % kVectors * kLanes<T>;
      store(to, load(to) + sums[i]);
    }
  }
}

template <class T, Measure kMeasure>
void measure_lanes_as(const T* panel, DenseRows<T> rows, T* out) {
  // Half of the registers hold sums.
  constexpr int kRows = FASTSVM_VECTOR_BYTES == 64 ? 4 : 2;
  const auto [z, count, depth, stride] = rows;
  Index r = 0;
  for (; r + kRows <= count; r += kRows) {
    measure_strip<T, kMeasure, kRows>(panel, z + r * stride, depth, stride, out + r * kFewLanes);
  }
  for (; r < count; ++r) {
    measure_strip<T, kMeasure, 1>(panel, z + r * stride, depth, stride, out + r * kFewLanes);
  }
}

template <class T>
void measure(Measure kind, const T* x, DenseRows<T> rows, T* out) {
  switch (kind) {
    case Measure::kProduct: return measure_as<T, Measure::kProduct>(x, rows, out);
    case Measure::kSquaredDistance: return measure_as<T, Measure::kSquaredDistance>(x, rows, out);
    case Measure::kAbsoluteDistance: return measure_as<T, Measure::kAbsoluteDistance>(x, rows, out);
  }
}

template <class T>
void measure_lanes(Measure kind, const T* x, DenseRows<T> rows, T* out) {
  switch (kind) {
    case Measure::kProduct: return measure_lanes_as<T, Measure::kProduct>(x, rows, out);
    case Measure::kSquaredDistance:
      return measure_lanes_as<T, Measure::kSquaredDistance>(x, rows, out);
    case Measure::kAbsoluteDistance:
      return measure_lanes_as<T, Measure::kAbsoluteDistance>(x, rows, out);
  }
}

}  // namespace fastsvm::simd::FASTSVM_LEVEL
