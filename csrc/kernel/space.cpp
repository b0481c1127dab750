#include "kernel/space.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "simd/ops.hpp"

namespace fastsvm {
namespace {

constexpr double kLog2E = 1.4426950408889634;
// The bound is first order. It is trusted up to this relative error, and kHeadroom covers the rest.
constexpr double kMostRelativeError = 0.05;
constexpr double kHeadroom = 1.1;
// The roundings of a weighted sum over one tile: the weight, the product and the additions.
constexpr double kWeighRoundings = simd::kTileRows + 2;
// The errors of simd's exp2 (relative) and tanh (absolute), in unit roundoffs.
constexpr double kExpRoundings = 8, kTanhRoundings = 16;

// The most roundings that one feature's term goes through in a pairing.
double chain_length(RowSize row, bool sparse) {
  if (sparse || row.terms <= simd::kDepthBlock) return row.terms;
  return simd::kDepthBlock + std::ceil(row.terms / simd::kDepthBlock);
}

}  // namespace

template <class T>
simd::Link<T> Space::link() const {
  using Link = simd::Link<T>;
  const T scale = static_cast<T>(gamma), offset = static_cast<T>(coef0);
  switch (kind) {
    case KernelKind::kLinear: return {Link::kPower, 1, 0, 1};
    case KernelKind::kPoly: return {Link::kPower, scale, offset, degree};
    case KernelKind::kSigmoid: return {Link::kTanh, scale, offset, 0};
    case KernelKind::kRbf:
    case KernelKind::kLaplacian: return {Link::kExp2, static_cast<T>(2 * gamma * kLog2E), 0, 0};
  }
  __builtin_unreachable();
}

void Space::link_measures(Span<double> values) const {
  using simd::kTileLanes;
  static constexpr double kNoBias[kTileLanes] = {};
  simd::Link<double> function = link<double>();
  if (by_distance()) function.scale /= -2;
  // Zero times an infinite distance is still zero.
  if (function.scale == 0) std::fill(values.begin(), values.end(), 0.0);
  for (Index first = 0; first < values.size(); first += kTileLanes) {
    double* row = &values[first];
    simd::tile_ops(0.0).link(function, row, kNoBias, kNoBias, {1, kTileLanes}, &row);
  }
}

double Space::bias(RowSize row) const { return by_distance() ? -gamma * kLog2E * row.norm : 0; }

double Space::diagonal(RowSize row) const {
  const auto f = link<double>();
  return f.shape == f.kPower ? std::pow(f.scale * row.norm + std::abs(f.offset), f.degree) : 1;
}

template <class T>
double Space::error_scale(RowSize row) const {
  constexpr bool kSingle = sizeof(T) == 4;
  constexpr double kUnit = std::numeric_limits<T>::epsilon() / 2;
  constexpr double kLargest = kSingle ? 1e30 : 1e300;
  // Counting this in a norm covers the underflow of the row's entries and products.
  constexpr double kUnderflow = kSingle ? 1e-20 : 1e-290;
  const auto f = link<double>();
  const double factor = linear() ? 1 : gamma;
  const auto reach = [&](RowSize size) { return factor * (size.norm + kUnderflow); };
  if (!(std::max({row.norm, factor, reach(row)}) < kLargest)) return kInfinity;
  if (kSingle && factor > 0 && factor < 1 / kLargest) return kInfinity;

  const double argument = reach(row) + std::abs(f.offset);
  const double roundings = chain_length(row, sparse) + 7;
  if (!(argument < kLargest)) return kInfinity;
  switch (f.shape) {
    case simd::Link<double>::kExp2: {
      const auto share = [&](RowSize size) {
        // In float64 the distances of a far row are taken directly.
        const double most = kSingle ? kInfinity : kFarExponent;
        const double exponent = (chain_length(size, sparse) + 11) * std::min(reach(size), most);
        return kUnit * (exponent + (kExpRoundings + kWeighRoundings) / 2);
      };
      if (kSingle && share(row) > kMostRelativeError) return kInfinity;
      const double own = std::min(share(row), kMostRelativeError);
      const double usual = std::min(share(typical), kMostRelativeError);
      // The relative error is share(x) + share(z); Cauchy–Schwarz bounds that by a product.
      return std::sqrt(kHeadroom * (own * own + usual * usual) / usual);
    }
    case simd::Link<double>::kTanh: {
      // Float64's bound only estimates a doubt, and so far out nearly all values are exactly ±1.
      const double felt = kSingle ? argument : std::min(argument, kFarExponent);
      return std::sqrt(kHeadroom * kUnit * (roundings * felt + kTanhRoundings + kWeighRoundings));
    }
    case simd::Link<double>::kPower: {
      const double value = linear() ? argument : std::pow(argument, f.degree);
      const double relative = kUnit * (f.degree * roundings + kWeighRoundings);
      if (!(value < kLargest) || relative > kMostRelativeError) return kInfinity;
      return std::sqrt(kHeadroom * relative * value + 1 / kLargest);
    }
  }
  __builtin_unreachable();
}

double Space::cost(Index columns) const {
  constexpr double kLinkCycles = 50, kFeatureCycles = 4;
  const bool scattered = sparse && columns > kNarrow;
  const double passes = absolute() ? 2 : 1;
  return kLinkCycles + kFeatureCycles * typical.terms * (scattered ? 3 : passes);
}

template simd::Link<float> Space::link<float>() const;
template simd::Link<double> Space::link<double>() const;
template double Space::error_scale<float>(RowSize) const;
template double Space::error_scale<double>(RowSize) const;

}  // namespace fastsvm
