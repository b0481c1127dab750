#include "smo/variables.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace fastsvm {

void Totals::add(const Totals& other) {
  for (auto field : {&Totals::quadratic, &Totals::linear, &Totals::support, &Totals::squared_error,
                     &Totals::sum, &Totals::size, &Totals::second_sum}) {
    this->*field += other.*field;
  }
  for (int group = 0; group < 2; ++group) {
    free_neg_grad[group] += other.free_neg_grad[group];
    free_count[group] += other.free_count[group];
  }
}

bool Totals::too_inexact(double tol) const {
  // This few cost next to nothing.
  constexpr double kFew = 512;
  // The relative errors allowed, which a tol below the usual one tightens in proportion.
  constexpr double kInObjective = 1e-6, kInNorm = 1e-5, kUsualTol = 1e-3;
  // A gradient's usual error is its bound times kShare / √support.
  constexpr double kShare = 0.06;
  if (support <= kFew) return true;
  return kShare * std::sqrt(squared_error / support) >
         std::min(1.0, tol / kUsualTol) * std::min(kInObjective * std::abs(quadratic - 2 * linear),
                                                   kInNorm * std::abs(quadratic));
}

bool Totals::balanced(const double* wanted) const {
  constexpr double kRounding = 2e-11;
  return std::abs(sum - (wanted[0] + wanted[1])) <= kRounding * size &&
         std::abs(second_sum - wanted[1]) <= kRounding * std::abs(wanted[1]);
}

Variables::Variables(const Problem& problem, double* beta, Sums sums,
                     const std::vector<Index>& active, Team& team)
    : problem_(problem),
      beta_(beta),
      sums_(sums),
      active_(active),
      team_(team),
      rise_(problem.variables()),
      fall_(problem.variables()) {
  for (Index v = 0; v < problem.variables(); ++v) set(v, beta[v]);
}

void Variables::set(Index variable, double value) {
  beta_[variable] = value;
  rise_[variable] = value < problem_.upper[variable] ? problem_.linear[variable] : -kInfinity;
  fall_[variable] = value > problem_.lower[variable] ? problem_.linear[variable] : kInfinity;
}

// Moves each negative gradient outwards by this many times its error bound.
template <int kErrors>
Extremes Variables::shifted_extremes() const {
  const auto scan = [&](Span<const Index> rows) {
    Extremes found;
    for_each_in(rows, [&](Index v, int group, double up, double down) {
      if constexpr (kErrors != 0) {
        const double shift = kErrors * sums_.error[problem_.row(v)];
        up += shift;
        down -= shift;
      }
      found.top[group] = std::max(found.top[group], up);
      found.bottom[group] = std::min(found.bottom[group], down);
    });
    return found;
  };
  Extremes all;
  if (!problem_.equalities) all.top[0] = all.bottom[0] = 0;
  scan_pieces(scan, [&](const Extremes& found) { all.join(found); });
  return all;
}

Extremes Variables::extremes() const { return shifted_extremes<0>(); }
Extremes Variables::certain_extremes() const { return shifted_extremes<-1>(); }
Extremes Variables::possible_extremes() const { return shifted_extremes<+1>(); }

Totals Variables::totals() const {
  Totals sums;
  ExactSum sum, second_sum;
  for (Index row : active_) {
    sum += coefficient(row);
    sums.size += std::abs(coefficient(row));
  }
  for_each_active([&](Index v, int group, double, double) {
    sums.quadratic += beta_[v] * sums_.value[problem_.row(v)];
    sums.linear += beta_[v] * problem_.linear[v];
    const double error = beta_[v] * sums_.error[problem_.row(v)];
    sums.squared_error += error * error;
    sums.support += beta_[v] != 0;
    if (group) second_sum += beta_[v];
    if (!is_free(v)) return;
    sums.free_neg_grad[group] += neg_grad(v);
    sums.free_count[group] += 1;
  });
  sums.sum = problem_.equalities ? sum.value() : 0;
  sums.second_sum = second_sum.value();
  if (!std::isfinite(sums.quadratic - sums.linear)) {
    throw std::invalid_argument(
        "The objective overflows float64: the features, the targets, the weights or C are too "
        "large. Scale them down.");
  }
  return sums;
}

}  // namespace fastsvm
