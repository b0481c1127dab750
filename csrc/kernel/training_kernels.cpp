#include "kernel/training_kernels.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <optional>
#include <vector>

#include "kernel/column_index.hpp"
#include "kernel/gather_tiler.hpp"
#include "kernel/point_set.hpp"

namespace fastsvm {
namespace {

// A base, so that it is built before the kernel that refers to it.
struct OwnedPoints {
  explicit OwnedPoints(const Space& frame) : space(frame), points(space) {}

  const Space space;
  PointSet points;
};

class FeatureKernel final : OwnedPoints, public PointKernel {
 public:
  FeatureKernel(const Space& frame, const Matrix& X, Span<const Index> rows, Team& team)
      : OwnedPoints(frame), PointKernel(points, points) {
    if (!points.doubles.borrow(X, rows, team)) points.doubles.assign(X, rows, &team);
    points.doubles.require_fit();
    points.singles.assign(X, rows, &team);
  }

  const Points<double>* own_rows() const override { return &points.doubles; }

  // Built on first use: a fit of many small class pairs never asks for it.
  const ColumnIndex* column_index() const override {
    const std::lock_guard lock(mutex_);
    if (!asked_ && ColumnIndex::suits(points.singles)) index_.emplace(points.singles);
    asked_ = true;
    return index_ ? &*index_ : nullptr;
  }

 private:
  mutable std::mutex mutex_;
  mutable bool asked_ = false;
  mutable std::optional<ColumnIndex> index_;
};

template <class Stored>
class GramKernel final : public Kernel {
 public:
  GramKernel(DenseView<Stored> gram, Span<const Index> rows)
      : gram_(gram), rows_(rows.begin(), rows.end()) {
    // The values are exact, so this is the rounding of their sums alone.
    constexpr double kDrift = 40 * 0x1p-53;
    std::vector<double> diagonal;
    for (Index row : rows_) {
      diagonal.push_back(std::abs(gram_.row(row)[row * gram_.col_stride]));
      error_scales_.push_back(std::sqrt(kDrift * diagonal.back()));
    }
    const auto median = diagonal.begin() + length(diagonal) / 2;
    std::nth_element(diagonal.begin(), median, diagonal.end());
    typical_ = *median;
  }

  Traits traits() const override {
    Traits traits;
    traits.cost = kGatherCost;
    traits.typical = typical_;
    return traits;
  }
  ErrorScales error_scales(Precision) const override { return {error_scales_, error_scales_}; }
  std::unique_ptr<Tiler<float>> tiler(float) const override { return nullptr; }
  std::unique_ptr<Tiler<double>> tiler(double) const override {
    return std::make_unique<Reader>(*this);
  }
  std::unique_ptr<LinearProduct> linear_product() const override { return nullptr; }

 private:
  class Reader final : public GatherTiler<double, Stored> {
   public:
    explicit Reader(const GramKernel& kernel) : kernel_(kernel) {}

   private:
    const Stored* row(Index source) const override {
      return kernel_.gram_.row(kernel_.rows_[source]);
    }
    Index offset(Index target) const override {
      return kernel_.rows_[target] * kernel_.gram_.col_stride;
    }

    const GramKernel& kernel_;
  };

  const DenseView<Stored> gram_;
  const std::vector<Index> rows_;
  std::vector<double> error_scales_;
  double typical_;
};

}  // namespace

std::unique_ptr<Kernel> feature_kernel(const Space& space, const Matrix& X, Span<const Index> rows,
                                       const Limits& limits) {
  Team team(limits);
  return std::make_unique<FeatureKernel>(space, X, rows, team);
}

std::unique_ptr<Kernel> gram_kernel(const Matrix& gram, Span<const Index> rows) {
  if (gram.single) return std::make_unique<GramKernel<float>>(gram.dense<float>(), rows);
  return std::make_unique<GramKernel<double>>(gram.dense<double>(), rows);
}

}  // namespace fastsvm
