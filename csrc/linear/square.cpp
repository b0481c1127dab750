#include "linear/square.hpp"

#include <cmath>

namespace fastsvm::linear {
namespace {

using simd::kPackedRows;
using simd::kStrip;

// Multiply-adds in a nanosecond, in a product of packed blocks.
constexpr double kPackedSpeed = 12;
// The time of an entry that is reached through an index.
constexpr double kScatteredTime = 1.5;
// The time that a task should take. Trades the cost of waking a thread against balance.
constexpr double kTaskTime = 1e5;
// The time between two looks at the monitor.
constexpr double kCheckTime = 4e6;
// A sum of outer products is split by rows into at most kMostParts, of kMostPartValues in all.
// Trades their memory and merging against the number of threads that can help.
constexpr Index kMostParts = 32, kMostPartValues = 1 << 17;
// The columns that the factorisation eliminates together. A smaller matrix is not worth packing.
constexpr Index kPanel = 3 * kStrip;
// How many rows ahead to prefetch.
constexpr Index kLookAhead = 4;

// Rows that wait to enter a Gram matrix.
class Block {
 public:
  explicit Block(Index strips) : half_(strips * simd::kStripStride), values_(2 * half_) {}

  Index count = 0;

  void push(const double* row, double weight, Index strips) {
    double* const left = values_.data() + count++ * kStrip;
    simd::ops().linear.pack(row, weight, strips, left, left + half_);
  }
  void add_strip(Index strip, Index size, Index stride, double* gram) const {
    const double* left = values_.data();
    simd::ops().linear.add_gram(left, left + half_, count, strip, size, stride, gram);
  }

 private:
  Index half_;
  Buffer<double> values_;
};

double packed_time(const Matrix& matrix) {
  const double size = round_up(matrix.cols + 1, kStrip);
  return size * (size + kStrip) / 2 / kPackedSpeed + size + row_time(matrix);
}

double scattered_time(const Matrix& matrix) {
  const double entries = row_work(matrix) - 4;
  return matrix.sparse() ? kScatteredTime * entries * entries / 2 : kInfinity;
}

template <class Rows>
void add_packed(const Rows& rows, Span<const WeightedRow> chosen, Square& gram) {
  const Index strips = ceil_div(gram.size(), kStrip);
  Block block(strips);
  std::vector<double> z(strips * kStrip);
  for (Index k = 0; k < chosen.size(); ++k) {
    if (k + kLookAhead < chosen.size()) rows.prefetch(chosen[k + kLookAhead].row);
    std::fill(z.begin(), z.end(), 0.0);
    rows.add(chosen[k].row, 1, z.data());
    z[gram.size() - 1] = 1;
    block.push(z.data(), chosen[k].weight, strips);
    if (block.count < kPackedRows && k + 1 < chosen.size()) continue;
    for (Index s = 0; s < strips; ++s) block.add_strip(s, gram.size(), gram.stride(), gram[0]);
    block.count = 0;
  }
}

template <class Rows>
void add_scattered(const Rows& rows, Span<const WeightedRow> chosen, Square& gram) {
  std::vector<double> values(gram.size());
  std::vector<Index> columns(gram.size());
  for (Index k = 0; k < chosen.size(); ++k) {
    if (k + kLookAhead < chosen.size()) rows.prefetch(chosen[k + kLookAhead].row);
    Index count = 0;
    const auto add_entry = [&](Index j, double x) {
      columns[count] = j, values[count++] = x;
      double* const line = gram[j];
      const double factor = chosen[k].weight * x;
      for (Index p = 0; p < count; ++p) line[columns[p]] += factor * values[p];
    };
    rows.for_each(chosen[k].row, add_entry);
    add_entry(gram.size() - 1, 1);
  }
}

}  // namespace

double row_time(const Matrix& matrix) {
  return 10 + row_work(matrix) * (matrix.sparse() ? kScatteredTime : 0.6);
}

double outer_product_time(const Matrix& matrix) {
  return std::min(packed_time(matrix), scattered_time(matrix));
}

double factor_time(Index size) { return (size / 6.0 / kPackedSpeed + 5) * size * size; }

void add_outer_products(const Data& data, Span<const WeightedRow> rows, Square& gram, Team& team) {
  const Index size = gram.size(), values = size * gram.stride();
  const double each = outer_product_time(data.matrix);
  const bool packed = each < scattered_time(data.matrix);
  const Index most = std::min(kMostParts, kMostPartValues / values);
  const auto worthwhile = static_cast<Index>(rows.size() * each / (kTaskTime + 4 * values));
  const Index parts = std::clamp<Index>(worthwhile, 1, most == kMostParts ? most : team.threads());
  const Index piece = round_up(1 + static_cast<Index>(kCheckTime / each), kPackedRows);
  std::vector<Square> others(parts - 1);
  team.run(parts, [&](Index part, int) {
    if (part > 0) others[part - 1].reset(size);
    Square& sum = part > 0 ? others[part - 1] : gram;
    const Index last = rows.size() * (part + 1) / parts;
    for (Index first = rows.size() * part / parts; first < last; first += piece) {
      team.monitor().check();
      const auto some = rows.slice(first, std::min(piece, last - first));
      with_rows(data, [&](const auto& typed) {
        packed ? add_packed(typed, some, sum) : add_scattered(typed, some, sum);
      });
    }
  });
  for (const Square& other : others) {
    for (Index i = 0; i < size; ++i)
      simd::ops().linear.row64.add(other[i], nullptr, 1, gram[i], i + 1);
  }
}

void Square::reset(Index size) {
  // An odd number of cache lines keeps a column from sharing cache sets.
  size_ = size, stride_ = round_up(size, kStrip) + kStrip / 2;
  if (size == 0) return;
  values_.reserve(round_up(size, kStrip) * stride_);
  std::fill_n(values_.data(), round_up(size, kStrip) * stride_, 0.0);
}

void Square::assign(const Square& other, Index size, double factor) {
  if (size != size_) reset(size);
  for (Index i = 0; i < size; ++i) {
    std::transform(other[i], other[i] + i + 1, (*this)[i], [&](double x) { return factor * x; });
  }
}

void Square::mirror() {
  for (Index first = 0; first < size_; first += kStrip) {
    for (Index i = first; i < size_; ++i) {
      for (Index j = first; j < std::min(first + kStrip, i); ++j) (*this)[j][i] = (*this)[i][j];
    }
  }
}

void Square::add_product(double factor, const double* x, double* out) const {
  const auto& ops = simd::ops().linear.row64;
  for (Index i = 0; i < size_; ++i) {
    out[i] += factor * ops.dot((*this)[i], nullptr, x, i + 1);
    ops.add((*this)[i], nullptr, factor * x[i], out, i);
  }
}

// Each panel of columns is eliminated as rows, and its outer products leave the rest of the matrix.
bool Square::eliminate(Team& team) {
  Index first = 0;
  if (size_ > kPanel) {
    Buffer<double> panel(kPanel * stride_);
    Block block(stride_ / kStrip);
    for (; size_ - first > kPanel; first += kPanel) {
      const Index height = size_ - first, strips = ceil_div(height, kStrip);
      const Index below = strips - kPanel / kStrip;
      for (Index i = 0; i < strips * kStrip; ++i) {
        for (Index k = 0; k < kPanel; ++k) {
          panel[k * stride_ + i] = k <= i && i < height ? (*this)[first + i][first + k] : 0;
        }
      }
      block.count = 0;
      for (Index k = 0; k < kPanel; ++k) {
        double* const line = &panel[k * stride_];
        simd::ops().linear.subtract_rows(panel.data(), &panel[k], k, stride_, strips, line);
        if (!(line[k] > 0)) return false;
        const double scale = 1 / std::sqrt(line[k]);
        std::fill_n(line, k, 0.0);
        for (Index i = k; i < height; ++i) line[i] *= scale;
        block.push(line + kPanel, -1, below);
      }
      for (Index i = 0; i < height; ++i) {
        for (Index k = 0; k < kPanel; ++k) (*this)[first + i][first + k] = panel[k * stride_ + i];
      }
      double* const rest = (*this)[first + kPanel] + first + kPanel;
      const auto grain =
          1 + static_cast<Index>(kTaskTime * kPackedSpeed / (height * kStrip * kPanel / 2));
      team.run_ranges(below, grain, [&](Index strip, Index last, int) {
        for (; strip < last; ++strip) block.add_strip(strip, height - kPanel, stride_, rest);
      });
    }
  }
  return size_ == 0 || simd::ops().factor.factor({(*this)[first] + first, size_ - first, stride_});
}

void Square::solve(double* x) {
  simd::ops().factor.solve_lower({values_.data(), size_, stride_}, x);
  simd::ops().factor.solve_upper({values_.data(), size_, stride_}, x);
}

}  // namespace fastsvm::linear
