// Arithmetic on single rows of the data, less an optional centre.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <type_traits>

#include "base/matrix.hpp"
#include "simd/ops.hpp"

namespace fastsvm::linear {

// The rows x − centre. A dense matrix has contiguous rows. In a sparse one the centre is zero in
// every column that some row does not store.
struct Data {
  Matrix matrix;
  const double* centre = nullptr;  // Null for none.
};

// Asks for the start of an array; the processor's own prefetcher follows on from there.
template <class T>
void prefetch_start(const T* values, Index size) {
  constexpr Index kLine = 64 / sizeof(T), kLines = 24;
  for (Index k = 0; k < std::min(size, kLines * kLine); k += kLine) __builtin_prefetch(values + k);
  // GCC deletes calls to a function that does nothing but prefetch.
  asm volatile("");
}

template <class T>
class DenseRows {
 public:
  static constexpr bool kSparse = false;

  DenseRows(const DenseView<T>& view, const double* centre) : view_(view), centre_(centre) {
    if (view.col_stride != 1 && view.cols > 1) {
      throw std::invalid_argument("The rows of a dense matrix must be contiguous.");
    }
    if constexpr (std::is_same_v<T, float>) {
      ops_ = simd::ops().row32;
    } else {
      ops_ = simd::ops().row64;
    }
  }

  double dot(Index i, const double* w) const {
    return ops_.dot(view_.row(i), centre_, w, view_.cols);
  }
  void add(Index i, double factor, double* w) const {
    ops_.add(view_.row(i), centre_, factor, w, view_.cols);
  }
  void widen(Index i, double* low, double* high) const {
    ops_.widen(view_.row(i), low, high, view_.cols);
  }
  double squared_norm(Index i) const { return ops_.square(view_.row(i), centre_, view_.cols); }
  Index entries(Index) const { return view_.cols; }
  void prefetch(Index i) const { prefetch_start(view_.row(i), view_.cols); }
  template <class Visit>
  void for_each(Index i, Visit&& visit) const {
    const T* x = view_.row(i);
    for (Index k = 0; k < view_.cols; ++k) visit(k, x[k] - (centre_ ? centre_[k] : 0.0));
  }

 private:
  DenseView<T> view_;
  const double* centre_;
  simd::RowOps<T> ops_;
};

template <class T, class I>
class SparseRows {
 public:
  static constexpr bool kSparse = true;

  SparseRows(const CsrView<T, I>& view, const double* centre) : view_(view), centre_(centre) {}

  double dot(Index i, const double* w) const {
    double sums[4] = {};
    if (centre_) {
      for_each(i, [&](Index k, double x) { sums[0] += x * w[k]; });
      return sums[0];
    }
    Index k = view_.indptr[i];
    const Index end = view_.indptr[i + 1];
    for (; k + 4 <= end; k += 4) {
      for (int p = 0; p < 4; ++p) sums[p] += view_.values[k + p] * w[view_.indices[k + p]];
    }
    for (; k < end; ++k) sums[0] += view_.values[k] * w[view_.indices[k]];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  void add(Index i, double factor, double* w) const {
    if (centre_) return for_each(i, [&](Index k, double x) { w[k] += factor * x; });
    Index k = view_.indptr[i];
    const Index end = view_.indptr[i + 1];
    // The columns differ, so four loads may precede their stores.
    for (; k + 4 <= end; k += 4) {
      double sums[4];
      for (int p = 0; p < 4; ++p) sums[p] = w[view_.indices[k + p]] + factor * view_.values[k + p];
      for (int p = 0; p < 4; ++p) w[view_.indices[k + p]] = sums[p];
    }
    for (; k < end; ++k) w[view_.indices[k]] += factor * view_.values[k];
  }
  double squared_norm(Index i) const {
    double sum = 0;
    for_each(i, [&](Index, double x) { sum += x * x; });
    return sum;
  }
  Index entries(Index i) const { return view_.indptr[i + 1] - view_.indptr[i]; }
  void prefetch(Index i) const {
    prefetch_start(view_.values + view_.indptr[i], entries(i));
    prefetch_start(view_.indices + view_.indptr[i], entries(i));
  }
  template <class Visit>
  void for_each(Index i, Visit&& visit) const {
    if (!centre_) return view_.for_each(i, visit);
    view_.for_each(i, [&](Index k, double x) { visit(k, x - centre_[k]); });
  }

 private:
  CsrView<T, I> view_;
  const double* centre_;
};

template <class T>
DenseRows<T> rows_of(const DenseView<T>& view, const double* centre) {
  return {view, centre};
}
template <class T, class I>
SparseRows<T, I> rows_of(const CsrView<T, I>& view, const double* centre) {
  return {view, centre};
}

// Calls `use` with the typed rows.
template <class Use>
auto with_rows(const Data& data, Use&& use) {
  return data.matrix.visit([&](const auto& view) { return use(rows_of(view, data.centre)); });
}

// The mean cost of visiting a row, counted in entries.
inline Index row_work(const Matrix& matrix) {
  return matrix.stored() / std::max<Index>(matrix.rows, 1) + 8;
}

}  // namespace fastsvm::linear
