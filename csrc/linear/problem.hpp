// What every linear solver is given, and what it leaves.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "base/team.hpp"
#include "linear/loss.hpp"
#include "linear/rows.hpp"

namespace fastsvm::linear {

// One problem, given by `loss` alone, or one for each class against the rest.
struct Problems {
  Loss loss;
  Index count = 1;
  const Index* codes = nullptr;  // Each row's class, if there are several problems.
  const double* class_weight =
      nullptr;  // Factors on the cost of a class's rows in its own problem.
  // The intercept is this times a penalised weight: 0 for no intercept, infinite for a free one.
  double intercept_scaling = 1;
  bool l1 = false;     // The penalty is ‖w‖₁, and the loss the squared hinge.
  bool joint = false;  // Crammer–Singer: one problem for all classes.

  bool free_intercept() const { return intercept_scaling == kInfinity; }
};

struct Options {
  double tol = 1e-4;
  Index max_passes = 1000;  // Or Newton steps. A pass is as many visits as there are rows.
  std::uint64_t seed = 0;
  // Descent gives up once its rate so far promises more passes than this.
  double patience = kInfinity;
};

// Arrays with one row for each problem. `models` and `duals` hold the start on entry.
struct Solutions {
  double* models = nullptr;  // The weights, then the intercept of the centred rows.
  double* duals = nullptr;   // One for each row of the data. May be null: start from zero.
  double* objective = nullptr;
  double* gap = nullptr;
  Index* passes = nullptr;
  Index* status = nullptr;
  double* sigma = nullptr;  // Lets Newton's method go on where it ended. May be null.
};

struct Certificate {
  double objective;
  double gap;  // Absolute.

  // Rounding can make a gap zero or less, which proves nothing. No objective is below zero.
  double relative() const {
    return objective == 0 ? 0 : std::max(gap / objective, std::numeric_limits<double>::epsilon());
  }
};

// The loss of one of the problems.
class ProblemLoss {
 public:
  ProblemLoss(const Problems& problems, Index which, Index rows) : loss_(problems.loss) {
    if (!problems.codes) return;
    target_.resize(rows);
    cost_.resize(rows);
    for (Index i = 0; i < rows; ++i) {
      const bool own = problems.codes[i] == which;
      target_[i] = own ? 1 : -1;
      cost_[i] = loss_.cost[i] * (own ? problems.class_weight[which] : 1);
    }
    loss_.target = target_.data();
    loss_.cost = cost_.data();
  }
  ProblemLoss(const ProblemLoss&) = delete;

  const Loss& get() const { return loss_; }

 private:
  Loss loss_;
  std::vector<double> target_, cost_;
};

// Calls solve(k) for each problem, side by side unless they are over before a thread would wake.
template <class Solve>
void for_each_problem(Index count, const Matrix& matrix, Team& team, const Solve& solve) {
  constexpr Index kLeastSharedWork = 1 << 13;
  if (count > 1 && count * matrix.rows * row_work(matrix) >= kLeastSharedWork) {
    return team.run_nested(count, [&](Index k, int) { solve(k); });
  }
  for (Index k = 0; k < count; ++k) solve(k);
}

}  // namespace fastsvm::linear
