#include "smo/gradient.hpp"

#include <algorithm>
#include <numeric>

namespace fastsvm {
namespace {

// The kernel values between two looks at the clock in jump().
constexpr Index kJumpValues = Index{1} << 24;

}  // namespace

Gradient::Gradient(KernelMatrix& kernel, RowCache& cache, Sums sums, Index rows,
                   std::vector<double> coefficients, Reuse reuse)
    : kernel_(kernel),
      cache_(cache),
      sums_(sums),
      rows_(rows),
      coefficients_(std::move(coefficients)),
      precision_(kernel.traits().has_single ? Precision::kSingle : Precision::kDouble),
      reuse_(reuse),
      caches_(reuse == Reuse::kNothing ? kernel.traits().cached() : reuse == Reuse::kRows),
      active_(rows),
      recorded_(coefficients_.size()) {
  for (double c : coefficients_) squared_norm_ += c * c;
  std::iota(active_.begin(), active_.end(), 0);
  reset_cache();
}

void Gradient::locate_active() {
  position_.resize(rows_);
  for (Index k = 0; k < length(active_); ++k) position_[active_[k]] = k;
}

void Gradient::reset_cache() {
  if (!caches_) return;
  locate_active();
  const bool single = precision_ == Precision::kSingle;
  if (reuse_ == Reuse::kRows && (single ? cache_.holds<float>() : cache_.holds<double>())) return;
  single ? cache_.reset<float>(length(active_), length(coefficients_))
         : cache_.reset<double>(length(active_), length(coefficients_));
}

void Gradient::promote() {
  precision_ = Precision::kDouble;
  reset_cache();
}

// Takes on the new coefficients and returns their changes.
Moves Gradient::record(const Moves& coefficients) {
  Moves changes;
  for (Index s = 0; s < coefficients.size(); ++s) {
    const Index source = coefficients.sources[s];
    const double before = coefficients_[source], after = coefficients.weights[s];
    if (after == before) continue;
    if (recorded_[source] < length(parked_)) {
      parked_.back().former.add(source, before);
      for (Index& g = recorded_[source]; g < length(parked_); ++g) {
        owed_values_ += static_cast<double>(parked_[g].rows.size());
      }
    }
    changes.add(source, after - before);
    coefficients_[source] = after;
    squared_norm_ = std::max(0.0, squared_norm_ + (after - before) * (after + before));
  }
  return changes;
}

void Gradient::accumulate(Span<const Index> rows, const Moves& moves) {
  const double start = kernel_.team().monitor().elapsed();
  precision_ == Precision::kSingle ? kernel_.accumulate<float>(rows, moves, sums_)
                                   : kernel_.accumulate<double>(rows, moves, sums_);
  seconds_ += kernel_.team().monitor().elapsed() - start;
  values_ += static_cast<double>(rows.size() * moves.size());
}

template <class T>
void Gradient::accumulate_cached(const Moves& moves) {
  const double start = kernel_.team().monitor().elapsed();
  std::vector<T*> rows, fresh_rows;
  std::vector<Index> fresh_sources;
  for (Index s : cache_.claim<T>(moves.sources, rows)) {
    fresh_rows.push_back(rows[s]);
    fresh_sources.push_back(moves.sources[s]);
  }
  cache_.touch(kernel_.team());
  kernel_.fill<T>(active_, fresh_sources, fresh_rows.data());
  seconds_ += kernel_.team().monitor().elapsed() - start;
  values_ += static_cast<double>(active_.size() * fresh_sources.size());
  kernel_.accumulate<T>(active_, moves, sums_, rows.data());
}

void Gradient::set(const Moves& coefficients) {
  const Moves changes = record(coefficients);
  if (!caches_ || changes.size() > cache_.capacity()) return accumulate(active_, changes);
  precision_ == Precision::kSingle ? accumulate_cached<float>(changes)
                                   : accumulate_cached<double>(changes);
}

bool Gradient::jump(const Moves& coefficients) {
  const Moves changes = record(coefficients);
  if (changes.size() == 0) return true;
  Monitor& monitor = kernel_.team().monitor();
  const bool hurried = monitor.seconds_left() < kInfinity && !kernel_.traits().linear;
  const Index step = round_up(kJumpValues / changes.size() + 1, 16 * kTileLanes);
  // Each pass is a fair sample, even of sorted rows.
  const Index passes = hurried ? ceil_div(rows_, step) : 1;
  for (Index pass = 0; pass < passes; ++pass) {
    if (pass > 0 && monitor.expired()) {
      active_.clear();
      for (Index row = 0; row < rows_; ++row) {
        row % passes < pass ? active_.push_back(row) : void(sums_.error[row] = kInfinity);
      }
      return false;
    }
    std::vector<Index> rows;
    for (Index row = pass; row < rows_; row += passes) rows.push_back(row);
    accumulate(rows, changes);
  }
  return true;
}

void Gradient::retain(Span<const Index> positions) {
  Parked& group = parked_.emplace_back();
  Index kept = 0;
  for (Index k = 0; k < length(active_); ++k) {
    if (kept < positions.size() && positions[kept] == k) {
      active_[kept++] = active_[k];
    } else {
      group.rows.push_back(active_[k]);
    }
  }
  active_.resize(kept);
  if (!caches_) return;
  locate_active();
  precision_ == Precision::kSingle ? cache_.narrow<float>(positions)
                                   : cache_.narrow<double>(positions);
}

void Gradient::wake() {
  if (parked_.empty()) return;
  std::vector<double> former = coefficients_;
  for (; !parked_.empty(); parked_.pop_back()) {
    const Parked& group = parked_.back();
    for (Index s = 0; s < group.former.size(); ++s) {
      former[group.former.sources[s]] = group.former.weights[s];
    }
    Moves changes;
    for (Index s = 0; s < length(former); ++s) {
      if (former[s] != coefficients_[s]) changes.add(s, coefficients_[s] - former[s]);
    }
    accumulate(group.rows, changes);
  }
  std::fill(recorded_.begin(), recorded_.end(), 0);
  owed_values_ = 0;
  active_.resize(rows_);
  std::iota(active_.begin(), active_.end(), 0);
  reset_cache();
}

double Gradient::seconds_to_wake() const {
  return values_ > 0 ? owed_values_ * seconds_ / values_ : 0;
}

void Gradient::refresh(Span<const Index> rows) {
  // Rows that are also sources share their values with one another.
  const bool shares = kernel_.traits().symmetric && !kernel_.traits().linear;
  Moves all, shared, others;
  std::vector<Index> plain;
  for (Index row : rows) {
    sums_.value[row] = sums_.error[row] = 0;
    const bool is_source = shares && coefficients_[row] != 0;
    is_source ? shared.add(row, coefficients_[row]) : plain.push_back(row);
  }
  for (Index s = 0, next = 0; s < length(coefficients_); ++s) {
    if (coefficients_[s] == 0) continue;
    all.add(s, coefficients_[s]);
    if (next < shared.size() && shared.sources[next] == s) {
      ++next;
    } else {
      others.add(s, coefficients_[s]);
    }
  }
  kernel_.accumulate<double>(plain, all, sums_);
  kernel_.accumulate<double>(shared.sources, others, sums_);
  kernel_.accumulate_within(shared, sums_.value);
  kernel_.estimate_errors(rows, all, sums_.error);
  // Updating it has left the rounding of any larger iterate.
  squared_norm_ =
      std::inner_product(all.weights.begin(), all.weights.end(), all.weights.begin(), 0.0);
}

template <class T>
void Gradient::fill_block(Span<const Index> rows, T* const* out) {
  const Kernel::Traits& traits = kernel_.traits();
  if (!caches_ || !traits.costly() || !traits.symmetric) return kernel_.fill<T>(rows, rows, out);
  // Each value is a trip to memory, so it is read from one of its two rows only, and in order.
  std::vector<std::pair<Index, Index>> cached,
      missing;  // The position, and the place in the block.
  for (Index k = 0; k < rows.size(); ++k)
    (cache_.find<T>(rows[k]) ? cached : missing).emplace_back(position_[rows[k]], k);
  std::sort(cached.begin(), cached.end());
  std::vector<Index> missing_rows;
  std::vector<T*> missing_out;
  for (const auto& [position, k] : missing)
    missing_rows.push_back(rows[k]), missing_out.push_back(out[k]);
  constexpr Index kRowsPerTask = 32;
  kernel_.team().run_ranges(length(cached), kRowsPerTask, [&](Index c, Index last, int) {
    for (; c < last; ++c) {
      const Index s = cached[c].second;
      const T *row = cache_.find<T>(rows[s]),
              *next = cache_.find<T>(rows[cached[std::min(c + 1, last - 1)].second]);
      const auto read = [&](auto place) {
        __builtin_prefetch(next + place.first, 0, 2), out[s][place.second] = row[place.first];
      };
      std::for_each(cached.begin() + c, cached.end(), read);
      std::for_each(missing.begin(), missing.end(), read);
    }
  });
  // Only the values among the missing rows are new. They land at the front of their rows, and are
  // spread from the back, so none is overwritten; the others follow by symmetry.
  kernel_.fill<T>(missing_rows, missing_rows, missing_out.data());
  kernel_.team().run_ranges(rows.size(), kRowsPerTask, [&](Index first, Index last, int) {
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

template void Gradient::fill_block(Span<const Index>, float* const*);
template void Gradient::fill_block(Span<const Index>, double* const*);

}  // namespace fastsvm
