#include "algebra/square.hpp"

#include <cmath>

namespace fastsvm {
namespace {

using simd::kPackedRows;
using simd::kStrip;

// Multiply-adds in a nanosecond, in a product of packed blocks.
constexpr double kPackedSpeed = 12;
// The time that a task should take. Trades the cost of waking a thread against balance.
constexpr double kTaskTime = 1e5;
// Threads share a sum of up to this size by its terms, in at most kMostParts that each have a
// matrix of their own. They share a larger one by its entries.
constexpr Index kLargestCopied = 160, kMostParts = 16;
// The columns that the factorisation eliminates together. A smaller matrix is not worth packing.
constexpr Index kPanel = 3 * kStrip;

// Vectors that wait to enter a sum of outer products.
class Block {
 public:
  explicit Block(Index strips) : half_(strips * simd::kStripStride), values_(2 * half_) {}

  void set(Index k, const double* v, double weight, Index strips) {
    double* const left = values_.data() + k * kStrip;
    simd::ops().gram.pack(v, weight, strips, left, left + half_);
  }
  void add_strip(Index count, Index strip, Index size, Index stride, double* sum) const {
    simd::ops().gram.add_gram(values_.data(), values_.data() + half_, count, strip, size, stride,
                              sum);
  }

 private:
  Index half_;
  Buffer<double> values_;
};

// Calls add(first, last, square, shared) on terms. If `shared`, it is to use the threads itself.
template <class Add>
void share_terms(Index count, double each, Square& sum, Team& team, const Add& add) {
  const Index size = sum.size();
  const auto worthwhile = static_cast<Index>(count * each / (kTaskTime + 4 * size * sum.stride()));
  if (size > kLargestCopied || worthwhile < 2) return add(0, count, sum, worthwhile >= 2);
  const Index parts = std::min(worthwhile / 2 * 2, kMostParts);
  std::vector<Square> others(parts - 1);
  team.run(parts, [&](Index part, int) {
    if (part > 0) others[part - 1].reset(size);
    add(count * part / parts, count * (part + 1) / parts, part ? others[part - 1] : sum, false);
  });
  for (const Square& other : others) {
    for (Index i = 0; i < size; ++i) add_scaled(1, {other[i], i + 1}, sum[i]);
  }
}

}  // namespace

double factor_time(Index size) { return (size / 6.0 / kPackedSpeed + 5) * size * size; }

double dense_term_time(Index size) {
  const double padded = round_up(size, kStrip);
  return padded * (padded + kStrip) / 2 / kPackedSpeed + padded;
}

double sparse_term_time(double entries) { return 0.75 * entries * entries; }

void add_outer_products(Index count, const DenseTerm& term, Square& sum, Team& team) {
  const Index size = sum.size(), strips = ceil_div(size, kStrip);
  const auto add = [&](Index first, Index last, Square& part, bool shared) {
    const auto for_each = [&](Index tasks, const auto& body) {
      if (shared) return team.run(tasks, body);
      for (Index task = 0; task < tasks; ++task) body(task, 0);
    };
    Block block(strips);
    const Index packers = shared ? std::min(team.threads(), 8) : 1, room = (strips + 1) * kStrip;
    Reals vectors(packers * room);
    for (; first < last; first += kPackedRows) {
      const Index batch = std::min(kPackedRows, last - first);
      for_each(packers, [&](Index task, int) {
        double* const v = &vectors[task * room];
        for (Index k = batch * task / packers; k < batch * (task + 1) / packers; ++k) {
          block.set(k, v, term(first + k, v), strips);
        }
      });
      for_each(strips, [&](Index strip, int) {
        block.add_strip(batch, strip, size, part.stride(), part[0]);
      });
      team.monitor().check();
    }
  };
  share_terms(count, dense_term_time(size), sum, team, add);
}

void add_outer_products(Index count, double mean_entries, const SparseTerm& term, Square& sum,
                        Team& team) {
  // Every thread reads every term, which takes as long as adding a few of its lines.
  constexpr double kEntriesPerThread = 8;
  const auto add = [&](Index first, Index last, Square& part, bool shared) {
    Index owners = 1;
    while (shared &&
           2 * owners <= std::min<double>(team.threads(), mean_entries / kEntriesPerThread))
      owners *= 2;
    const auto add_own = [&](Index owner, int) {
      std::vector<Index> places(part.size() + 1);
      Reals values(part.size() + 1);
      for (Index k = first; k < last; ++k) {
        const auto [entries, weight] = term(k, places.data(), values.data());
        for (Index a = 0; a < entries; ++a) {
          if ((places[a] & (owners - 1)) != owner) continue;
          double* const line = part[places[a]];
          const double factor = weight * values[a];
          for (Index b = 0; b <= a; ++b) line[places[b]] += factor * values[b];
        }
        if (k % 256 == 0) team.monitor().check();
      }
    };
    owners > 1 ? team.run(owners, add_own) : add_own(0, 0);
  };
  share_terms(count, 20 + sparse_term_time(mean_entries), sum, team, add);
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
  const auto& ops = simd::ops().row64;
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
      for (Index k = 0; k < kPanel; ++k) {
        double* const line = &panel[k * stride_];
        simd::ops().gram.subtract_rows(panel.data(), &panel[k], k, stride_, strips, line);
        if (!(line[k] > 0)) return false;
        const double scale = 1 / std::sqrt(line[k]);
        std::fill_n(line, k, 0.0);
        for (Index i = k; i < height; ++i) line[i] *= scale;
        block.set(k, line + kPanel, -1, below);
      }
      for (Index i = 0; i < height; ++i) {
        for (Index k = 0; k < kPanel; ++k) (*this)[first + i][first + k] = panel[k * stride_ + i];
      }
      double* const rest = (*this)[first + kPanel] + first + kPanel;
      const auto grain =
          1 + static_cast<Index>(kTaskTime * kPackedSpeed / (height * kStrip * kPanel / 2));
      team.run_ranges(below, grain, [&](Index strip, Index last, int) {
        for (; strip < last; ++strip)
          block.add_strip(kPanel, strip, height - kPanel, stride_, rest);
      });
    }
  }
  return size_ == 0 || simd::ops().factor.factor({(*this)[first] + first, size_ - first, stride_});
}

Square Square::root(Team& team) const {
  constexpr double kJitter = 1e-14;  // For each row.
  Square factor;
  const auto fill = [&] {
    factor.assign(*this, size_, 1);
    for (Index i = 0; i < size_; ++i) {
      factor[i][i] = factor[i][i] > 0 ? factor[i][i] * (1 + kJitter * (size_ + 100)) : 1;
    }
  };
  if (factor.factorise(fill, team)) return factor;
  factor.reset(size_);
  for (Index i = 0; i < size_; ++i) factor[i][i] = 1;
  return factor;
}

}  // namespace fastsvm
