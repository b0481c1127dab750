#include "logistic/square.hpp"

namespace fastsvm::logistic {
namespace {

// Added to the diagonal, relative to it and for each row, to outweigh rounding.
constexpr double kJitter = 1e-14;
// Vectors that are packed at once, and rows of the result that one product covers.
constexpr Index kBatch = 96, kStrip = 24;

}  // namespace

void Square::factor() {
  const Reals original = values;
  for (double jitter = kJitter * (size + 100); jitter < size; jitter *= 100, values = original) {
    for (Index i = 0; i < size; ++i) {
      double& entry = (*this)[i][i];
      entry = entry > 0 ? entry * (1 + jitter) : 1;
    }
    if (simd::ops().factor.factor(triangle())) return;
  }
  // Only values that are not finite come this far.
  std::fill(values.begin(), values.end(), 0);
  for (Index i = 0; i < size; ++i) (*this)[i][i] = 1;
}

Square sum_outer_products(Index count, Index size, const std::function<void(Index, double*)>& fill,
                          Team& team) {
  Square sum(size);
  const Index stride = sum.stride, area = size * stride;
  const Index tasks = summing_tasks(count * (size + kProductCost * area / 2), area);
  Buffer<double> spare;
  sum_tasks(team, tasks, area, spare, sum[0], [&](Index task, double* out) {
    const Index last = count * (task + 1) / tasks, room = std::min(kBatch, count) * stride;
    Buffer<double> packed(room);
    std::fill_n(packed.data(), room, 0);
    for (Index first = count * task / tasks; first < last; first += kBatch) {
      const Index batch = std::min(kBatch, last - first);
      for (Index i = 0; i < batch; ++i) fill(first + i, &packed[i * stride]);
      for (Index i = 0; i < size; i += kStrip) {
        const Index rows = std::min(kStrip, size - i);
        loops().dense64.multiply({&packed[i], rows, batch, 1, stride}, packed.data(),
                                 round_up(i + rows, 8), stride, out + i * stride);
      }
      team.monitor().check();
    }
  });
  return sum;
}

}  // namespace fastsvm::logistic
