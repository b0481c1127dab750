// The vector type of the level being compiled, and its primitive operations.
#pragma once

#include <cstdint>

#include "base/types.hpp"

#define FASTSVM_INLINE inline __attribute__((always_inline))
#define FASTSVM_UNROLL _Pragma("GCC unroll 16")

namespace fastsvm::simd::FASTSVM_LEVEL {

template <class T>
struct Types;
template <>
struct Types<float> {
  using Integer = std::int32_t;
  typedef std::uint32_t Bits __attribute__((vector_size(FASTSVM_VECTOR_BYTES)));
  typedef float Vector __attribute__((vector_size(FASTSVM_VECTOR_BYTES)));
  typedef Integer Mask __attribute__((vector_size(FASTSVM_VECTOR_BYTES)));
};
template <>
struct Types<double> {
  using Integer = std::int64_t;
  typedef std::uint64_t Bits __attribute__((vector_size(FASTSVM_VECTOR_BYTES)));
  typedef double Vector __attribute__((vector_size(FASTSVM_VECTOR_BYTES)));
  typedef Integer Mask __attribute__((vector_size(FASTSVM_VECTOR_BYTES)));
};

template <class T>
using Vec = typename Types<T>::Vector;
// Integers of T's width: the result of a comparison, or the bits of a Vec<T>.
template <class T>
using Mask = typename Types<T>::Mask;
// The same without a sign, for arithmetic that wraps.
template <class T>
using Bits = typename Types<T>::Bits;
template <class T>
inline constexpr int kLanes = FASTSVM_VECTOR_BYTES / sizeof(T);

template <class T>
FASTSVM_INLINE Vec<T> load(const T* from) {
  Vec<T> v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
FASTSVM_INLINE void store(T* to, Vec<T> v) {
  __builtin_memcpy(to, &v, sizeof v);
}

// Subtracting zero changes no value, not even -0, so this compiles to a bare broadcast.
template <class T>
FASTSVM_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// kLanes<double> consecutive values, as doubles.
FASTSVM_INLINE Vec<double> load_wide(const double* from) { return load(from); }
FASTSVM_INLINE Vec<double> load_wide(const float* from) {
  Vec<double> v;
  FASTSVM_UNROLL
  for (int lane = 0; lane < kLanes<double>; ++lane) v[lane] = from[lane];
  return v;
}

// Both return b if either is NaN.
template <class V>
FASTSVM_INLINE V max(V a, V b) {
  return a > b ? a : b;
}
template <class V>
FASTSVM_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

template <class T>
FASTSVM_INLINE Vec<T> abs(Vec<T> v) {
  return (Vec<T>)((Mask<T>)v & ~(Mask<T>)splat(T(-0.0)));
}

template <class T>
FASTSVM_INLINE T sum_lanes(Vec<T> v) {
  FASTSVM_UNROLL
  for (int half = kLanes<T> / 2; half > 0; half /= 2) {
    FASTSVM_UNROLL
    for (int lane = 0; lane < half; ++lane) v[lane] += v[lane + half];
  }
  return v[0];
}

}  // namespace fastsvm::simd::FASTSVM_LEVEL
