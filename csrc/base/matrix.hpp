// Read-only views of the caller's data: dense or CSR, float32 or float64.
#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace fastsvm {

template <class T>
struct DenseView {
  static constexpr bool kSparse = false;
  Index rows, cols;
  const T* values;
  Index row_stride, col_stride;  // In elements.

  const T* row(Index i) const { return values + i * row_stride; }
  // Calls visit(column, value) for every stored entry of row i, columns ascending.
  template <class Visit>
  void for_each(Index i, Visit&& visit) const {
    const T* x = row(i);
    for (Index k = 0; k < cols; ++k) visit(k, static_cast<double>(x[k * col_stride]));
  }
};

// Column indices are sorted and unique within each row.
template <class T, class I>
struct CsrView {
  static constexpr bool kSparse = true;
  Index rows, cols;
  const T* values;
  const I* indices;
  const I* indptr;

  template <class Visit>
  void for_each(Index i, Visit&& visit) const {
    for (Index k = indptr[i]; k < indptr[i + 1]; ++k) {
      visit(static_cast<Index>(indices[k]), static_cast<double>(values[k]));
    }
  }
};

// Any of the views above, with its types erased.
struct Matrix {
  Index rows = 0, cols = 0;
  const void* values = nullptr;
  bool single = false;                   // float32 values.
  Index row_stride = 0, col_stride = 0;  // Dense only.
  const void* indices = nullptr;         // CSR only.
  const void* indptr = nullptr;          // Null for a dense matrix.
  bool long_indices = false;             // int64 indices and indptr.

  bool sparse() const { return indptr != nullptr; }

  template <class T>
  DenseView<T> dense() const {
    return {rows, cols, static_cast<const T*>(values), row_stride, col_stride};
  }
  template <class T, class I>
  CsrView<T, I> csr() const {
    return {rows, cols, static_cast<const T*>(values), static_cast<const I*>(indices),
            static_cast<const I*>(indptr)};
  }

  // Calls `use` with the typed view.
  template <class Use>
  auto visit(Use&& use) const {
    if (!sparse()) return single ? use(dense<float>()) : use(dense<double>());
    if (long_indices) {
      return single ? use(csr<float, std::int64_t>()) : use(csr<double, std::int64_t>());
    }
    return single ? use(csr<float, std::int32_t>()) : use(csr<double, std::int32_t>());
  }

  Index entries_a_row() const { return rows ? stored() / rows : 0; }
  // The number of stored entries.
  Index stored() const {
    if (!sparse()) return rows * cols;
    return long_indices ? static_cast<const std::int64_t*>(indptr)[rows]
                        : static_cast<const std::int32_t*>(indptr)[rows];
  }
};

}  // namespace fastsvm
