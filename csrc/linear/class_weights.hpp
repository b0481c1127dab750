// The weights of all classes, laid out for the rows that they meet.
#pragma once

#include "base/buffer.hpp"
#include "linear/rows.hpp"

namespace fastsvm::linear {

// Dense rows meet one class's weights after another, in the models themselves. For sparse rows a
// feature's weights lie together, so that all classes share one fetch from memory.
template <class Rows>
class ClassWeights {
 public:
  // Each of the `models` has `cols` weights and an intercept, which is left alone.
  ClassWeights(const Rows& rows, Index classes, Index cols, double* models)
      : rows_(rows),
        classes_(classes),
        cols_(cols),
        models_(models),
        by_feature_(Rows::kSparse ? classes * cols : 0) {}

  void clear() {
    if constexpr (Rows::kSparse)
      return void(std::fill_n(by_feature_.data(), classes_ * cols_, 0.0));
    for (Index k = 0; k < classes_; ++k) std::fill_n(model(k), cols_, 0.0);
  }

  // out[p] = x_i · w_k for k = chosen[p]. The classes ascend, and `out` has room for all.
  void multiply(Index i, Span<const Index> chosen, double* __restrict out) const {
    if constexpr (Rows::kSparse) {
      // The loops below are too long for the processor to overlap many fetches by itself.
      const double *low = feature(0) + chosen[0], *high = feature(0) + chosen[chosen.size() - 1];
      rows_.for_each(
          i, [low, middle = low + (high - low) / 2, high, classes = classes_](Index j, double) {
            for (const double* start : {low, middle, high}) __builtin_prefetch(start + j * classes);
            asm volatile("");  // See prefetch_start.
          });
      if (chosen.size() == classes_ && classes_ > kTogether) {
        std::fill_n(out, classes_, 0.0);
        return rows_.for_each(i, [out, classes = classes_, table = feature(0)](Index j, double x) {
          const double* __restrict weights = table + j * classes;
          for (Index k = 0; k < classes; ++k) out[k] += x * weights[k];
        });
      }
      in_groups(0, chosen.size(), [&](Index p, auto size) {
        const double* first[size()];
        double sums[size()] = {};
        for (Index q = 0; q < size; ++q) first[q] = feature(0) + chosen[p + q];
        rows_.for_each(i, [&, classes = classes_](Index j, double x) {
          for (Index q = 0; q < size; ++q) sums[q] += x * first[q][j * classes];
        });
        for (Index q = 0; q < size; ++q) out[p + q] = sums[q];
      });
    } else {
      for (Index p = 0; p < chosen.size(); ++p) out[p] = rows_.dot(i, model(chosen[p]));
    }
  }

  struct Change {
    Index k;
    double factor;
  };

  // w_k += factor × x_i for each change.
  void add(Index i, const std::vector<Change>& changes) {
    if constexpr (Rows::kSparse) {
      in_groups(0, length(changes), [&](Index p, auto size) {
        double *first[size()], factors[size()];
        for (Index q = 0; q < size; ++q) {
          first[q] = by_feature_.data() + changes[p + q].k, factors[q] = changes[p + q].factor;
        }
        rows_.for_each(i, [&, classes = classes_](Index j, double x) {
          for (Index q = 0; q < size; ++q) first[q][j * classes] += factors[q] * x;
        });
      });
    } else {
      for (const Change& change : changes) rows_.add(i, change.factor, model(change.k));
    }
  }

  // Σ ‖w_k‖²
  double squared_norm() const {
    const auto square = simd::ops().row64.square;
    if constexpr (Rows::kSparse) return square(by_feature_.data(), nullptr, classes_ * cols_);
    double sum = 0;
    for (Index k = 0; k < classes_; ++k) sum += square(model(k), nullptr, cols_);
    return sum;
  }

  // Brings the models up to date.
  void store() const {
    for (Index j = 0; Rows::kSparse && j < cols_; ++j) {
      for (Index k = 0; k < classes_; ++k) model(k)[j] = feature(j)[k];
    }
  }

 private:
  static constexpr Index kTogether = 8;  // Classes that share one walk along a sparse row.

  // Covers [first, last) by calls of walk(start, size), whose size is a constant to the compiler.
  template <Index kSize = kTogether, class Walk>
  static void in_groups(Index first, Index last, const Walk& walk) {
    for (; first + kSize <= last; first += kSize)
      walk(first, std::integral_constant<Index, kSize>{});
    if constexpr (kSize > 1) in_groups<kSize - 1>(first, last, walk);
  }

  double* model(Index k) const { return models_ + k * (cols_ + 1); }
  const double* feature(Index j) const { return by_feature_.data() + j * classes_; }

  const Rows rows_;
  const Index classes_, cols_;
  double* const models_;
  Buffer<double> by_feature_;  // Its huge pages halve the time of scattered reads.
};

}  // namespace fastsvm::linear
