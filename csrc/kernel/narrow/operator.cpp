#include "kernel/narrow/operator.hpp"

#include <cmath>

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

std::unique_ptr<NarrowOperator> NarrowOperator::of(const KernelOperator& plain, bool forced) {
  const Span<const Index> rows = plain.problem_rows();
  const Points<double>* points = plain.kernel().own_rows();
  if (!points || (rows.size() < kFewestRows && !forced)) return nullptr;
  if (!PairSample::applies(points->function(), points->columns())) return nullptr;
  const PairSample::Rows all{rows.size(), [&](Index i, double* x) { points->expand(rows[i], x); }};
  const PairSample sample(points->function(), points->columns(), all, all, kUsualReach);
  if (sample.near_share > kMostNear && !forced) return nullptr;
  auto narrow = std::make_unique<NarrowOperator>(plain, sample.mean_square);
  return forced || narrow->kept_share() <= kMostKept ? std::move(narrow) : nullptr;
}

NarrowOperator::NarrowOperator(const KernelOperator& plain, double mean_square)
    : KernelOperator(plain.kernel(), plain.team(), 0),
      points_(*kernel_.own_rows()),
      tree_(points_, plain.problem_rows(), team_) {
  const Span<const Index> rows = plain.problem_rows();
  double largest = 0;
  for (Index position : order()) {
    ordered_.push_back(rows[position]);
    largest = std::max(largest, points_.row_term(ordered_.back()) / function().row_term({1, 0}));
  }
  const bool in_range = function().gamma > 1e-15 && function().gamma < 1e15;
  const auto terms = static_cast<Index>(function().frame.typical.terms);
  has_single_ = in_range && relative_error<float>(largest, points_.columns()) <= kMostSingleError;
  traits_ = {};
  traits_.relative_error = true;
  traits_.typical = 1;
  // A row feels the rounding only of its neighbours' terms.
  traits_.single_error = relative_error<float>(function().frame.typical.norm, terms) *
                         std::sqrt(mean_square + 1.0 / rows.size());
}

// The exponent's arithmetic, the exponential and the weighing; and in float32 the rows' own
// rounding.
template <class T>
double NarrowOperator::relative_error(double norm, Index terms) const {
  constexpr double kUnit = std::numeric_limits<T>::epsilon() / 2, kHeadroom = 1.1;
  const double own = function().gamma * norm;
  const double rounded_rows = function().absolute()
                                  ? 2 * own + kBoundedExponent
                                  : 4 * std::sqrt(kBoundedExponent * own) + 2 * kBoundedExponent;
  return kHeadroom * kUnit *
         ((terms + 8) * kBoundedExponent + 34 + (sizeof(T) == 4 ? rounded_rows : 0));
}

double NarrowOperator::kept_share() {
  constexpr Index kLeaves = 24;
  std::vector<Index> all = range(0, length(ordered_)), sample;
  for (Index s = 0; s < kTileLanes; ++s) sample.push_back(s * length(all) / kTileLanes);
  const std::vector<Index> starts = tree_.cut(all);
  Leaf<double> sources, targets;
  load(sample, sources);
  const auto& ops = simd::near_ops(0.0);
  double kept = 0, offsets[kTileLanes], nearest[kTileLanes];
  for (Index k = 0; k < kLeaves; ++k) {
    const auto end =
        std::upper_bound(starts.begin(), starts.end(), (2 * k + 1) * length(all) / (2 * kLeaves));
    targets.assign(points_, ordered_, Span<const Index>(all).slice(end[-1], *end - end[-1]),
                   Leaf<double>::kTargets);
    const double fixed =
        ops.box_distance(function().absolute(), targets, sources, sources.width()).fixed;
    ops.screen(function().absolute(), targets, sources, fixed, offsets, nearest);
    for (double distance : nearest) kept += !(function().gamma * distance > kUsualReach);
  }
  return kept / (kLeaves * kTileLanes);
}

template <class T>
const NarrowOperator::Targets<T>& NarrowOperator::prepare(const std::vector<Index>& targets) {
  auto& prepared = std::get<Targets<T>>(prepared_);
  if (prepared.places == targets) return prepared;
  prepared.places.clear();
  prepared.starts = tree_.cut(targets);
  prepared.leaves.resize(prepared.count());
  for_each_run(targets, prepared.starts, team_, [&](Index k, Span<const Index> run) {
    prepared.leaves[k].assign(points_, ordered_, run, Leaf<T>::kTargets);
  });
  prepared.places = targets;
  return prepared;
}

void NarrowOperator::sum(Precision precision, Span<const Index> targets, const Moves& moves,
                         Sums sums) {
  precision == Precision::kSingle ? sum_nearby<float>(targets, moves, sums)
                                  : sum_nearby<double>(targets, moves, sums);
}

template <class T>
void NarrowOperator::sum_nearby(Span<const Index> targets, const Moves& moves, Sums sums) {
  if (targets.empty()) return;
  std::vector<Index> by_place = range(0, moves.size()), places;
  if (!std::is_sorted(moves.sources.begin(), moves.sources.end())) {
    std::sort(by_place.begin(), by_place.end(),
              [&](Index a, Index b) { return moves.sources[a] < moves.sources[b]; });
  }
  // A power of two brings the weights into float32's range.
  const double scale = moves.scale();
  auto& sources = std::get<Sources<T>>(sources_);
  sources.weights.clear();
  sources.masses.clear();
  sources.outputs = 2;
  double all_mass = 0;
  for (Index s : by_place) {
    const auto weight = static_cast<T>(moves.weights[s] / scale);
    places.push_back(moves.sources[s]);
    all_mass += std::abs(weight);
    sources.masses.push_back(std::abs(weight));
    sources.weights.insert(sources.weights.end(), {weight, std::abs(weight)});
  }
  sources.negligible =
      std::clamp((sizeof(T) == 4 ? kSkippedSingle : kSkippedDouble) * goal_ / scale, 1e-22, 1e-5);
  sources.assign(points_, ordered_, places, tree_.cut(places), team_);

  const auto& prepared = std::get<Targets<T>>(prepared_);
  const bool ready =
      std::equal(targets.begin(), targets.end(), prepared.places.begin(), prepared.places.end());
  const std::vector<Index> fresh = ready ? std::vector<Index>() : tree_.cut(targets);
  const std::vector<Index>& starts = ready ? prepared.starts : fresh;
  team_.run_ranges(length(starts) - 1, kLeavesPerTask, [&](Index first, Index last, int) {
    Leaf<T> own[kLeavesPerTask], box;
    const auto run = [&](Index k) { return targets.slice(starts[k], starts[k + 1] - starts[k]); };
    for (Index k = first; k < last && !ready; ++k)
      own[k - first].assign(points_, ordered_, run(k), Leaf<T>::kTargets);
    const Span<const Leaf<T>> leaves(ready ? &prepared.leaves[first] : own, last - first);
    box.enclose(leaves);
    NearTiler<T> tiler(function());
    tiler.focus(box, sources);
    double norm = 0;
    for (Index k = 0; k < box.width(); ++k)
      norm += function().norm_term(std::max<double>(-box.low[k], box.high[k]));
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

void NarrowOperator::fill(Span<const Index> targets, Span<const Index> sources, ValueRows out) {
  std::visit([&](auto rows) { fill_leaves(targets, sources, rows); }, out);
}

template <class T>
void NarrowOperator::fill_leaves(Span<const Index> target_places, Span<const Index> source_places,
                                 T* const* out) const {
  std::vector<Leaf<T>> sources(ceil_div(source_places.size(), kTileLanes));
  for (Index k = 0; k < length(sources); ++k)
    load(source_places.slice(k * kTileLanes, kTileLanes), sources[k]);
  NearTiler<T> tiler(function());
  std::vector<Leaf<T>> targets(ceil_div(target_places.size(), kTileLanes));
  for (Index k = 0; k < length(targets); ++k)
    targets[k].assign(points_, ordered_, target_places.slice(k * kTileLanes, kTileLanes),
                      Leaf<T>::kTargets);
  for (Index k = 0; k < length(sources); ++k) {
    for (Index t = 0; t < length(targets); ++t) {
      for (int first = 0; first < sources[k].size; first += kTileRows) {
        const int count = std::min(kTileRows, sources[k].size - first);
        T* to[kTileRows];
        for (int r = 0; r < count; ++r) to[r] = out[k * kTileLanes + first + r] + t * kTileLanes;
        tiler.distances(targets[t], sources[k], first);
        tiler.map({count, targets[t].size}, to);
      }
    }
  }
}

template const NarrowOperator::Targets<float>& NarrowOperator::prepare(const std::vector<Index>&);
template const NarrowOperator::Targets<double>& NarrowOperator::prepare(const std::vector<Index>&);

}  // namespace fastsvm
