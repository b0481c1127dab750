// A design's products with itself.
#include <cmath>

#include "algebra/design.hpp"

namespace fastsvm {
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
  Square sum(size + 1);
  if (packs(size, entries)) {
    const auto term = [&](Index item, double* __restrict v) {
      const Index i = used[item];
      v[size] = intercept_;
      if (sparse()) {
        for (Index c = 0; c < size; ++c) v[c] = -centre[c];
        for (Index k = starts_[i]; k < starts_[i + 1]; ++k) {
          if (const Index c = place[places_[k]]; c >= 0) v[c] += values_[k];
        }
        return weights[i];
      }
      with_block(i, 1, 0, features_, [&](const auto& a) {
        if (all && a.col_stride == 1) {
          for (Index c = 0; c < size; ++c) v[c] = a.values[c] - centre[c];
        } else {
          for (Index c = 0; c < size; ++c) v[c] = a.values[chosen[c] * a.col_stride] - centre[c];
        }
      });
      return weights[i];
    };
    add_outer_products(length(used), term, sum, team_);
    return sum;
  }

  const auto term = [&](Index item, Index* at, double* x) {
    const Index i = used[item];
    Index held = 0;
    for (Index k = starts_[i]; k < starts_[i + 1]; ++k) {
      at[held] = place[places_[k]], x[held] = values_[k];
      held += at[held] >= 0;
    }
    at[held] = size, x[held] = 1;
    return std::pair(held + intercept_, weights[i]);
  };
  add_outer_products(length(used), entries / rows_, term, sum, team_);
  // Σ w (x − c)(x − c)ᵀ = Σ w xxᵀ − c (Σ w x)ᵀ − (Σ w (x − c)) cᵀ
  const Reals plain(sum[size], sum[size] + size);
  for (Index a = 0; a < size; ++a) {
    sum[size][a] -= centre[a] * sum[size][size];
    add_scaled(-centre[a], {plain.data(), a + 1}, sum[a]);
    add_scaled(-sum[size][a], {centre.data(), a + 1}, sum[a]);
  }
  return sum;
}

Square Design::row_products() const {
  const auto term = [&](Index j, double* v) {
    with_block(0, rows_, j, 1, [&](const auto& a) {
      for (Index i = 0; i < a.rows; ++i) v[i] = a.values[i * a.row_stride] - centre_[j];
    });
    return 1.0;
  };
  Square sum(rows_);
  add_outer_products(features_, term, sum, team_);
  return sum;
}

}  // namespace fastsvm
