// The equalities' multipliers, for blocks that do not keep the equalities themselves.
//
// This is the method of multipliers. A group's *level* is its last multiplier plus a stiffness
// times the excess of its Σβ, and becomes the next multiplier after each sweep.
#pragma once

#include "smo/shard.hpp"

namespace fastsvm {

class Levels {
 public:
  // The variables are feasible.
  Levels(const Problem& problem, const double* beta, const double* totals, Shard& shard,
         Gradient& gradient, KernelMatrix& matrix);

  double level(int group) const { return multipliers_[group] + stiffness_[group] * excess_[group]; }
  double stiffness(int group) const { return stiffness_[group]; }
  void note_move(int group, double change) { excess_[group] += change; }

  void next_sweep();
  // Restores the equalities, in a way that moves all slopes about alike.
  void balance();

 private:
  Moves even_shares(int group, bool sampled);

  const Problem problem_;
  const double* const beta_;
  const double* const totals_;
  Shard& shard_;
  Gradient& gradient_;
  KernelMatrix& matrix_;
  double multipliers_[2], stiffness_[2] = {}, excess_[2] = {};
};

}  // namespace fastsvm
