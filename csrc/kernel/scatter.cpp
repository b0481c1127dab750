#include "kernel/scatter.hpp"

#include <algorithm>
#include <limits>
#include <new>

namespace fastsvm {

using simd::kSegmentLanes;

template <class T>
simd::SparsePanel<T> Scatter<T>::few_columns(const Points<T>& points, Span<const Index> rows) {
  values_.reserve(points.columns() * kTileLanes);
  T* const values = values_.data();
  std::fill_n(values, points.columns() * kTileLanes, T(0));
  for (Index lane = 0; lane < rows.size(); ++lane) {
    const auto row = points.sparse(rows[lane]);
    for (Index k = 0; k < row.size; ++k)
      values[Index{row.columns[k]} * kTileLanes + lane] = row.values[k];
  }
  return {values, nullptr, nullptr};
}

template <class T>
simd::SparsePanel<T> Scatter<T>::many_columns(const Points<T>& points, Span<const Index> rows) {
  slots_.resize(points.columns());
  for (std::int32_t column : used_columns_) slots_[column] = 0;
  Index entries = 0;
  for (Index row : rows) entries += points.sparse(row).size;
  const Index most = std::min(entries, points.columns());
  const Index room = (std::min(entries, most * kTileLanes / kSegmentLanes) + 1) * kSegmentLanes;
  if (room > std::numeric_limits<std::uint32_t>::max()) throw std::bad_alloc();
  used_columns_.resize(most + 1);
  segments_.assign(most + 1, {});
  if (room > values_.capacity()) values_.reserve(room + room / 2);

  // The loop is free of branches: a column's first use is as likely as not.
  std::int32_t *const slots = slots_.data(), *const used_columns = used_columns_.data(), used = 0;
  std::uint32_t last = 0;
  for (Index lane = 0; lane < rows.size(); ++lane) {
    const auto row = points.sparse(rows[lane]);
    for (Index k = 0; k < row.size; ++k) {
      const std::int32_t column = row.columns[k], known = slots[column];
      used_columns[used] = column;
      used += known == 0;
      const std::int32_t slot = slots[column] = known + (known == 0) * used;
      std::uint32_t& offset = segments_[slot].offsets[lane / kSegmentLanes];
      last += (offset == 0) * kSegmentLanes;
      offset += (offset == 0) * last;
    }
  }
  used_columns_.resize(used);

  T* const values = values_.data();
  std::fill_n(values, last + kSegmentLanes, T(0));
  for (Index lane = 0; lane < rows.size(); ++lane) {
    const auto row = points.sparse(rows[lane]);
    for (Index k = 0; k < row.size; ++k) {
      const std::uint32_t offset = segments_[slots[row.columns[k]]].offsets[lane / kSegmentLanes];
      values[offset + lane % kSegmentLanes] = row.values[k];
    }
  }
  return {values, slots, segments_.data()};
}

template <class T>
const std::uint16_t* Scatter<T>::counts(const Points<T>& points, Span<const Index> rows) {
  using simd::kCountWords;
  words_.reserve(points.columns() * kCountWords);
  std::fill_n(words_.data(), points.columns() * kCountWords, std::uint16_t{0});
  for (Index lane = 0; lane < rows.size(); ++lane) {
    const auto row = points.sparse(rows[lane]);
    std::uint16_t* const words = words_.data() + lane % kCountWords;
    const int shift = lane < kCountWords ? 0 : 8;
    for (Index k = 0; k < row.size; ++k) {
      words[Index{row.columns[k]} * kCountWords] |= static_cast<int>(row.values[k]) << shift;
    }
  }
  return words_.data();
}

template class Scatter<float>;
template class Scatter<double>;

}  // namespace fastsvm
