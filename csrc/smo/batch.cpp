#include "smo/batch.hpp"

#include <algorithm>
#include <memory>
#include <vector>

namespace fastsvm {
namespace {

// A batch of fewer rows than this is over before a second thread would have woken.
constexpr Index kLeastSharedRows = 400;
// Small problems go in runs of this many rows, so that threads do not write to one cache line.
constexpr Index kRowsPerTask = 200;
// In a batch of up to this many, a warm start is worth finding an intercept for after the deadline.
constexpr Index kMostLateStarts = 128;

template <class T>
T* advance(T* pointer, Index offset) {
  return pointer ? pointer + offset : nullptr;
}

// How many problems to solve side by side. They divide the cache, and one with too small a share
// computes its values several times over. Then it is better for more threads to share each problem.
Index problems_at_once(const Kernel& kernel, const Batch& batch, int threads) {
  constexpr Index kWantedRows = 1024;  // In a problem's cache: two blocks.
  const KernelTraits traits = kernel.traits();
  if (traits.calling_thread) return 1;
  const Index most = std::clamp<Index>(batch.count, 1, threads);
  if (!traits.worth_caching() || most <= 2) return most;
  const Index rows = ceil_div(batch.all.rows, batch.count);
  const Index wanted_bytes = rows * std::min(rows, kWantedRows) * (kernel.has_single() ? 4 : 8);
  // A cache that is too small even for one is of little use, however it is divided.
  const Index room = batch.cache_bytes / std::max<Index>(wanted_bytes, 1);
  return room == 0 ? most : std::clamp<Index>(room, 2, most);
}

// Calls work(k, problem, iterate, options, workspace) for each problem k.
template <class Work>
void for_each_problem(const Kernel& kernel, const Batch& batch, const SmoOptions& options,
                      const Limits& limits, const Work& work) {
  Limits granted = limits;
  if (batch.all.rows < kLeastSharedRows) granted.threads = 1;
  Team team(granted);
  const bool in_turn = kernel.traits().calling_thread;
  if (!in_turn) team.stay_awake();
  const Index at_once = problems_at_once(kernel, batch, team.threads());
  std::vector<std::unique_ptr<Kernel>> kernels(team.threads());
  std::vector<double> gammas(team.threads());
  std::vector<std::unique_ptr<Workspace>> workspaces(team.threads());
  // No more than `at_once` slots ever get a task, so the caches together keep to the bound.
  const Index cache_bytes = batch.cache_bytes / at_once;

  const auto take = [&](Index k, int slot) {
    auto& workspace = workspaces[slot];
    if (batch.stored && (!workspace || gammas[slot] != batch.gammas[k])) {
      workspace.reset();
      gammas[slot] = batch.gammas[k];
      StoredMatrix own = *batch.stored;
      own.function.gamma = gammas[slot];
      kernels[slot] = stored_kernel(own);
    }
    const Kernel& own_kernel = batch.stored ? *kernels[slot] : kernel;
    if (!workspace) workspace = std::make_unique<Workspace>(own_kernel, team, cache_bytes);
    const Index first = batch.starts[k], variable = first * batch.all.variables_per_row;
    const Problem& all = batch.all;
    const Problem problem{batch.starts[k + 1] - first,
                          all.variables_per_row,
                          all.linear + variable,
                          all.lower + variable,
                          all.upper + variable,
                          advance(all.groups, variable),
                          all.equalities};
    const Iterate& state = batch.iterate;
    const Iterate iterate{state.beta + variable,
                          {state.sums.value + first, state.sums.error + first},
                          advance(state.evaluated_at, first)};
    SmoOptions own = options;
    own.tol = batch.tols[k];
    std::copy_n(batch.group_sums + 2 * k, 2, own.group_sums);
    own.margin_floor = batch.margin_floors ? batch.margin_floors[k] : 0;
    // Decisions assume that two problems share the cache, so that the number of threads changes
    // no bit of a result.
    if (batch.count > 1) own.assumed_cache_bytes /= 2;
    workspace->set_rows({batch.rows + first, problem.rows});
    work(k, problem, iterate, own, *workspace);
  };
  if (in_turn) {
    for (Index k = 0; k < batch.count; ++k) take(k, 0);
    return;
  }
  const Index grain = 1 + kRowsPerTask * batch.count / (batch.all.rows + 1);
  const auto take_run = [&](Index task, int slot) {
    for (Index k = task * grain; k < std::min(batch.count, (task + 1) * grain); ++k) take(k, slot);
  };
  team.run_nested(ceil_div(batch.count, grain), take_run, static_cast<int>(at_once));
}

}  // namespace

void solve_batch(const Kernel& kernel, const Batch& batch, const SmoOptions& options,
                 const Limits& limits, SmoOutcome* outcomes) {
  const auto work = [&](Index k, const Problem& problem, Iterate iterate, const SmoOptions& own,
                        Workspace& workspace) {
    // Even one round for each of thousands of problems would overrun the deadline.
    const auto has_start = [&] {
      return batch.count <= kMostLateStarts &&
             std::any_of(iterate.beta, iterate.beta + problem.variables(),
                         [](double beta) { return beta != 0; });
    };
    const bool late = workspace.kernel->team().monitor().expired();
    if (late && batch.count > 1 && !iterate.evaluated_at && !has_start()) {
      outcomes[k] = {};
      outcomes[k].gap = kInfinity;
      outcomes[k].status = Status::kSkipped;
      return;
    }
    outcomes[k] = solve(problem, iterate, own, workspace);
  };
  for_each_problem(kernel, batch, options, limits, work);
}

void follow_batch(const Kernel& kernel, const Batch& batch, const Path& path,
                  const SmoOptions& options, const Limits& limits, Trail trail) {
  const auto work = [&](Index k, const Problem& problem, Iterate iterate, const SmoOptions& own,
                        Workspace& workspace) {
    Trail part = trail;
    part.beta += batch.starts[k] * problem.variables_per_row;
    part.sums.value += batch.starts[k];
    part.sums.error += batch.starts[k];
    part.outcomes += k;
    follow_path(problem, iterate, path, own, workspace, part);
  };
  for_each_problem(kernel, batch, options, limits, work);
}

}  // namespace fastsvm
