// Block SMO: the decomposition method for the problem of smo/problem.hpp,
//
//   min ½ cᵀKc − pᵀβ   subject to   lower ≤ β ≤ upper   and   Σβ constant in each group.
//
// Each round selects a working set of violators, solves that block by SMO with the other variables
// held fixed, and updates the gradient for the variables that moved. Rows far from violating are
// shrunk. It stops when a float64 audit of all rows finds the maximal violating pair's gap within
// the goal. The Schedule makes every such decision, and this class carries it out.
//
// Working sets and shrinking: Joachims, "Making large-scale SVM learning practical", 1999.
// SMO within a large working set: Wen and others, "ThunderSVM", JMLR 19, 2018.
#pragma once

#include <vector>

#include "smo/solver.hpp"
#include "smo/working_set.hpp"

namespace fastsvm {

class BlockSmo {
 public:
  // The iterate is feasible.
  BlockSmo(const Problem& problem, Iterate iterate, const SmoOptions& options,
           KernelOperator& kernel, Workspace& workspace);
  virtual ~BlockSmo() = default;

  SmoOutcome run();

 protected:
  // Initialises the gradient. False if time ran out first.
  virtual bool start();
  virtual void carry_out(Action action);
  void shrink_if_it_pays();

  const Problem problem_;
  const double* const beta_;
  const SmoOptions options_;
  KernelOperator& kernel_;
  Gradient gradient_;
  ActiveVariables variables_;
  Schedule schedule_;

 private:
  Report report(Action last) const;
  SmoOutcome abandon();
  bool shrinking_pays() const;
  bool select_all();
  void select_working_set();
  template <class T>
  Round take_round(BlockSolver<T>& solver);
  template <class T>
  void update_gradient(const BlockSolver<T>& solver, Round& round);

  Workspace& workspace_;
  Monitor& monitor_;
  std::vector<Index> working_set_;  // Between rounds, only its free variables.
  std::vector<BlockVariable> block_;
  Index free_count_ = 0;  // In the whole problem.
  Index moves_ = 0;       // The variables that each round moved, summed over the rounds.
  bool whole_ = false;    // The block has all the variables that shrinking would leave.
};

}  // namespace fastsvm
