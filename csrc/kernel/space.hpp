// A kernel function, the frame in which rows are stored for it, and its rounding error.
#pragma once

#include <vector>

#include "base/types.hpp"
#include "simd/tile_ops.hpp"

namespace fastsvm {

enum class KernelKind : int { kLinear, kPoly, kRbf, kSigmoid, kLaplacian };

// What the error of a row's kernel values depends on.
struct RowSize {
  double norm = 0;   // Σx², or Σ|x| for the Laplacian kernel.
  double terms = 0;  // The stored entries.
};

struct Space {
  KernelKind kind = KernelKind::kRbf;
  double gamma = 1, coef0 = 0;
  int degree = 1;

  // Rows are stored less `shift` in the ascending `shifted` columns.
  std::vector<Index> shifted;
  std::vector<double> shift;
  bool sparse = false;  // The arithmetic, whatever container the rows came in.
  RowSize typical;

  // What the kernel is a function of. All else that depends on the kind is in space.cpp.
  simd::Measure measure() const {
    switch (kind) {
      case KernelKind::kRbf: return simd::Measure::kSquaredDistance;
      case KernelKind::kLaplacian: return simd::Measure::kAbsoluteDistance;
      case KernelKind::kLinear:
      case KernelKind::kPoly:
      case KernelKind::kSigmoid: return simd::Measure::kProduct;
    }
    __builtin_unreachable();
  }
  bool linear() const { return kind == KernelKind::kLinear; }
  bool by_distance() const { return measure() != simd::Measure::kProduct; }
  bool absolute() const { return measure() == simd::Measure::kAbsoluteDistance; }
  simd::Pairing pairing() const {
    return absolute() ? simd::Pairing::kOverlap : simd::Pairing::kProduct;
  }
  double norm_term(double x) const { return absolute() ? __builtin_fabs(x) : x * x; }

  // Visits, columns ascending, every entry of the shifted row that may be non-zero.
  template <class View, class Visit>
  void for_each_shifted(const View& X, Index row, Visit&& visit) const {
    const Index count = length(shifted);
    Index next = 0;
    const auto catch_up = [&](Index column) {
      for (; next < count && shifted[next] < column; ++next) visit(shifted[next], -shift[next]);
    };
    X.for_each(row, [&](Index column, double value) {
      catch_up(column);
      if (next < count && shifted[next] == column) value -= shift[next++];
      visit(column, value);
    });
    catch_up(X.cols);
  }

  // Turns measures into kernel values, in place. Their number is a multiple of kTileLanes.
  void link_measures(Span<double> values) const;
  template <class T>
  simd::Link<T> link() const;
  // A row's term in the exponent of a distance kernel.
  double bias(RowSize row) const;
  // A distance taken from norms and a pairing loses digits in proportion to the norms. In float64,
  // a row whose term is beyond this has its distances to nearby rows taken directly instead.
  static constexpr double kFarExponent = 4096;

  // A bound on |K(x, x)|.
  double diagonal(RowSize row) const;

  // The rounding bound. With s = error_scale<T>, a term w·K(x, z) of a sum computed by tiles of T
  // is off by at most |w|·s(x)·s(z), times the computed K(x, z) if by_distance(), plus
  // kErrorFloor·|w|. Infinite if T cannot hold the row. docs/certificate.md derives it.
  template <class T>
  double error_scale(RowSize row) const;
  static constexpr double kErrorFloor = 0x1p-79;

  // Up to this many columns, a sparse panel has a row for each and is quick to read.
  static constexpr Index kNarrow = 320;
  // About how many cycles one row of a float32 tile takes.
  double cost(Index columns) const;
};

}  // namespace fastsvm
