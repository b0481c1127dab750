#include "smo/levels.hpp"

#include <numeric>

#include "kernel/narrow.hpp"
#include "smo/feasible.hpp"

namespace fastsvm {
namespace {

// The stiffness, over the fall in level that one unit of Σβ asks for. A stiffer level finds the
// multiplier in fewer sweeps, and jolts more with each block.
const double kStiffness = knob("STIFF", 2);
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
  for (int group = 0; group < 2; ++group) multipliers_[group] = extremes.middle(group);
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
  for (int group = 0; group < problem_.group_count(); ++group) {
    const Moves shares = even_shares(group, true);
    multipliers_[group] = level(group);
    stiffness_[group] = kStiffness / std::max(1.0, std::accumulate(shares.weights.begin(),
                                                                   shares.weights.end(), 0.0));
  }
  if (getenv("V"))
    printf("  sweep: level %.5f excess %.4g stiff %.3g gap %.3g active %ld\n", level(0), excess_[0],
           stiffness_[0], shard_.extremes().gap(), length(gradient_.active()));
}

void Levels::balance() {
  if (excess_[0] == 0 && excess_[1] == 0) return;
  std::vector<double> balanced(beta_, beta_ + problem_.variables());
  for (int group = 0; group < problem_.group_count(); ++group) {
    const Moves shares = even_shares(group, false);
    const double total = std::accumulate(shares.weights.begin(), shares.weights.end(), 0.0);
    for (Index s = 0; s < shares.size(); ++s)
      balanced[shares.sources[s]] -= excess_[group] * (shares.weights[s] / total);
    multipliers_[group] = level(group), excess_[group] = 0;
  }
  make_feasible(problem_, totals_, balanced.data());
  std::vector<Index> moved;
  for (Index v = 0; v < problem_.variables(); ++v) {
    if (balanced[v] != beta_[v]) shard_.set(v, balanced[v]), moved.push_back(v);
  }
  gradient_.set(shard_.coefficients_of(moved));
}

}  // namespace fastsvm
