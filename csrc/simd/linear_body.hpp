// The bodies of linear_ops.hpp.
#pragma once

#include "simd/linear_ops.hpp"
#include "simd/vector.hpp"

namespace fastsvm::simd::FASTSVM_LEVEL {
namespace linear {

using V = Vec<double>;
inline constexpr Index kWidth = kLanes<double>;

// Lanes past `count` read as zero, and a row of no cost adds nothing to any sum.
FASTSVM_INLINE V load_some(const double* from, Index count) {
  if (count == kWidth) return load(from);
  V v = {};
  for (Index lane = 0; lane < count; ++lane) v[lane] = from[lane];
  return v;
}

FASTSVM_INLINE void store_some(double* to, V v, Index count) {
  if (count == kWidth) return store(to, v);
  for (Index lane = 0; lane < count; ++lane) to[lane] = v[lane];
}

struct Response {
  V change, residual, beta, curvature;
};

FASTSVM_INLINE Response respond(const Smoothing& rows, double step, Index i, Index count) {
  const V zero = {}, cost = load_some(rows.cost + i, count);
  const V change = load_some(rows.change + i, count);
  const V residual = load_some(rows.residual + i, count) - step * change;
  const V cap = rows.capped ? cost : splat(kInfinity);
  V low = -cap, high = cap;
  if (!rows.two_sided) {
    const auto positive = load_some(rows.target + i, count) > zero;
    low = positive ? zero : low;
    high = positive ? high : zero;
  }
  const V stiffness = rows.sigma * cost, tube = stiffness * rows.epsilon;
  const V pushed = load_some(rows.anchor + i, count) + stiffness * residual;
  const V wanted = pushed - max(min(pushed, tube), -tube);
  const auto unclipped = (wanted > low) & (wanted < high) & (abs<double>(pushed) >= tube);
  return {change, residual, max(min(wanted, high), low), unclipped ? cost : zero};
}

inline void probe(const Smoothing& smoothing, double step, Index first, Index last, double* sums) {
  const Smoothing rows = smoothing;
  V slope = {}, bend = {};
  const auto visit = [&](Index i, Index count) __attribute__((always_inline)) {
    const Response row = respond(rows, step, i, count);
    slope += row.beta * row.change;
    bend += row.curvature * row.change * row.change;
  };
  for (; first + kWidth <= last; first += kWidth) visit(first, kWidth);
  visit(first, last - first);
  sums[0] += sum_lanes<double>(slope);
  sums[1] += sum_lanes<double>(bend);
}

inline void advance(const Smoothing& smoothing, double step, Index first, Index last,
                    const Duals& out) {
  const Smoothing rows = smoothing;
  const Duals duals = out;
  const auto visit = [&](Index i, Index count) __attribute__((always_inline)) {
    const Response row = respond(rows, step, i, count);
    const V zero = {}, beta = load_some(duals.beta + i, count);
    V surprise = row.beta - beta;
    if (duals.foreseen) {
      const V curvature = load_some(duals.curvature + i, count);
      const auto stayed = (curvature > zero) & (row.curvature > zero) & (beta * row.beta > zero);
      surprise = stayed ? zero : surprise + rows.sigma * step * curvature * row.change;
    }
    store_some(rows.residual + i, row.residual, count);
    store_some(duals.beta + i, row.beta, count);
    store_some(duals.curvature + i, row.curvature, count);
    store_some(duals.surprise + i, surprise, count);
  };
  for (; first + kWidth <= last; first += kWidth) visit(first, kWidth);
  visit(first, last - first);
}

}  // namespace linear

constexpr LinearOps linear_ops() { return {linear::probe, linear::advance}; }

}  // namespace fastsvm::simd::FASTSVM_LEVEL
