// Keeps Kc, with a bound on its rounding error, as the coefficients c change.
#pragma once

#include <vector>

#include "kernel/kernel_matrix.hpp"
#include "kernel/row_cache.hpp"

namespace fastsvm {

// The kernel values that outlast a solve, for the next one on the same rows. No row is parked then.
enum class Reuse {
  kNothing,
  kRows,   // The cache holds whole rows, however cheap they are to compute.
  kBlock,  // One block holds all variables, and the cache is not used.
};

// Only the *active* rows follow each change. *Parked* rows catch up when they are woken, on the
// net change since they left.
class Gradient {
 public:
  // `sums` holds Kc for the first `rows` targets, at these coefficients of the sources.
  Gradient(KernelMatrix& kernel, RowCache& cache, Sums sums, Index rows,
           std::vector<double> coefficients, Reuse reuse = Reuse::kNothing);

  Team& team() { return kernel_.team(); }
  Sums sums() const { return sums_; }
  const double* values() const { return sums_.value; }
  const double* errors() const { return sums_.error; }
  const std::vector<double>& coefficients() const { return coefficients_; }
  double squared_norm() const { return squared_norm_; }         // ‖c‖²
  const std::vector<Index>& active() const { return active_; }  // Ascending.
  bool any_parked() const { return !parked_.empty(); }
  Precision precision() const { return precision_; }

  // Makes all later work float64.
  void promote();

  // Sets the coefficients of distinct sources to the moves' weights.
  void set(const Moves& coefficients);
  // The same, given each source's kernel values against the active rows.
  template <class T>
  void set_filled(const Moves& coefficients, const std::vector<const T*>& filled) {
    const Moves changes = record(coefficients);
    if (changes.size() < coefficients.size()) return accumulate(active_, changes);
    kernel_.accumulate<T>(active_, changes, sums_, filled.data());
  }
  // The same before the first round, when most coefficients may change. If time runs out it
  // returns false, and only the rows that it reached stay active.
  bool jump(const Moves& coefficients);

  // Says that this source is unlikely to change again soon.
  void retire(Index source) {
    if (caches_) cache_.retire(source);
  }

  // Parks every active row except those at these ascending positions in active().
  void retain(Span<const Index> positions);
  void wake();
  // About how long wake() would take.
  double seconds_to_wake() const;

  // Evaluates these ascending rows from scratch in float64, which leaves each the error
  // that float64 may well have. No row may be parked.
  void refresh(Span<const Index> rows);

  // out[s][t] = K(rows[t], rows[s]) for active rows, served from the cache where possible.
  template <class T>
  void fill_block(Span<const Index> rows, T* const* out);

 private:
  // Rows parked together, and the coefficients as they then stood, for those that changed before
  // the next rows were parked.
  struct Parked {
    std::vector<Index> rows;
    Moves former;
  };

  Moves record(const Moves& coefficients);
  void accumulate(Span<const Index> rows, const Moves& moves);
  template <class T>
  void accumulate_cached(const Moves& moves);
  void reset_cache();
  void locate_active();

  KernelMatrix& kernel_;
  RowCache& cache_;
  const Sums sums_;
  const Index rows_;
  std::vector<double> coefficients_;
  double squared_norm_ = 0;
  Precision precision_;
  const Reuse reuse_;
  const bool caches_;

  std::vector<Index> active_;
  std::vector<Index> position_;  // Of each active row in active_, if the cache is in use.
  std::vector<Parked> parked_;
  std::vector<Index> recorded_;      // By source: how many groups were parked at its last change.
  double owed_values_ = 0;           // The kernel values that wake() has to compute.
  double values_ = 0, seconds_ = 0;  // The kernel values computed so far, and their time.
};

}  // namespace fastsvm
