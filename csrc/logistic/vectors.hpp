// Threaded loops over long vectors, with sums in a fixed order.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/buffer.hpp"
#include "base/team.hpp"
#include "simd/ops.hpp"

namespace fastsvm::logistic {

using Reals = std::vector<double>;
using Places = std::vector<std::int32_t>;

// Values in a task that repays handing it to a thread.
inline constexpr Index kGrain = 1 << 15;

inline const simd::LogisticOps& loops() { return simd::ops().logistic; }
inline const simd::StridedOps<float>& loops(const float*) { return loops().dense32; }
inline const simd::StridedOps<double>& loops(const double*) { return loops().dense64; }

// Returns the sum of body(first, count) over pieces of `size` rows that are `width` values long.
template <class Body>
double sum_pieces(Team& team, Index size, Index width, const Body& body) {
  const Index grain = ceil_div(kGrain, width);
  if (size <= 2 * grain) return body(0, size);
  Reals parts(ceil_div(size, grain));
  team.run_ranges(size, grain, [&](Index first, Index last, int) {
    parts[first / grain] = body(first, last - first);
  });
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

template <class Body>
void each_piece(Team& team, Index size, Index width, const Body& body) {
  sum_pieces(team, size, width, [&](Index first, Index count) { return body(first, count), 0.0; });
}

inline double dot(Team& team, const double* a, const double* b, Index size) {
  return sum_pieces(team, size, 1, [&](Index first, Index count) {
    return loops().dot(a + first, b + first, count);
  });
}

inline void add(Team& team, double factor, const double* a, Index size, double* out) {
  each_piece(team, size, 1,
             [&](Index first, Index count) { loops().add(factor, a + first, count, out + first); });
}

inline void clear(Team& team, double* values, Index size) {
  each_piece(team, size, 1, [&](Index first, Index count) { std::fill_n(values + first, count, 0); });
}

// Takes from each row of a softmax's table what all its scores share, which the loss ignores.
inline void balance(double* table, Index rows, Index scores, Index width) {
  if (scores == 1) return;
  for (double* row = table; row < table + rows * width; row += width) {
    const double mean = std::accumulate(row, row + scores, 0.0) / scores;
    for (Index k = 0; k < scores; ++k) row[k] -= mean;
  }
}

// Into how many tasks to cut `work` multiplications, if each task sums into `size` values of its
// own. A power of two suits most numbers of threads.
inline Index summing_tasks(double work, Index size) {
  constexpr Index kMostTasks = 16;
  constexpr double kWorkPerValue = 24;  // Keeps clearing and adding the sums a small part.
  Index tasks = work > 4 * kGrain + 4.0 * size ? 2 : 1;
  while (tasks < kMostTasks && work > 2 * tasks * (4 * kGrain + kWorkPerValue * size)) tasks *= 2;
  return tasks;
}

// Sets `out` to the sum of what body(task, sums) adds to `size` zeros.
template <class Body>
void sum_tasks(Team& team, Index tasks, Index size, Buffer<double>& spare, double* out,
               const Body& body) {
  const Index stride = round_up(size, 16) + 16;  // Tasks share no cache line.
  spare.reserve((tasks - 1) * stride);
  team.run(tasks, [&](Index task, int) {
    double* sums = task ? spare.data() + (task - 1) * stride : out;
    std::fill_n(sums, size, 0);
    body(task, sums);
  });
  if (tasks == 1) return;
  each_piece(team, size, tasks / 2, [&](Index first, Index count) {
    for (Index task = 1; task < tasks; ++task) {
      loops().add(1, spare.data() + (task - 1) * stride + first, count, out + first);
    }
  });
}

}  // namespace fastsvm::logistic
