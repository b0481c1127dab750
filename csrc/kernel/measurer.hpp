// Measures a few rows against a model's vectors where they lie. Only the rows are prepared.
#pragma once

#include <memory>

#include "base/matrix.hpp"
#include "kernel/space.hpp"

namespace fastsvm {

using simd::kFewLanes;

class Measurer {
 public:
  virtual ~Measurer() = default;

  // Chooses one row of X, or up to kFewLanes. A sparse X meets dense vectors one row at a time.
  virtual void load(Span<const Index> rows) = 0;
  // Writes the measures of the vectors from `first` to `last`: one value for each if one row is
  // loaded, and otherwise kFewLanes. Threads may share the call. Returns Σx² of the rows.
  virtual double measure(Index first, Index last, double* out) const = 0;
};

// Dense vectors are float64, and each is contiguous. The space's frame is ignored.
std::unique_ptr<Measurer> measurer(const Space& space, const Matrix& vectors, const Matrix& X);

}  // namespace fastsvm
