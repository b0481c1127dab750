#include "kernel/kernel_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernel/column_index.hpp"
#include "kernel/linear_product.hpp"
#include "kernel/narrow.hpp"
#include "kernel/space.hpp"
#include "simd/ops.hpp"

namespace fastsvm {
namespace {

using simd::kRunLanes;

// The least work worth handing to another thread. More would balance the threads worse.
constexpr double kTaskCycles = 40'000;
// Sources between two checks for an interruption.
constexpr Index kSourcesPerCheck = 64 * kTileRows;
// To read one row of a tile from memory.
constexpr double kReadCycles = 16;
// From this cost on, rows are so long that packing them as lanes takes longer than transposing a
// tile.
constexpr double kLongRows = 1000;
// A column index beats tiles when more than one in this many of its points are targets.
constexpr Index kIndexedShare = 4;
// Reading stored rows whole beats picking from them when more than one in this many is a target.
constexpr Index kStreamedShare = 8;
// The tasks of accumulate_within(). Each holds a sum for every row.
constexpr Index kMostStripes = 32;

// How many targets make a task, given the cycles for one tile's worth of them.
Index task_size(double cycles) {
  return kTileLanes * static_cast<Index>(std::ceil(kTaskCycles / (cycles + kTileLanes)));
}

// Asks for a tile's destination, which lies all over a large cache, while the tile is computed.
template <class T>
void prefetch(T* const* rows, Index count) {
  for (Index r = 0; r < count; ++r) {
    for (Index lane = 0; lane < kTileLanes; lane += 64 / sizeof(T))
      __builtin_prefetch(rows[r] + lane, 1);
  }
}

}  // namespace

double Moves::scale() const {
  double largest = 1e-300;
  for (double weight : weights) largest = std::max(largest, std::abs(weight));
  return std::ldexp(1.0, std::ilogb(largest));
}

// The moves as the tile loops take them. Each has a weight for the sum and, where the error is
// relative, one for the bound. A power of two brings them into float32's range.
template <class T>
class KernelMatrix::Weights {
 public:
  Weights(const KernelMatrix& matrix, const Moves& moves, Sums sums)
      : matrix_(matrix),
        error_scales_(
            matrix.kernel_.error_scales(sizeof(T) == 4 ? Precision::kSingle : Precision::kDouble)),
        outputs_(matrix.traits_.relative_error ? 2 : 1),
        count_(moves.size()),
        sums_(sums),
        weights_(count_ * outputs_) {
    scale_ = moves.scale();
    for (Index s = 0; s < count_; ++s) {
      const double weight = moves.weights[s] / scale_;
      const double mass = std::abs(weight) * error_scales_.sources[matrix.mapped(moves.sources[s])];
      weights_[s * outputs_] = static_cast<T>(weight);
      if (outputs_ == 2) weights_[s * 2 + 1] = static_cast<T>(mass);
      total_mass_ += mass;
    }
    floor_ = sizeof(T) == 4 ? Space::kErrorFloor * 2 * static_cast<double>(count_) : 0;
  }

  Index size() const { return count_; }

  // Adds the sources from `first` on, at most a tile of them, to one tile's partial sums.
  void weigh(const T* const* rows, Index first, Index lanes, double* partial) const {
    ops_.weigh(rows, &weights_[first * outputs_], outputs_, extent(first, lanes), partial);
  }
  // The same for the run of lanes from `offset` on.
  void weigh_run(const T* const* rows, Index offset, Index first, Index lanes,
                 double* partial) const {
    ops_.weigh_run(rows, offset, &weights_[first * outputs_], outputs_, extent(first, lanes),
                   partial);
  }

  // `partial` holds the sums, and `stride` further on, those for the bound.
  void commit(Span<const Index> targets, const double* partial, Index stride) const {
    for (Index lane = 0; lane < targets.size(); ++lane) {
      const Index i = targets[lane];
      const double mass = outputs_ == 2 ? partial[stride + lane] : total_mass_;
      sums_.value[i] += scale_ * partial[lane];
      sums_.error[i] += scale_ * (error_scales_.targets[matrix_.mapped(i)] * mass + floor_);
    }
  }

 private:
  simd::Extent extent(Index first, Index lanes) const {
    return {static_cast<int>(std::min<Index>(kTileRows, count_ - first)), static_cast<int>(lanes)};
  }

  const KernelMatrix& matrix_;
  const simd::TileOps<T>& ops_ = simd::tile_ops(T());
  const Kernel::ErrorScales error_scales_;
  const int outputs_;
  const Index count_;
  const Sums sums_;
  std::vector<T> weights_;
  double scale_, floor_, total_mass_ = 0;
};

KernelMatrix::KernelMatrix(const Kernel& kernel, Team& team)
    : kernel_(kernel), traits_(kernel.traits()), team_(team), tilers_(team.threads()) {}

KernelMatrix::~KernelMatrix() = default;

void KernelMatrix::select(Span<const Index> rows) {
  if (narrow_) narrow_.reset(), traits_ = kernel_.traits();
  rows_ = rows, tried_narrow_ = false;
}

Narrow* KernelMatrix::try_narrow() {
  if (!std::exchange(tried_narrow_, true) && kernel_.own_rows()) {
    narrow_ = Narrow::of(*kernel_.own_rows(), rows_, team_);
    if (narrow_) traits_ = narrow_->traits();
  }
  return narrow();
}

Span<const Index> KernelMatrix::map_sources(Span<const Index> sources) {
  sources_.resize(sources.size());
  for (Index s = 0; s < sources.size(); ++s) sources_[s] = mapped(sources[s]);
  return sources_;
}

template <class T>
Tiler<T>& KernelMatrix::tiler(int slot) {
  auto& own = std::get<std::unique_ptr<Tiler<T>>>(tilers_[slot]);
  if (!own) own = kernel_.tiler(T());
  return *own;
}

template <class T>
Tiler<T>& KernelMatrix::load(int slot, Span<const Index> targets) {
  Index rows[kTileLanes];
  for (Index lane = 0; lane < targets.size(); ++lane) rows[lane] = mapped(targets[lane]);
  tiler<T>(slot).load({rows, targets.size()});
  return tiler<T>(slot);
}

void KernelMatrix::fill_among(Span<const Index> rows, double* const* out) {
  if (!tiler<double>(0).compute_among(map_sources(rows), out)) fill<double>(rows, rows, out);
}

template <class T>
void KernelMatrix::fill(Span<const Index> targets, Span<const Index> sources, T* const* out) {
  if (sources.empty()) return;
  if (narrow_) return narrow_->fill(targets, out);  // It is never asked for more than a block.
  if constexpr (sizeof(T) == sizeof(float)) {
    if (kernel_.stored_row(mapped(sources[0]))) return fill_stored(targets, sources, out);
    const bool many = traits_.slow_load && kIndexedShare * targets.size() > all_targets();
    if (const ColumnIndex* index = many ? kernel_.column_index() : nullptr) {
      const auto lanes = map_sources(targets);
      const std::vector<Index> copy(lanes.begin(), lanes.end());
      return index->fill(copy, map_sources(sources), out, team_);
    }
  }
  if ((traits_.slow_load || traits_.cost > kLongRows) && traits_.symmetric &&
      2 * sources.size() < targets.size()) {
    return fill_transposed(targets, sources, out);
  }
  const auto all = map_sources(sources);
  const Index grain = task_size(traits_.cost * static_cast<double>(all.size()));
  team_.run_ranges(targets.size(), grain, [&](Index first, Index last, int slot) {
    for (Index t = first; t < last; t += kTileLanes) {
      Tiler<T>& tiler = load<T>(slot, targets.slice(t, kTileLanes));
      for (Index s = 0; s < all.size(); s += kTileRows) {
        const auto some = all.slice(s, kTileRows);
        T* rows[kTileRows];
        for (Index r = 0; r < some.size(); ++r) rows[r] = out[s + r] + t;
        if (traits_.costly()) prefetch(rows, some.size());
        tiler.compute(some, rows);
      }
    }
  });
}

// Goes row by row, where tiles would return to each stored row many times.
void KernelMatrix::fill_stored(Span<const Index> targets, Span<const Index> sources,
                               float* const* out) {
  const auto all = map_sources(targets);
  team_.run_ranges(sources.size(), kTileRows, [&](Index first, Index last, int) {
    for (Index s = first; s < last; ++s) {
      const float* row = kernel_.stored_row(mapped(sources[s]));
      for (Index t = 0; t < all.size(); ++t) out[s][t] = row[all[t]];
      std::fill(out[s] + all.size(), out[s] + round_up(all.size(), kTileLanes), 0.0f);
    }
  });
}

// Loads the few sources as lanes, and streams the many targets against them.
template <class T>
void KernelMatrix::fill_transposed(Span<const Index> targets, Span<const Index> sources,
                                   T* const* out) {
  const auto all = map_sources(targets);
  const Index pieces = ceil_div(all.size(), kSourcesPerCheck);
  const Index piece = round_up(ceil_div(all.size(), pieces), kTileRows);
  const Index loads = ceil_div(sources.size(), kTileLanes);
  const Index width = traits_.slow_load ? ceil_div(sources.size(), loads) : kTileLanes;
  team_.run(ceil_div(sources.size(), width) * pieces, [&](Index task, int slot) {
    const Index s = task / pieces * width, first = task % pieces * piece;
    const auto lanes = sources.slice(s, width);
    Tiler<T>& tiler = load<T>(slot, lanes);
    Tile<T> tile;
    for (Index t = first; t < std::min(first + piece, all.size()); t += kTileRows) {
      const auto some = all.slice(t, kTileRows);
      for (Index lane = 0; lane < lanes.size(); ++lane) {
        __builtin_prefetch(out[s + lane] + t + kTileRows / 2, 1),
            __builtin_prefetch(out[s + lane] + t + kTileRows - 1, 1);
      }
      tiler.compute(some, tile.rows);
      for (Index lane = 0; lane < lanes.size(); ++lane) {
        for (Index r = 0; r < some.size(); ++r) out[s + lane][t + r] = tile.rows[r][lane];
      }
    }
  });
  for (Index s = 0; s < sources.size(); ++s) {
    std::fill(out[s] + all.size(), out[s] + round_up(all.size(), kTileLanes), T(0));
  }
}

template <class T>
void KernelMatrix::accumulate(Span<const Index> targets, const Moves& moves, Sums sums,
                              const T* const* filled) {
  if (moves.size() == 0) return;
  if (traits_.linear) return accumulate_linear(targets, moves, sums);
  if (narrow_) return narrow_->accumulate<T>(targets, moves, sums);
  const Weights<T> weights(*this, moves, sums);
  if (filled) return accumulate_filled(targets, weights, filled);
  const auto all = map_sources(moves.sources);
  if constexpr (sizeof(T) == sizeof(float)) {
    const bool many = kStreamedShare * targets.size() > all_targets();
    if (many && kernel_.stored_row(all[0])) return accumulate_stored(targets, weights, all);
  }
  const Index grain = task_size(traits_.cost * static_cast<double>(all.size()));
  team_.run_ranges(targets.size(), grain, [&](Index first, Index last, int slot) {
    Tile<T> tile;
    for (Index t = first; t < last; t += kTileLanes) {
      const auto lanes = targets.slice(t, kTileLanes);
      Tiler<T>& tiler = load<T>(slot, lanes);
      alignas(64) double partial[2 * kTileLanes] = {};
      for (Index s = 0; s < all.size(); s += kTileRows) {
        if (s > 0 && s % kSourcesPerCheck == 0) team_.monitor().check();
        tiler.compute(all.slice(s, kTileRows), tile.rows);
        weights.weigh(tile.rows, s, lanes.size(), partial);
      }
      weights.commit(lanes, partial, kTileLanes);
    }
  });
}

double KernelMatrix::error_mass(const Moves& moves) const {
  const auto scales = kernel_.error_scales(Precision::kDouble).sources;
  double mass = 0, size = 0, least = kInfinity;
  for (Index s = 0; s < moves.size(); ++s) {
    const double scale = scales[mapped(moves.sources[s])];
    mass += std::abs(moves.weights[s]) * scale;
    size += std::abs(moves.weights[s]), least = std::min(least, scale);
  }
  // A source counts in a distance kernel's sum only if it is near the target, whose scale covers
  // it.
  return traits_.relative_error && size > 0 ? size * least : mass;
}

void KernelMatrix::estimate_errors(Span<const Index> targets, const Moves& moves,
                                   double* errors) const {
  // The worst case of float64's rounding is some forty times the size of a sum's terms, times 2⁻⁵³.
  constexpr double kLikelyShare = 1.0 / 16;
  if (narrow_) return;  // Its bound is tight enough, and holds what was skipped.
  const double mass = kLikelyShare * error_mass(moves);
  const auto scales = kernel_.error_scales(Precision::kDouble).targets;
  for (Index i : targets) errors[i] = scales[mapped(i)] * mass;
}

void KernelMatrix::accumulate_linear(Span<const Index> targets, const Moves& moves, Sums sums) {
  const auto product = kernel_.linear_product();
  const auto scales = kernel_.error_scales(Precision::kDouble);
  for (Index s = 0; s < moves.size(); ++s) {
    if (s % kSourcesPerCheck == 0) team_.monitor().check();
    product->add(mapped(moves.sources[s]), moves.weights[s]);
  }
  // The bound allows for a sum over one tile of sources, and this one is over all of them.
  const double mass = error_mass(moves) * (1 + static_cast<double>(moves.size()) / kTileRows);
  team_.run_ranges(targets.size(), task_size(4 * traits_.cost), [&](Index first, Index last, int) {
    for (Index i : targets.slice(first, last - first)) {
      sums.value[i] += product->at(mapped(i));
      sums.error[i] += scales.targets[mapped(i)] * mass;
    }
  });
}

// Weighs the first `size` values of the rows, and calls commit(first, lanes, partial) for each run.
template <class T, class Commit>
void KernelMatrix::weigh_runs(const Weights<T>& weights, const T* const* rows, Index size,
                              const Commit& commit) {
  // Long runs read fastest, so there are only as many as give each thread an equal share.
  const Index even = ceil_div(size, round_up(ceil_div(size + 1, kRunLanes), team_.threads()));
  const Index least = task_size(kReadCycles * static_cast<double>(weights.size()));
  const Index run = std::min<Index>(round_up(std::max(even, least), kTileLanes), kRunLanes);
  team_.run_ranges(size, run, [&](Index first, Index last, int) {
    const Index lanes = last - first;
    alignas(64) double partial[2 * kRunLanes];
    for (Index start : {0, kRunLanes})
      std::fill_n(partial + start, round_up(lanes, kTileLanes), 0.0);
    for (Index s = 0; s < weights.size(); s += kTileRows) {
      weights.weigh_run(rows + s, first, s, lanes, partial);
    }
    commit(first, lanes, partial);
  });
}

template <class T>
void KernelMatrix::accumulate_filled(Span<const Index> targets, const Weights<T>& weights,
                                     const T* const* filled) {
  weigh_runs(weights, filled, targets.size(), [&](Index first, Index lanes, const double* partial) {
    weights.commit(targets.slice(first, lanes), partial, kRunLanes);
  });
}

void KernelMatrix::accumulate_stored(Span<const Index> targets, const Weights<float>& weights,
                                     Span<const Index> sources) {
  std::vector<const float*> rows;
  for (Index source : sources) rows.push_back(kernel_.stored_row(source));
  const auto commit = [&](Index first, Index lanes, const double* partial) {
    for (const Index& i : targets) {
      const Index lane = mapped(i) - first;
      if (0 <= lane && lane < lanes) weights.commit({&i, 1}, partial + lane, kRunLanes);
    }
  };
  weigh_runs(weights, rows.data(), all_targets(), commit);
}

void KernelMatrix::accumulate_within(const Moves& moves, double* values) {
  const auto all = map_sources(moves.sources);
  const Index count = all.size(), grain = task_size(traits_.cost * static_cast<double>(count));
  const Index stripes = std::min(kMostStripes, ceil_div(count, grain));
  std::vector<double> sums(stripes * count);
  const auto& ops = simd::tile_ops(0.0);
  team_.run(stripes, [&](Index stripe, int slot) {
    double* const own = &sums[stripe * count];
    Tile<double> tile;
    for (Index t = stripe * kTileLanes; t < count; t += stripes * kTileLanes) {
      const auto lanes = Span<const Index>(moves.sources).slice(t, kTileLanes);
      Tiler<double>& tiler = load<double>(slot, lanes);
      alignas(64) double partial[kTileLanes] = {};
      for (Index s = t; s < count; s += kTileRows) {
        if ((s - t) % kSourcesPerCheck == 0) team_.monitor().check();
        const auto some = all.slice(s, kTileRows);
        tiler.compute(some, tile.rows);
        ops.weigh(tile.rows, &moves.weights[s], 1,
                  {static_cast<int>(some.size()), static_cast<int>(lanes.size())}, partial);
        // Sources beyond the lanes, which are then all in use, get the same values transposed.
        const Index first = std::max<Index>(t + kTileLanes - s, 0);
        if (first >= some.size()) continue;
        ops.measure(simd::Measure::kProduct, &moves.weights[t],
                    {tile.rows[first], some.size() - first, kTileLanes, kTileLanes},
                    own + s + first);
      }
      for (Index lane = 0; lane < lanes.size(); ++lane) own[t + lane] += partial[lane];
    }
  });
  for (Index stripe = 0; stripe < stripes; ++stripe) {
    for (Index k = 0; k < count; ++k) values[moves.sources[k]] += sums[stripe * count + k];
  }
}

template void KernelMatrix::fill(Span<const Index>, Span<const Index>, float* const*);
template void KernelMatrix::fill(Span<const Index>, Span<const Index>, double* const*);
template void KernelMatrix::accumulate(Span<const Index>, const Moves&, Sums, const float* const*);
template void KernelMatrix::accumulate(Span<const Index>, const Moves&, Sums, const double* const*);

}  // namespace fastsvm
