#include "logistic/objective.hpp"

#include <cmath>
#include <limits>
#include <mutex>

namespace fastsvm::logistic {
namespace {

// Changes of the objective below these are rounding. The absolute part comes from log(1 + tiny).
constexpr double kRelativeRounding = 1e-13, kAbsoluteRounding = 1e-15;
// A step must gain this share of what its first slope promises.
constexpr double kSufficientGain = 0.01;
// A full step is kept if it leaves at most this share of the slope, since a search costs a pass.
constexpr double kKeptSlope = 0.25;
// A search ends at this share of the slope, or at this length: separable rows fall for ever.
constexpr double kFlatSlope = 0.05, kLongestStep = 4;
constexpr int kMostProbes = 60;

}  // namespace

Objective::Objective(Design& rows, const Problem& given, bool coupled, Team& threads)
    : design(rows),
      problem(given),
      team(threads),
      features(rows.features()),
      width(rows.width()),
      size((features + 1) * width),
      point_(size),
      gradient_(size),
      scores_(rows.rows() * width),
      earlier_scores_(rows.rows() * width),
      state_(rows.rows() * width),
      units_(features + 1, 1 / std::sqrt(kCurvature)) {
  clear(team, point(), size);
  for (Index j = 0; j < features; ++j) {
    const double guess = kCurvature * design.mean_square(j) + problem.l2;
    units_[j] = guess > 0 ? 1 / std::sqrt(guess) : 1;
  }
  if (!coupled) return;
  Places all(features);
  std::iota(all.begin(), all.end(), 0);
  scatter_ = design.gram(problem.shares, all);
  metric_.assign(scatter_, features, kCurvature);
  for (Index j = 0; j < features; ++j) metric_[j][j] += problem.l2;
  metric_ = metric_.root(team);
}

simd::Labelled Objective::labelled(Index first, Index count) const {
  return {problem.codes + first, problem.shares + first, count, problem.scores, width};
}

double Objective::noise() const { return kRelativeRounding * value_ + kAbsoluteRounding; }

void Objective::start_cold() {
  if (!problem.fit_intercept) return;
  Reals logs(std::max<Index>(2, problem.scores));
  for (Index i = 0; i < design.rows(); ++i) logs[problem.codes[i]] += problem.shares[i];
  for (double& entry : logs)
    entry = std::log(std::max(entry, std::numeric_limits<double>::epsilon()));
  if (width == 1) logs[0] = logs[1] - logs[0];
  balance(logs.data(), 1, problem.scores, problem.scores);
  std::copy_n(logs.data(), problem.scores, point() + features * width);
}

void Objective::evaluate() {
  const auto respond = [&](Index first, Index count, double* z) {
    std::copy_n(z, count * width, &scores_[first * width]);
    return simd::ops().logistic.loss(labelled(first, count), z, &state_[first * width]);
  };
  loss_ = design.pass(point(), respond, problem.l2, gradient_.data());
  value_ = loss_ + sum_pieces(team, features * width, 1, [&](Index first, Index count) {
             const double* w = point() + first;
             double absolute = 0;
             for (Index k = 0; problem.l1 > 0 && k < count; ++k) absolute += std::abs(w[k]);
             return problem.l2 / 2 * dot({w, count}, w) + problem.l1 * absolute;
           });
  gap_ = std::isfinite(value_) ? measure_gap() : kInfinity;
  team.monitor().report(gap_);
}

double Objective::measure_gap() const {
  double gap = 0;
  for (Index k = 0; k < problem.scores; ++k) {
    gap = std::max(gap, std::abs(gradient_[features * width + k]) * units_[features]);
  }
  if (metric_.size()) {
    Reals slope(features);
    for (Index k = 0; k < problem.scores; ++k) {
      for (Index j = 0; j < features; ++j) slope[j] = gradient_[j * width + k];
      metric_.solve_lower(slope.data());
      for (double entry : slope) gap = std::max(gap, std::abs(entry));
    }
    return gap;
  }
  std::mutex mutex;
  each_piece(team, features, width, [&](Index first, Index count) {
    double worst = 0;
    for (Index j = first; j < first + count; ++j) {
      for (Index at = j * width; at < j * width + problem.scores; ++at) {
        const double g = gradient_[at], w = point_[at];
        worst = std::max(worst, (std::abs(g) - problem.l1) * units_[j]);
        if (problem.l1 == 0 || w == 0) continue;
        const double outward = ((w > 0 ? g : -g) + problem.l1) * units_[j];
        worst = std::max(worst, std::min(outward, std::abs(w) / units_[j]));
      }
    }
    std::lock_guard lock(mutex);
    gap = std::max(gap, worst);
  });
  return gap;
}

bool Objective::separates() const {
  for (Index i = 0; i < design.rows(); ++i) {
    const double* z = scores() + i * width;
    const Index own = problem.codes[i];
    if (width == 1 && (own ? *z : -*z) <= 0) return false;
    for (Index k = 0; width > 1 && k < problem.scores; ++k) {
      if (k != own && z[k] >= z[own]) return false;
    }
  }
  return true;
}

void Objective::multiply_hessian(const double* direction, double* out) {
  const auto respond = [&](Index first, Index count, double* z) {
    simd::ops().logistic.bend(labelled(first, count), &state_[first * width], z);
    return 0.0;
  };
  design.pass(direction, respond, problem.l2, out);
}

// The L1 penalty at point + to × step, less that at point + from × step.
double Objective::l1_change(const double* step, double from, double to) const {
  if (problem.l1 == 0) return 0;
  return problem.l1 * sum_pieces(team, features * width, 1, [&](Index first, Index count) {
           double change = 0;
           for (Index k = first; k < first + count; ++k) {
             if (step[k] == 0) continue;
             change += std::abs(point_[k] + to * step[k]) - std::abs(point_[k] + from * step[k]);
           }
           return change;
         });
}

// The loss on the line from the earlier scores, at length 0, through the present ones, at length 1.
Objective::Probe Objective::probe(double length) const {
  const Index rows = design.rows(), run = std::min(rows, ceil_div(1024, width));
  const Index tasks = summing_tasks(4.0 * rows * width, 2);
  Buffer<double> spare;
  double sums[2];
  sum_tasks(team, tasks, 2, spare, sums, [&](Index task, double* out) {
    Reals z(run * width), change(run * width), state(run * width);
    const Index last = rows * (task + 1) / tasks;
    for (Index first = rows * task / tasks; first < last; first += run) {
      const Index count = std::min(run, last - first);
      const double *from = &earlier_scores_[first * width], *to = &scores_[first * width];
      for (Index k = 0; k < count * width; ++k) {
        change[k] = to[k] - from[k], z[k] = from[k] + length * change[k];
      }
      out[0] += simd::ops().logistic.loss(labelled(first, count), z.data(), state.data());
      out[1] += dot({z.data(), count * width}, change.data());
    }
  });
  return {sums[0], sums[1]};
}

// Finds where the slope of a smooth objective nearly vanishes, given those at lengths 0 and 1.
double Objective::exact_length(const double* step, double first_slope, double slope) const {
  const double along = problem.l2 * dot(team, point(), step, features * width);
  const double square = problem.l2 * dot(team, step, step, features * width);
  double low = 0, low_slope = first_slope, high = kInfinity, high_slope = 0, length = 1;
  for (int probes = 0; probes < kMostProbes; ++probes) {
    if (slope <= 0) {
      low = length, low_slope = slope;
    } else {
      high = length, high_slope = slope;
    }
    if (low >= kLongestStep || high - low < 0.05 * low) break;
    const double secant = low_slope / (low_slope - high_slope);
    const double part = secant > 0.2 ? std::min(secant, 0.8) : 0.2;
    length = high == kInfinity ? 2 * low : low + part * (high - low);
    slope = probe(length).slope + along + (length - 1) * square;
    // Past the minimum, a gentle slope may hide a steep rise. Convexity bounds it by that at `low`.
    const bool descends = slope <= 0 || slope * (length - low) <= -low_slope * low;
    if (std::abs(slope) <= -kFlatSlope * first_slope && descends) return length;
  }
  return low;
}

// Halves the length until the step gains enough.
double Objective::sufficient_length(const double* step, double first_loss, double promise) const {
  const double along = problem.l2 * dot(team, point(), step, features * width);
  const double square = problem.l2 * dot(team, step, step, features * width);
  double length = 0.5;
  for (int probes = 0; probes < kMostProbes; ++probes, length /= 2) {
    const double ridge = length * (along + (length / 2 - 1) * square);
    const double change = probe(length).loss - first_loss + ridge + l1_change(step, -1, length - 1);
    if (change <= kSufficientGain * length * promise) return length;
  }
  return 0;
}

void Objective::advance(const double* step) {
  const double first_loss = loss_, first_value = value_, rounding = noise();
  const double promise = dot(team, gradient(), step, size) + l1_change(step, 0, 1);
  if (!std::isfinite(promise)) return;
  std::swap(scores_, earlier_scores_);
  add(team, 1, step, size, point());
  evaluate();
  const bool gained = value_ <= first_value + kSufficientGain * promise + rounding;
  double length = 1;
  if (problem.l1 > 0) {
    if (!gained) length = sufficient_length(step, first_loss, promise);
  } else if (const double slope = dot(team, gradient(), step, size);
             !gained || (-promise > rounding && std::abs(slope) > -kKeptSlope * promise)) {
    length = exact_length(step, promise, slope);
  }
  length_ = length;
  if (length == 1) return;
  add(team, length - 1, step, size, point());
  evaluate();
}

}  // namespace fastsvm::logistic
