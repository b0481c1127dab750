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

  double level(int group) const {
    return multipliers_[group] + stiffness(group, 0) * excess_[0] +
           stiffness(group, 1) * excess_[1];
  }
  // The rise of one group's level with another's Σβ.
  double stiffness(int group, int other) const {
    return modes_[0].stiffness + (group == other ? 1 : -1) * modes_[1].stiffness;
  }
  void note_move(int group, double change) { excess_[group] += change; }

  void next_sweep();
  // Restores the equalities, in a way that moves all slopes about alike.
  void balance();

 private:
  // The sum of the groups' excesses sets the intercept, and their difference the margin.
  struct Mode {
    double factor, excess = 0, stiffness = 0;
  };

  Moves even_shares(int group, bool sampled);

  const Problem problem_;
  const double* const beta_;
  const double* const totals_;
  Shard& shard_;
  Gradient& gradient_;
  KernelMatrix& matrix_;
  double multipliers_[2], excess_[2] = {};
  Mode modes_[2];
};

}  // namespace fastsvm
