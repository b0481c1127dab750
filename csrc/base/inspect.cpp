#include "base/inspect.hpp"

#include <algorithm>
#include <cstdlib>

namespace fastsvm {
namespace {

template <class I>
bool is_canonical(const I* starts, const I* columns, Index rows, Index width, Index capacity) {
  if (starts[0] != 0 || starts[rows] != capacity || !std::is_sorted(starts, starts + rows + 1))
    return false;
  // Every step down must be from the end of one row to the start of the next.
  Index falls = 0;
  for (Index k = 1; k < capacity; ++k) falls += columns[k] <= columns[k - 1];
  for (Index i = 0; i < rows; ++i) {
    const Index first = starts[i], last = starts[i + 1];
    if (first == last) continue;
    if (columns[first] < 0 || columns[last - 1] >= width) return false;
    falls -= first > 0 && columns[first] <= columns[first - 1];
  }
  return falls == 0;
}

// Zero times a value is NaN unless the value is finite. The chains let the compiler use vectors.
template <class T>
bool is_finite(const T* values, Index count, Index stride) {
  constexpr int kChains = 64 / sizeof(T);
  T chains[kChains] = {}, sum = 0;
  Index k = 0;
  for (; stride == 1 && k + kChains <= count; k += kChains) {
    for (int c = 0; c < kChains; ++c) chains[c] += 0 * values[k + c];
  }
  for (; k < count; ++k) sum += 0 * values[k * stride];
  for (T chain : chains) sum += chain;
  return sum == 0;
}

template <class T>
bool is_finite(DenseView<T> X) {
  if (std::abs(X.row_stride) < std::abs(X.col_stride)) {
    X = {X.cols, X.rows, X.values, X.col_stride, X.row_stride};
  }
  if (X.row_stride == X.cols * X.col_stride) X.cols *= X.rows, X.rows = 1;
  for (Index i = 0; i < X.rows; ++i) {
    if (!is_finite(X.row(i), X.cols, X.col_stride)) return false;
  }
  return true;
}

template <class T, class I>
bool is_finite(CsrView<T, I> X) {
  return is_finite(X.values, X.indptr[X.rows], 1);
}

}  // namespace

bool is_canonical(const Matrix& X, Index capacity) {
  return X.visit([&](const auto& view) {
    if constexpr (std::decay_t<decltype(view)>::kSparse) {
      return is_canonical(view.indptr, view.indices, X.rows, X.cols, capacity);
    }
    return true;
  });
}

bool is_finite(const Matrix& X) {
  return X.visit([](const auto& view) { return is_finite(view); });
}

}  // namespace fastsvm
