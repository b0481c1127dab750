#include "moments/ridge.hpp"

#include <utility>

#include "algebra/design.hpp"

namespace fastsvm::moments {
namespace {

constexpr double kGap = 1e-18;
// The recurrence for r drifts from the true residual, whose bound may be this much looser.
constexpr double kDrift = 4;
// With alpha below this share of a column's squared length, rounding would hide the stop.
constexpr double kFaintest = 1e-11;

// The solves for all outputs, in step. Their vectors are the columns of tables.
class Solves {
 public:
  Solves(const RidgeProblem& problem, Design& design, const Reals& shares, double alpha, Team& team)
      : problem_(problem),
        design_(design),
        shares_(shares),
        alpha_(alpha),
        team_(team),
        d_(design.features()),
        width_(design.width()),
        size_((d_ + 1) * width_),
        scaling_(d_),
        stop_(width_) {
    // Scaling leads out of the span of the rows, where only alpha curves the objective. So with
    // more columns than rows, the fainter alpha is against a row's squared length, the longer a
    // column must be to be scaled down.
    double energy = 0;
    for (Index j = 0; j < d_; ++j) energy += design.mean_square(j) / design.rows();
    const double least = alpha + (d_ > design.rows() ? energy * energy / alpha : 0);
    for (Index j = 0; j < d_; ++j) scaling_[j] = least / (least + design.mean_square(j));
    for (Index i = 0; i < design.rows(); ++i) {
      for (Index k = 0; shares[i] > 0 && k < problem.outputs; ++k) {
        stop_[k] += kGap * alpha * shares[i] * aims(i)[k] * aims(i)[k];
      }
    }
  }

  bool run(double* coef) {
    Buffer<double> w(size_), r(size_), p(size_), q(size_);
    clear(team_, w.data(), size_), clear(team_, p.data(), size_);
    Reals keep(width_), step(width_);
    gradient(w.data(), true, r.data());
    Reals sizes = sizes_of(r.data());
    for (Index iteration = 0; !within(sizes, 1); ++iteration) {
      if (iteration == problem_.most_iterations) return false;
      sum_entries([&](Index at, Index j, Index k, double*) {
        p[at] = keep[k] * p[at] - scaling_[j] * r[at];
      });
      gradient(p.data(), false, q.data());
      const Reals bends =
          sum_entries([&](Index at, Index, Index k, double* sums) { sums[k] += p[at] * q[at]; });
      for (Index k = 0; k < width_; ++k)
        step[k] = sizes[k] > stop_[k] ? sizes[width_ + k] / bends[k] : 0;
      sum_entries([&](Index at, Index, Index k, double*) {
        w[at] += step[k] * p[at], r[at] += step[k] * q[at];
      });
      const Reals last = std::exchange(sizes, sizes_of(r.data()));
      for (Index k = 0; k < width_; ++k)
        keep[k] = step[k] > 0 ? sizes[width_ + k] / last[width_ + k] : 0;
    }
    gradient(w.data(), true, r.data());
    sum_entries([&](Index at, Index j, Index k, double*) {
      if (k < problem_.outputs) coef[k * problem_.matrix.cols + design_.source(j)] = w[at];
    });
    return within(sizes_of(r.data()), kDrift);
  }

 private:
  const double* aims(Index i) const { return problem_.aims + problem_.codes[i] * problem_.outputs; }

  // Calls visit(place, feature, output, sums) for a table's entries, and returns two rows of sums.
  template <class Visit>
  Reals sum_entries(const Visit& visit) {
    Reals total(2 * width_);
    const Index tasks = summing_tasks(2.0 * size_, 2 * width_), width = width_;
    sum_tasks(team_, tasks, 2 * width, spare_, total.data(), [&](Index task, double* out) {
      const Index first = d_ * task / tasks, last = d_ * (task + 1) / tasks;
      if (width == 1) {
        double sums[2] = {};
        for (Index j = first; j < last; ++j) visit(j, j, 0, sums);
        out[0] = sums[0], out[1] = sums[1];
        return;
      }
      for (Index j = first; j < last; ++j) {
        for (Index k = 0; k < width; ++k) visit(j * width + k, j, k, out);
      }
    });
    return total;
  }

  // Each output's ‖r‖², and then the same under the preconditioner.
  Reals sizes_of(const double* r) {
    const Index second = width_;
    return sum_entries([&](Index at, Index j, Index k, double* sums) {
      sums[k] += r[at] * r[at], sums[second + k] += scaling_[j] * r[at] * r[at];
    });
  }

  bool within(const Reals& sizes, double factor) const {
    for (Index k = 0; k < width_; ++k) {
      if (!(sizes[k] <= factor * stop_[k])) return false;
    }
    return true;
  }

  // out = AᵀS(Av − t) + alpha v for the centred rows A; without t unless `aimed`.
  void gradient(const double* v, bool aimed, double* out) {
    const auto respond = [&](Index first, Index count, double* z) {
      for (Index i = first; i < first + count; ++i, z += width_) {
        for (Index k = 0; k < problem_.outputs; ++k) {
          z[k] = shares_[i] > 0 ? shares_[i] * (z[k] - (aimed ? aims(i)[k] : 0)) : 0;
        }
      }
      return 0.0;
    };
    design_.pass(v, respond, alpha_, out);
  }

  const RidgeProblem& problem_;
  Design& design_;
  const Reals& shares_;
  const double alpha_;
  Team& team_;
  const Index d_, width_, size_;
  Reals scaling_;  // The inverse of the diagonal preconditioner.
  Reals stop_;
  Buffer<double> spare_;
};

}  // namespace

bool solve_ridge(const RidgeProblem& problem, const Limits& limits, double* coef, double* centre) {
  Team team(limits);
  Reals shares(problem.weights, problem.weights + problem.matrix.rows);
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0),
               alpha = problem.alpha / total;
  for (double& share : shares) share /= total;
  Design design(problem.matrix, shares.data(), problem.outputs, problem.centred, team);
  if (!design.usable()) return false;
  for (Index j = 0; j < design.features(); ++j) {
    if (!(kFaintest * (design.mean_square(j) + design.centre(j) * design.centre(j)) <= alpha))
      return false;
    centre[design.source(j)] = design.origin(j);
  }
  return Solves(problem, design, shares, alpha, team).run(coef);
}

}  // namespace fastsvm::moments
