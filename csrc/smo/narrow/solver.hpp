// Block SMO for a kernel so narrow that a variable interacts only with its neighbours.
//
// The problem, the stopping rule and the audit are those of smo/block_smo.hpp. A round differs: it
// solves several blocks side by side, which are too far apart to disturb one another much. Each is
// the *neighbourhood* of a bad violator, its *seed*: the nearest variables that are free or near to
// violating.
//
// The equalities are left to the method of multipliers (Hestenes, "Multiplier and gradient
// methods", 1969), and restored before every audit. If the multipliers do not settle, as where
// there are many ties, ordinary rounds take over.
#pragma once

#include <optional>
#include <tuple>

#include "kernel/narrow/operator.hpp"
#include "smo/block_smo.hpp"
#include "smo/narrow/multipliers.hpp"

namespace fastsvm {

class NarrowSmo final : public BlockSmo {
 public:
  // The rows are in kernel.order().
  NarrowSmo(const Problem& problem, Iterate iterate, const SmoOptions& options,
            NarrowOperator& kernel, Workspace& workspace)
      : BlockSmo(problem, iterate, options, kernel, workspace), narrow_(kernel) {}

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

  bool start() override;
  void carry_out(Action action) override;
  template <class T>
  Round take_narrow_round(BlockStop stop);
  double violation(Index v) const {
    return variables_.violation(v, multipliers_->estimate(problem_.group(v)));
  }
  double distance_at(double exponent) const;
  template <class T>
  void choose_seeds(const NarrowOperator::Targets<T>& active, BlockStop stop);
  template <class T>
  void assign_members(const NarrowOperator::Targets<T>& active);
  template <class T>
  void solve(Index seed, BlockStop stop, BlockSolver<T>& solver);
  Round apply();

  NarrowOperator& narrow_;
  Team& team_ = narrow_.team();
  std::optional<Multipliers> multipliers_;  // Empty once ordinary rounds have taken over.
  std::vector<std::tuple<BlockSolver<float>, BlockSolver<double>>> solvers_;  // By slot.

  double worst_ = 0;          // The largest violation in this round.
  std::vector<Index> seeds_;  // As rows.
  // For each piece of the rows and each seed, the possible members, keyed by their distance.
  std::vector<std::vector<Ranked>> candidates_;
  std::vector<Block> blocks_;
  double caution_ = 1;       // A factor on the distances between blocks.
  double swept_ = 1;         // The share of this sweep that is done.
  double best_ = kInfinity;  // The worst violation, when it last halved.
  Index idle_sweeps_ = 0;    // Since then.
  Index restorations_ = 0;
};

}  // namespace fastsvm
