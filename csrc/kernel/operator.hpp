// The one interface between SMO and kernel values: a problem's matrix K, with the cache behind it.
//
// K(target, source) is the weight of a *source's* coefficient in a *target's* sum. In one process
// both are the problem's rows. A form supplies blocks of values and weighted sums:
//
//   tiled    computes them from the features           kernel/tiled.hpp, kernel/point_kernel.cpp
//   stored   reads them from a matrix in memory        kernel/stored.cpp
//   narrow   computes those that are not negligible    kernel/narrow/operator.hpp
//   hosted   asks the core's caller for either         kernel/hosted.hpp
#pragma once

#include <variant>
#include <vector>

#include "kernel/cache.hpp"
#include "kernel/kernel.hpp"
#include "kernel/route.hpp"

namespace fastsvm {

// A sparse vector over the sources: changes of their coefficients or, where it is named
// `coefficients`, the values themselves.
struct Moves {
  std::vector<Index> sources;
  std::vector<double> weights;

  void add(Index source, double weight) {
    sources.push_back(source);
    weights.push_back(weight);
  }
  void clear() {
    sources.clear();
    weights.clear();
  }
  Index size() const { return length(sources); }
  double scale() const;  // The power of two just below the largest weight.
};

// For each row, (Kc)[row] and a bound on its rounding error.
struct Sums {
  double* value;
  double* error;
};

// A row of values for each source, in either precision. Each has room for whole tiles.
using ValueRows = std::variant<float* const*, double* const*>;

class KernelOperator {
 public:
  KernelOperator(const Kernel& kernel, Team& team, Index cache_bytes)
      : kernel_(kernel), traits_(kernel.traits()), team_(team), cache_(cache_bytes) {}
  virtual ~KernelOperator() = default;

  const Kernel& kernel() const { return kernel_; }
  const KernelTraits& traits() const { return traits_; }
  virtual bool has_single() const { return kernel_.has_single(); }
  Team& team() const { return team_; }

  // Turns to a new problem, whose row i is the kernel's rows[i]; with no rows, the kernel's i.
  void set_rows(Span<const Index> rows);
  Span<const Index> problem_rows() const { return rows_; }
  // Starts a solve of it, in float32 if the form can. The route says what the cache is to hold.
  void begin(Route route);
  // Makes all later work float64. Call activate() next.
  void promote() { precision_ = Precision::kDouble; }
  Precision precision() const { return precision_; }
  bool caches() const { return route_ == Route::kCached || route_ == Route::kKeptRows; }

  // Names the ascending targets that accumulate_active() serves, and borrows them. It empties the
  // cache, unless that holds whole rows which are still of use.
  void activate(Span<const Index> active, Index n_sources);
  // The same for those that stood at these positions among the active ones. It keeps their values.
  void shrink(Span<const Index> active, Span<const Index> positions);
  // Says that this source is unlikely to move again soon.
  void retire(Index source) {
    if (caches()) cache_.retire(source);
  }

  // out[s][t] = K(targets[t], sources[s]).
  virtual void fill(Span<const Index> targets, Span<const Index> sources, ValueRows out) = 0;
  // The same among active rows, from the cache where that is quicker.
  template <class T>
  void fill_block(Span<const Index> rows, T* const* out);
  // The same among the rows of a small problem. A value may differ from fill()'s by its rounding.
  virtual void fill_small(Span<const Index> rows, double* const* out) { fill(rows, rows, out); }

  // Adds Σ weight·K(target, source) over the moves to each target's sum, and to its error bound.
  void accumulate(Span<const Index> targets, const Moves& moves, Sums sums);
  // The same for the active targets, through the cache. What that holds changes no bit of the
  // result, unless a host's values depend on the block that they come in.
  void accumulate_active(const Moves& moves, Sums sums);
  // The same, given what fill() gives for these targets and sources.
  virtual void accumulate_filled(Span<const Index> targets, const Moves& moves, Sums sums,
                                 ValueRows filled);

  // Sets these ascending targets' sums from scratch in float64, given all ascending coefficients.
  void recompute(Span<const Index> targets, const Moves& coefficients, Sums sums);
  // Gives these targets the error that a fresh float64 sum over the moves may well have.
  virtual void estimate_errors(Span<const Index> targets, const Moves& moves, double* errors) const;

  // The mean time that a value has taken in this solve.
  double seconds_per_value() const { return values_ > 0 ? seconds_ / values_ : 0; }

 protected:
  template <class T>
  class Weights;

  // What accumulate() does, for at least one move.
  virtual void sum(Precision, Span<const Index> targets, const Moves& moves, Sums sums) = 0;
  // What recompute() adds. It may leave the errors as it likes.
  virtual void sum_afresh(Span<const Index> targets, const Moves& coefficients, Sums sums) {
    sum(Precision::kDouble, targets, coefficients, sums);
  }

  // From the problem's rows to the kernel's. The span lasts until the next call.
  Index mapped(Index i) const { return rows_.empty() ? i : rows_[i]; }
  Span<const Index> all_mapped(Span<const Index> rows);
  // Σ |weight| × the source's float64 error scale.
  double error_mass(const Moves& moves) const;

  const Kernel& kernel_;
  KernelTraits traits_;
  Team& team_;

 private:
  template <class T>
  void update_from_cache(const Moves& moves, Sums sums);
  void locate_active(Span<const Index> active);

  Span<const Index> rows_, active_;
  std::vector<Index> mapped_;
  Route route_ = Route::kBlocks;
  Precision precision_ = Precision::kDouble;
  KernelCache cache_;
  std::vector<Index> position_;      // Of each active target in a row of the cache.
  double values_ = 0, seconds_ = 0;  // The values computed so far, and their time.
};

}  // namespace fastsvm
