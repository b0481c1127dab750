#include "kernel/function.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "simd/ops.hpp"

namespace fastsvm {
namespace {

constexpr double kLog2E = 1.4426950408889634;
// The bound is first order. It is trusted up to this relative error, and kHeadroom covers the rest.
constexpr double kMostRelativeError = 0.05;
constexpr double kHeadroom = 1.1;
// The errors of simd's exp2 (relative) and tanh (absolute), in unit roundoffs.
constexpr double kExpRoundings = 8, kTanhRoundings = 16;

// The most roundings that one feature's term goes through in a dot product.
double chain_length(const KernelFunction& function, RowSize row) {
  if (function.frame.unordered_sources) {
    // The RBF kernel's norms are then terms of the product too, which doubles what is rounded.
    return function.kind == KernelKind::kRbf ? 2 * row.terms : row.terms;
  }
  if (function.frame.sparse || row.terms <= simd::kDepthBlock) return row.terms;
  return simd::kDepthBlock + std::ceil(row.terms / simd::kDepthBlock);
}

}  // namespace

template <class T>
simd::KernelMap<T> KernelFunction::map() const {
  using KernelMap = simd::KernelMap<T>;
  const T scale = static_cast<T>(gamma), offset = static_cast<T>(coef0);
  switch (kind) {
    case KernelKind::kLinear: return {KernelMap::kPower, 1, 0, 1};
    case KernelKind::kPoly: return {KernelMap::kPower, scale, offset, degree};
    case KernelKind::kSigmoid: return {KernelMap::kTanh, scale, offset, 0};
    case KernelKind::kTanimoto: return {KernelMap::kRatio, 1, 0, 0};
    case KernelKind::kRbf:
    case KernelKind::kLaplacian:
    case KernelKind::kChi2:
      return {KernelMap::kExp2, static_cast<T>(dot_factor() * gamma * kLog2E), 0, 0};
  }
  __builtin_unreachable();
}

void KernelFunction::map_metrics(Span<double> values) const {
  if (by_ratio()) return;
  using simd::kTileLanes;
  static constexpr double kNoTerms[kTileLanes] = {};
  simd::KernelMap<double> f = map<double>();
  if (by_distance()) f.scale /= -dot_factor();
  // Zero times an infinite distance is still zero.
  if (f.scale == 0) std::fill(values.begin(), values.end(), 0.0);
  for (Index first = 0; first < values.size(); first += kTileLanes) {
    double* row = &values[first];
    simd::tile_ops(0.0).map(f, row, kNoTerms, kNoTerms, {1, kTileLanes}, &row);
  }
}

void KernelFunction::map_first(Index count, std::vector<double>& values) const {
  if (linear()) return;
  const Index padded = round_up(count, simd::kTileLanes);
  if (length(values) < padded) values.resize(padded);
  std::fill(values.begin() + count, values.begin() + padded, 0.0);
  map_metrics({values.data(), padded});
}

double KernelFunction::row_term(RowSize row) const {
  if (by_ratio()) return row.norm;
  return by_distance() ? -gamma * kLog2E * row.norm : 0;
}

double KernelFunction::diagonal(RowSize row) const {
  const auto f = map<double>();
  return f.shape == f.kPower ? std::pow(f.scale * row.norm + std::abs(f.offset), f.degree) : 1;
}

template <class T>
double KernelFunction::error_scale(RowSize row) const {
  constexpr bool kSingle = sizeof(T) == 4;
  constexpr double kUnit = std::numeric_limits<T>::epsilon() / 2;
  constexpr double kLargest = kSingle ? 1e30 : 1e300;
  // Counting this in a norm covers the underflow of the row's entries and products.
  constexpr double kUnderflow = kSingle ? 1e-20 : 1e-290;
  const auto f = map<double>();
  const double factor = linear() || by_ratio() ? 1 : gamma;
  const auto scaled_norm = [&](RowSize size) { return factor * (size.norm + kUnderflow); };
  if (!(std::max({row.norm, factor, scaled_norm(row)}) < kLargest)) return kInfinity;
  if (kSingle && factor > 0 && factor < 1 / kLargest) return kInfinity;

  const double argument = scaled_norm(row) + std::abs(f.offset);
  const double roundings = chain_length(*this, row) + 7;
  // The roundings of a weighted sum: the weight, the product and the additions. Float64's bound
  // only estimates a doubt, for which the worst order of a long sum is too unlikely.
  const Index summed = std::max<Index>(kTileRows, kSingle ? frame.unordered_sources : 0);
  const double weighing = static_cast<double>(summed + 2);
  if (!(argument < kLargest)) return kInfinity;
  switch (f.shape) {
    case simd::KernelMap<double>::kExp2: {
      const auto share = [&](RowSize size) {
        // In float64 the distances of a far row are taken directly.
        const double most = kSingle ? kInfinity : kFarExponent;
        const double exponent =
            (chain_length(*this, size) + 11) * std::min(scaled_norm(size), most);
        return kUnit * (exponent + (kExpRoundings + weighing) / 2);
      };
      if (kSingle && share(row) > kMostRelativeError) return kInfinity;
      const double own = std::min(share(row), kMostRelativeError);
      const double usual = std::min(share(frame.typical), kMostRelativeError);
      // The relative error is share(x) + share(z); Cauchy–Schwarz bounds that by a product.
      return std::sqrt(kHeadroom * (own * own + usual * usual) / usual);
    }
    case simd::KernelMap<double>::kTanh: {
      // Float64's bound only estimates a doubt, and so far out nearly all values are exactly ±1.
      const double felt = kSingle ? argument : std::min(argument, kFarExponent);
      return std::sqrt(kHeadroom * kUnit * (roundings * felt + kTanhRoundings + weighing));
    }
    case simd::KernelMap<double>::kRatio: {
      // The norms are a denominator, so underflow in them cannot be absorbed as a small term.
      if (0 < row.norm && row.norm < kUnderflow) return kInfinity;
      const double error = kUnit * (2 * roundings + weighing);
      return kSingle && error > kMostRelativeError ? kInfinity : std::sqrt(kHeadroom * error);
    }
    case simd::KernelMap<double>::kPower: {
      const double value = linear() ? argument : std::pow(argument, f.degree);
      const double relative = kUnit * (f.degree * roundings + weighing);
      if (!(value < kLargest) || relative > kMostRelativeError) return kInfinity;
      return std::sqrt(kHeadroom * relative * value + 1 / kLargest);
    }
  }
  __builtin_unreachable();
}

double KernelFunction::cost(Index columns, simd::Entries entries) const {
  constexpr double kMapCycles = 50, kFeatureCycles = 4, kBitCycles = 1.5, kCountCycles = 3;
  if (entries != simd::Entries::kReals) {
    const double cycles = entries == simd::Entries::kBits ? kBitCycles : kCountCycles;
    return kMapCycles + cycles * frame.typical.terms;
  }
  const bool scattered = frame.sparse && columns > Frame::kFewColumns;
  const double passes = dot() == simd::Dot::kHarmonic ? 5 : absolute() ? 2 : 1;
  return kMapCycles + kFeatureCycles * frame.typical.terms * std::max(passes, scattered ? 3.0 : 1);
}

KernelTraits KernelFunction::traits() const {
  const double scale = error_scale<float>(frame.typical);
  KernelTraits traits;
  traits.cheap_sums = linear();
  traits.typical = diagonal(frame.typical);
  traits.relative_error = by_distance();
  traits.single_error = scale * scale;
  return traits;
}

bool KernelFunction::suits_single(Span<const double> error_scales) const {
  // Typical values below this would leave float32's range in the block solver.
  constexpr double kLeastError = 1e-20;
  return all_fit(error_scales) && traits().single_error > kLeastError;
}

bool all_fit(Span<const double> error_scales) {
  return std::all_of(error_scales.begin(), error_scales.end(),
                     [](double scale) { return scale < kInfinity; });
}

void KernelFunction::require_fit(Span<const double> error_scales) const {
  if (all_fit(error_scales)) return;
  if (by_ratio()) {
    throw std::invalid_argument(
        "The tanimoto kernel overflows or underflows float64 on X: the length of each row must be "
        "0, or between 1e-145 and 1e150. Multiplying all of X by one number changes no value.");
  }
  throw std::invalid_argument(
      "The kernel overflows float64 on this input: X, gamma, coef0 or degree is too large. "
      "Scale the features (StandardScaler) or lower those arguments.");
}

double exact_error_scales(std::vector<double>& diagonal) {
  constexpr double kDrift = 40 * 0x1p-53;  // Of a sum, as a share of the size of its terms.
  std::vector<double> sizes;
  for (double& value : diagonal) {
    sizes.push_back(std::abs(value));
    value = std::sqrt(kDrift * sizes.back());
  }
  const auto median = sizes.begin() + length(sizes) / 2;
  std::nth_element(sizes.begin(), median, sizes.end());
  return *median;
}

template simd::KernelMap<float> KernelFunction::map<float>() const;
template simd::KernelMap<double> KernelFunction::map<double>() const;
template double KernelFunction::error_scale<float>(RowSize) const;
template double KernelFunction::error_scale<double>(RowSize) const;

}  // namespace fastsvm
