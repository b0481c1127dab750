#include "linear/ridge.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <vector>

#include "base/team.hpp"

namespace fastsvm::linear {
namespace {

constexpr double kGap = 1e-18;
// The recurrence for r drifts from the true residual, whose bound may be this much looser.
constexpr double kDrift = 4;
// With alpha below this share of a column's squared length, rounding would hide the stop.
constexpr double kFaintest = 1e-11;
// Outputs solved together, which share each entry's index and its trip to memory.
constexpr int kTogether = 4;
// A pass is cut into parts for the threads. A part must repay waking one, and its own sums.
constexpr Index kMostParts = 4, kPartEntries = 30'000, kPartEntriesPerColumn = 3;

// The rows of positive weight, each times √weight, without the columns that they leave empty.
struct Rows {
  std::vector<double> values, roots, centre, squares;
  std::vector<std::int32_t> indices;
  std::vector<Index> starts{0}, codes, columns;
};

Rows compact(const RidgeProblem& problem) {
  Rows rows;
  std::vector<std::int32_t> place(problem.matrix.cols, -1);
  rows.values.reserve(problem.matrix.stored());
  rows.indices.reserve(problem.matrix.stored());
  double total = 0;
  for (Index i = 0; i < problem.matrix.rows; ++i) {
    if (problem.weights[i] == 0) continue;
    const double root = std::sqrt(problem.weights[i]);
    const auto keep = [&](Index j, double value) {
      if (place[j] < 0) {
        place[j] = static_cast<std::int32_t>(rows.columns.size());
        rows.columns.push_back(j);
        rows.centre.push_back(0);
        rows.squares.push_back(0);
      }
      value *= root;
      rows.indices.push_back(place[j]);
      rows.values.push_back(value);
      rows.centre[place[j]] += root * value;
      rows.squares[place[j]] += value * value;
    };
    problem.matrix.visit([&](const auto& X) { X.for_each(i, keep); });
    rows.starts.push_back(length(rows.values));
    rows.roots.push_back(root);
    rows.codes.push_back(problem.codes[i]);
    total += problem.weights[i];
  }
  for (double& mean : rows.centre) mean = problem.centred ? mean / total : 0;
  return rows;
}

// The inverse of the diagonal that scales the search. Scaling leads out of the span of the rows,
// where only alpha curves the objective. So with more columns than rows, the fainter alpha is
// against a row's squared length, the longer a column must be to be scaled down.
std::vector<double> preconditioner(const Rows& rows, double alpha) {
  double total = 0, energy = 0;
  for (const double root : rows.roots) total += root * root;
  for (const double square : rows.squares) energy += square / length(rows.roots);
  const double least = alpha + (rows.columns.size() > rows.roots.size() ? energy * energy / alpha : 0);
  std::vector<double> inverse(rows.columns.size());
  for (Index j = 0; j < length(inverse); ++j) {
    const double scatter = rows.squares[j] - total * rows.centre[j] * rows.centre[j];
    inverse[j] = least / (least + std::max(scatter, 0.0));
  }
  return inverse;
}

template <int kLanes>
struct Lanes : std::array<double, kLanes> {
  // this += factor × other
  void add(double factor, const Lanes& other) {
    for (int l = 0; l < kLanes; ++l) (*this)[l] += factor * other[l];
  }
};

// The solves for the outputs from `first` on, one in each lane. Spare lanes have targets of zero.
template <int kLanes>
class Group {
  using Values = Lanes<kLanes>;
  using Vector = std::vector<Values>;

 public:
  Group(const RidgeProblem& problem, const Rows& rows, Index first, Team& team)
      : problem_(problem), rows_(rows), first_(first), team_(team), d_(length(rows.columns)) {
    const Index part = std::max(kPartEntries, kPartEntriesPerColumn * d_);
    const Index parts = length(rows.values) / part;
    const bool alone = problem.outputs <= kLanes;
    parts_.resize(!alone || parts < 2 ? 1 : parts < kMostParts ? 2 : kMostParts);
  }

  bool solve(const std::vector<double>& scaling, double* coef) {
    Vector w(d_), r(d_), p(d_), q(d_);
    Values stop{}, size{}, scaled{}, keep{};
    for (Index i = 0; i < length(rows_.roots); ++i) {
      const Values t = target(i);
      for (int l = 0; l < kLanes; ++l) stop[l] += kGap * problem_.alpha * t[l] * t[l];
    }
    const auto measure = [&] {
      Values sizes{}, scaled_sizes{};
      for (Index j = 0; j < d_; ++j) {
        for (int l = 0; l < kLanes; ++l) {
          sizes[l] += r[j][l] * r[j][l];
          scaled_sizes[l] += scaling[j] * r[j][l] * r[j][l];
        }
      }
      for (int l = 0; l < kLanes; ++l) keep[l] = scaled[l] > 0 ? scaled_sizes[l] / scaled[l] : 0;
      size = sizes, scaled = scaled_sizes;
    };
    const auto within = [&](double slack) {
      for (int l = 0; l < kLanes; ++l) {
        if (!(size[l] <= slack * stop[l])) return false;
      }
      return true;
    };
    gradient<true>(w, r);
    measure();
    for (Index iteration = 0; !within(1); ++iteration) {
      if (iteration == problem_.most_iterations) return false;
      for (Index j = 0; j < d_; ++j) {
        for (int l = 0; l < kLanes; ++l) p[j][l] = keep[l] * p[j][l] - scaling[j] * r[j][l];
      }
      gradient<false>(p, q);
      Values step{};
      for (Index j = 0; j < d_; ++j) {
        for (int l = 0; l < kLanes; ++l) step[l] += p[j][l] * q[j][l];
      }
      for (int l = 0; l < kLanes; ++l) step[l] = size[l] > stop[l] ? scaled[l] / step[l] : 0;
      for (Index j = 0; j < d_; ++j) {
        for (int l = 0; l < kLanes; ++l) w[j][l] += step[l] * p[j][l], r[j][l] += step[l] * q[j][l];
      }
      measure();
    }
    gradient<true>(w, r);
    measure();
    for (int l = 0; l < kLanes && first_ + l < problem_.outputs; ++l) {
      double* out = coef + (first_ + l) * problem_.matrix.cols;
      for (Index j = 0; j < d_; ++j) out[rows_.columns[j]] = w[j][l];
    }
    return within(kDrift);
  }

 private:
  struct Part {
    Vector sums;
    Values total;
  };

  Values target(Index i) const {
    Values t{};
    const double* aims = problem_.aims + rows_.codes[i] * problem_.outputs + first_;
    for (int l = 0; l < kLanes && first_ + l < problem_.outputs; ++l) t[l] = rows_.roots[i] * aims[l];
    return t;
  }

  // out = Aᵀ(Av − t) + alpha v for the centred rows A, in one pass; without t unless kTargets.
  template <bool kTargets>
  void gradient(const Vector& v, Vector& out) {
    Values offset{};
    for (Index j = 0; j < d_; ++j) offset.add(rows_.centre[j], v[j]);
    const Index n = length(rows_.roots), count = length(parts_);
    const double* values = rows_.values.data();
    const std::int32_t* indices = rows_.indices.data();
    team_.run(count, [&](Index task, int) {
      Vector& sums = parts_[task].sums;
      sums.assign(d_, Values{});
      Values total{};
      for (Index i = n * task / count; i < n * (task + 1) / count; ++i) {
        const Index begin = rows_.starts[i], end = rows_.starts[i + 1];
        Values fit{}, odd{};
        Index k = begin;
        for (; k + 1 < end; k += 2) {
          fit.add(values[k], v[indices[k]]);
          odd.add(values[k + 1], v[indices[k + 1]]);
        }
        if (k < end) fit.add(values[k], v[indices[k]]);
        fit.add(1, odd);
        fit.add(-rows_.roots[i], offset);
        if constexpr (kTargets) fit.add(-1, target(i));
        for (k = begin; k < end; ++k) sums[indices[k]].add(values[k], fit);
        total.add(rows_.roots[i], fit);
      }
      parts_[task].total = total;
    });
    for (Index j = 0; j < d_; ++j) {
      Values sum{};
      sum.add(problem_.alpha, v[j]);
      for (const Part& part : parts_) sum.add(1, part.sums[j]), sum.add(-rows_.centre[j], part.total);
      out[j] = sum;
    }
  }

  const RidgeProblem& problem_;
  const Rows& rows_;
  const Index first_;
  Team& team_;
  const Index d_;
  std::vector<Part> parts_;
};

}  // namespace

bool solve_ridge(const RidgeProblem& problem, const Limits& limits, double* coef, double* centre) {
  const Rows rows = compact(problem);
  for (Index j = 0; j < length(rows.columns); ++j) {
    if (!(kFaintest * rows.squares[j] <= problem.alpha)) return false;
    centre[rows.columns[j]] = rows.centre[j];
  }
  const std::vector<double> scaling = preconditioner(rows, problem.alpha);
  Team team(limits);
  if (problem.outputs == 1) return Group<1>(problem, rows, 0, team).solve(scaling, coef);
  std::atomic<bool> solved{true};
  team.run_nested(ceil_div(problem.outputs, kTogether), [&](Index task, int) {
    if (solved && !Group<kTogether>(problem, rows, task * kTogether, team).solve(scaling, coef)) {
      solved = false;
    }
  });
  return solved;
}

}  // namespace fastsvm::linear
