// Threaded operations on one problem's part of a kernel.
#pragma once

#include <memory>
#include <tuple>
#include <vector>

#include "base/team.hpp"
#include "kernel/kernel.hpp"

namespace fastsvm {

// A sparse vector over the sources.
struct Moves {
  std::vector<Index> sources;
  std::vector<double> weights;

  void add(Index source, double weight) {
    sources.push_back(source);
    weights.push_back(weight);
  }
  void clear() { sources.clear(), weights.clear(); }
  Index size() const { return length(sources); }
  double scale() const;  // The power of two just below the largest weight.
};

// For each row, a sum of weighted kernel values and a bound on its rounding error.
struct Sums {
  double* value;
  double* error;
};

class Narrow;

class KernelMatrix {
 public:
  KernelMatrix(const Kernel& kernel, Team& team);
  ~KernelMatrix();

  // From now on target or source i is the kernel's rows[i]; with no rows, the kernel's i.
  void select(Span<const Index> rows);
  // If the kernel is narrow on those rows, renumbers them by their places in the result's order.
  // All sums and blocks then come from it.
  Narrow* try_narrow();
  Narrow* narrow() { return narrow_.get(); }

  const Kernel::Traits& traits() const { return traits_; }
  Team& team() { return team_; }

  // out[s][t] = K(targets[t], sources[s]). Each row has room for whole tiles.
  template <class T>
  void fill(Span<const Index> targets, Span<const Index> sources, T* const* out);

  // The same in float64 among a few rows, to rounding.
  void fill_among(Span<const Index> rows, double* const* out);

  // Adds Σ weight·K(target, source) over the moves to each target's sum. `filled`, if given, holds
  // what fill() gives for these targets and sources; the result is the same to the last bit.
  template <class T>
  void accumulate(Span<const Index> targets, const Moves& moves, Sums sums,
                  const T* const* filled = nullptr);

  // Adds Σ weight·K(i, source) over the moves to values[i], for each i among those same sources,
  // in float64. It computes each pair once, and needs a symmetric kernel.
  void accumulate_within(const Moves& moves, double* values);

  // Gives these targets the error that a fresh float64 sum over the moves may well have.
  void estimate_errors(Span<const Index> targets, const Moves& moves, double* errors) const;

 private:
  template <class T>
  class Weights;

  Index mapped(Index i) const { return rows_.empty() ? i : rows_[i]; }
  Index all_targets() const { return kernel_.error_scales(Precision::kSingle).targets.size(); }
  double error_mass(const Moves& moves) const;
  template <class T>
  Tiler<T>& tiler(int slot);
  Span<const Index> map_sources(Span<const Index> sources);
  template <class T>
  Tiler<T>& load(int slot, Span<const Index> targets);
  template <class T>
  void fill_transposed(Span<const Index> targets, Span<const Index> sources, T* const* out);
  void fill_stored(Span<const Index> targets, Span<const Index> sources, float* const* out);
  void accumulate_linear(Span<const Index> targets, const Moves& moves, Sums sums);
  template <class T, class Commit>
  void weigh_runs(const Weights<T>& weights, const T* const* rows, Index size,
                  const Commit& commit);
  template <class T>
  void accumulate_filled(Span<const Index> targets, const Weights<T>& weights,
                         const T* const* filled);
  void accumulate_stored(Span<const Index> targets, const Weights<float>& weights,
                         Span<const Index> sources);

  const Kernel& kernel_;
  Kernel::Traits traits_;
  std::unique_ptr<Narrow> narrow_;
  bool tried_narrow_ = false;
  Team& team_;
  Span<const Index> rows_;
  std::vector<Index> sources_;
  std::vector<std::tuple<std::unique_ptr<Tiler<float>>, std::unique_ptr<Tiler<double>>>> tilers_;
};

}  // namespace fastsvm
