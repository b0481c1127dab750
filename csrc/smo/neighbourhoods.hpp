// Rounds for a narrow kernel. Each solves several blocks side by side, and each block is the
// *neighbourhood* of a bad violator: the nearest variables that are free or near to violating.
//
// The blocks lie too far apart to disturb one another much, and leave the equalities to Levels.
#pragma once

#include <tuple>

#include "kernel/narrow.hpp"
#include "smo/levels.hpp"
#include "smo/schedule.hpp"

namespace fastsvm {

class Neighbourhoods {
 public:
  Neighbourhoods(const Problem& problem, const double* beta, const double* totals, Shard& shard,
                 Gradient& gradient, KernelMatrix& matrix);

  // Moves the variables, and updates the gradient.
  template <class T>
  Round take_round(BlockStop stop);
  // Restores the equalities, as anything but another such round needs.
  void balance() { levels_.balance(), best_ = kInfinity, ++balances_; }
  // Whether ordinary blocks should take over, as where ties keep the levels from settling.
  bool hopeless() const;

 private:
  struct Ranked {
    double key;
    Index variable;
    bool operator<(const Ranked& other) const {
      return key < other.key || (key == other.key && variable < other.variable);
    }
  };
  struct Block {
    std::vector<Index> chosen;
    std::vector<BlockVariable> variables;
    Round round;
  };

  double violation(Index v) const { return shard_.violation(v, levels_.level(problem_.group(v))); }
  double distance_at(double exponent) const;
  template <class T>
  void choose_seeds(const Narrow::Targets<T>& active, BlockStop stop);
  template <class T>
  void deal(const Narrow::Targets<T>& active);
  template <class T>
  void solve(Index seed, BlockStop stop, BlockSolver<T>& solver);
  Round apply();

  const Problem problem_;
  const double* const beta_;
  Shard& shard_;
  Gradient& gradient_;
  Narrow& narrow_;
  Team& team_;
  Levels levels_;
  std::vector<std::tuple<BlockSolver<float>, BlockSolver<double>>> solvers_;  // By slot.

  double worst_ = 0;
  std::vector<Index> seeds_;                // Their rows.
  std::vector<std::vector<Ranked>> hands_;  // For each piece of the rows and seed, by distance.
  std::vector<Block> blocks_;
  double caution_ = 1;       // A factor on the distances between blocks.
  double swept_ = 1;         // The share of this sweep that is done.
  double best_ = kInfinity;  // The worst violation, when it last halved.
  Index idle_sweeps_ = 0;    // Since then.
  Index balances_ = 0;
};

}  // namespace fastsvm
