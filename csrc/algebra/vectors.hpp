// Loops over vectors. The threaded ones take their sums in a fixed order.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/buffer.hpp"
#include "base/team.hpp"
#include "simd/ops.hpp"

namespace fastsvm {

using Reals = std::vector<double>;
using Places = std::vector<std::int32_t>;

// Values in a task that repays handing it to a thread.
inline constexpr Index kGrain = 1 << 15;

inline const simd::ProductOps& products() { return simd::ops().product; }
inline const simd::StridedOps<float>& products(const float*) { return products().dense32; }
inline const simd::StridedOps<double>& products(const double*) { return products().dense64; }

// Over the length of `a`.
inline double dot(Span<const double> a, const double* b) {
  return simd::ops().row64.dot(a.data(), nullptr, b, a.size());
}

// out += factor × x
inline void add_scaled(double factor, Span<const double> x, double* out) {
  simd::ops().row64.add(x.data(), nullptr, factor, out, x.size());
}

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
  return sum_pieces(team, size, 1,
                    [&](Index first, Index count) { return dot({a + first, count}, b + first); });
}

inline void add(Team& team, double factor, const double* a, Index size, double* out) {
  each_piece(team, size, 1, [&](Index first, Index count) {
    add_scaled(factor, {a + first, count}, out + first);
  });
}

inline void clear(Team& team, double* values, Index size) {
  each_piece(team, size, 1,
             [&](Index first, Index count) { std::fill_n(values + first, count, 0); });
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
      add_scaled(1, {spare.data() + (task - 1) * stride + first, count}, out + first);
    }
  });
}

}  // namespace fastsvm
