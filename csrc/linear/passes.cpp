#include "linear/passes.hpp"

#include <vector>

#include "base/buffer.hpp"

namespace fastsvm::linear {
namespace {

// The entries that one task should visit. Trades the cost of waking a thread against balance.
constexpr Index kTaskWork = 1 << 17;
// The entries visited between two looks at the monitor.
constexpr Index kCheckWork = 1 << 22;
// A sum is split into at most this many parts, which balances the threads.
constexpr Index kParts = 32;
// Each part's sums must be cleared and added, so it visits at least this many entries for each of
// them. Halving a sum gains the most, and may cost more.
constexpr Index kWorkPerSum = 32, kWorkPerSumOfHalf = 2;
// How many rows of non-zero weight ahead to prefetch.
constexpr Index kLookAhead = 6;
// The cost of one row of a pass that reads no features, counted in entries.
constexpr Index kScalarWork = 8;

// A split of the rows into parts, each with `width` sums of its own. It does not depend on the
// number of threads.
class Parts {
 public:
  Parts(Index rows, Index work_per_row, Index width, Team& team)
      : rows_(rows), width_(width), stride_(round_up(width, 16)), team_(team) {
    const auto parts = [&](Index per_sum, Index most) {
      return std::clamp<Index>(rows * work_per_row / std::max(kTaskWork, per_sum * width), 1, most);
    };
    count_ = std::max(parts(kWorkPerSum, kParts), parts(kWorkPerSumOfHalf, 2));
    piece_ = ceil_div(kCheckWork, work_per_row);
    sums_.reserve(count_ * stride_);
  }

  Index count() const { return count_; }
  double* operator[](Index part) { return sums_.data() + part * stride_; }

  // Calls start(sums) for each part, then body(first, last, sums, slot) on its rows piece by piece.
  template <class Start, class Body>
  void run(const Start& start, const Body& body) {
    team_.run(count_, [&](Index part, int slot) {
      start((*this)[part]);
      const Index last = rows_ * (part + 1) / count_;
      for (Index first = rows_ * part / count_; first < last; first += piece_) {
        team_.monitor().check();
        body(first, std::min(first + piece_, last), (*this)[part], slot);
      }
    });
  }

  // Runs `body` from zeros, and returns the sum of all parts.
  template <class Body>
  const double* sum(const Body& body) {
    run([&](double* sums) { std::fill_n(sums, width_, 0.0); }, body);
    double* total = (*this)[0];
    for (Index part = 1; part < count_; ++part) {
      const double* sums = (*this)[part];
      for (Index k = 0; k < width_; ++k) total[k] += sums[k];
    }
    return total;
  }

 private:
  Index rows_, width_, stride_, count_, piece_;
  Team& team_;
  Buffer<double> sums_;
};

// Calls visit(i) for the rows of non-zero weight, which may lie far apart.
template <class Rows, class Visit>
void for_weighted(const Rows& rows, const double* weight, Index first, Index last, Visit&& visit) {
  constexpr Index kBatch = 1024;
  Index chosen[kBatch];
  for (; first < last; first += kBatch) {
    Index count = 0;
    for (Index i = first; i < std::min(first + kBatch, last); ++i) {
      chosen[count] = i;
      count += weight[i] != 0;
    }
    for (Index k = 0; k < count; ++k) {
      if (k + kLookAhead < count) rows.prefetch(chosen[k + kLookAhead]);
      visit(chosen[k]);
    }
  }
}

// out = the sum of what add(rows, i, sums) adds for each row of non-zero weight.
template <class Add>
void sum_weighted(const Data& data, const double* weight, double* out, Team& team, const Add& add) {
  const Index width = data.matrix.cols + 1;
  Parts parts(data.matrix.rows, row_work(data.matrix), width, team);
  with_rows(data, [&](const auto& rows) {
    const double* total = parts.sum([&](Index first, Index last, double* sums, int) {
      for_weighted(rows, weight, first, last, [&](Index i) { add(rows, i, sums); });
    });
    std::copy_n(total, width, out);
  });
}

}  // namespace

void column_ranges(const Matrix& matrix, double* low, double* high, Team& team) {
  const Index cols = matrix.cols;
  // Each part has the columns' lows, their highs and, if sparse, their counts of stored entries.
  Parts parts(matrix.rows, row_work(matrix), 3 * cols, team);
  const auto start = [&](double* found) {
    std::fill_n(found, cols, kInfinity);
    std::fill_n(found + cols, cols, -kInfinity);
    std::fill_n(found + 2 * cols, cols, 0.0);
  };
  with_rows({matrix}, [&](const auto& rows) {
    parts.run(start, [&](Index first, Index last, double* found, int) {
      for (Index i = first; i < last; ++i) {
        if constexpr (std::decay_t<decltype(rows)>::kSparse) {
          rows.for_each(i, [&](Index k, double x) {
            found[k] = std::min(found[k], x);
            found[cols + k] = std::max(found[cols + k], x);
            found[2 * cols + k] += 1;
          });
        } else {
          rows.widen(i, found, found + cols);
        }
      }
    });
  });
  for (Index k = 0; k < cols; ++k) {
    double least = kInfinity, greatest = -kInfinity, stored = 0;
    for (Index part = 0; part < parts.count(); ++part) {
      least = std::min(least, parts[part][k]);
      greatest = std::max(greatest, parts[part][cols + k]);
      stored += parts[part][2 * cols + k];
    }
    const bool has_gaps = matrix.sparse() && stored < static_cast<double>(matrix.rows);
    low[k] = has_gaps ? std::min(least, 0.0) : least;
    high[k] = has_gaps ? std::max(greatest, 0.0) : greatest;
  }
}

void multiply(const Data& data, const double* model, const double* wanted, double* out,
              Team& team) {
  const double offset = model[data.matrix.cols];
  const Index grain = ceil_div(kTaskWork, row_work(data.matrix));
  with_rows(data, [&](const auto& rows) {
    team.run_ranges(data.matrix.rows, grain, [&](Index first, Index last, int) {
      const auto visit = [&](Index i) { out[i] = rows.dot(i, model) + offset; };
      if (wanted) return for_weighted(rows, wanted, first, last, visit);
      for (Index i = first; i < last; ++i) {
        if (!data.matrix.sparse() && i + kLookAhead < last) rows.prefetch(i + kLookAhead);
        visit(i);
      }
    });
  });
}

void sum_rows(const Data& data, const double* weight, double* out, Team& team) {
  sum_weighted(data, weight, out, team, [&](const auto& rows, Index i, double* sums) {
    rows.add(i, weight[i], sums);
    sums[data.matrix.cols] += weight[i];
  });
}

void sum_squares(const Data& data, const double* weight, double* out, Team& team) {
  sum_weighted(data, weight, out, team, [&](const auto& rows, Index i, double* sums) {
    const double factor = weight[i];
    rows.for_each(i, [&](Index k, double x) { sums[k] += factor * x * x; });
    sums[data.matrix.cols] += factor;
  });
}

void sum_projections(const Data& data, const double* weight, const double* model, double* out,
                     Team& team) {
  sum_weighted(data, weight, out, team, [&](const auto& rows, Index i, double* sums) {
    const double factor = weight[i] * (rows.dot(i, model) + model[data.matrix.cols]);
    rows.add(i, factor, sums);
    sums[data.matrix.cols] += factor;
  });
}

void probe(const simd::Smoothing& rows, Index count, double step, double* sums, Team& team) {
  Parts parts(count, kScalarWork, 2, team);
  const double* total = parts.sum([&](Index first, Index last, double* part, int) {
    simd::ops().linear.probe(rows, step, first, last, part);
  });
  std::copy_n(total, 2, sums);
}

void advance(const simd::Smoothing& rows, Index count, double step, const simd::Duals& duals,
             Team& team) {
  team.run_ranges(count, kTaskWork / kScalarWork, [&](Index first, Index last, int) {
    simd::ops().linear.advance(rows, step, first, last, duals);
  });
}

void assess(const Loss& loss, Index count, const double* residual, const double* beta, double* sums,
            Team& team) {
  Parts parts(count, kScalarWork, 2, team);
  const double* total = parts.sum([&](Index first, Index last, double* part, int) {
    double value = 0, gaps = 0;
    for (Index i = first; i < last; ++i) {
      value += loss.value(i, residual[i]);
      gaps += loss.row_gap(i, residual[i], beta[i]);
    }
    part[0] += value, part[1] += gaps;
  });
  std::copy_n(total, 2, sums);
}

}  // namespace fastsvm::linear
