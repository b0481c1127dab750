// One problem's part of a kernel so narrow that most of its values are negligible.
//
// Targets and sources are places in a Tree's order. What a sum skips is bounded, and joins its
// rounding error. docs/certificate.md derives both.
#pragma once

#include <memory>
#include <tuple>

#include "kernel/kernel_matrix.hpp"
#include "kernel/leaves.hpp"
#include "kernel/tree.hpp"

namespace fastsvm {

class Narrow {
 public:
  // Null unless skipping is likely to pay on these rows.
  static std::unique_ptr<Narrow> of(const Points<double>& points, Span<const Index> rows,
                                    Team& team);

  Narrow(const Points<double>& points, Span<const Index> rows, double mean_square, Team& team);

  const Space& space() const { return points_.space(); }
  const std::vector<Index>& order() const { return tree_.order(); }
  const Kernel::Traits& traits() const { return traits_; }
  // The gap that the sums have to resolve.
  void set_goal(double goal) { goal_ = goal; }

  // As KernelMatrix's, for ascending targets.
  template <class T>
  void accumulate(Span<const Index> targets, const Moves& moves, Sums sums);
  // out[s][t] = K(rows[t], rows[s]), on the calling thread. Threads may call it side by side.
  template <class T>
  void fill(Span<const Index> rows, T* const* out) const;

  // Ascending targets, cut into leaves.
  template <class T>
  struct Targets {
    std::vector<Index> places, starts;
    std::vector<Leaf<T>> leaves;
    Index count() const { return length(starts) - 1; }
  };
  // Later sums over the same targets find them ready.
  template <class T>
  const Targets<T>& keep(const std::vector<Index>& targets);
  template <class T>
  void load(Span<const Index> places, Leaf<T>& leaf) const {
    leaf.assign(points_, rows_, places, Leaf<T>::kSources);
  }
  template <class T>
  void expand(Index place, T* out) const {
    points_.expand(rows_[place], out);
  }

 private:
  template <class T>
  double relative_error(double norm, Index terms) const;
  double kept_share();

  const Points<double>& points_;
  Team& team_;
  const Tree tree_;
  std::vector<Index> rows_;  // By place.
  Kernel::Traits traits_;
  double goal_ = 0;
  std::tuple<Targets<float>, Targets<double>> kept_;
  std::tuple<Sources<float>, Sources<double>> sources_;
};

}  // namespace fastsvm
