// A design's products with itself.
#include <cmath>

#include "logistic/design.hpp"

namespace fastsvm::logistic {
namespace {

// The cost of adding one product of two sparse entries to its place.
constexpr double kPairCost = 1.2;

double packed_cost(Index count) { return count + kProductCost * (count + 24.0) * count / 2; }

}  // namespace

double Design::gram_cost(Index count, double entries) const {
  if (!sparse()) return packed_cost(count);
  const double part = entries / (entries_ + 1), reading = static_cast<double>(entries_) / rows_;
  return reading + std::min(packed_cost(count), kPairCost * part * part * pairs_ / rows_ / 2);
}

// Whether a dense product of these features costs less than going through pairs of their entries.
bool Design::packs(Index count, double entries) const {
  return gram_cost(count, entries) >= packed_cost(count) + (sparse() ? entries_ / rows_ : 0);
}

Square Design::gram(const double* weights, const Places& chosen) const {
  const Index size = length(chosen);
  const bool all = size == features_;
  std::vector<Index> used;
  used.reserve(rows_);
  for (Index i = 0; i < rows_; ++i) {
    if (weights[i] > 0) used.push_back(i);
  }
  Reals centre(size);
  Places place(sparse() ? features_ : 0, -1);
  double entries = 0;
  for (Index c = 0; c < size; ++c) {
    centre[c] = centre_[chosen[c]], entries += column_entries(chosen[c]);
    if (sparse()) place[chosen[c]] = static_cast<std::int32_t>(c);
  }
  if (packs(size, entries)) {
    const auto fill = [&](Index item, double* __restrict v) {
      const Index i = used[item];
      const double root = std::sqrt(weights[i]);
      v[size] = intercept_ ? root : 0;
      if (sparse()) {
        for (Index c = 0; c < size; ++c) v[c] = -root * centre[c];
        for (Index k = starts_[i]; k < starts_[i + 1]; ++k) {
          if (const Index c = place[places_[k]]; c >= 0) v[c] = root * (values_[k] - centre[c]);
        }
        return;
      }
      with_block(i, 1, 0, features_, [&](const auto& a) {
        if (all && a.col_stride == 1) {
          for (Index c = 0; c < size; ++c) v[c] = root * (a.values[c] - centre[c]);
        } else {
          for (Index c = 0; c < size; ++c) v[c] = root * (a.values[chosen[c] * a.col_stride] - centre[c]);
        }
      });
    };
    return sum_outer_products(length(used), size + 1, fill, team_);
  }

  Square sum(size + 1);
  const Index count = length(used), area = length(sum.values), stride = sum.stride;
  const Index tasks = summing_tasks(count * gram_cost(size, entries), area);
  Buffer<double> spare;
  sum_tasks(team_, tasks, area, spare, sum[0], [&](Index task, double* out) {
    Places at(size + 1);
    Reals x(size + 1);
    for (Index item = count * task / tasks; item < count * (task + 1) / tasks; ++item) {
      const Index i = used[item];
      Index held = 0;
      for (Index k = starts_[i]; k < starts_[i + 1]; ++k) {
        at[held] = place[places_[k]], x[held] = values_[k];
        held += at[held] >= 0;
      }
      at[held] = static_cast<std::int32_t>(size), x[held] = 1;
      held += intercept_;
      for (Index a = 0; a < held; ++a) {
        double* row = out + at[a] * stride;
        const double factor = weights[i] * x[a];
        for (Index b = 0; b <= a; ++b) row[at[b]] += factor * x[b];
      }
      if (item % 1024 == 0) team_.monitor().check();
    }
  });
  // Σ w (x − c)(x − c)ᵀ = Σ w xxᵀ − c (Σ w x)ᵀ − (Σ w (x − c)) cᵀ
  const Reals plain(sum[size], sum[size] + size);
  for (Index a = 0; a < size; ++a) {
    sum[size][a] -= centre[a] * sum[size][size];
    loops().add(-centre[a], plain.data(), a + 1, sum[a]);
    loops().add(-sum[size][a], centre.data(), a + 1, sum[a]);
  }
  return sum;
}

Square Design::row_products() const {
  const auto fill = [&](Index j, double* v) {
    with_block(0, rows_, j, 1, [&](const auto& a) {
      for (Index i = 0; i < a.rows; ++i) v[i] = a.values[i * a.row_stride] - centre_[j];
    });
  };
  return sum_outer_products(features_, rows_, fill, team_);
}

}  // namespace fastsvm::logistic
