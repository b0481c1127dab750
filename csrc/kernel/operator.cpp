#include "kernel/operator.hpp"

#include <algorithm>
#include <cmath>

#include "kernel/weights.hpp"

namespace fastsvm {

double Moves::scale() const {
  double largest = 1e-300;
  for (double weight : weights) largest = std::max(largest, std::abs(weight));
  return std::ldexp(1.0, std::ilogb(largest));
}

void KernelOperator::set_rows(Span<const Index> rows) {
  rows_ = rows;
  cache_.clear();
}

Span<const Index> KernelOperator::all_mapped(Span<const Index> rows) {
  mapped_.resize(rows.size());
  for (Index k = 0; k < rows.size(); ++k) mapped_[k] = mapped(rows[k]);
  return mapped_;
}

void KernelOperator::begin(Route route) {
  route_ = route;
  precision_ = has_single() ? Precision::kSingle : Precision::kDouble;
  values_ = seconds_ = 0;
}

void KernelOperator::locate_active(Span<const Index> active) {
  active_ = active;
  if (!caches() || active.empty()) return;
  position_.resize(active[active.size() - 1] + 1);
  for (Index k = 0; k < active.size(); ++k) position_[active[k]] = k;
}

void KernelOperator::activate(Span<const Index> active, Index n_sources) {
  locate_active(active);
  const bool kept = route_ == Route::kKeptRows && cache_.holds(precision_);
  if (caches() && !kept) cache_.reset(precision_, active.size(), n_sources);
}

void KernelOperator::shrink(Span<const Index> active, Span<const Index> positions) {
  locate_active(active);
  if (!caches()) return;
  precision_ == Precision::kSingle ? cache_.shrink<float>(positions, team_)
                                   : cache_.shrink<double>(positions, team_);
}

void KernelOperator::accumulate(Span<const Index> targets, const Moves& moves, Sums sums) {
  if (moves.size() == 0) return;
  const double start = team_.monitor().elapsed();
  sum(precision_, targets, moves, sums);
  seconds_ += team_.monitor().elapsed() - start;
  values_ += static_cast<double>(targets.size() * moves.size());
}

void KernelOperator::accumulate_active(const Moves& moves, Sums sums) {
  if (moves.size() == 0) return;
  if (!caches() || moves.size() > cache_.capacity()) return accumulate(active_, moves, sums);
  precision_ == Precision::kSingle ? update_from_cache<float>(moves, sums)
                                   : update_from_cache<double>(moves, sums);
}

template <class T>
void KernelOperator::update_from_cache(const Moves& moves, Sums sums) {
  const double start = team_.monitor().elapsed();
  std::vector<T*> rows, fresh_rows;
  std::vector<Index> fresh_sources;
  for (Index s : cache_.claim<T>(moves.sources, rows)) {
    fresh_rows.push_back(rows[s]);
    fresh_sources.push_back(moves.sources[s]);
  }
  cache_.touch(team_);
  fill(active_, fresh_sources, fresh_rows.data());
  seconds_ += team_.monitor().elapsed() - start;
  values_ += static_cast<double>(active_.size() * length(fresh_sources));
  accumulate_filled(active_, moves, sums, rows.data());
}

void KernelOperator::accumulate_filled(Span<const Index> targets, const Moves& moves, Sums sums,
                                       ValueRows filled) {
  if (const auto* singles = std::get_if<float* const*>(&filled)) {
    Weights<float>(*this, moves, sums).add(targets, *singles);
  } else {
    Weights<double>(*this, moves, sums).add(targets, std::get<double* const*>(filled));
  }
}

void KernelOperator::recompute(Span<const Index> targets, const Moves& coefficients, Sums sums) {
  for (Index i : targets) sums.value[i] = sums.error[i] = 0;
  if (coefficients.size() > 0) sum_afresh(targets, coefficients, sums);
  estimate_errors(targets, coefficients, sums.error);
}

double KernelOperator::error_mass(const Moves& moves) const {
  const auto scales = kernel_.error_scales(Precision::kDouble).sources;
  double mass = 0, size = 0, least = kInfinity;
  for (Index s = 0; s < moves.size(); ++s) {
    const double scale = scales[mapped(moves.sources[s])];
    mass += std::abs(moves.weights[s]) * scale;
    size += std::abs(moves.weights[s]);
    least = std::min(least, scale);
  }
  // A source counts in a distance kernel's sum only if it is near the target, whose scale covers
  // it.
  return traits_.relative_error && size > 0 ? size * least : mass;
}

void KernelOperator::estimate_errors(Span<const Index> targets, const Moves& moves,
                                     double* errors) const {
  // The worst case of float64's rounding is some forty times the size of a sum's terms, times 2⁻⁵³.
  constexpr double kLikelyShare = 1.0 / 16;
  const double mass = kLikelyShare * error_mass(moves);
  const auto scales = kernel_.error_scales(Precision::kDouble).targets;
  for (Index i : targets) errors[i] = scales[mapped(i)] * mass;
}

template <class T>
void KernelOperator::fill_block(Span<const Index> rows, T* const* out) {
  if (!caches() || !traits_.costly() || !traits_.symmetric) return fill(rows, rows, out);
  // Each value is a trip to memory, so it is read from one of its two rows only, and in order.
  // These hold a row's position among the active targets, and its place in the block.
  std::vector<std::pair<Index, Index>> cached, missing;
  for (Index k = 0; k < rows.size(); ++k)
    (cache_.find<T>(rows[k]) ? cached : missing).emplace_back(position_[rows[k]], k);
  std::sort(cached.begin(), cached.end());
  std::vector<Index> missing_rows;
  std::vector<T*> missing_out;
  for (const auto& [position, k] : missing) {
    missing_rows.push_back(rows[k]);
    missing_out.push_back(out[k]);
  }
  constexpr Index kRowsPerTask = 32;
  team_.run_ranges(length(cached), kRowsPerTask, [&](Index c, Index last, int) {
    for (; c < last; ++c) {
      const Index s = cached[c].second;
      const T *row = cache_.find<T>(rows[s]),
              *next = cache_.find<T>(rows[cached[std::min(c + 1, last - 1)].second]);
      const auto read = [&](auto place) {
        __builtin_prefetch(next + place.first, 0, 2);
        out[s][place.second] = row[place.first];
      };
      std::for_each(cached.begin() + c, cached.end(), read);
      std::for_each(missing.begin(), missing.end(), read);
    }
  });
  // Only the values among the missing rows are new. They land at the front of their rows, and are
  // spread from the back, so none is overwritten; the others follow by symmetry.
  fill(missing_rows, missing_rows, missing_out.data());
  team_.run_ranges(rows.size(), kRowsPerTask, [&](Index first, Index last, int) {
    for (Index c = first; c < last; ++c) {
      const bool fresh = c >= length(cached);
      const Index s = fresh ? missing[c - length(cached)].second : cached[c].second;
      for (Index k = length(missing) - 1; fresh && k >= 0; --k)
        out[s][missing[k].second] = out[s][k];
      for (Index k = 0; k < std::min(c, length(cached)); ++k)
        out[s][cached[k].second] = out[cached[k].second][s];
    }
  });
}

template void KernelOperator::fill_block(Span<const Index>, float* const*);
template void KernelOperator::fill_block(Span<const Index>, double* const*);

}  // namespace fastsvm
