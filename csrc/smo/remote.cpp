#include "smo/remote.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace fastsvm {
namespace {

PointSet points_of(const KernelFunction& function, const Matrix& X, Span<const Index> rows,
                   Team& team) {
  PointSet points(function);
  points.assign(X, rows, team);
  return points;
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
  sources_.assign(X, range(0, X.rows), operator_->team(), sources_.size());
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
void RemoteShard::shrink_if_it_pays(const ShardReport& whole, Index block_size) {
  const Index active = length(gradient_.active());
  const Index row_bytes = active * (operator_->precision() == Precision::kSingle ? 4 : 8);
  const bool cached = operator_->caches() && !gradient_.any_shrunk() &&
                      (sources_.size() + block_size) * row_bytes <= options_.assumed_cache_bytes;
  if (options_.shrinking && active > block_size && !cached) variables_.shrink(whole.extremes);
}

// A variable is selected if it violates against the other end. Either of this shard's own extremes
// may be the whole problem's by now, so the other end is put beyond it.
void RemoteShard::select_working_set(const ShardReport& stale, Index size,
                                     std::vector<Index>& chosen) {
  constexpr double kResolution = 1e-12;
  const Extremes own = variables_.extremes();
  const double top = own.top[0], bottom = own.bottom[0];
  const auto clearance = [&](double end) { return kResolution * (1 + std::abs(end)); };
  Extremes wide = stale.extremes;
  wide.join(own);
  if (std::isfinite(top)) wide.bottom[0] = std::min(wide.bottom[0], top - clearance(top));
  if (std::isfinite(bottom)) wide.top[0] = std::max(wide.top[0], bottom + clearance(bottom));
  variables_.select_working_set(wide, size, chosen);
}

ShardReport RemoteShard::report() const {
  const double spare = -gradient_.seconds_to_unshrink();
  const Report own{variables_.extremes(), gradient_.squared_norm(), spare, {}, {}};
  return {own, {}, length(gradient_.active())};
}

ShardReport RemoteShard::audit(Action action, const ShardReport& whole) {
  if (action == Action::kUnshrink) {
    gradient_.unshrink();
  } else if (action == Action::kPromote) {
    gradient_.promote();
  } else {
    variables_.recompute(whole.certain, action == Action::kRecomputeSupport);
  }
  ShardReport found = report();
  found.certain = variables_.certain_extremes();
  found.possible = variables_.possible_extremes();
  found.totals = variables_.totals();
  return found;
}

Coordinator::Coordinator(const KernelFunction& function, const Matrix& X, bool has_single,
                         Index all_rows, const SmoOptions& options, Team& team)
    : function_(function),
      sources_(points_of(function_, X, {}, team)),
      kernel_(sources_, sources_),
      workspace_(kernel_, team, 0),
      schedule_(options, kernel_.traits(), has_single, all_rows) {}

const ShardReport& Coordinator::observe(const std::vector<ShardReport>& parts) {
  whole_ = {};
  for (const ShardReport& part : parts) {
    whole_.extremes.join(part.extremes);
    whole_.certain.join(part.certain);
    whole_.possible.join(part.possible);
    whole_.totals.add(part.totals);
    whole_.active += part.active;
    whole_.spare_seconds = std::min(whole_.spare_seconds, part.spare_seconds);
    whole_.squared_norm = part.squared_norm;  // Each has all the coefficients.
  }
  return whole_;
}

Action Coordinator::next(double seconds_left) {
  Report report = whole_;
  report.spare_seconds += seconds_left;
  return schedule_.next(report);
}

SmoOutcome Coordinator::outcome(const std::vector<Keyed>& sketch) const {
  SmoOutcome result = schedule_.outcome(whole_.totals);
  const auto [low, high] = std::minmax(whole_.extremes.top[0], whole_.extremes.bottom[0]);
  if (!sketch.empty())
    result.multipliers[0] = std::clamp(balancing_multiplier(sketch, 0), low, high);
  return result;
}

void Coordinator::set_sources(const Matrix& X, Index kept) {
  sources_.assign(X, range(0, X.rows), workspace_.kernel->team(), kept);
  workspace_.set_rows({});
}

void Coordinator::solve(BlockArrays arrays) {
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
  round.active = whole_.active;
  schedule_.note_round(round);
}

}  // namespace fastsvm
