#include "logistic/newton.hpp"

#include <cmath>

namespace fastsvm::logistic {
namespace {

// Blocks that cost at most this many passes are formed for every step: iterating takes no fewer.
constexpr double kCheapBlocks = 4;
// Rows for each feature in a block's sample. Fewer are cheaper, and leave more iterations.
constexpr double kRowsPerFeature = 12;
// Blocks with this many entries in all fit in memory however few the rows are.
constexpr double kSmallBlocks = 1 << 21;
// The share of the residual that a step may leave. Less makes fewer steps, of more iterations.
constexpr double kForcing = 0.15;
// The weight of the data in a diagonal preconditioner. In full it would spread out the Hessian's
// many eigenvalues near l2, which conjugate gradients otherwise treat as one.
constexpr double kDiagonalWeight = 0.1;
// The least curvature, relative to the gap's guess, that a block is believed to have. A sample may
// miss a rare feature, and saturated rows would send a step far beyond where they were measured.
constexpr double kFlattest = 1e-6;
constexpr Index kMostIterations = 250;

}  // namespace

Newton::Newton(Objective& objective, Route& route)
    : objective_(objective), route_(route), team_(objective.team), step_(objective.size) {
  const Design& design = objective.design;
  const double order = objective.features + 1, scores = objective.problem.scores;
  const double rows = design.rows(), pass = design.pass_cost();
  const double row_cost = scores * design.gram_cost(objective.features, design.entries());
  const double fixed = scores * (order * order * (4 + kFactorCost * order / 6) + 2 * rows);
  exact_ = scores == 1 && rows * row_cost + fixed <= kCheapBlocks * pass;
  sample_ = std::max(kRowsPerFeature * order, kCheapBlocks / 2 * pass / (row_cost + 1));
  // Applying the blocks must not cost much more than the pass that it saves.
  const bool fits = scores * order * order <= std::max<double>(kSmallBlocks, design.entries()) &&
                    scores * order * order <= 8 * pass;
  block_cost_ = fits ? (std::min(sample_, rows) * row_cost + fixed) / pass : kInfinity;
}

const double* Newton::step(double aim) {
  const bool has_guess = objective_.scatter().size() > 0;
  if ((exact_ && !(first_ && has_guess)) || spent_ >= block_cost_) {
    measure_blocks();
  } else if (first_ || factors_.empty()) {
    guess();
  }
  first_ = false;
  if (exact_) {
    precondition(objective_.gradient(), step_.data());
    for (Index k = 0; k < objective_.size; ++k) step_[k] = -step_[k];
  } else {
    iterate(std::max(kForcing, std::min(0.5, 0.5 * aim / objective_.gap())));
  }
  return step_.data();
}

void Newton::guess() {
  const Design& design = objective_.design;
  const Index d = objective_.features, scores = objective_.problem.scores;
  const double l2 = objective_.problem.l2;
  const double total = sum_pieces(team_, design.rows(), scores, [&](Index first, Index count) {
    double sum = 0;
    for (Index i = first; i < first + count; ++i) {
      for (Index k = 0; k < scores; ++k) sum += objective_.bend(i, k);
    }
    return sum;
  });
  const double curvature = std::max(total / scores, kFlattest * kCurvature);
  if (objective_.scatter().size()) {
    Square hessian;
    hessian.assign(objective_.scatter(), d + 1, curvature);
    for (Index j = 0; j < d; ++j) hessian[j][j] += l2;
    return factors_.push_back(hessian.root(team_));
  }
  diagonal_.resize(d + 1);
  double trace = 0;
  for (Index j = 0; j < d; ++j) {
    const double own = curvature * design.mean_square(j), entry = kDiagonalWeight * own + l2;
    diagonal_[j] = entry > 0 ? 1 / entry : 0;
    trace += own * diagonal_[j];
  }
  // The intercept's eigenvalue joins the others, which share this trace.
  diagonal_[d] = (1 + trace / std::min(d + 1, design.rows())) / curvature;
}

// Rows are sampled at even steps of their summed curvature, so that those above a step all count.
Square Newton::block(Index score) const {
  const Design& design = objective_.design;
  const Index d = objective_.features, rows = design.rows();
  Reals weights(rows);
  for (Index i = 0; i < rows; ++i) weights[i] = objective_.bend(i, score);
  const double total = std::reduce(weights.begin(), weights.end());
  const double stride = total / (exact_ ? std::max(sample_, 10.0 * rows) : sample_);
  double owed = stride / 2;
  for (double& weight : weights) {
    if (weight >= stride) continue;
    owed += weight;
    weight = owed >= stride ? stride : 0;
    owed -= weight;
  }
  Places all(d);
  std::iota(all.begin(), all.end(), 0);
  Square hessian = design.gram(weights.data(), all);
  constexpr double kFloor = kFlattest * kCurvature;
  for (Index j = 0; j < d; ++j)
    hessian[j][j] += objective_.problem.l2 + kFloor * design.mean_square(j);
  hessian[d][d] += kFloor;
  return hessian.root(team_);
}

void Newton::measure_blocks() {
  const Index scores = objective_.problem.scores;
  factors_.resize(scores);
  if (scores > 1 && block_cost_ * objective_.design.pass_cost() > 8 * kGrain) {
    team_.run_nested(scores, [&](Index k, int) { factors_[k] = block(k); });
  } else {
    for (Index k = 0; k < scores; ++k) factors_[k] = block(k);
  }
  spent_ = 0, measured_ = true, ++route_.hessians;
}

double Newton::precondition(const double* in, double* out) const {
  const Index order = objective_.features + 1, width = objective_.width;
  const Index scores = objective_.problem.scores;
  if (factors_.empty()) {
    return sum_pieces(team_, order, width, [&](Index first, Index count) {
      if (width == 1) {
        for (Index j = first; j < first + count; ++j) out[j] = diagonal_[j] * in[j];
      } else {
        for (Index j = first; j < first + count; ++j) {
          const double factor = diagonal_[j];
          for (Index k = j * width; k < (j + 1) * width; ++k) out[k] = factor * in[k];
        }
      }
      return dot({in + first * width, count * width}, out + first * width);
    });
  }
  std::copy_n(in, order * width, out);
  balance(out, order, scores, width);
  each_piece(team_, scores, order * order, [&](Index first, Index count) {
    Reals column(order);
    for (Index k = first; k < first + count; ++k) {
      const Square& factor = factors_[measured_ ? k : 0];
      for (Index j = 0; j < order; ++j) column[j] = out[j * width + k];
      factor.solve(column.data());
      for (Index j = 0; j < order; ++j) out[j * width + k] = column[j];
    }
  });
  balance(out, order, scores, width);
  return dot({in, order * width}, out);
}

// Solves H step = −gradient until the residual has fallen to `accuracy` of its start.
void Newton::iterate(double accuracy) {
  const Index size = objective_.size;
  residual_.reserve(size), direction_.reserve(size), product_.reserve(size);
  double *step = step_.data(), *residual = residual_.data();
  double *direction = direction_.data(), *product = product_.data();
  each_piece(team_, size, 1, [&](Index first, Index count) {
    const double* gradient = objective_.gradient();
    for (Index k = first; k < first + count; ++k) residual[k] = -gradient[k], step[k] = 0;
  });
  double square = precondition(residual, direction);
  const double enough = accuracy * accuracy * square;
  for (Index done = 1; done <= kMostIterations; ++done) {
    objective_.multiply_hessian(direction, product);
    ++spent_, ++route_.inner;
    const double length = square / dot(team_, direction, product, size);
    if (!(length > 0 && length < kInfinity)) return;
    each_piece(team_, size, 1, [&](Index first, Index count) {
      add_scaled(length, {direction + first, count}, step + first);
      add_scaled(-length, {product + first, count}, residual + first);
    });
    const double next = precondition(residual, product), kept = next / square;
    // A poor preconditioner is given up once it has cost twice as much as a new one.
    if (next <= enough || done > 2 * block_cost_ + 20 || team_.monitor().expired()) return;
    each_piece(team_, size, 1, [&](Index first, Index count) {
      for (Index k = first; k < first + count; ++k) direction[k] = product[k] + kept * direction[k];
    });
    square = next;
  }
}

}  // namespace fastsvm::logistic
