#include "kernel/stored.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/buffer.hpp"
#include "kernel/tiled.hpp"
#include "kernel/weights.hpp"

namespace fastsvm {
namespace {

// About how many cycles it takes to gather kTileLanes values.
constexpr double kGatherCost = 2 * kTileLanes;

// Gathers tiles of T from a matrix of Stored.
template <class T, class Stored>
class GatherTiler final : public Tiler<T> {
 public:
  explicit GatherTiler(const StoredMatrix& stored)
      : matrix_(stored.matrix.dense<Stored>()), rows_(stored.rows), function_(stored.function) {}

  void load(Span<const Index> targets) override {
    for (Index lane = 0; lane < kTileLanes; ++lane) {
      offsets_[lane] = offset(targets[lane < targets.size() ? lane : 0]);
    }
  }

  void compute(Span<const Index> sources, T* const* out) override {
    for (Index s = 0; s < sources.size(); ++s) {
      const Stored* from = matrix_.row(rows_[sources[s]]);
      T* to = out[s];
      for (int lane = 0; lane < kTileLanes; ++lane) to[lane] = from[offsets_[lane]];
      if constexpr (sizeof(T) == sizeof(double)) {
        if (!function_.linear()) function_.map_metrics({to, kTileLanes});
      }
    }
  }

  // Maps each pair once.
  bool compute_among(Span<const Index> rows, T* const* out) override {
    if (function_.linear()) return false;
    const Index count = rows.size() * (rows.size() + 1) / 2;
    if (length(triangle_) < count) triangle_.resize(count);
    for (Index s = 0, next = 0; s < rows.size(); ++s) {
      const Stored* from = matrix_.row(rows_[rows[s]]);
      for (Index t = 0; t <= s; ++t) triangle_[next++] = from[offset(rows[t])];
    }
    function_.map_first(count, triangle_);
    for (Index s = 0, next = 0; s < rows.size(); ++s) {
      for (Index t = 0; t <= s; ++t) out[s][t] = out[t][s] = static_cast<T>(triangle_[next++]);
    }
    return true;
  }

 private:
  Index offset(Index target) const { return rows_[target] * matrix_.col_stride; }

  const DenseView<Stored> matrix_;
  const Span<const Index> rows_;
  const KernelFunction& function_;
  Index offsets_[kTileLanes];
  std::vector<double> triangle_;
};

// Gathers tiles. Float32 values are in a matrix of its kernel's own, in order and padded to whole
// tiles, so those go row by row, where tiles would return to each row many times.
class StoredOperator final : public TiledOperator {
 public:
  StoredOperator(const TiledKernel& kernel, const Matrix& matrix, Team& team, Index cache_bytes)
      : TiledOperator(kernel, team, cache_bytes), singles_(matrix.dense<float>()) {}

  void fill(Span<const Index> targets, Span<const Index> sources, ValueRows out) override {
    if (!std::holds_alternative<float* const*>(out))
      return TiledOperator::fill(targets, sources, out);
    const auto all = all_mapped(targets);
    team_.run_ranges(sources.size(), kTileRows, [&](Index first, Index last, int) {
      for (Index s = first; s < last; ++s) {
        const float* from = singles_.row(mapped(sources[s]));
        float* to = std::get<float* const*>(out)[s];
        for (Index t = 0; t < all.size(); ++t) to[t] = from[all[t]];
        std::fill(to + all.size(), to + round_up(all.size(), kTileLanes), 0.0f);
      }
    });
  }

 private:
  void sum(Precision precision, Span<const Index> targets, const Moves& moves, Sums sums) override {
    // Reading rows whole beats picking from them when more than one in this many is a target.
    constexpr Index kStreamedShare = 8;
    if (precision == Precision::kDouble || kStreamedShare * targets.size() <= singles_.cols) {
      return TiledOperator::sum(precision, targets, moves, sums);
    }
    std::vector<const float*> rows;
    for (Index source : moves.sources) rows.push_back(singles_.row(mapped(source)));
    const Weights<float> weights(*this, moves, sums);
    const auto commit = [&](Index first, Index lanes, const double* partial) {
      for (const Index& i : targets) {
        const Index lane = mapped(i) - first;
        if (0 <= lane && lane < lanes) weights.commit({&i, 1}, partial + lane, kRunLanes);
      }
    };
    weights.weigh_runs(rows.data(), singles_.cols, commit);
  }

  const DenseView<float> singles_;
};

class StoredKernel final : public TiledKernel {
 public:
  explicit StoredKernel(const StoredMatrix& stored) : stored_(stored) {
    std::vector<double> diagonal;
    stored.matrix.visit([&](const auto& matrix) {
      if constexpr (!std::decay_t<decltype(matrix)>::kSparse) {
        for (Index row : stored.rows) diagonal.push_back(matrix.row(row)[row * matrix.col_stride]);
      }
    });
    stored.function.map_first(stored.rows.size(), diagonal);
    diagonal.resize(stored.rows.size());
    traits_.typical = exact_error_scales(diagonal);
    error_scales_ = std::move(diagonal);
    traits_.symmetric = !stored.function.linear();
    traits_.cost = kGatherCost;
  }

  // Stores the float32 values of a symmetric kernel, which goes on supplying the float64 ones.
  StoredKernel(std::unique_ptr<TiledKernel> exact, Team& team)
      : traits_(exact->traits()), exact_(std::move(exact)), all_(range(0, exact_->n_targets())) {
    const Index size = length(all_), stride = round_up(size, kTileLanes);
    singles_.reserve(size * stride);
    std::vector<float*> rows;
    for (Index row : all_) rows.push_back(singles_.data() + row * stride);
    // Filling a band of rows at a time keeps their features in the cache.
    constexpr Index kBand = 20 * kTileRows;
    const auto values = exact_->open(team, 0);
    const Span<const Index> all(all_);
    for (Index first = 0; first < size; first += kBand) {
      values->fill(all.slice(0, first + kBand), all.slice(first, kBand), &rows[first]);
    }
    mirror(rows, stride, team);
    stored_.matrix = {size, size, singles_.data(), /*single=*/true, stride, 1};
    stored_.rows = all;
    stored_.function.kind = KernelKind::kLinear;
    traits_.cost = kGatherCost;
    traits_.slow_load = false;
  }

  KernelTraits traits() const override { return traits_; }
  bool has_single() const override { return exact_ != nullptr; }
  ErrorScales error_scales(Precision precision) const override {
    return exact_ ? exact_->error_scales(precision) : ErrorScales{error_scales_, error_scales_};
  }
  std::unique_ptr<KernelOperator> open(Team& team, Index cache_bytes) const override {
    return std::make_unique<StoredOperator>(*this, stored_.matrix, team, cache_bytes);
  }
  std::unique_ptr<Tiler<float>> tiler(float) const override {
    return std::make_unique<GatherTiler<float, float>>(stored_);
  }
  std::unique_ptr<Tiler<double>> tiler(double) const override {
    if (exact_) return exact_->tiler(0.0);
    if (stored_.matrix.single) return std::make_unique<GatherTiler<double, float>>(stored_);
    return std::make_unique<GatherTiler<double, double>>(stored_);
  }

 private:
  // Copies the values below the diagonal to their places above it, and zeroes the padding.
  static void mirror(Span<float* const> rows, Index stride, Team& team) {
    team.run_ranges(rows.size(), kTileLanes, [&](Index first, Index last, int) {
      for (Index start = first; start < rows.size(); start += kTileLanes) {
        const Index end = std::min<Index>(start + kTileLanes, rows.size());
        for (Index i = first; i < last; ++i) {
          for (Index j = std::max(start, i + 1); j < end; ++j) rows[i][j] = rows[j][i];
        }
      }
      for (Index i = first; i < last; ++i) std::fill(rows[i] + rows.size(), rows[i] + stride, 0.0f);
    });
  }

  StoredMatrix stored_;
  KernelTraits traits_;
  std::vector<double> error_scales_;
  // Only if it owns its matrix.
  std::unique_ptr<TiledKernel> exact_;
  std::vector<Index> all_;
  Buffer<float> singles_;
};

}  // namespace

std::unique_ptr<Kernel> stored_kernel(const StoredMatrix& stored) {
  return std::make_unique<StoredKernel>(stored);
}

Index store_values(std::unique_ptr<Kernel>& kernel, Index bytes, bool forced,
                   const Limits& limits) {
  const KernelTraits traits = kernel->traits();
  const bool storable =
      traits.symmetric && !traits.cheap_sums && dynamic_cast<TiledKernel*>(kernel.get());
  const Index size = kernel->n_targets();
  const Index row_bytes = round_up(size, kTileLanes) * Index{sizeof(float)};
  if (!storable || !(traits.costly() || forced) || row_bytes > bytes / size) return 0;
  if (!kernel->has_single()) return 0;
  Team team(limits);
  std::unique_ptr<TiledKernel> exact(static_cast<TiledKernel*>(kernel.release()));
  kernel = std::make_unique<StoredKernel>(std::move(exact), team);
  return size * row_bytes;
}

void kernel_values(const Kernel& kernel, Span<const Index> sources, Span<const Index> targets,
                   const Limits& limits, double* out) {
  const Index stride = round_up(targets.size(), kTileLanes);
  Buffer<double> padded;
  padded.reserve(sources.size() * stride);
  std::vector<double*> rows(sources.size());
  for (Index s = 0; s < sources.size(); ++s) rows[s] = padded.data() + s * stride;
  Team team(limits);
  kernel.open(team, 0)->fill(targets, sources, rows.data());
  for (Index s = 0; s < sources.size(); ++s) {
    std::copy_n(rows[s], targets.size(), out + s * targets.size());
  }
}

void metrics_among(const KernelFunction& function, const Matrix& X, const Limits& limits,
                   double* out) {
  constexpr Index kLanes = simd::kMostBatchLanes;
  const DenseView<double> rows = X.dense<double>();
  Team(limits).run_ranges(X.rows, kLanes, [&](Index first, Index last, int) {
    std::vector<double> panel(X.cols * kLanes), found(X.rows * kLanes);
    for (Index i = first; i < last; ++i) {
      rows.for_each(i, [&](Index k, double x) { panel[k * kLanes + i - first] = x; });
    }
    simd::ops().batch.pairwise(function.metric(), {panel.data(), kLanes},
                               {rows.values, X.rows, X.cols, X.row_stride}, found.data());
    for (Index j = 0; j < X.rows; ++j) {
      std::copy_n(&found[j * kLanes], last - first, out + j * X.rows + first);
    }
  });
}

void metrics_from_dots(const KernelFunction& function, Index size, double* values) {
  if (!function.by_distance() && !function.by_ratio()) return;
  std::vector<double> norms(size);
  for (Index i = 0; i < size; ++i) norms[i] = values[i * size + i];
  for (Index i = 0; i < size; ++i) {
    double* row = values + i * size;
    for (Index j = 0; j < size; ++j) {
      row[j] = function.by_ratio() ? KernelFunction::ratio(row[j], norms[i], norms[j])
                                   : std::max(norms[i] + norms[j] - 2 * row[j], 0.0);
    }
  }
}

}  // namespace fastsvm
