#include "kernel/point_kernel.hpp"

#include <mutex>
#include <optional>
#include <vector>

#include "kernel/column_index.hpp"
#include "kernel/point_tiler.hpp"
#include "kernel/weights.hpp"

namespace fastsvm {
namespace {

class PointOperator : public TiledOperator {
 public:
  PointOperator(const PointKernel& kernel, Team& team, Index cache_bytes)
      : TiledOperator(kernel, team, cache_bytes), points_(kernel) {}

  void fill(Span<const Index> targets, Span<const Index> sources, ValueRows out) override {
    // A column index beats tiles when more than one in this many of its points are targets.
    constexpr Index kIndexedShare = 4;
    const auto* singles = std::get_if<float* const*>(&out);
    const bool many = traits_.slow_load && kIndexedShare * targets.size() > kernel_.n_targets();
    const ColumnIndex* index =
        singles && many && !sources.empty() ? points_.column_index() : nullptr;
    if (!index) return TiledOperator::fill(targets, sources, out);
    const auto lanes = all_mapped(targets);
    const std::vector<Index> copy(lanes.begin(), lanes.end());
    index->fill(copy, all_mapped(sources), *singles, team_);
  }

 protected:
  const PointKernel& points_;
};

// The sums of a linear kernel need no values, since Σ w·(x·z) is x·(Σ w·z). They are all float64.
class LinearOperator final : public PointOperator {
 public:
  using PointOperator::PointOperator;

  void accumulate_filled(Span<const Index> targets, const Moves& moves, Sums sums,
                         ValueRows) override {
    sum(Precision::kDouble, targets, moves, sums);
  }

 private:
  void sum_afresh(Span<const Index> targets, const Moves& coefficients, Sums sums) override {
    sum(Precision::kDouble, targets, coefficients, sums);
  }

  void sum(Precision, Span<const Index> targets, const Moves& moves, Sums sums) override {
    std::vector<double> w(points_.sources().doubles.columns());
    for (Index s = 0; s < moves.size(); ++s) {
      if (s % kSourcesPerCheck == 0) team_.monitor().check();
      add_source(mapped(moves.sources[s]), moves.weights[s], w);
    }
    // The bound allows for a sum over one tile of sources, and this one is over all of them.
    const double mass = error_mass(moves) * (1 + static_cast<double>(moves.size()) / kTileRows);
    const auto scales = kernel_.error_scales(Precision::kDouble).targets;
    team_.run_ranges(targets.size(), task_size(4 * traits_.cost),
                     [&](Index first, Index last, int) {
                       for (Index i : targets.slice(first, last - first)) {
                         sums.value[i] += dot_target(mapped(i), w);
                         sums.error[i] += scales[mapped(i)] * mass;
                       }
                     });
  }

  void add_source(Index source, double weight, std::vector<double>& w) const {
    const Points<double>& points = points_.sources().doubles;
    if (points.function().frame.sparse) {
      points.for_each(source, [&](Index k, double x) { w[k] += weight * x; });
    } else if (points.deferred()) {
      ops_.row32.add(points.unshifted(source), points.centre(), weight, w.data(), length(w));
    } else {
      ops_.row64.add(points.dense(source), nullptr, weight, w.data(), length(w));
    }
  }

  double dot_target(Index target, const std::vector<double>& w) const {
    const Points<double>& points = points_.targets().doubles;
    if (!points.function().frame.sparse) {
      return points.deferred()
                 ? ops_.row32.dot(points.unshifted(target), points.centre(), w.data(), length(w))
                 : ops_.row64.dot(points.dense(target), nullptr, w.data(), length(w));
    }
    double dot = 0;
    points.for_each(target, [&](Index k, double x) { dot += w[k] * x; });
    return dot;
  }

  const simd::Ops& ops_ = simd::ops();
};

// A base, so that it is built before the kernel that refers to it.
struct OwnedPoints {
  explicit OwnedPoints(const KernelFunction& given) : function(given), points(function) {}

  const KernelFunction function;
  mutable PointSet points;
};

class FeatureKernel final : OwnedPoints, public PointKernel {
 public:
  FeatureKernel(const KernelFunction& given, const Matrix& X, Span<const Index> rows, Team& team)
      : OwnedPoints(given), PointKernel(points, points), X_(X), rows_(rows) {
    Points<double>& doubles = points.doubles;
    if (!doubles.borrow(X, rows, team) && !doubles.defer(X, rows, team))
      doubles.assign(X, rows, &team);
    doubles.require_fit();
    // The small route takes no float32 values, and on long rows their copy would cost it most.
    if (rows.size() > kMostSmallRows) copy_singles(&team);
  }

  bool has_single() const override {
    const std::lock_guard lock(mutex_);
    if (!has_single_) copy_singles(nullptr);
    return *has_single_;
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
  void copy_singles(Team* team) const {
    if (function.frame.sparse) {
      // This spares reading the zeros of a dense X again.
      points.singles.assign(points.doubles, range(0, rows_.size()), team);
    } else {
      points.singles.assign(X_, rows_, team);
    }
    has_single_ = PointKernel::has_single();
  }

  const Matrix X_;
  const Span<const Index> rows_;
  mutable std::mutex mutex_;
  mutable std::optional<bool> has_single_;  // Empty until the float32 rows exist.
  mutable bool asked_ = false;
  mutable std::optional<ColumnIndex> index_;
};

}  // namespace

KernelTraits PointKernel::traits() const {
  const Points<double>& points = targets_.doubles;
  const KernelFunction& function = points.function();
  KernelTraits traits = function.traits();
  traits.symmetric = &targets_ == &sources_;
  traits.slow_load = function.frame.sparse && points.columns() > Frame::kFewColumns;
  traits.cost = function.cost(points.columns(), points.entries());
  return traits;
}

std::unique_ptr<KernelOperator> PointKernel::open(Team& team, Index cache_bytes) const {
  if (targets_.doubles.function().linear()) {
    return std::make_unique<LinearOperator>(*this, team, cache_bytes);
  }
  return std::make_unique<PointOperator>(*this, team, cache_bytes);
}

std::unique_ptr<Tiler<float>> PointKernel::tiler(float) const {
  return std::make_unique<PointTiler<float>>(targets_.singles, sources_.singles);
}

std::unique_ptr<Tiler<double>> PointKernel::tiler(double) const {
  return std::make_unique<PointTiler<double>>(targets_.doubles, sources_.doubles);
}

std::unique_ptr<Kernel> feature_kernel(const KernelFunction& function, const Matrix& X,
                                       Span<const Index> rows, const Limits& limits) {
  Team team(limits);
  return std::make_unique<FeatureKernel>(function, X, rows, team);
}

}  // namespace fastsvm
