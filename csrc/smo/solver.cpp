#include "smo/solver.hpp"

#include "smo/block_smo.hpp"
#include "smo/early_stop.hpp"
#include "smo/feasible.hpp"
#include "smo/narrow/solver.hpp"

namespace fastsvm {
namespace {

// Among all routes but the narrow one, which solve() tries first.
Route choose_route(const Problem& problem, Route asked, const KernelTraits& traits) {
  switch (asked) {
    case Route::kSmall:
    case Route::kKeptBlock:
      if (problem.variables() < BlockSolver<double>::kMostVariables) return asked;
      break;
    case Route::kBlocks:
    case Route::kCached:
    case Route::kKeptRows: return asked;
    default: break;
  }
  if (SmallSolver::suits(problem, traits)) return Route::kSmall;
  return traits.worth_caching() ? Route::kCached : Route::kBlocks;
}

// Calls attempt(iterate, options) from a feasible start. An iterate that was once far larger than
// the solution leaves its rounding in Σβ, and starting again from the solution takes that out.
template <class Attempt>
SmoOutcome until_balanced(const Problem& problem, Iterate iterate, SmoOptions options,
                          const Attempt& attempt) {
  constexpr int kMostRestarts = 3;
  std::vector<double> evaluated_at;
  Index updates = 0;
  for (int restarts = 0;; ++restarts) {
    make_feasible(problem, options.group_sums, iterate.beta);
    SmoOutcome outcome = attempt(iterate, options);
    if (options.max_updates >= 0) options.max_updates -= outcome.updates;
    updates += outcome.updates;
    outcome.updates = updates;
    if (!problem.equalities) outcome.multipliers[0] = 0;
    if (outcome.status == Status::kConverged || !problem.equalities) return outcome;
    if (outcome.balanced || outcome.status != Status::kStalled || restarts == kMostRestarts) {
      choose_early_multipliers(problem, iterate, options.group_sums, outcome.multipliers);
      return outcome;
    }
    evaluated_at = problem.coefficients(iterate.beta);
    iterate.evaluated_at = evaluated_at.data();
  }
}

// Copies the problem and its iterate into the kernel's order of rows, and the solution back.
SmoOutcome solve_narrow(const Problem& problem, Iterate iterate, SmoOptions options,
                        NarrowOperator& kernel, Workspace& workspace) {
  const Span<const Index> order = kernel.order();
  const int sides = problem.variables_per_row;
  const auto in_order = [&](auto* values, int width) {
    std::vector<std::decay_t<decltype(*values)>> copy(values ? order.size() * width : 0);
    for (Index k = 0; values && k < order.size(); ++k) {
      for (int j = 0; j < width; ++j) copy[k * width + j] = values[order[k] * width + j];
    }
    return copy;
  };
  const auto linear = in_order(problem.linear, sides), lower = in_order(problem.lower, sides),
             upper = in_order(problem.upper, sides),
             evaluated_at = in_order(iterate.evaluated_at, 1);
  const auto groups = in_order(problem.groups, sides);
  auto beta = in_order(iterate.beta, sides), values = in_order(iterate.sums.value, 1),
       errors = in_order(iterate.sums.error, 1);
  Problem ordered = problem;
  ordered.linear = linear.data();
  ordered.lower = lower.data();
  ordered.upper = upper.data();
  if (problem.groups) ordered.groups = groups.data();
  const Iterate start{beta.data(),
                      {values.data(), errors.data()},
                      iterate.evaluated_at ? evaluated_at.data() : nullptr};

  options.route = Route::kNarrow;
  const auto attempt = [&](Iterate from, const SmoOptions& own) {
    return NarrowSmo(ordered, from, own, kernel, workspace).run();
  };
  const SmoOutcome outcome = until_balanced(ordered, start, options, attempt);
  for (Index k = 0; k < order.size(); ++k) {
    std::copy_n(&beta[k * sides], sides, iterate.beta + order[k] * sides);
    iterate.sums.value[order[k]] = values[k];
    iterate.sums.error[order[k]] = errors[k];
  }
  return outcome;
}

}  // namespace

SmoOutcome solve(const Problem& problem, Iterate iterate, SmoOptions options,
                 Workspace& workspace) {
  KernelOperator& kernel = *workspace.kernel;
  if (options.route == Route::kAuto || options.route == Route::kNarrow) {
    const auto narrow = NarrowOperator::of(kernel, options.route == Route::kNarrow);
    if (narrow) return solve_narrow(problem, iterate, options, *narrow, workspace);
  }
  options.route = choose_route(problem, options.route, kernel.traits());
  const auto attempt = [&](Iterate start, const SmoOptions& own) {
    return own.route == Route::kSmall ? workspace.small.run(problem, start.beta, start.sums, own)
                                      : BlockSmo(problem, start, own, kernel, workspace).run();
  };
  return until_balanced(problem, iterate, options, attempt);
}

}  // namespace fastsvm
