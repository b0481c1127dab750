// Runs the linear solvers and passes, and recomputes their results in scalar code.
#include <algorithm>

#include "check.hpp"
#include "linear/fit.hpp"
#include "linear/passes.hpp"

namespace fastsvm::check {
namespace {

using namespace linear;

constexpr Index kEndless = Index{1} << 40;

enum class Form { kHinge, kSquaredHinge, kL1, kCrammerSinger };

// One classifier of all the table's classes, with a penalised intercept.
class Fit {
 public:
  Fit(const Table& table, bool sparse, Form form, const Limits& limits, Index descent,
      double cost = 0.5, double tol = 1e-4)
      : models(table.classes * (table.cols + 1)),
        table_(table),
        form_(form),
        cost_(cost),
        duals_(table.classes * table.rows) {
    const Index count = table.classes;
    const Reals costs(table.rows, cost), ones(count, 1);
    std::vector<Index> codes(table.rows), passes(count), status(count);
    for (Index i = 0; i < table.rows; ++i) codes[i] = i % count;
    Reals objective(count), gap(count);
    const Loss loss{nullptr, costs.data(), 0, false, form != Form::kHinge};
    const Problems problems{
        loss, count, codes.data(), ones.data(), 1, form == Form::kL1, form == Form::kCrammerSinger};
    const Options options{tol, kEndless};
    const Solutions out{models.data(), duals_.data(), objective.data(),
                        gap.data(),    passes.data(), status.data()};
    Team team(limits);
    fit(table.matrix(sparse), problems, options, {descent}, out, team);
    for (Index k = 0; k < (form == Form::kCrammerSinger ? 1 : count); ++k) {
      const auto [primal, dual] = form == Form::kCrammerSinger ? joint_objectives() : objectives(k);
      require(static_cast<Status>(status[k]) == Status::kConverged, "the fit converges");
      require(close(objective[k], primal), "the objective is the true one");
      require(std::abs(primal - dual) <= tol * primal, "the duality gap is within tol");
    }
  }

  Reals models;

 private:
  double feature(Index i, Index j) const { return j < table_.cols ? table_.at(i, j) : 1; }
  double weight(Index k, Index j) const { return models[k * (table_.cols + 1) + j]; }
  double score(Index i, Index k) const {
    double sum = 0;
    for (Index j = 0; j <= table_.cols; ++j) sum += weight(k, j) * feature(i, j);
    return sum;
  }
  // Column j of Σ beta × x, where beta's entries lie `stride` apart.
  double pull(const double* beta, Index stride, Index j) const {
    double sum = 0;
    for (Index i = 0; i < table_.rows; ++i) sum += beta[i * stride] * feature(i, j);
    return sum;
  }

  // The primal and the dual objective of class k against the rest.
  std::pair<double, double> objectives(Index k) const {
    const bool l1 = form_ == Form::kL1, squared = form_ != Form::kHinge;
    Reals beta(table_.rows);
    double primal = 0, dual = 0, linear = 0, curved = 0, largest = 1;
    for (Index i = 0; i < table_.rows; ++i) {
      const double y = i % table_.classes == k ? 1 : -1,
                   excess = std::max(1 - y * score(i, k), 0.0);
      beta[i] = l1 ? 2 * cost_ * y * excess : duals_[k * table_.rows + i];
      require(y * beta[i] >= 0 && (squared || y * beta[i] <= cost_), "the duals are feasible");
      primal += cost_ * excess * (squared ? excess : 1);
      linear += y * beta[i];
      if (squared) curved += beta[i] * beta[i] / (4 * cost_);
    }
    for (Index j = 0; j <= table_.cols; ++j) {
      const double w = weight(k, j), v = pull(beta.data(), 1, j);
      primal += l1 ? std::abs(w) : w * w / 2;
      l1 ? largest = std::max(largest, std::abs(v)) : dual -= v * v / 2;
    }
    return {primal, dual + linear / largest - curved / (largest * largest)};
  }

  std::pair<double, double> joint_objectives() const {
    const Index classes = table_.classes;
    double primal = 0, dual = 0;
    for (Index i = 0; i < table_.rows; ++i) {
      const Index own = i % classes;
      double worst = 0, total = 0;
      for (Index k = 0; k < classes; ++k) {
        require(duals_[i * classes + k] <= (k == own ? cost_ : 0), "the duals are feasible");
        total += duals_[i * classes + k];
        if (k != own) worst = std::max(worst, 1 + score(i, k) - score(i, own));
      }
      require(close(total, 0), "a row's duals sum to zero");
      primal += cost_ * worst;
      dual += duals_[i * classes + own];
    }
    for (Index k = 0; k < classes; ++k) {
      for (Index j = 0; j <= table_.cols; ++j) {
        primal += std::pow(weight(k, j), 2) / 2;
        dual -= std::pow(pull(&duals_[k], classes, j), 2) / 2;
      }
    }
    return {primal, dual};
  }

  const Table& table_;
  const Form form_;
  const double cost_;
  Reals duals_;
};

void check_descent(const Table& table, bool sparse) {
  for (Form form : {Form::kHinge, Form::kSquaredHinge, Form::kL1, Form::kCrammerSinger}) {
    subject = "form " + std::to_string(static_cast<int>(form)) + (sparse ? ", sparse" : ", dense");
    const Reals alone = Fit(table, sparse, form, with_threads(1), kEndless).models;
    Fit(table, sparse, form, with_threads(3), 0);  // By Newton's method alone.
    side_by_side(form == Form::kL1 ? 2 : 3, [&](int caller) {
      if (caller < 2) {
        const Fit fit(table, sparse, form, with_threads(2 + caller), kEndless);
        require(fit.models == alone, "the bits are equal");
      } else {
        require(throws<Interrupted>(
                    [&] { Fit(table, sparse, form, interrupting(3), kEndless, 1e6, -1); }),
                "an endless fit can be interrupted");
      }
    });
  }
}

void require_close(const Reals& found, const Reals& expected, const char* claim) {
  require(std::equal(found.begin(), found.end(), expected.begin(), close), claim);
}

// The table has rows enough for each pass to be split among threads.
void check_passes(const Table& table, bool sparse) {
  subject = sparse ? "sparse passes" : "dense passes";
  const Index n = table.rows, width = table.cols + 1;
  Reals weight(n), model(width), products(n), sums(width), squares(width), projections(width),
      low(table.cols, kInfinity), high(table.cols, -kInfinity);
  for (Index j = 0; j < width; ++j) model[j] = std::sin(j);
  for (Index i = 0; i < n; ++i) {
    weight[i] = i % 3;
    Reals z(width, 1);
    for (Index j = 0; j < table.cols; ++j) {
      z[j] = table.at(i, j);
      low[j] = std::min(low[j], z[j]), high[j] = std::max(high[j], z[j]);
    }
    for (Index j = 0; j < width; ++j) products[i] += z[j] * model[j];
    for (Index j = 0; j < width; ++j) {
      const double term = weight[i] * z[j];
      sums[j] += term, squares[j] += term * z[j], projections[j] += term * products[i];
    }
  }

  const Data data{table.matrix(sparse)};
  side_by_side(2, [&](int caller) {
    Team team(with_threads(2 + caller));
    Reals by_row(n), found(width), least(table.cols), most(table.cols);
    column_ranges(data.matrix, least.data(), most.data(), team);
    require(least == low && most == high, "column_ranges");
    multiply(data, model.data(), nullptr, by_row.data(), team);
    require_close(by_row, products, "multiply");
    sum_rows(data, weight.data(), found.data(), team);
    require_close(found, sums, "sum_rows");
    sum_squares(data, weight.data(), found.data(), team);
    require_close(found, squares, "sum_squares");
    sum_projections(data, weight.data(), model.data(), found.data(), team);
    require_close(found, projections, "sum_projections");
  });
}

}  // namespace
}  // namespace fastsvm::check

int main() {
  using namespace fastsvm::check;
  return run("linear", [] {
    check_descent(Table(203, 37, 1, 3), false);
    check_descent(Table(203, 301, 0.03, 3), true);
    check_passes(Table(12007, 37, 1), false);
    check_passes(Table(30011, 61, 0.1), true);
  });
}
