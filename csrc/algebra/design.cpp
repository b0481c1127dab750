// Reading the rows: their moments, and the copies that some of them need.
#include "algebra/design.hpp"

#include <cmath>

namespace fastsvm {
namespace {

// A feature this many times further from 0 than its spread is worth a shifted copy of the values:
// its rounding errors would otherwise swamp the solver's last steps.
constexpr double kFarOffset = 1e3;
// Sparse products of features are centred after they are summed, which squares that ratio.
constexpr double kFarSparseOffset = 30;
// Mean squares within this factor of 1 leave room for the products that the solvers form.
constexpr double kRange = 1e150;

}  // namespace

Design::Design(const Matrix& X, const double* shares, Index scores, bool intercept, Team& team)
    : team_(team),
      matrix_(X),
      intercept_(intercept),
      rows_(X.rows),
      width_(scores == 1 ? 1 : round_up(scores, simd::kTablePadding)),
      entries_(X.stored()),
      features_(X.cols) {
  sparse() ? read_sparse(shares) : read_dense(shares);
  // A pass streams the table of the longer side, and keeps the other in cache. For one score,
  // sparse rows do not repay being transposed.
  by_columns_ = features_ > rows_ && (!sparse() || width_ > 1);
  if (by_columns_ && sparse()) columns();
}

bool Design::settle(const Reals& from, const Reals& sums, double far) {
  origin_.assign(features_, 0);
  centre_.assign(features_, 0);
  bool any_far = false;
  for (Index j = 0; j < features_; ++j) {
    const double mean = from[j] + sums[j], raw = squares_[j];
    const double variance = std::max(0.0, raw - sums[j] * sums[j]);
    const bool constant = raw == 0 && sums[j] == 0;
    usable_ &= raw + mean * mean < kRange && (constant || variance > 1 / kRange);
    if (constant && mean != 0) usable_ &= mean * mean > 1 / kRange;
    squares_[j] = intercept_ ? variance : variance + mean * mean;
    const bool extreme = mean * mean > kFarOffset * kFarOffset * variance;
    if (!intercept_) {
      usable_ &= constant || !extreme;
    } else if (mean * mean > far * far * variance && from[j] != 0) {
      origin_[j] = from[j], centre_[j] = sums[j], any_far = true;
    } else {
      centre_[j] = mean, usable_ &= !extreme;
    }
  }
  return any_far && usable_;
}

void Design::read_dense(const double* shares) {
  const Index d = features_, heaviest = std::max_element(shares, shares + rows_) - shares;
  Reals from(d), sums(2 * d);
  matrix_.visit(
      [&](const auto& x) { x.for_each(heaviest, [&](Index j, double v) { from[j] = v; }); });
  const Index tasks = summing_tasks(entries_, 2 * d);
  sum_tasks(team_, tasks, 2 * d, spare_, sums.data(), [&](Index task, double* out) {
    const Index first = rows_ * task / tasks;
    with_block(first, rows_ * (task + 1) / tasks - first, 0, d, [&](const auto& a) {
      products(a.values).moments(a, shares + first, from.data(), out, out + d);
    });
  });
  squares_.assign(sums.begin() + d, sums.end());
  if (!settle(from, sums, kFarOffset)) return;
  copy_.reserve(entries_);
  each_piece(team_, rows_, d, [&](Index first, Index count) {
    matrix_.visit([&](const auto& x) {
      for (Index i = first; i < first + count; ++i) {
        x.for_each(i, [&](Index j, double v) { copy_[i * d + j] = v - origin_[j]; });
      }
    });
  });
  matrix_ = {rows_, d, copy_.data(), false, d, 1};
}

void Design::read_sparse(const double* shares) {
  const Index heaviest = std::max_element(shares, shares + rows_) - shares;
  matrix_.visit([&](const auto& x) {
    if constexpr (std::decay_t<decltype(x)>::kSparse) {
      starts_.assign(x.indptr, x.indptr + rows_ + 1);
      Places place(x.cols);  // First each column's count, then its place among the kept.
      for (Index k = 0; k < entries_; ++k) ++place[x.indices[k]];
      for (Index j = 0; j < x.cols; ++j) {
        if (!place[j]) continue;
        counts_.push_back(place[j]);
        place[j] = static_cast<std::int32_t>(kept_.size());
        kept_.push_back(j);
      }
      const Index d = features_ = length(kept_);
      Reals from(d), sums(d), both(2 * d);
      // Only a column without gaps can be shifted.
      x.for_each(heaviest,
                 [&](Index j, double v) { from[place[j]] = counts_[place[j]] == rows_ ? v : 0; });
      const bool any_full = std::any_of(from.begin(), from.end(), [](double v) { return v != 0; });
      places_.reserve(entries_);
      const Index tasks = summing_tasks(kSparseCost * entries_, 2 * d);
      sum_tasks(team_, tasks, 2 * d, spare_, both.data(), [&](Index task, double* out) {
        for (Index i = boundary(task, tasks), last = boundary(task + 1, tasks); i < last; ++i) {
          for (Index k = starts_[i]; k < starts_[i + 1]; ++k) {
            const Index j = places_[k] = place[x.indices[k]];
            const double away = x.values[k] - (any_full ? from[j] : 0), part = shares[i] * away;
            out[2 * j] += part, out[2 * j + 1] += part * away;
          }
        }
      });
      squares_.resize(d);
      for (Index j = 0; j < d; ++j) sums[j] = both[2 * j], squares_[j] = both[2 * j + 1];
      values_ = static_cast<const double*>(matrix_.values);
      if (!settle(from, sums, kFarSparseOffset) && !matrix_.single) return;
      copy_.reserve(entries_);
      each_piece(team_, entries_, 1, [&](Index first, Index count) {
        for (Index k = first; k < first + count; ++k) copy_[k] = x.values[k] - origin_[places_[k]];
      });
      values_ = copy_.data();
    }
  });
  for (Index i = 0; i < rows_; ++i) {
    const double count = starts_[i + 1] - starts_[i];
    pairs_ += count * count;
  }
}

simd::Lines Design::columns() {
  if (column_starts_.empty()) {
    column_starts_.assign(features_ + 1, 0);
    std::partial_sum(counts_.begin(), counts_.end(), column_starts_.begin() + 1);
    column_places_.reserve(entries_), column_values_.reserve(entries_);
    std::vector<Index> next = column_starts_;
    // Each task reads every row for its own columns, so the result does not depend on their number.
    const Index tasks = std::min<Index>(team_.threads(), ceil_div(entries_, 4 * kGrain));
    const auto edge = [&](Index task) {
      const auto begin = column_starts_.begin();
      return std::lower_bound(begin, column_starts_.end(), entries_ * task / tasks) - begin;
    };
    team_.run(tasks, [&](Index task, int) {
      const Index first = edge(task), last = edge(task + 1);
      const std::int32_t* places = places_.data();
      for (Index i = 0; i < rows_; ++i) {
        const Index end = starts_[i + 1];
        Index k = std::lower_bound(places + starts_[i], places + end, first) - places;
        for (; k < end && places[k] < last; ++k) {
          const Index to = next[places[k]]++;
          column_places_[to] = static_cast<std::int32_t>(i), column_values_[to] = values_[k];
        }
      }
    });
  }
  return {column_starts_.data(), column_places_.data(), column_values_.data(), features_};
}

void Design::copy_columns(const Places& chosen, double* out) const {
  constexpr Index kRun = 64;  // Rows that stay in cache while their columns are picked.
  each_piece(team_, rows_, length(chosen), [&](Index first, Index count) {
    with_block(0, rows_, 0, features_, [&](const auto& a) {
      for (Index run = first; run < first + count; run += kRun) {
        for (Index c = 0; c < length(chosen); ++c) {
          const auto* x = a.values + chosen[c] * a.col_stride;
          for (Index i = run; i < std::min(run + kRun, first + count); ++i) {
            out[c * rows_ + i] = x[i * a.row_stride] - centre_[chosen[c]];
          }
        }
      }
    });
  });
}

}  // namespace fastsvm
