// The form of KernelOperator for a kernel so narrow that most of its values are negligible.
//
// Targets and sources are *places*: positions in a Tree's order. What a sum skips is bounded, and
// joins its rounding error. docs/certificate.md derives both.
#pragma once

#include <memory>
#include <tuple>

#include "kernel/narrow/leaves.hpp"
#include "kernel/narrow/tree.hpp"
#include "kernel/operator.hpp"

namespace fastsvm {

class NarrowOperator final : public KernelOperator {
 public:
  // For the problem that `plain` is set to. Null unless its kernel fades with distance, and
  // skipping is likely to pay or is `forced`.
  static std::unique_ptr<NarrowOperator> of(const KernelOperator& plain, bool forced);

  NarrowOperator(const KernelOperator& plain, double mean_square);

  const KernelFunction& function() const { return points_.function(); }
  bool has_single() const override { return has_single_; }
  // For each place, the row of the plain operator's problem.
  const std::vector<Index>& order() const { return tree_.order(); }
  // The gap that the sums have to resolve, which sets what they may skip.
  void set_goal(double goal) { goal_ = goal; }

  // It works on the calling thread, so threads may call it side by side.
  void fill(Span<const Index> targets, Span<const Index> sources, ValueRows out) override;
  void accumulate_filled(Span<const Index> targets, const Moves& moves, Sums sums,
                         ValueRows) override {
    sum(precision(), targets, moves, sums);
  }
  // A sum's own bound is tight enough, and holds what was skipped.
  void estimate_errors(Span<const Index>, const Moves&, double*) const override {}

  // Ascending targets, cut into leaves.
  template <class T>
  struct Targets {
    std::vector<Index> places, starts;
    std::vector<Leaf<T>> leaves;
    Index count() const { return length(starts) - 1; }
  };
  // Cuts them once: later sums over the same targets find them ready.
  template <class T>
  const Targets<T>& prepare(const std::vector<Index>& targets);
  template <class T>
  void load(Span<const Index> places, Leaf<T>& leaf) const {
    leaf.assign(points_, ordered_, places, Leaf<T>::kSources);
  }
  template <class T>
  void expand(Index place, T* out) const {
    points_.expand(ordered_[place], out);
  }

 private:
  // The targets are ascending.
  void sum(Precision, Span<const Index> targets, const Moves& moves, Sums sums) override;
  template <class T>
  void sum_nearby(Span<const Index> targets, const Moves& moves, Sums sums);
  template <class T>
  void fill_leaves(Span<const Index> target_places, Span<const Index> source_places,
                   T* const* out) const;
  template <class T>
  double relative_error(double norm, Index terms) const;
  double kept_share();  // Of a sample of pairs: those that boxes cannot rule out.

  const Points<double>& points_;
  const Tree tree_;
  std::vector<Index> ordered_;  // By place.
  bool has_single_;
  double goal_ = 0;
  std::tuple<Targets<float>, Targets<double>> prepared_;
  std::tuple<Sources<float>, Sources<double>> sources_;
};

}  // namespace fastsvm
