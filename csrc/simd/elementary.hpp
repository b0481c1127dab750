// Elementary functions of vectors, good to a few units in the last place.
#pragma once

#include "simd/tile_ops.hpp"
#include "simd/vector.hpp"

namespace fastsvm::simd::FASTSVM_LEVEL {

// Chebyshev interpolants of (2^f − 1)/f on [−½, ½], highest power first. Their relative errors in
// 2^f are 1.7e-7 and 8.5e-18.
FASTSVM_INLINE Vec<float> exp2_slope(Vec<float> f) {
  Vec<float> p = 0.00133822638333559f * f + 0.00966734024979558f;
  p = p * f + 0.055503798003554844f;
  p = p * f + 0.24022336772583694f;
  return p * f + 0.6931471805599453f;
}

FASTSVM_INLINE Vec<double> exp2_slope(Vec<double> f) {
  Vec<double> p = 4.4549605981865186e-10 * f + 7.072585949269223e-09;
  p = p * f + 1.0178062445845774e-07;
  p = p * f + 1.321544258792169e-06;
  p = p * f + 1.525273382983612e-05;
  p = p * f + 0.0001540353044173605;
  p = p * f + 0.0013333558146416936;
  p = p * f + 0.009618129107606888;
  p = p * f + 0.0555041086648216;
  p = p * f + 0.24022650695910097;
  return p * f + 0.6931471805599453;
}

// 2^max(x, kLeastExponent), for x below 127.
template <class T>
FASTSVM_INLINE Vec<T> exp2(Vec<T> x) {
  constexpr int kMantissaBits = sizeof(T) == 4 ? 23 : 52;
  // Adding this rounds x to an integer, which it leaves in the mantissa's low bits.
  constexpr T kRounder = T(std::int64_t{3} << (kMantissaBits - 1));
  x = max(x, splat(T(kLeastExponent<T>)));
  const Vec<T> rounded = x + kRounder;
  const Vec<T> fraction = x - (rounded - kRounder);
  const Vec<T> mantissa = exp2_slope(fraction) * fraction + T(1);
  return (Vec<T>)((Bits<T>)mantissa + ((Bits<T>)rounded << kMantissaBits));
}

// The error is absolute, not relative.
template <class T>
FASTSVM_INLINE Vec<T> tanh(Vec<T> x) {
  constexpr T kTwoLog2E = T(2.8853900817779268);
  const Vec<T> growth = exp2<T>(min(x * kTwoLog2E, splat(T(100))));
  return (growth - T(1)) / (growth + T(1));
}

template <class T>
FASTSVM_INLINE Vec<T> power(Vec<T> x, int degree) {
  Vec<T> result = splat(T(1));
  for (; degree > 1; degree /= 2, x *= x) {
    if (degree % 2) result *= x;
  }
  return degree ? result * x : result;
}

}  // namespace fastsvm::simd::FASTSVM_LEVEL
