#include "kernel/training_kernels.hpp"

#include <cmath>
#include <vector>

#include "kernel/point_tiler.hpp"

namespace fastsvm {
namespace {

class FeatureKernel final : public Kernel {
 public:
  FeatureKernel(const Space& space, const Matrix& X, Span<const Index> rows, Team& team)
      : space_(space), single_(space_), double_(space_) {
    // Typical values below this would leave float32's range in the block solver.
    constexpr double kLeastError = 1e-20;
    double_.assign(X, rows, &team);
    single_.assign(X, rows, &team);
    const double slack = space_.slack<float>(space_.typical);
    traits_.relative_error = space_.by_distance();
    traits_.single_error = slack * slack;
    traits_.has_single = single_.all_fit() && traits_.single_error > kLeastError;
    traits_.cost = space_.cost(X.cols);
  }

  Traits traits() const override { return traits_; }
  Slack slack(Precision precision) const override {
    const auto all = precision == Precision::kSingle ? single_.slack() : double_.slack();
    return {all, all};
  }
  std::unique_ptr<Tiler<float>> tiler(float) const override {
    return std::make_unique<PointTiler<float>>(single_, single_);
  }
  std::unique_ptr<Tiler<double>> tiler(double) const override {
    return std::make_unique<PointTiler<double>>(double_, double_);
  }

 private:
  const Space space_;
  Points<float> single_;
  Points<double> double_;
  Traits traits_;
};

template <class Stored>
class GramKernel final : public Kernel {
 public:
  GramKernel(DenseView<Stored> gram, Span<const Index> rows)
      : gram_(gram), rows_(rows.begin(), rows.end()) {
    // The values are exact. This only marks for re-evaluation the rows whose sums may have drifted.
    constexpr double kDrift = 1e-12;
    for (Index row : rows_) {
      slack_.push_back(std::sqrt(kDrift * std::abs(gram_.row(row)[row * gram_.col_stride])));
    }
  }

  Traits traits() const override { return {false, false, 0, /*cost=*/2 * kTileLanes}; }
  Slack slack(Precision) const override { return {slack_, slack_}; }
  std::unique_ptr<Tiler<float>> tiler(float) const override { return nullptr; }
  std::unique_ptr<Tiler<double>> tiler(double) const override {
    return std::make_unique<Reader>(*this);
  }

 private:
  class Reader final : public Tiler<double> {
   public:
    explicit Reader(const GramKernel& kernel) : kernel_(kernel) {}

    void load(Span<const Index> targets) override {
      for (Index lane = 0; lane < kTileLanes; ++lane) {
        const Index target = targets[lane < targets.size() ? lane : 0];
        offsets_[lane] = kernel_.rows_[target] * kernel_.gram_.col_stride;
      }
    }
    void compute(Span<const Index> sources, double* const* out) override {
      for (Index r = 0; r < sources.size(); ++r) {
        const Stored* row = kernel_.gram_.row(kernel_.rows_[sources[r]]);
        for (int lane = 0; lane < kTileLanes; ++lane) out[r][lane] = row[offsets_[lane]];
      }
    }

   private:
    const GramKernel& kernel_;
    Index offsets_[kTileLanes];
  };

  const DenseView<Stored> gram_;
  const std::vector<Index> rows_;
  std::vector<double> slack_;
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
