#include "linear/columns.hpp"

#include <cmath>
#include <numeric>

namespace fastsvm::linear {

void Extract::view(Index rows, Index cols, bool sparse) {
  matrix_ = {rows, cols, values_.data(), false, cols, 1};
  if (sparse) matrix_.indices = indices_.data(), matrix_.indptr = starts_.data();
  matrix_.long_indices = true;
}

void Extract::take_columns(const Data& data, const std::vector<Index>& chosen) {
  const Index rows = data.matrix.rows, cols = length(chosen);
  data.matrix.visit([&](const auto& source) {
    if constexpr (std::decay_t<decltype(source)>::kSparse) {
      std::vector<std::int32_t> place(source.cols, -1);
      for (Index p = 0; p < cols; ++p) place[chosen[p]] = static_cast<std::int32_t>(p);
      starts_.assign(rows + 1, 0);
      for (Index i = 0, count = 0; i < rows && cols > 0; starts_[++i] = count) {
        const Index room = count + source.indptr[i + 1] - source.indptr[i];
        values_.extend(room, count), indices_.extend(room, count);
        double* const values = values_.data();
        Index* const indices = indices_.data();
        source.for_each(i, [&](Index j, double x) {
          values[count] = x, indices[count] = place[j];
          count += place[j] >= 0;
        });
      }
      for (Index k = 0; data.centre && k < starts_[rows]; ++k)
        values_[k] -= data.centre[chosen[indices_[k]]];
    } else {
      values_.reserve(rows * cols);
      for (Index i = 0; i < rows; ++i) {
        for (Index p = 0; p < cols; ++p) {
          values_[i * cols + p] =
              source.row(i)[chosen[p]] - (data.centre ? data.centre[chosen[p]] : 0.0);
        }
      }
    }
  });
  view(rows, cols, data.matrix.sparse());
}

void Extract::transpose(const Data& data, const double* weight, double factor) {
  const Index last = data.matrix.cols;
  std::vector<Index> kept;
  for (Index i = 0; i < data.matrix.rows; ++i) {
    if (weight[i] != 0) kept.push_back(i);
  }
  const Index count = length(kept);
  with_rows(data, [&](const auto& rows) {
    const auto for_each = [&](const auto& visit) {
      for (Index p = 0; p < count; ++p) {
        const double scale = std::sqrt(factor * weight[kept[p]]);
        rows.for_each(kept[p], [&](Index j, double x) { visit(j, p, scale * x); });
        visit(last, p, scale);
      }
    };
    if constexpr (std::decay_t<decltype(rows)>::kSparse) {
      // starts_[j + 1] runs from the start of row j to its end.
      starts_.assign(last + 3, 0);
      for_each([&](Index j, Index, double) { ++starts_[j + 2]; });
      std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
      values_.reserve(starts_.back()), indices_.reserve(starts_.back());
      for_each([&](Index j, Index p, double x) {
        const Index at = starts_[j + 1]++;
        values_[at] = x, indices_[at] = p;
      });
      view(last + 1, count, true);
    } else {
      // An odd number of cache lines keeps a column from sharing cache sets.
      const Index stride = round_up(count, 16) + 8;
      values_.reserve((last + 1) * stride);
      for_each([&](Index j, Index p, double x) { values_[j * stride + p] = x; });
      view(last + 1, count, false);
      matrix_.row_stride = stride;
    }
  });
}

Index number_used_columns(const Matrix& matrix, Index* columns, std::int32_t* places) {
  std::vector<std::uint64_t> used(ceil_div(matrix.cols, 64));
  std::vector<std::int32_t> before(used.size());
  std::int32_t count = 0;
  matrix.visit([&](const auto& source) {
    const auto for_each = [&](const auto& visit) {
      for (Index i = 0; i < source.rows; ++i) {
        source.for_each(i, [&](Index j, double) { visit(j >> 6, std::uint64_t{1} << (j & 63)); });
      }
    };
    for_each([&](Index word, std::uint64_t bit) { used[word] |= bit; });
    for (Index word = 0; word < length(used); ++word) {
      before[word] = count;
      for (std::uint64_t bits = used[word]; bits; bits &= bits - 1) {
        columns[count++] = 64 * word + __builtin_ctzll(bits);
      }
    }
    for_each([&](Index word, std::uint64_t bit) {
      *places++ = before[word] + __builtin_popcountll(used[word] & (bit - 1));
    });
  });
  return count;
}

}  // namespace fastsvm::linear
