// Sums of linear-kernel values without the values: Σ w·(x·z) is x·(Σ w·z).
#pragma once

#include <vector>

#include "kernel/points.hpp"
#include "simd/ops.hpp"

namespace fastsvm {

class LinearProduct {
 public:
  LinearProduct(const Points<double>& targets, const Points<double>& sources)
      : targets_(targets), sources_(sources), sum_(sources.columns()) {}

  void add(Index source, double weight) {
    if (!sources_.space().sparse) {
      return ops_.add(sources_.dense(source), nullptr, weight, sum_.data(), length(sum_));
    }
    const auto row = sources_.sparse(source);
    for (Index k = 0; k < row.size; ++k) sum_[row.columns[k]] += weight * row.values[k];
  }

  double at(Index target) const {
    if (!targets_.space().sparse) {
      return ops_.dot(targets_.dense(target), nullptr, sum_.data(), length(sum_));
    }
    const auto row = targets_.sparse(target);
    double dot = 0;
    for (Index k = 0; k < row.size; ++k) dot += sum_[row.columns[k]] * row.values[k];
    return dot;
  }

 private:
  const simd::RowOps<double>& ops_ = simd::ops().row64;
  const Points<double>& targets_;
  const Points<double>& sources_;
  std::vector<double> sum_;
};

}  // namespace fastsvm
