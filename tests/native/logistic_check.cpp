// Checks logistic regression against its optimality conditions, on each shape that has a route.
#include <algorithm>

#include "check.hpp"
#include "logistic/solve.hpp"

namespace fastsvm::check {
namespace {

struct Fit {
  Fit(const Table& data, double l2, double l1)
      : table(data), codes(data.rows), shares(data.rows, 1.0 / static_cast<double>(data.rows)) {
    for (Index i = 0; i < table.rows; ++i) codes[i] = i % table.classes;
    problem = {codes.data(), shares.data(), table.classes == 2 ? 1 : table.classes, l2, l1};
  }

  // Returns the coefficients, then the intercepts.
  Reals solve(bool sparse, const Limits& limits) const {
    Reals model(problem.scores * (table.cols + 1));
    const logistic::Outcome outcome =
        logistic::solve(table.matrix(sparse), problem, {1e-9, 200},
                        {model.data(), model.data() + problem.scores * table.cols}, limits);
    require(outcome.status == Status::kConverged, "it converges");
    return model;
  }

  double largest_violation(const Reals& model) const {
    const Index k = problem.scores, d = table.cols;
    Reals gradient(model.size()), odds(k);
    for (Index i = 0; i < table.rows; ++i) {
      double total = k == 1;
      for (Index c = 0; c < k; ++c) {
        double score = model[k * d + c];
        for (Index j = 0; j < d; ++j) score += model[c * d + j] * table.at(i, j);
        total += odds[c] = std::exp(score);
      }
      for (Index c = 0; c < k; ++c) {
        const double residual = shares[i] * (odds[c] / total - (codes[i] == c + (k == 1)));
        for (Index j = 0; j < d; ++j) gradient[c * d + j] += residual * table.at(i, j);
        gradient[k * d + c] += residual;
      }
    }
    double largest = 0;
    for (Index at = 0; at < length(model); ++at) {
      const double w = model[at], l1 = at < k * d ? problem.l1 : 0;
      const double slope = gradient[at] + (at < k * d ? problem.l2 * w : 0);
      largest =
          std::max(largest, w == 0 ? std::abs(slope) - l1 : std::abs(slope + std::copysign(l1, w)));
    }
    return largest;
  }

  const Table& table;
  std::vector<Index> codes;
  Reals shares;
  logistic::Problem problem;
};

void check_fits(const Table& table, bool sparse) {
  for (const double l1 : {0.0, 2e-4}) {
    subject = std::to_string(table.rows) + " rows, l1 = " + std::to_string(l1);
    const Fit fit(table, 1e-3, l1);
    const Reals model = fit.solve(sparse, with_threads(1));
    require(fit.largest_violation(model) < 1e-7, "the optimality conditions hold");
    side_by_side(2, [&](int caller) {
      require(fit.solve(sparse, with_threads(2 + 3 * caller)) == model, "threads change no bit");
    });
  }
}

}  // namespace
}  // namespace fastsvm::check

int main() {
  using namespace fastsvm::check;
  return run("logistic", [] {
    check_fits(Table(12007, 21, 1), false);
    check_fits(Table(3001, 37, 1, 5), false);
    check_fits(Table(61, 4001, 1, 3), false);
    check_fits(Table(4001, 2003, 0.02), true);
    check_fits(Table(1501, 2003, 0.02, 4), true);
  });
}
