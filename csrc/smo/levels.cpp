#include "smo/levels.hpp"

#include <numeric>

#include "kernel/narrow.hpp"
#include "smo/feasible.hpp"

namespace fastsvm {
namespace {

// Each mode's first stiffness, over the change of level that a unit of Σβ seems to ask for. A
// stiffer level finds the multiplier in fewer sweeps, and jolts more with each block.
constexpr double kFirstFactors[2] = {2, 0.1};
// It falls after a sweep that turned the excess's sign, and rises after one that left most of it.
constexpr double kFall = 0.55, kRise = 1.25, kLeastFactor = 1e-5, kMostFactor = 30;
// With fewer free variables than this, a sample of as many others stands in for them.
constexpr Index kFewestFree = 1000;

}  // namespace

Levels::Levels(const Problem& problem, const double* beta, const double* totals, Shard& shard,
               Gradient& gradient, KernelMatrix& matrix)
    : problem_(problem),
      beta_(beta),
      totals_(totals),
      shard_(shard),
      gradient_(gradient),
      matrix_(matrix) {
  const Extremes extremes = shard.extremes();
  for (int group = 0; group < 2; ++group)
    multipliers_[group] = problem.equalities ? extremes.middle(group) : 0,
    modes_[group].factor = kFirstFactors[group];
}

// Returns 1 / Σ K(i, j) for the group's free variables i, where j runs over them too. Moving them
// by that much moves their slopes by about 1.
Moves Levels::even_shares(int group, bool sampled) {
  Moves shares, ones;
  const std::vector<Index>& active = gradient_.active();
  const auto take = [&](Index stride) {
    shares.clear(), ones.clear();
    for (Index k = 0; k < length(active); ++k) {
      for (Index v = active[k] * problem_.sides; v < (active[k] + 1) * problem_.sides; ++v) {
        if (problem_.group(v) != group || !(shard_.is_free(v) || (stride && k % stride == 0)))
          continue;
        shares.add(v, 0), ones.add(active[k], 1);
        break;
      }
    }
  };
  take(0);
  if (sampled && shares.size() < kFewestFree) take(1 + length(active) / kFewestFree);
  std::vector<double> sums(problem_.rows), errors(problem_.rows);
  const Sums out{sums.data(), errors.data()};
  gradient_.precision() == Precision::kSingle ? matrix_.accumulate<float>(ones.sources, ones, out)
                                              : matrix_.accumulate<double>(ones.sources, ones, out);
  for (Index s = 0; s < shares.size(); ++s)
    shares.weights[s] = 1 / std::max(sums[ones.sources[s]], 1.0);
  return shares;
}

void Levels::next_sweep() {
  if (!problem_.equalities) return;
  const double levels[2] = {level(0), level(1)};
  std::copy_n(levels, 2, multipliers_);
  double give = 1;
  for (int group = 0; group < problem_.group_count(); ++group) {
    const Moves shares = even_shares(group, true);
    give = std::max(give, std::accumulate(shares.weights.begin(), shares.weights.end(), 0.0));
  }
  for (int m = 0; m < problem_.group_count(); ++m) {
    Mode& mode = modes_[m];
    const double excess = excess_[0] + (m ? -1 : 1) * excess_[1];
    if (mode.excess != 0)
      mode.factor *= excess / mode.excess < 0 ? kFall : excess / mode.excess > 0.5 ? kRise : 1;
    mode.factor = std::clamp(mode.factor, kLeastFactor, kMostFactor);
    mode.excess = excess, mode.stiffness = mode.factor / give;
  }
}

void Levels::balance() {
  if (!problem_.equalities || (excess_[0] == 0 && excess_[1] == 0)) return;
  std::vector<double> balanced(beta_, beta_ + problem_.variables());
  for (int group = 0; group < problem_.group_count(); ++group) {
    const Moves shares = even_shares(group, false);
    const double total = std::accumulate(shares.weights.begin(), shares.weights.end(), 0.0);
    for (Index s = 0; s < shares.size(); ++s)
      balanced[shares.sources[s]] -= excess_[group] * (shares.weights[s] / total);
  }
  const double levels[2] = {level(0), level(1)};
  for (int k = 0; k < 2; ++k) multipliers_[k] = levels[k], excess_[k] = modes_[k].excess = 0;
  make_feasible(problem_, totals_, balanced.data());
  std::vector<Index> moved;
  for (Index v = 0; v < problem_.variables(); ++v) {
    if (balanced[v] != beta_[v]) shard_.set(v, balanced[v]), moved.push_back(v);
  }
  gradient_.set(shard_.coefficients_of(moved));
}

}  // namespace fastsvm
