#include "kernel/point_tiler.hpp"

#include <algorithm>
#include <cmath>

#include "simd/ops.hpp"

namespace fastsvm {

template <class T>
PointTiler<T>::PointTiler(const Points<T>& targets, const Points<T>& sources)
    : targets_(targets),
      sources_(sources),
      space_(targets.space()),
      ops_(simd::tile_ops(T())),
      link_(space_.link<T>()) {
  std::fill_n(pairings_.values, kTileRows * kTileLanes, T(0));
}

template <class T>
void PointTiler<T>::load(Span<const Index> targets) {
  lanes_ = static_cast<int>(targets.size());
  for (int lane = 0; lane < kTileLanes; ++lane) {
    loaded_[lane] = targets[std::min(lane, lanes_ - 1)];
    bias_[lane] = targets_.bias(loaded_[lane]);
  }
  if (sizeof(T) == sizeof(double)) least_bias_ = *std::min_element(bias_, bias_ + lanes_);
  if (space_.sparse) {
    sparse_panel_ = scatter_(targets_, targets);
  } else {
    pack();
  }
}

template <class T>
void PointTiler<T>::pack() {
  const T* rows[kTileLanes];
  for (int lane = 0; lane < kTileLanes; ++lane) rows[lane] = targets_.dense(loaded_[lane]);
  panel_.reserve(targets_.columns() * kTileLanes);
  ops_.pack(rows, lanes_, targets_.columns(), panel_.data());
}

template <class T>
void PointTiler<T>::pair(Span<const Index> sources) {
  const simd::Extent extent{static_cast<int>(sources.size()), lanes_};
  if (space_.sparse) {
    simd::SparseRow<T> rows[kTileRows];
    for (int r = 0; r < extent.rows; ++r) rows[r] = sources_.sparse(sources[r]);
    ops_.pair_sparse(space_.pairing(), rows, sparse_panel_, extent, pairings_.values);
    return;
  }
  const T* rows[kTileRows];
  for (int r = 0; r < extent.rows; ++r) rows[r] = sources_.dense(sources[r]);
  if (extent.rows % 2) rows[extent.rows] = rows[0];
  ops_.pair_dense(space_.pairing(), rows, panel_.data(), sources_.columns(), extent,
                  pairings_.values);
}

template <class T>
void PointTiler<T>::compute(Span<const Index> sources, T* const* out) {
  pair(sources);
  const int count = static_cast<int>(sources.size());
  T bias[kTileRows];
  for (int r = 0; r < count; ++r) bias[r] = sources_.bias(sources[r]);
  ops_.link(link_, pairings_.values, bias, bias_, {count, lanes_}, out);
  if constexpr (sizeof(T) == sizeof(double)) {
    for (int r = 0; r < count; ++r) {
      if (std::min(bias[r], least_bias_) < -Space::kFarExponent)
        link_far_row(sources[r], pairings_.rows[r], out[r]);
    }
  }
}

// Measures each pair once, where a tile would be mostly padding.
template <class T>
bool PointTiler<T>::compute_among(Span<const Index> rows, T* const* out) {
  // The copies of a run of features stay in the second-level cache, and short rows in the first.
  constexpr Index kPadding = 8, kLongestRun = 256;
  if (sizeof(T) < sizeof(double) || space_.sparse) return false;
  const Index count = rows.size(), columns = sources_.columns();
  const Index pairs = round_up(count * (count + 1) / 2, kTileLanes);
  panel_.reserve(count * kLongestRun + pairs);
  T *const values = panel_.data(), *const copies = values + pairs;
  std::fill_n(values, pairs, T(0));
  for (Index first = 0; first < columns; first += kLongestRun) {
    const Index run = std::min(kLongestRun, columns - first), depth = round_up(run, kPadding);
    for (Index s = 0; s < count; ++s) {
      T* const row = copies + s * depth;
      std::fill_n(row + depth - kPadding, kPadding, T(0));
      std::copy_n(sources_.dense(rows[s]) + first, run, row);
      ops_.measure(space_.measure(), row, {copies, s + 1, depth, depth}, values + s * (s + 1) / 2);
    }
  }
  if constexpr (sizeof(T) == sizeof(double)) space_.link_measures({values, pairs});
  for (Index s = 0, next = 0; s < count; ++s) {
    for (Index t = 0; t <= s; ++t) out[s][t] = out[t][s] = values[next++];
  }
  return true;
}

template <class T>
void PointTiler<T>::link_far_row(Index source, const T* pairings, T* out) {
  // Exponents below −kNegligible give values that no sum notices; kDoubt covers their own error.
  constexpr double kNegligible = 100, kDoubt = 1e-9;
  for (int lane = 0; lane < lanes_; ++lane) {
    if (std::min(sources_.bias(source), bias_[lane]) >= -Space::kFarExponent) continue;
    const double biases = sources_.bias(source) + bias_[lane];
    if (link_.scale * pairings[lane] + biases < kDoubt * biases - kNegligible) continue;
    out[lane] = static_cast<T>(std::exp(-space_.gamma * distance(loaded_[lane], source)));
  }
}

template <class T>
double PointTiler<T>::distance(Index target, Index source) const {
  double sum = 0;
  if (!space_.sparse) {
    const T *x = targets_.dense(target), *z = sources_.dense(source);
    for (Index k = 0; k < targets_.columns(); ++k) sum += space_.norm_term(x[k] - z[k]);
    return sum;
  }
  const auto x = targets_.sparse(target), z = sources_.sparse(source);
  for (Index a = 0, b = 0; a < x.size || b < z.size;) {
    const bool in_x = b == z.size || (a < x.size && x.columns[a] <= z.columns[b]);
    const bool in_z = a == x.size || (b < z.size && z.columns[b] <= x.columns[a]);
    sum += space_.norm_term((in_x ? x.values[a++] : 0) - (in_z ? z.values[b++] : 0));
  }
  return sum;
}

template class PointTiler<float>;
template class PointTiler<double>;

}  // namespace fastsvm
