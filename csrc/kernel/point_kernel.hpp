// Kernels whose values are computed from the rows' features.
#pragma once

#include <memory>

#include "kernel/points.hpp"
#include "kernel/tiled.hpp"

namespace fastsvm {

class ColumnIndex;

// The same rows at both precisions. The function must outlive the set.
struct PointSet {
  explicit PointSet(const KernelFunction& function) : singles(function), doubles(function) {}

  void assign(const Matrix& X, Span<const Index> rows, Team& team, Index kept = 0) {
    doubles.assign(X, rows, &team, kept);
    doubles.require_fit();
    singles.assign(X, rows, &team, kept);
  }
  Index size() const { return doubles.size(); }
  Span<const double> error_scales(Precision precision) const {
    return precision == Precision::kSingle ? singles.error_scales() : doubles.error_scales();
  }

  Points<float> singles;
  Points<double> doubles;
};

// Between two sets, which it borrows and which may grow. The traits are those of the targets.
// Float32 tiles also need sources that float32 can hold.
class PointKernel : public TiledKernel {
 public:
  PointKernel(const PointSet& targets, const PointSet& sources)
      : targets_(targets), sources_(sources) {}

  KernelTraits traits() const override;
  bool has_single() const override {
    return targets_.singles.function().suits_single(targets_.singles.error_scales());
  }
  ErrorScales error_scales(Precision precision) const override {
    return {targets_.error_scales(precision), sources_.error_scales(precision)};
  }
  std::unique_ptr<KernelOperator> open(Team& team, Index cache_bytes) const override;
  std::unique_ptr<Tiler<float>> tiler(float) const override;
  std::unique_ptr<Tiler<double>> tiler(double) const override;

  const PointSet& targets() const { return targets_; }
  const PointSet& sources() const { return sources_; }
  // A quicker way to float32 rows over many of the targets, if there is one.
  virtual const ColumnIndex* column_index() const { return nullptr; }

 private:
  const PointSet& targets_;
  const PointSet& sources_;
};

// Among these rows of X. Both must outlive the result. Index i stands for X's row rows[i].
std::unique_ptr<Kernel> feature_kernel(const KernelFunction& function, const Matrix& X,
                                       Span<const Index> rows, const Limits& limits);

}  // namespace fastsvm
