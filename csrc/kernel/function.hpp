// A kernel function, the frame in which rows are stored for it, and its rounding error.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/types.hpp"
#include "kernel/kernel.hpp"
#include "simd/tile_ops.hpp"

namespace fastsvm {

enum class KernelKind : int { kLinear, kPoly, kRbf, kSigmoid, kLaplacian, kTanimoto, kChi2 };

// What the error of a row's kernel values depends on.
struct RowSize {
  double norm = 0;   // Σx², or Σ|x| if the function is absolute().
  double terms = 0;  // The stored entries.
};

// The origin and the arithmetic in which rows are stored. Neither changes the problem.
struct Frame {
  // Up to this many columns, a sparse panel has a row for each and is quick to read.
  static constexpr Index kFewColumns = 320;

  // Rows are stored less `shift` in these ascending columns.
  std::vector<Index> columns;
  std::vector<double> shift;
  bool sparse = false;  // The arithmetic, whatever container the rows came in.
  // If positive, there are no tiles: a library takes dot products, and weighted sums over up to
  // this many sources, in any order.
  Index unordered_sources = 0;
  RowSize typical;

  // Visits, columns ascending, every entry of the shifted row that may be non-zero.
  template <class View, class Visit>
  void for_each_shifted(const View& X, Index row, Visit&& visit) const {
    const Index count = length(columns);
    if (count == 0) return X.for_each(row, visit);
    if (!View::kSparse && count == X.cols) {
      const double* const centre = shift.data();
      return X.for_each(row, [&](Index k, double value) { visit(k, value - centre[k]); });
    }
    Index next = 0;
    const auto catch_up = [&](Index column) {
      for (; next < count && columns[next] < column; ++next) visit(columns[next], -shift[next]);
    };
    X.for_each(row, [&](Index column, double value) {
      catch_up(column);
      if (next < count && columns[next] == column) value -= shift[next++];
      visit(column, value);
    });
    catch_up(X.cols);
  }
};

// K(x, z) is a scalar map of one metric of the two rows: their dot product, or a distance.
// Tanimoto's ratio also needs the rows' norms. The cosine kernel is the linear one on unit rows.
struct KernelFunction {
  KernelKind kind = KernelKind::kRbf;
  double gamma = 1, coef0 = 0;
  int degree = 1;
  Frame frame;

  // All else that depends on the kind is in function.cpp.
  simd::Metric metric() const {
    switch (kind) {
      case KernelKind::kRbf: return simd::Metric::kSquaredDistance;
      case KernelKind::kLaplacian: return simd::Metric::kAbsoluteDistance;
      case KernelKind::kChi2: return simd::Metric::kChiSquared;
      case KernelKind::kLinear:
      case KernelKind::kTanimoto:
      case KernelKind::kPoly:
      case KernelKind::kSigmoid: return simd::Metric::kDot;
    }
    __builtin_unreachable();
  }
  bool linear() const { return kind == KernelKind::kLinear; }
  // K is exp(−γ × the metric).
  bool by_distance() const { return metric() != simd::Metric::kDot; }
  // The distance depends on x − z alone, so that boxes around rows can bound it.
  bool by_differences() const { return by_distance() && metric() != simd::Metric::kChiSquared; }
  // Dot products must go through ratio() before map_metrics().
  bool by_ratio() const { return kind == KernelKind::kTanimoto; }
  // Whether the metric follows from x·z, x·x and z·z.
  bool from_dots() const { return dot() == simd::Dot::kProduct; }
  bool absolute() const { return !from_dots(); }
  double norm_term(double x) const { return absolute() ? std::abs(x) : x * x; }

  // Whether tiles look for bits and counts. A row's term must then be x·x, and their panel, of 64
  // bytes a column, stay in the second-level cache.
  bool takes_counts(Index columns) const { return by_ratio() && frame.sparse && columns <= 8192; }

  // The sum that tiles take over the features.
  simd::Dot dot() const {
    switch (metric()) {
      case simd::Metric::kDot:
      case simd::Metric::kSquaredDistance: return simd::Dot::kProduct;
      case simd::Metric::kAbsoluteDistance: return simd::Dot::kOverlap;
      case simd::Metric::kChiSquared: return simd::Dot::kHarmonic;
    }
    __builtin_unreachable();
  }
  // A distance is the sum of both norms, less this many times the dot product.
  double dot_factor() const { return dot() == simd::Dot::kHarmonic ? 4 : 2; }
  // One feature's term in a distance.
  double distance_term(double x, double z) const {
    if (by_differences()) return norm_term(x - z);
    return x == z ? 0 : (x - z) * ((x - z) / (x + z));
  }
  // Tanimoto's ratio, from x·z, x·x and z·z. Infinite if a norm is out of range.
  static double ratio(double dot, double x_norm, double z_norm) {
    if (!(std::max(x_norm, z_norm) < 1e300)) return kInfinity;
    return dot / std::max(x_norm + z_norm - dot, simd::kLeastDenominator<double>);
  }

  // Turns metrics into kernel values, in place. Their number is a multiple of kTileLanes.
  void map_metrics(Span<double> values) const;
  // The same for the first `count` of any number. It may lengthen the vector.
  void map_first(Index count, std::vector<double>& values) const;
  // From a tile's dot product to the kernel value.
  template <class T>
  simd::KernelMap<T> map() const;
  // What map() takes from a row: its term in the exponent of a distance kernel, or its norm in a
  // ratio.
  double row_term(RowSize row) const;
  // A distance taken from norms and a dot product loses digits in proportion to the norms. In
  // float64, a row whose term is beyond this has its distances to nearby rows taken directly
  // instead.
  static constexpr double kFarExponent = 4096;

  // A bound on |K(x, x)|.
  double diagonal(RowSize row) const;

  // The rounding bound. With s = error_scale<T>, a term w·K(x, z) of a sum computed by tiles of T
  // is off by at most |w|·s(x)·s(z), times the computed K(x, z) if by_distance(), plus
  // kErrorFloor·|w|. Infinite if T cannot hold the row. docs/certificate.md derives it.
  template <class T>
  double error_scale(RowSize row) const;
  static constexpr double kErrorFloor = 0x1p-79;
  // Throws invalid_argument unless float64 can hold all rows, given their error scales in it.
  void require_fit(Span<const double> error_scales) const;
  // Whether float32 will do, given each row's error scale in it.
  bool suits_single(Span<const double> error_scales) const;
  KernelTraits traits() const;  // Those that follow from the function.

  // About how many cycles one row of a float32 tile takes.
  double cost(Index columns, simd::Entries entries = simd::Entries::kReals) const;
};

// Whether a type can hold all rows, given their error scales in it.
bool all_fit(Span<const double> error_scales);

// For values that count as exact, so that only their float64 sums are rounded: replaces each
// K(x, x) by that row's error scale, and returns the size of a typical one.
double exact_error_scales(std::vector<double>& diagonal);

}  // namespace fastsvm
