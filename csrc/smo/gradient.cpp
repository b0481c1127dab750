#include "smo/gradient.hpp"

#include <algorithm>
#include <numeric>

namespace fastsvm {
namespace {

// The kernel values between two looks at the clock in initialise(), and those of a GPU.
constexpr Index kValuesPerLook = Index{1} << 24, kDeviceValuesPerLook = Index{1} << 31;
// The rows that it evaluates after the deadline. Trades time against the intercept's accuracy.
constexpr Index kLateRows = 512;

}  // namespace

Gradient::Gradient(KernelOperator& kernel, Route route, Sums sums, Index rows,
                   std::vector<double> coefficients)
    : kernel_(kernel),
      sums_(sums),
      rows_(rows),
      coefficients_(std::move(coefficients)),
      recorded_(coefficients_.size()) {
  for (double c : coefficients_) squared_norm_ += c * c;
  kernel_.begin(route);
  activate_all();
}

void Gradient::activate_all() {
  active_ = range(0, rows_);
  kernel_.activate(active_, length(coefficients_));
}

void Gradient::promote() {
  kernel_.promote();
  kernel_.activate(active_, length(coefficients_));
}

// Takes on the new coefficients and returns their changes.
Moves Gradient::record(const Moves& coefficients) {
  Moves changes;
  for (Index s = 0; s < coefficients.size(); ++s) {
    const Index source = coefficients.sources[s];
    const double before = coefficients_[source], after = coefficients.weights[s];
    if (after == before) continue;
    if (recorded_[source] < length(shrunk_)) {
      shrunk_.back().former.add(source, before);
      for (Index& g = recorded_[source]; g < length(shrunk_); ++g) {
        owed_values_ += static_cast<double>(shrunk_[g].rows.size());
      }
    }
    changes.add(source, after - before);
    coefficients_[source] = after;
    squared_norm_ = std::max(0.0, squared_norm_ + (after - before) * (after + before));
  }
  return changes;
}

void Gradient::set_filled(const Moves& coefficients, ValueRows filled) {
  const Moves changes = record(coefficients);
  if (changes.size() < coefficients.size()) {
    kernel_.accumulate(active_, changes, sums_);
  } else if (changes.size() > 0) {
    kernel_.accumulate_filled(active_, changes, sums_, filled);
  }
}

bool Gradient::initialise(const Moves& coefficients) {
  const Moves changes = record(coefficients);
  if (changes.size() == 0) return true;
  Monitor& monitor = kernel_.team().monitor();
  const bool hurried = monitor.seconds_left() < kInfinity && !kernel_.traits().cheap_sums;
  const Index values = kernel_.traits().on_device ? kDeviceValuesPerLook : kValuesPerLook;
  const Index step =
      monitor.expired() ? kLateRows : round_up(values / changes.size() + 1, 16 * kTileLanes);
  // Each pass is a fair sample, even of sorted rows.
  const Index passes = hurried ? ceil_div(rows_, step) : 1;
  for (Index pass = 0; pass < passes; ++pass) {
    if (pass > 0 && monitor.expired()) {
      active_.clear();
      for (Index row = 0; row < rows_; ++row) {
        if (row % passes < pass) {
          active_.push_back(row);
        } else {
          sums_.error[row] = kInfinity;
        }
      }
      return false;
    }
    std::vector<Index> rows;
    for (Index row = pass; row < rows_; row += passes) rows.push_back(row);
    kernel_.accumulate(rows, changes, sums_);
  }
  return true;
}

void Gradient::shrink(Span<const Index> positions) {
  Shrunk& shrunk = shrunk_.emplace_back();
  Index kept = 0;
  for (Index k = 0; k < length(active_); ++k) {
    if (kept < positions.size() && positions[kept] == k) {
      active_[kept++] = active_[k];
    } else {
      shrunk.rows.push_back(active_[k]);
    }
  }
  active_.resize(kept);
  kernel_.shrink(active_, positions);
}

void Gradient::unshrink() {
  if (shrunk_.empty()) return;
  std::vector<double> former = coefficients_;
  for (; !shrunk_.empty(); shrunk_.pop_back()) {
    const Shrunk& shrunk = shrunk_.back();
    for (Index s = 0; s < shrunk.former.size(); ++s) {
      former[shrunk.former.sources[s]] = shrunk.former.weights[s];
    }
    Moves changes;
    for (Index s = 0; s < length(former); ++s) {
      if (former[s] != coefficients_[s]) changes.add(s, coefficients_[s] - former[s]);
    }
    kernel_.accumulate(shrunk.rows, changes, sums_);
  }
  std::fill(recorded_.begin(), recorded_.end(), 0);
  owed_values_ = 0;
  activate_all();
}

void Gradient::recompute(Span<const Index> rows) {
  Moves all;
  for (Index s = 0; s < length(coefficients_); ++s) {
    if (coefficients_[s] != 0) all.add(s, coefficients_[s]);
  }
  kernel_.recompute(rows, all, sums_);
  // Updating it has left the rounding of any larger iterate.
  squared_norm_ =
      std::inner_product(all.weights.begin(), all.weights.end(), all.weights.begin(), 0.0);
}

}  // namespace fastsvm
