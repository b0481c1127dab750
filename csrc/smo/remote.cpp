#include "smo/remote.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace fastsvm {
namespace {

PointSet points_of(const KernelFunction& function, const Matrix& X, Span<const Index> rows,
                   Team& team) {
  PointSet points(function);
  points.assign(X, rows, team);
  return points;
}

void assign_all(PointSet& points, const Matrix& X, Team& team, Index kept) {
  std::vector<Index> rows(X.rows);
  std::iota(rows.begin(), rows.end(), 0);
  points.assign(X, rows, team, kept);
}

}  // namespace

RemoteShard::RemoteShard(const KernelFunction& function, const Matrix& X, Span<const Index> rows,
                         const Problem& problem, Iterate start, Index all_rows,
                         const SmoOptions& options, Team& team)
    : function_(function),
      options_(options),
      targets_(points_of(function_, X, rows, team)),
      sources_(function_),
      kernel_(targets_, sources_),
      operator_(kernel_.open(team, options.assumed_cache_bytes)),
      gradient_(*operator_, kernel_.traits().worth_caching() ? Route::kCached : Route::kBlocks,
                start.sums, rows.size(), std::vector<double>(all_rows)),
      variables_(problem, start.beta, gradient_) {}

void RemoteShard::add_sources(const Matrix& X) {
  assign_all(sources_, X, operator_->team(), sources_.size());
}

void RemoteShard::apply(Span<const Index> sources, Span<const Index> variables,
                        const double* coefficients) {
  Moves moves;
  for (Index k = 0; k < sources.size(); ++k) {
    if (sources[k] >= sources_.size()) throw std::logic_error("A move names an unknown row.");
    if (variables[k] >= 0) variables_.set(variables[k], coefficients[k]);
    moves.add(sources[k], coefficients[k]);
  }
  gradient_.set(moves);
}

// Shrunk rows recompute what a cache of whole rows would only read, so they stay while it has room.
void RemoteShard::shrink(const Extremes& whole, Index block_size) {
  const Index active = length(gradient_.active());
  const Index row_bytes = active * (operator_->precision() == Precision::kSingle ? 4 : 8);
  const bool cached = operator_->caches() && !gradient_.any_shrunk() &&
                      (sources_.size() + block_size) * row_bytes <= options_.assumed_cache_bytes;
  if (options_.shrinking && active > block_size && !cached) variables_.shrink(whole);
}

// A variable is selected if it violates against the other end. Either of this shard's own extremes
// may be the whole problem's by now, so the other end is put beyond it.
void RemoteShard::select_working_set(const Extremes& stale, Index size,
                                     std::vector<Index>& chosen) {
  constexpr double kResolution = 1e-12;
  const Extremes own = variables_.extremes();
  const double top = own.top[0], bottom = own.bottom[0];
  const auto clearance = [&](double end) { return kResolution * (1 + std::abs(end)); };
  Extremes wide;
  wide.top[0] = std::max(stale.top[0], top);
  wide.bottom[0] = std::min(stale.bottom[0], bottom);
  if (std::isfinite(top)) wide.bottom[0] = std::min(wide.bottom[0], top - clearance(top));
  if (std::isfinite(bottom)) wide.top[0] = std::max(wide.top[0], bottom + clearance(bottom));
  variables_.select_working_set(wide, size, chosen);
}

Coordinator::Coordinator(const KernelFunction& function, const Matrix& X, bool has_single,
                         Index all_rows, const SmoOptions& options, Team& team)
    : function_(function),
      sources_(points_of(function_, X, {}, team)),
      kernel_(sources_, sources_),
      workspace_(kernel_, team, 0),
      schedule_(options, kernel_.traits(), has_single, all_rows) {}

void Coordinator::set_sources(const Matrix& X, Index kept) {
  assign_all(sources_, X, workspace_.kernel->team(), kept);
  workspace_.set_rows({});
}

void Coordinator::solve(BlockArrays arrays, Index active) {
  const Index size = arrays.sources.size();
  if (size > BlockSolver<float>::kMostVariables) throw std::logic_error("A block is too large.");
  std::vector<BlockVariable> block;
  for (Index k = 0; k < size; ++k) {
    block.push_back({arrays.sources[k], 0, arrays.neg_grad[k], arrays.beta[k], arrays.lower[k],
                     arrays.upper[k]});
  }
  KernelOperator& kernel = *workspace_.kernel;
  const auto fill = [&](Span<const Index> rows, auto* const* out) { kernel.fill(rows, rows, out); };
  const auto by = [&](auto& solver) {
    return solver.solve(block, fill, schedule_.block_stop(), kernel.team());
  };
  Round round = schedule_.single() ? by(workspace_.single_block) : by(workspace_.double_block);
  for (Index k = 0; k < size; ++k) {
    round.moved += block[k].beta != arrays.beta[k];
    round.free += block[k].lower < block[k].beta && block[k].beta < block[k].upper;
    arrays.beta[k] = block[k].beta;
  }
  round.active = active;
  schedule_.note_round(round);
}

}  // namespace fastsvm
