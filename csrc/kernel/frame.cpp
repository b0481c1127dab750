#include "kernel/frame.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/team.hpp"

namespace fastsvm {
namespace {

// A frame is judged from one row in kSampleStep, within these limits. More would show in a tiny
// fit.
constexpr Index kSampleStep = 8, kLeastSample = 9, kMostSample = 63;
// Below this share of non-zeros, skipping the zeros beats the faster dense arithmetic.
constexpr double kSparseDensity = 0.3;
constexpr Index kEntriesPerTask = 1 << 16;

double median(std::vector<double>& values) {
  const auto middle = values.begin() + length(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

template <class View>
void find_centre(const View& X, Span<const Index> sample, KernelFunction& function) {
  std::vector<double> values(sample.size());
  const auto shift_by = [&](Index column, double centre) {
    if (centre != 0) {
      function.frame.columns.push_back(column);
      function.frame.shift.push_back(centre);
    }
  };
  if constexpr (View::kSparse) {
    std::vector<std::pair<Index, double>> entries;
    for (Index row : sample)
      X.for_each(row, [&](Index k, double x) { entries.emplace_back(k, x); });
    std::sort(entries.begin(), entries.end(), [](auto a, auto b) { return a.first < b.first; });
    for (auto entry = entries.begin(); entry != entries.end();) {
      const Index column = entry->first;
      auto to = values.begin();
      for (; entry != entries.end() && entry->first == column; ++entry) *to++ = entry->second;
      if (2 * (to - values.begin()) < sample.size()) continue;
      std::fill(to, values.end(), 0.0);
      shift_by(column, median(values));
    }
  } else {
    // Bubbling the larger half upwards takes no branch, and so works on many columns at once.
    constexpr Index kRun = 32;
    const Index count = sample.size();
    values.resize(count * kRun);
    function.frame.columns.reserve(X.cols);
    function.frame.shift.reserve(X.cols);
    for (Index first = 0; first < X.cols; first += kRun) {
      const Index run = std::min(kRun, X.cols - first);
      for (Index s = 0; s < count; ++s) {
        for (Index k = 0; k < run; ++k)
          values[s * kRun + k] = X.row(sample[s])[(first + k) * X.col_stride];
      }
      for (Index last = count - 1; last >= std::max<Index>(count / 2, 1); --last) {
        for (double* low = values.data(); low < &values[last * kRun]; low += kRun) {
          for (Index k = 0; k < run; ++k) {
            const double a = low[k], b = low[kRun + k];
            low[k] = a < b ? a : b;
            low[kRun + k] = a > b ? a : b;
          }
        }
      }
      for (Index k = 0; k < run; ++k) shift_by(first + k, values[count / 2 * kRun + k]);
    }
  }
}

// The chains let the compiler use vectors.
template <class T>
EntryMoments moments_of(const T* values, Index count, Index stride, double origin) {
  constexpr int kChains = 4;
  double first[kChains] = {}, second[kChains] = {};
  const auto add = [&](int chain, double x) {
    first[chain] += x - origin;
    second[chain] += (x - origin) * (x - origin);
  };
  Index k = 0;
  for (; k + kChains <= count; k += kChains) {
    for (int c = 0; c < kChains; ++c) add(c, values[(k + c) * stride]);
  }
  for (; k < count; ++k) add(0, values[k * stride]);
  return {static_cast<double>(count), (first[0] + first[1]) + (first[2] + first[3]),
          (second[0] + second[1]) + (second[2] + second[3])};
}

template <class T>
EntryMoments moments_of(DenseView<T> X, Index row, double origin) {
  return X.col_stride == 1 ? moments_of(X.row(row), X.cols, 1, origin)
                           : moments_of(X.row(row), X.cols, X.col_stride, origin);
}

template <class T, class I>
EntryMoments moments_of(CsrView<T, I> X, Index row, double origin) {
  const auto own =
      moments_of(X.values + X.indptr[row], X.indptr[row + 1] - X.indptr[row], 1, origin);
  const double zeros = static_cast<double>(X.cols) - own.count;
  return {own.count + zeros, own.first - zeros * origin, own.second + zeros * origin * origin};
}

void add(EntryMoments& sums, double weight, const EntryMoments& part) {
  sums.count += weight * part.count;
  sums.first += weight * part.first;
  sums.second += weight * part.second;
}

// Zeros change no partial sum, so a row gives the same bits whether it is dense or sparse.
double squared_length(Span<const double> row) {
  double sum = 0;
  for (double x : row) sum += x * x;
  return sum;
}

void scale_to_unit(Span<double> row) {
  double squares = squared_length(row);
  if (!(1e-280 < squares && squares < 1e280)) {
    // The squares may have overflowed or underflowed, which those of entries up to 1 cannot.
    double largest = 0;
    for (double x : row) largest = std::max(largest, std::abs(x));
    if (largest == 0) return;
    for (double& x : row) x /= largest;
    squares = squared_length(row);
  }
  const double factor = 1 / std::sqrt(squares);
  for (double& x : row) x *= factor;
}

}  // namespace

void choose_frame(const Matrix& X, Span<const Index> rows, bool centred, KernelFunction& function) {
  const Index count =
      std::min(std::clamp(rows.size() / kSampleStep | 1, kLeastSample, kMostSample), rows.size());
  if (count == 0) return;
  std::vector<Index> sample(count);
  for (Index s = 0; s < count; ++s) sample[s] = rows[s * rows.size() / count];
  std::vector<double> norms(count);
  double terms = 0;
  X.visit([&](const auto& view) {
    if (centred) find_centre(view, sample, function);
    for (Index s = 0; s < count; ++s) {
      double norm = 0;
      Index nonzeros = 0;
      function.frame.for_each_shifted(view, sample[s], [&](Index, double x) {
        norm += function.norm_term(x);
        nonzeros += x != 0;
      });
      norms[s] = norm;
      terms += static_cast<double>(nonzeros);
    }
  });
  terms /= static_cast<double>(count);
  const double width = static_cast<double>(X.cols),
               mean = static_cast<double>(X.stored()) / static_cast<double>(X.rows);
  // A sample can mislead, and must never make a sparse matrix dense.
  function.frame.sparse = mean < kSparseDensity / 2 * width || terms < kSparseDensity * width;
  const double usual = median(norms);
  function.frame.typical = {usual > 0 ? usual : *std::max_element(norms.begin(), norms.end()),
                            function.frame.sparse ? terms : width};
}

double entry_origin(const Matrix& X, const double* weights) {
  if (2 * X.entries_a_row() <= X.cols) return 0;
  std::vector<double> values;
  const Index row = std::max_element(weights, weights + X.rows) - weights;
  X.visit(
      [&](const auto& view) { view.for_each(row, [&](Index, double x) { values.push_back(x); }); });
  const Index count = std::min(length(values), kMostSample);
  for (Index s = 0; s < count; ++s) values[s] = values[s * length(values) / count];
  values.resize(count);
  return values.empty() ? 0 : median(values);
}

EntryMoments entry_moments(const Matrix& X, const double* weights, double origin,
                           const Limits& limits) {
  const Index grain = 1 + kEntriesPerTask / (X.entries_a_row() + 8);
  std::vector<EntryMoments> parts(ceil_div(X.rows, grain));
  Team(limits).run_ranges(X.rows, grain, [&](Index first, Index last, int) {
    EntryMoments part;
    X.visit([&](const auto& view) {
      for (Index i = first; i < last; ++i) {
        if (weights[i] > 0) add(part, weights[i], moments_of(view, i, origin));
      }
    });
    parts[first / grain] = part;
  });
  EntryMoments sums;
  for (const EntryMoments& part : parts) add(sums, 1, part);
  return sums;
}

void scale_to_unit(const Matrix& X, double* out) {
  X.visit([&](const auto& view) {
    for (Index i = 0; i < X.rows; ++i) {
      double* const row = out;
      view.for_each(i, [&](Index, double x) { *out++ = x; });
      scale_to_unit({row, out - row});
    }
  });
}

}  // namespace fastsvm
