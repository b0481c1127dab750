#include "smo/narrow/solver.hpp"

#include <cmath>

namespace fastsvm {
namespace {

// The variables of a block, and the blocks of a round, whatever the number of threads.
constexpr Index kBlockSize = 768, kMostBlocks = 16;
// In units of the worst violation: the least of a seed, the least of a member on a bound, and the
// gap at which a block ends.
constexpr double kSeedShare = 0.1, kMemberShare = -0.1, kBlockShare = 0.06;
// As exponents of the kernel: the least distance between seeds, and between members of two blocks.
constexpr double kSeedsApart = 12, kBlocksApart = 0.5;
// Both double after a round whose blocks undid this share of one another's gain.
constexpr double kMostOvershoot = 0.5;
// So many sweeps that do not halve the worst violation are stagnant; twice as many are hopeless.
constexpr Index kMostIdleSweeps = 30;
// So many failed audits mean that restoring the equalities keeps undoing the rounds.
constexpr Index kMostRestorations = 12;
constexpr Index kLeavesPerPiece = 32;

}  // namespace

bool NarrowSmo::start() {
  narrow_.set_goal(options_.tol);
  if (!BlockSmo::start()) return false;
  multipliers_.emplace(problem_, beta_, options_.group_sums, variables_, gradient_, narrow_);
  solvers_.resize(team_.threads());
  schedule_.expect_free(problem_.variables());
  return true;
}

void NarrowSmo::carry_out(Action action) {
  narrow_.set_goal(schedule_.goal());
  if (multipliers_ && action == Action::kUnshrink) {
    multipliers_->restore_equalities();
    best_ = kInfinity;
    ++restorations_;
  }
  if (!multipliers_ || action != Action::kRound) return BlockSmo::carry_out(action);
  if (restorations_ >= kMostRestorations || idle_sweeps_ >= 2 * kMostIdleSweeps) {
    multipliers_->restore_equalities();
    multipliers_.reset();
    return;
  }
  shrink_if_it_pays();
  const BlockStop stop = schedule_.block_stop();
  schedule_.note_round(schedule_.single() ? take_narrow_round<float>(stop)
                                          : take_narrow_round<double>(stop));
}

double NarrowSmo::distance_at(double exponent) const {
  return caution_ * exponent / narrow_.function().gamma;
}

// The worst violator of each leaf, worst first, unless it is near one already taken.
template <class T>
void NarrowSmo::choose_seeds(const NarrowOperator::Targets<T>& active, BlockStop stop) {
  std::vector<Ranked> worst(active.count());
  team_.run_ranges(active.count(), 2 * kLeavesPerPiece, [&](Index k, Index last, int) {
    for (; k < last; ++k) {
      Ranked own{-kInfinity, 0};
      for (Index at = active.starts[k]; at < active.starts[k + 1]; ++at) {
        for (Index side = 0, v = active.places[at] * problem_.variables_per_row;
             side < problem_.variables_per_row; ++side, ++v) {
          if (const double key = violation(v); key > own.key) own = {key, v};
        }
      }
      worst[k] = own;
    }
  });
  worst_ = std::max_element(worst.begin(), worst.end())->key;
  const double least = std::min(worst_, std::max(kSeedShare * worst_, stop.floor / 2));
  worst.erase(std::remove_if(worst.begin(), worst.end(), [&](Ranked r) { return r.key < least; }),
              worst.end());
  std::make_heap(worst.begin(), worst.end());
  // Looking further for room would take longer than the blocks that it finds.
  constexpr Index kMostLooks = 512;
  const Index most = std::min(kMostBlocks, stop.updates), width = active.leaves[0].width();
  const KernelFunction& function = narrow_.function();
  std::vector<T> taken((most + 1) * width), distances(most);
  seeds_.clear();
  for (Index looks = 0; !worst.empty() && length(seeds_) < most && looks < kMostLooks;
       ++looks, worst.pop_back()) {
    std::pop_heap(worst.begin(), worst.end());
    const Index row = problem_.row(worst.back().variable), count = length(seeds_);
    narrow_.expand(row, &taken[count * width]);
    distances.assign(count, 0);
    simd::tile_ops(T()).pairwise(function.metric(), &taken[count * width],
                                 {taken.data(), count, width, width}, distances.data());
    const auto clear = [least = distance_at(kSeedsApart)](T distance) { return distance >= least; };
    if (std::all_of(distances.begin(), distances.end(), clear)) seeds_.push_back(row);
  }
}

// Hands each possible member to its nearest seed, unless another is almost as near. By the triangle
// inequality, members of two blocks then lie at least `clearance` apart.
template <class T>
void NarrowSmo::assign_members(const NarrowOperator::Targets<T>& active) {
  const Index count = length(seeds_), pieces = ceil_div(active.count(), kLeavesPerPiece);
  const bool absolute = narrow_.function().absolute();
  const auto true_distance = [&](double distance) {
    return absolute ? distance : std::sqrt(distance);
  };
  const double clearance = true_distance(distance_at(kBlocksApart)), least = kMemberShare * worst_;
  Leaf<T> seeds;
  narrow_.load(seeds_, seeds);
  candidates_.resize(pieces * count);
  team_.run_ranges(active.count(), kLeavesPerPiece, [&](Index k, Index last, int) {
    std::vector<Ranked>* const lists = &candidates_[k / kLeavesPerPiece * count];
    for (Index seed = 0; seed < count; ++seed) lists[seed].clear();
    NearTiler<T> tiler(narrow_.function());
    for (; k < last; ++k) {
      const T* tile = tiler.distances(active.leaves[k], seeds, 0);
      T first[kTileLanes], second[kTileLanes], nearest[kTileLanes] = {};
      std::copy_n(tile, kTileLanes, first);
      std::fill_n(second, kTileLanes, T(kInfinity));
      for (Index seed = 1; seed < count; ++seed) {
        const T own = static_cast<T>(seed), *row = tile + seed * kTileLanes;
        for (int lane = 0; lane < kTileLanes; ++lane) {
          const T best = first[lane], beaten = row[lane] > best ? row[lane] : best;
          second[lane] = beaten < second[lane] ? beaten : second[lane];
          first[lane] = row[lane] < best ? row[lane] : best;
          nearest[lane] += (row[lane] < best ? T(1) : T(0)) * (own - nearest[lane]);
        }
      }
      for (int lane = 0; lane < active.leaves[k].size; ++lane) {
        Index v = active.places[active.starts[k] + lane] * problem_.variables_per_row;
        for (int side = 0; side < problem_.variables_per_row; ++side, ++v) {
          if (violation(v) < least && !variables_.is_free(v)) continue;
          if (first[lane] > 0 &&
              true_distance(second[lane]) - true_distance(first[lane]) < clearance)
            continue;
          lists[static_cast<Index>(nearest[lane])].push_back(
              {first[lane] > 0 ? first[lane] : -violation(v), v});
        }
      }
    }
  });
}

template <class T>
void NarrowSmo::solve(Index seed, BlockStop stop, BlockSolver<T>& solver) {
  const Index count = length(seeds_);
  std::vector<Ranked> members;
  for (Index k = seed; k < length(candidates_); k += count)
    members.insert(members.end(), candidates_[k].begin(), candidates_[k].end());
  const Index size = std::min(length(members), kBlockSize - 2);
  std::nth_element(members.begin(), members.begin() + size, members.end());
  Block& block = blocks_[seed];
  block.chosen.clear();
  block.variables.clear();
  block.round = {};
  for (Index k = 0; k < size; ++k) block.chosen.push_back(members[k].variable);
  std::sort(block.chosen.begin(), block.chosen.end());
  for (Index v : block.chosen) block.variables.push_back(variables_.for_block(v));
  // A reservoir for each group. Its penalty assumes that every block moves Σβ as this one does.
  double penalty[2][2];
  for (int group = 0; group < problem_.group_count(); ++group) {
    for (int other = 0; other < 2; ++other)
      penalty[group][other] = count * multipliers_->penalty(group, other);
    block.variables.push_back({seeds_[seed], group, multipliers_->estimate(group), 0, -kInfinity,
                               kInfinity, penalty[group]});
  }
  const auto fill = [&](Span<const Index> rows, T* const* out) { narrow_.fill(rows, rows, out); };
  block.round = solver.solve(block.variables, fill, stop, team_);
}

// Takes on the blocks' solutions, and updates the gradient.
Round NarrowSmo::apply() {
  Round round;
  round.largest_diagonal = 1;
  std::vector<Index> moved;
  std::vector<double> changes;
  Index taken = 0, available = 1;
  for (const auto& list : candidates_) available += length(list);
  const double estimates[2] = {multipliers_->estimate(0), multipliers_->estimate(1)};
  const auto descent = [&] {
    double sum = 0;
    for (Index k = 0; k < length(moved); ++k)
      sum += changes[k] * (variables_.neg_grad(moved[k]) - estimates[problem_.group(moved[k])]);
    return sum;
  };
  moved.reserve(length(blocks_) * kBlockSize);
  changes.reserve(moved.capacity());
  for (const Block& block : blocks_) {
    round.updates += block.round.updates;
    taken += length(block.chosen);
    for (Index k = 0; k < length(block.chosen); ++k) {
      const Index v = block.chosen[k];
      if (block.variables[k].beta == beta_[v]) continue;
      moved.push_back(v);
      changes.push_back(block.variables[k].beta - beta_[v]);
      multipliers_->note_move(problem_.group(v), changes.back());
      variables_.set(v, block.variables[k].beta);
    }
  }
  const double before = descent();
  gradient_.set(variables_.coefficients_of(moved));
  if (blocks_.size() > 1 && descent() < -kMostOvershoot * before) caution_ *= 2;
  swept_ += std::max(1.0 * taken / available, 0.01);
  round.moved = length(moved);
  round.stagnant = idle_sweeps_ >= kMostIdleSweeps;
  return round;
}

template <class T>
Round NarrowSmo::take_narrow_round(BlockStop stop) {
  if (swept_ >= 1) {
    multipliers_->next_sweep();
    swept_ = 0;
    ++idle_sweeps_;
  }
  const auto& active = narrow_.prepare<T>(gradient_.active());
  choose_seeds(active, stop);
  if (worst_ < best_ / 2) {
    best_ = worst_;
    idle_sweeps_ = 0;
  }
  assign_members(active);
  blocks_.resize(seeds_.size());
  // A block's gap is about its own multiplier, which may lie within that gap of the common one.
  stop.floor = std::max(stop.floor / 2, kBlockShare * worst_);
  stop.ratio = 0;
  stop.updates /= length(seeds_);
  team_.run(length(seeds_), [&](Index seed, int slot) {
    solve(seed, stop, std::get<BlockSolver<T>>(solvers_[slot]));
  });
  return apply();
}

}  // namespace fastsvm
