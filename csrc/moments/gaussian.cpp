#include "moments/gaussian.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/buffer.hpp"
#include "moments/small_algebra.hpp"
#include "simd/ops.hpp"

namespace fastsvm::moments {
namespace {

// Rows read together from a matrix in column order, so that they share the cache lines fetched.
constexpr Index kGathered = 16;
// Columns of a triangle multiplied together. More would multiply more of the zeros below it.
constexpr Index kStrip = 8;
// A panel costs the same however few rows it holds. Below this many, a row at a time is quicker.
constexpr Index kFewestForPanel = 3;

template <class T>
void gather_less(const DenseView<T>& X, Span<const Index> rows, const double* origin, double* out) {
  for (Index i = 0; i < rows.size() && X.col_stride == 1; ++i) {
    const T* x = X.row(rows[i]);
    for (Index j = 0; j < X.cols; ++j) out[i * X.cols + j] = x[j] - origin[j];
  }
  for (Index j = 0; j < X.cols && X.col_stride != 1; ++j) {
    const T* column = X.values + j * X.col_stride;
    for (Index i = 0; i < rows.size(); ++i) {
      out[i * X.cols + j] = column[rows[i] * X.row_stride] - origin[j];
    }
  }
}

template <class T>
void centre_class(const DenseView<T>& X, Span<const Index> rows, const double* weights,
                  double& count, double* mean, double* out) {
  const Index d = X.cols;
  // Averaging differences from a row keeps an offset out of the sums, and constants exact.
  std::vector<double> origin(d), shift(d);
  X.for_each(rows[0], [&](Index j, double value) { origin[j] = value; });
  ExactSum added;
  for (const Index row : rows) added += weights[row];
  const double weight = added.value(), total = count + weight;
  for (Index top = 0; top < rows.size(); top += kGathered) {
    const Span<const Index> some = rows.slice(top, kGathered);
    gather_less(X, some, origin.data(), out + top * d);
    for (Index i = 0; i < some.size(); ++i) {
      const double w = weights[some[i]], *x = out + (top + i) * d;
      for (Index j = 0; j < d; ++j) shift[j] += w * x[j];
    }
  }
  // Centred rows sum to 0, so a common shift adds just the term that joins the two means.
  const double joining = std::sqrt(count / total), share = weight / total;
  for (Index j = 0; j < d; ++j) {
    const double own = shift[j] / weight, apart = (origin[j] - mean[j]) + own;
    shift[j] = own - joining * apart;
    mean[j] += share * apart;
  }
  count = total;
  for (Index i = 0; i < rows.size(); ++i) {
    const double root = std::sqrt(weights[rows[i]]);
    for (Index j = 0; j < d; ++j) out[i * d + j] = (out[i * d + j] - shift[j]) * root;
  }
}

template <class T>
void distances_of_row(const DenseView<T>& X, Index row, const Gaussians& model, double* white,
                      double* out) {
  const simd::RowOps<double>& ops = simd::ops().row64;
  const Index d = model.features;
  for (Index k = 0; k < model.classes; ++k) {
    const double *mean = model.means + k * d, *basis = model.bases + k * d * d;
    std::fill_n(white, d, 0.0);
    X.for_each(row, [&](Index j, double value) {
      const Index from = j / kStrip * kStrip;  // Loads then match the stores just before them.
      ops.add(basis + j * d + from, nullptr, value - mean[j], white + from, d - from);
    });
    out[k] = ops.dot(white, nullptr, white, d);
  }
}

// `raw` is a panel with a row of X in each of its first `count` columns.
void distances_of_panel(const double* raw, Index count, const Gaussians& model, double* centred,
                        double* out) {
  const Index d = model.features;
  for (Index k = 0; k < model.classes; ++k) {
    for (Index j = 0; j < d; ++j) {
      const double mean = model.means[k * d + j];
      for (Index i = 0; i < kPanelWidth; ++i) {
        centred[j * kPanelWidth + i] = raw[j * kPanelWidth + i] - mean;
      }
    }
    alignas(64) double white[kStrip * kPanelWidth];
    double sums[kPanelWidth] = {};
    for (Index first = 0; first < d; first += kStrip) {
      const Index width = std::min(kStrip, d - first);
      multiply_panel({width, first + width, model.bases + k * d * d + first, 1, d}, centred, white);
      for (const double* w = white; w < white + width * kPanelWidth; w += kPanelWidth) {
        for (Index i = 0; i < kPanelWidth; ++i) sums[i] += w[i] * w[i];
      }
    }
    for (Index i = 0; i < count; ++i) out[i * model.classes + k] = sums[i];
  }
}

template <class T>
void distances(const DenseView<T>& X, const Gaussians& model, double* out) {
  Buffer<double> space(2 * X.cols * kPanelWidth);
  double *raw = space.data(), *centred = raw + X.cols * kPanelWidth;
  Index top = 0;
  for (; top + kFewestForPanel <= X.rows; top += kPanelWidth) {
    const Index count = std::min(kPanelWidth, X.rows - top);
    if (count < kPanelWidth) std::fill(raw, centred, 0.0);
    for (Index i = 0; i < count; ++i) {
      X.for_each(top + i, [&](Index j, double value) { raw[j * kPanelWidth + i] = value; });
    }
    distances_of_panel(raw, count, model, centred, out + top * model.classes);
  }
  for (; top < X.rows; ++top) distances_of_row(X, top, model, raw, out + top * model.classes);
}

template <class Use>
void visit_dense(const Matrix& X, const Use& use) {
  X.single ? use(X.dense<float>()) : use(X.dense<double>());
}

}  // namespace

void centre_members(const Matrix& X, const Members& members, double* counts, double* means,
                    double* out) {
  const Span<const Index> rows = members.rows;
  for (Index first = 0, last = 0; first < rows.size(); first = last) {
    const Index k = members.codes[rows[first]];
    while (last < rows.size() && members.codes[rows[last]] == k) ++last;
    visit_dense(X, [&](const auto& view) {
      centre_class(view, rows.slice(first, last - first), members.weights, counts[k],
                   means + k * X.cols, out + first * X.cols);
    });
  }
}

double add_sparse_class(const Matrix& X, Span<const Index> rows, const double* weights,
                        bool diagonal, double* mean, double* scatter) {
  const Index d = X.cols;
  const auto for_each = [&](Index row, const auto& visit) {
    X.visit([&](const auto& view) { view.for_each(row, visit); });
  };
  // Only a column stored in every row can lie far from 0 against its spread. It gets a new origin.
  std::vector<Index> stored(d), columns(d);
  std::vector<double> origin(d), sums(d), squares(d), values(d);
  for (const Index row : rows) for_each(row, [&](Index j, double) { ++stored[j]; });
  for_each(rows[0],
           [&](Index j, double value) { origin[j] = stored[j] == rows.size() ? value : 0; });
  ExactSum weight;
  for (const Index row : rows) {
    Index size = 0;
    for_each(row,
             [&](Index j, double value) { columns[size] = j, values[size++] = value - origin[j]; });
    weight += weights[row];
    for (Index a = 0; a < size; ++a) {
      const double weighted = weights[row] * values[a];
      sums[columns[a]] += weighted;
      squares[columns[a]] += weighted * values[a];
      if (diagonal) continue;
      double* line = scatter + columns[a] * d;
      for (Index b = a + 1; b < size; ++b) line[columns[b]] += weighted * values[b];
    }
  }
  for (Index j = 0; j < d; ++j) {
    const double own = sums[j] / weight.value();
    mean[j] = origin[j] + own;
    scatter[diagonal ? j : j * d + j] += std::max(squares[j] - own * sums[j], 0.0);
    if (diagonal || own == 0) continue;
    for (Index b = j + 1; b < d; ++b) scatter[j * d + b] -= own * sums[b];
  }
  return weight.value();
}

void squared_distances(const Matrix& X, const Gaussians& model, double* out) {
  visit_dense(X, [&](const auto& view) { distances(view, model, out); });
}

void log_heights(const Gaussians& model, const double* priors, const double* counts, double* out) {
  constexpr double kSafe = 1e100;  // A product within this factor of 1 can take one more.
  const Index d = model.features;
  for (Index k = 0; k < model.classes; ++k) {
    double logarithm = counts[k] > 0 ? std::log(priors[k]) : -kInfinity, product = 1;
    for (Index j = 0; j < d; ++j) {
      product *= model.bases[(k * d + j) * d + j];
      if (product < kSafe && product > 1 / kSafe) continue;
      logarithm += std::log(product);
      product = 1;
    }
    out[k] = logarithm + std::log(product);
  }
}

}  // namespace fastsvm::moments
