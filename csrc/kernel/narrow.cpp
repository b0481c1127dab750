#include "kernel/narrow.hpp"

#include <cmath>
#include <numeric>

namespace fastsvm {
namespace {

// On fewer rows a few ordinary blocks hold all that matter.
constexpr Index kFewestRows = 3000;
// The exponent at which values become negligible in a typical fit, and the shares of the pairs
// above it, and of those that boxes cannot rule out, up to which skipping repays its bookkeeping.
constexpr double kUsualReach = 14;
constexpr double kMostNear = 0.25, kMostKept = 0.4;
// What may be skipped at once, in goals. A float32 sum is mended by the audit, and a float64 one
// has to leave the reported gap as it is.
constexpr double kSkippedSingle = 1e-3, kSkippedDouble = 1e-8;
// The relative bound holds up to this exponent. Smaller values count as if they were that large.
constexpr double kBoundedExponent = 16, kAtBoundedExponent = 1.2e-7;
// Float32 is used if no row's relative bound exceeds this.
constexpr double kMostSingleError = 2e-3;
// Leaves of targets that share one look at all the sources' boxes.
constexpr Index kLeavesPerTask = 8;

}  // namespace

std::unique_ptr<Narrow> Narrow::of(const Points<double>& points, Span<const Index> rows,
                                   Team& team) {
  if (rows.size() < kFewestRows || !PairSample::applies(points.space(), points.columns()))
    return nullptr;
  const PairSample::Rows all{rows.size(), [&](Index i, double* x) { points.expand(rows[i], x); }};
  const PairSample sample(points.space(), points.columns(), all, all, kUsualReach);
  if (sample.near_share > kMostNear) return nullptr;
  auto narrow = std::make_unique<Narrow>(points, rows, sample.mean_square, team);
  return narrow->kept_share() <= kMostKept ? std::move(narrow) : nullptr;
}

Narrow::Narrow(const Points<double>& points, Span<const Index> rows, double mean_square, Team& team)
    : points_(points), team_(team), tree_(points, rows, team) {
  double largest = 0;
  for (Index position : order()) {
    rows_.push_back(rows[position]);
    largest = std::max(largest, points.bias(rows_.back()) / space().bias({1, 0}));
  }
  const bool in_range = space().gamma > 1e-15 && space().gamma < 1e15;
  const auto terms = static_cast<Index>(space().typical.terms);
  traits_.has_single =
      in_range && relative_error<float>(largest, points.columns()) <= kMostSingleError;
  traits_.relative_error = true, traits_.typical = 1;
  // A row feels the rounding only of its neighbours' terms.
  traits_.single_error = relative_error<float>(space().typical.norm, terms) *
                         std::sqrt(mean_square + 1.0 / rows.size());
}

// The exponent's arithmetic, the exponential and the weighing; and in float32 the rows' own
// rounding.
template <class T>
double Narrow::relative_error(double norm, Index terms) const {
  constexpr double kUnit = std::numeric_limits<T>::epsilon() / 2, kHeadroom = 1.1;
  const double own = space().gamma * norm;
  const double rounded_rows = space().absolute()
                                  ? 2 * own + kBoundedExponent
                                  : 4 * std::sqrt(kBoundedExponent * own) + 2 * kBoundedExponent;
  return kHeadroom * kUnit *
         ((terms + 8) * kBoundedExponent + 34 + (sizeof(T) == 4 ? rounded_rows : 0));
}

double Narrow::kept_share() {
  constexpr Index kLeaves = 24;
  std::vector<Index> all(rows_.size()), sample;
  std::iota(all.begin(), all.end(), 0);
  for (Index s = 0; s < kTileLanes; ++s) sample.push_back(s * length(all) / kTileLanes);
  const std::vector<Index> starts = tree_.cut(all);
  Leaf<double> sources, targets;
  load(sample, sources);
  const auto& ops = simd::near_ops(0.0);
  double kept = 0, offsets[kTileLanes], nearest[kTileLanes];
  for (Index k = 0; k < kLeaves; ++k) {
    const auto end =
        std::upper_bound(starts.begin(), starts.end(), (2 * k + 1) * length(all) / (2 * kLeaves));
    targets.assign(points_, rows_, Span<const Index>(all).slice(end[-1], *end - end[-1]),
                   Leaf<double>::kTargets);
    const double fixed =
        ops.box_distance(space().absolute(), targets, sources, sources.width()).fixed;
    ops.screen(space().absolute(), targets, sources, fixed, offsets, nearest);
    for (double distance : nearest) kept += !(space().gamma * distance > kUsualReach);
  }
  return kept / (kLeaves * kTileLanes);
}

template <class T>
const Narrow::Targets<T>& Narrow::keep(const std::vector<Index>& targets) {
  auto& kept = std::get<Targets<T>>(kept_);
  if (kept.places == targets) return kept;
  kept.places.clear();
  kept.starts = tree_.cut(targets);
  kept.leaves.resize(kept.count());
  for_each_run(targets, kept.starts, team_, [&](Index k, Span<const Index> run) {
    kept.leaves[k].assign(points_, rows_, run, Leaf<T>::kTargets);
  });
  kept.places = targets;
  return kept;
}

template <class T>
void Narrow::accumulate(Span<const Index> targets, const Moves& moves, Sums sums) {
  if (targets.empty()) return;
  std::vector<Index> by_place(moves.size()), places;
  std::iota(by_place.begin(), by_place.end(), 0);
  if (!std::is_sorted(moves.sources.begin(), moves.sources.end())) {
    std::sort(by_place.begin(), by_place.end(),
              [&](Index a, Index b) { return moves.sources[a] < moves.sources[b]; });
  }
  // A power of two brings the weights into float32's range.
  const double scale = moves.scale();
  auto& sources = std::get<Sources<T>>(sources_);
  sources.weights.clear(), sources.masses.clear(), sources.outputs = 2;
  double all_mass = 0;
  for (Index s : by_place) {
    const auto weight = static_cast<T>(moves.weights[s] / scale);
    places.push_back(moves.sources[s]), all_mass += std::abs(weight);
    sources.masses.push_back(std::abs(weight));
    sources.weights.insert(sources.weights.end(), {weight, std::abs(weight)});
  }
  sources.negligible =
      std::clamp((sizeof(T) == 4 ? kSkippedSingle : kSkippedDouble) * goal_ / scale, 1e-22, 1e-5);
  sources.assign(points_, rows_, places, tree_.cut(places), team_);

  const auto& kept = std::get<Targets<T>>(kept_);
  const bool ready =
      std::equal(targets.begin(), targets.end(), kept.places.begin(), kept.places.end());
  const std::vector<Index> fresh = ready ? std::vector<Index>() : tree_.cut(targets);
  const std::vector<Index>& starts = ready ? kept.starts : fresh;
  team_.run_ranges(length(starts) - 1, kLeavesPerTask, [&](Index first, Index last, int) {
    Leaf<T> own[kLeavesPerTask], box;
    const auto run = [&](Index k) { return targets.slice(starts[k], starts[k + 1] - starts[k]); };
    for (Index k = first; k < last && !ready; ++k)
      own[k - first].assign(points_, rows_, run(k), Leaf<T>::kTargets);
    const Span<const Leaf<T>> leaves(ready ? &kept.leaves[first] : own, last - first);
    box.enclose(leaves);
    NearTiler<T> tiler(space());
    tiler.focus(box, sources);
    double norm = 0;
    for (Index k = 0; k < box.width(); ++k)
      norm += space().norm_term(std::max<double>(-box.low[k], box.high[k]));
    const double relative = relative_error<T>(norm, points_.columns());
    for (Index k = first; k < last; ++k) {
      alignas(64) double partial[2 * kTileLanes] = {};
      const double common =
          tiler.add(leaves[k - first], partial) + relative * kAtBoundedExponent * all_mass;
      const double* value = partial;
      for (Index i : run(k)) {
        sums.value[i] += scale * *value;
        sums.error[i] += scale * (relative * value++[kTileLanes] + common);
      }
    }
  });
}

template <class T>
void Narrow::fill(Span<const Index> rows, T* const* out) const {
  std::vector<Leaf<T>> sources(ceil_div(rows.size(), kTileLanes));
  for (Index k = 0; k < length(sources); ++k)
    load(rows.slice(k * kTileLanes, kTileLanes), sources[k]);
  NearTiler<T> tiler(space());
  std::vector<Leaf<T>> targets(sources.size());
  for (Index k = 0; k < length(targets); ++k)
    targets[k].assign(points_, rows_, rows.slice(k * kTileLanes, kTileLanes), Leaf<T>::kTargets);
  for (Index k = 0; k < length(sources); ++k) {
    for (Index t = 0; t < length(targets); ++t) {
      for (int first = 0; first < sources[k].size; first += kTileRows) {
        const int count = std::min(kTileRows, sources[k].size - first);
        T* to[kTileRows];
        for (int r = 0; r < count; ++r) to[r] = out[k * kTileLanes + first + r] + t * kTileLanes;
        tiler.distances(targets[t], sources[k], first);
        tiler.link({count, targets[t].size}, to);
      }
    }
  }
}

template void Narrow::accumulate<float>(Span<const Index>, const Moves&, Sums);
template void Narrow::accumulate<double>(Span<const Index>, const Moves&, Sums);
template void Narrow::fill(Span<const Index>, float* const*) const;
template void Narrow::fill(Span<const Index>, double* const*) const;
template const Narrow::Targets<float>& Narrow::keep(const std::vector<Index>&);
template const Narrow::Targets<double>& Narrow::keep(const std::vector<Index>&);

}  // namespace fastsvm
