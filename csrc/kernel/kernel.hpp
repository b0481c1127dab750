// The kernel of one data set, which all threads and all problems on that data share.
#pragma once

#include <memory>
#include <numeric>
#include <vector>

#include "base/team.hpp"
#include "simd/tile_ops.hpp"

namespace fastsvm {

using simd::kTileLanes;
using simd::kTileRows;

class KernelOperator;
template <class T>
class Points;

inline std::vector<Index> range(Index first, Index last) {
  std::vector<Index> values(last - first);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// What a solver may know of a kernel: its accuracy and its costs.
struct KernelTraits {
  bool symmetric = false;       // Target i is source i, and K(j, i) may stand in for K(i, j).
  bool calling_thread = false;  // Only the thread that called the core may use its operators.
  bool on_device = false;       // Values take almost no time, and each call for some takes long.
  bool cheap_sums = false;      // A weighted sum needs no values, as with a linear kernel.
  bool slow_load = false;       // Loading a tile's targets costs as much as a hundred sources.
  bool relative_error = false;  // The rounding bound is a multiple of the computed value.
  double single_error = 0;      // The float32 rounding bound of a typical value.
  double typical = 0;           // The size of a typical K(x, x).
  double cost = 0;              // About how many cycles kTileLanes values take.

  // Cheaper values are recomputed faster than main memory gives them back.
  bool costly() const { return cost > 400; }
  bool worth_caching() const { return costly() && !cheap_sums; }
};

// Each row's factor in the rounding bound: see KernelFunction::error_scale.
struct ErrorScales {
  Span<const double> targets, sources;
};

class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual KernelTraits traits() const = 0;
  // Whether there are float32 values. Ask before using any: it may first have to prepare them.
  virtual bool has_single() const = 0;
  virtual ErrorScales error_scales(Precision precision) const = 0;
  // An operator for one problem at a time. It borrows the kernel and the team.
  virtual std::unique_ptr<KernelOperator> open(Team& team, Index cache_bytes) const = 0;
  // The features, if the same rows are the targets and the sources. A narrow operator needs them.
  virtual const Points<double>* own_rows() const { return nullptr; }

  Index n_targets() const { return error_scales(Precision::kDouble).targets.size(); }
};

}  // namespace fastsvm
