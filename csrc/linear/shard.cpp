#include "linear/shard.hpp"

namespace fastsvm::linear {
namespace {

// An updated sum is summed afresh once it has fallen by this factor, so that it keeps most of its
// digits.
constexpr double kMostCancellation = 1e7;

double largest(const Reals& values) {
  double most = 0;
  for (double value : values) most = std::max(most, std::abs(value));
  return most;
}

}  // namespace

Shard::Shard(const Data& data, const Loss& loss, const double* beta, const SharedHessian* shared,
             Team& team)
    : data_(data),
      loss_(loss),
      shared_(shared),
      team_(&team),
      count_(data.matrix.rows),
      width_(data.matrix.cols + 1),
      anchor_(count_),
      residual_(count_),
      curvature_(count_),
      surprise_(count_),
      change_(count_),
      scratch_(width_) {
  for (Index i = 0; beta && !loss.squared && i < count_; ++i) {
    anchor_[i] = std::clamp(beta[i], loss.lower(i), loss.upper(i));
  }
  beta_ = anchor_;
  sums_.pull.resize(width_);
  if (shared) in_hessian_.assign(shared->weight, shared->weight + count_);
}

simd::Smoothing Shard::smoothing(double sigma) {
  return {loss_.target, loss_.cost,    anchor_.data(),  change_.data(), residual_.data(),
          sigma,        loss_.epsilon, loss_.two_sided, !loss_.squared};
}

void Shard::residual_at(const double* model, Reals& out) {
  if (std::any_of(model, model + width_ - 1, [](double w) { return w != 0; })) {
    multiply(data_, model, nullptr, out.data(), *team_);
  } else {
    std::fill(out.begin(), out.end(), model[width_ - 1]);
  }
  for (Index i = 0; i < count_; ++i) out[i] = loss_.target[i] - out[i];
}

void Shard::sum_pull() {
  sum_rows(data_, beta_.data(), sums_.pull.data(), *team_);
  pull_peak_ = largest(sums_.pull);
}

Shards::Start Shard::start(const double* model) {
  residual_at(model, residual_);
  pull_peak_ = kInfinity;
  Start sums;
  for (Index i = 0; i < count_; ++i) {
    sums.rows += loss_.cost[i] > 0, sums.cost += loss_.cost[i];
    sums.spread += loss_.cost[i] * (loss_.two_sided ? std::abs(residual_[i]) : 1);
  }
  return sums;
}

void Shard::aim(const double* direction) {
  direction_.assign(direction, direction + width_);
  multiply(data_, direction, nullptr, change_.data(), *team_);
}

Derivatives Shard::probe(double sigma, double step) {
  double sums[2];
  linear::probe(smoothing(sigma), count_, step, sums, *team_);
  return {sums[0], sums[1]};
}

void Shard::advance(double sigma, double step) {
  const bool foreseen = step != 0 && hessian_is_current_;
  const simd::Duals duals{beta_.data(), curvature_.data(), surprise_.data(), foreseen};
  linear::advance(smoothing(sigma), count_, step, duals, *team_);
  hessian_is_current_ = false;
  if (pull_peak_ < kInfinity) {
    sum_rows(data_, surprise_.data(), scratch_.data(), *team_);
    add_scaled(1, scratch_, sums_.pull.data());
    if (foreseen) hessian_.add_product(-sigma * step, direction_.data(), sums_.pull.data());
  }
  const double size = largest(sums_.pull);
  pull_peak_ = std::max(pull_peak_, size);
  if (pull_peak_ > kMostCancellation * size) sum_pull();
  double sums[2];
  assess(loss_, count_, residual_.data(), beta_.data(), sums, *team_);
  sums_.loss = sums[0], sums_.row_gaps = sums[1];
}

Sums Shard::certify(const double* model, const Balance& balanced) {
  sum_pull();
  Sums fresh = sums_;
  Reals beta(count_), residual(count_);
  for (Index i = 0; i < count_; ++i)
    beta[i] = balanced(beta_[i]), surprise_[i] = beta[i] - beta_[i];
  if (balanced.above != balanced.below) {
    sum_rows(data_, surprise_.data(), scratch_.data(), *team_);
    add_scaled(1, scratch_, fresh.pull.data());
  }
  residual_at(model, residual);
  double sums[2];
  assess(loss_, count_, residual.data(), beta.data(), sums, *team_);
  fresh.loss = sums[0], fresh.row_gaps = sums[1];
  return fresh;
}

Index Shard::curved_rows() const {
  return count_ - std::count(curvature_.begin(), curvature_.end(), 0.0);
}

Index Shard::changed_rows() const {
  if (!has_hessian()) return count_;
  Index changed = 0;
  for (Index i = 0; i < count_; ++i) changed += curvature_[i] != in_hessian_[i];
  return changed;
}

Index Shard::hessian_rows() const { return std::min(curved_rows(), changed_rows()); }

Times Shard::times() const {
  const Matrix& matrix = data_.matrix;
  const double iteration = curved_rows() * row_time(matrix) + count_ + 4 * width_ + 300;
  if (matrix.cols > kMostFactorised) return {iteration, kInfinity, 0};
  const double summing = hessian_rows() * outer_product_time(matrix);
  if (has_hessian()) return {iteration, factor_time(matrix.cols) + summing, 0};
  // Later steps add only the rows that enter or leave: about this share of them.
  constexpr double kChanging = 0.25;
  return {iteration, factor_time(matrix.cols) + kChanging * summing, (1 - kChanging) * summing};
}

// Returns whether the sum has kept enough digits.
bool Shard::add_to_hessian(double negligible) {
  changes_.clear();
  for (Index i = 0; i < count_; ++i) {
    if (curvature_[i] != in_hessian_[i]) changes_.push_back({i, curvature_[i] - in_hessian_[i]});
  }
  for (Index j = 0; j < width_; ++j) hessian_peak_[j] = std::max(hessian_peak_[j], hessian_[j][j]);
  add_outer_products(data_, changes_, hessian_, *team_);
  in_hessian_ = curvature_;
  for (Index j = 0; j < width_; ++j) {
    if (hessian_peak_[j] > kMostCancellation * (hessian_[j][j] + negligible)) return false;
  }
  return true;
}

const Square& Shard::hessian(double negligible) {
  const bool update = changed_rows() < curved_rows();
  if (update && shared_) hessian_.assign(shared_->sum, width_, 1), hessian_peak_.assign(width_, 0);
  shared_ = nullptr;
  if (!update || !add_to_hessian(negligible)) {
    hessian_.reset(width_);
    hessian_peak_.assign(width_, 0);
    in_hessian_.assign(count_, 0);
    add_to_hessian(negligible);
  }
  hessian_is_current_ = true;
  return hessian_;
}

}  // namespace fastsvm::linear
