// Sets of rows that can grow, and the kernel between two of them.
#pragma once

#include <memory>

#include "kernel/kernel.hpp"
#include "kernel/linear_product.hpp"
#include "kernel/point_tiler.hpp"
#include "kernel/points.hpp"

namespace fastsvm {

// The same rows at both precisions. The space must outlive the set.
struct PointSet {
  explicit PointSet(const Space& space) : singles(space), doubles(space) {}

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

// The traits are those of the targets. Float32 tiles also need sources that float32 can hold.
class PointKernel : public Kernel {
 public:
  PointKernel(const PointSet& targets, const PointSet& sources)
      : targets_(targets), sources_(sources) {}

  Traits traits() const override {
    // Typical values below this would leave float32's range in the block solver.
    constexpr double kLeastError = 1e-20;
    const Space& space = targets_.singles.space();
    const double scale = space.error_scale<float>(space.typical);
    Traits traits;
    traits.symmetric = &targets_ == &sources_;
    traits.slow_load = space.sparse && targets_.singles.columns() > Space::kNarrow;
    traits.linear = space.linear();
    traits.typical = space.diagonal(space.typical);
    traits.relative_error = space.by_distance();
    traits.single_error = scale * scale;
    traits.has_single = targets_.singles.all_fit() && traits.single_error > kLeastError;
    traits.cost = space.cost(targets_.singles.columns());
    return traits;
  }
  ErrorScales error_scales(Precision precision) const override {
    return {targets_.error_scales(precision), sources_.error_scales(precision)};
  }
  std::unique_ptr<Tiler<float>> tiler(float) const override {
    return std::make_unique<PointTiler<float>>(targets_.singles, sources_.singles);
  }
  std::unique_ptr<Tiler<double>> tiler(double) const override {
    return std::make_unique<PointTiler<double>>(targets_.doubles, sources_.doubles);
  }
  std::unique_ptr<LinearProduct> linear_product() const override {
    return std::make_unique<LinearProduct>(targets_.doubles, sources_.doubles);
  }

 private:
  const PointSet& targets_;
  const PointSet& sources_;
};

}  // namespace fastsvm
