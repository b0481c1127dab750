// Prediction with a narrow kernel: each row meets only the support vectors in its reach.
#include <cmath>

#include "kernel/narrow/leaves.hpp"
#include "kernel/narrow/tree.hpp"
#include "predict/predict.hpp"

namespace fastsvm {
namespace {

// With fewer rows or support vectors, ordering them takes longer than the values that it saves.
constexpr Index kFewestRows = 1000, kFewestVectors = 2000;
// A term below this share of a coefficient is lost in the rounding of a sum that has both. It is
// skipped, as values are from about the exponent kReach on.
constexpr double kNegligible = 1e-16, kReach = 40;
// What was skipped may be at most this share of each decision. Far from all support vectors, and
// without an intercept, the skipped terms are all that a decision has.
constexpr double kMostSkipped = 1e-9;
// Float64 values of up to this share of the pairs cost less than float32 ones of all.
constexpr double kMostNear = 0.12;
// Rows ordered at once, which bounds their copy, and leaves that share a look at the sources'
// boxes.
constexpr Index kRowsAtOnce = 1 << 17, kLeavesPerTask = 4;
constexpr Index kMostDecisions = 1 << 12;

PairSample::Rows rows_of(const Matrix& X) {
  return {X.rows, [&X](Index i, double* row) {
            std::fill_n(row, X.cols, 0.0);
            X.visit([&](const auto& view) {
              view.for_each(i, [&](Index k, double x) { row[k] = x; });
            });
          }};
}

// The least of the outputs' lowest deciles. Weights can make a few coefficients, or one pair's,
// dwarf the others, and most rows are out of their reach.
double small_coefficient(const KernelModel& model, Span<const Index> rows) {
  double least = 1e200;
  std::vector<double> sizes;
  for (Index o = 0; o < model.outputs(); ++o, sizes.clear()) {
    for (Index row : rows) {
      const double size = std::abs(model.coefficients[o * model.support.rows + row]);
      if (size > 0) sizes.push_back(size);
    }
    if (sizes.empty()) continue;
    const auto decile = sizes.begin() + length(sizes) / 10;
    std::nth_element(sizes.begin(), decile, sizes.end());
    least = std::min(least, *decile);
  }
  return std::max(least, 1e-300);
}

Sources<double> sources_of(const KernelModel& model, Index group, const Points<double>& support,
                           Team& team) {
  const std::vector<Index> rows = range(model.starts[group], model.starts[group + 1]),
                           places = range(0, length(rows));
  const Tree tree(support, rows, team);
  Sources<double> sources;
  sources.outputs = static_cast<int>(model.outputs());
  sources.negligible = kNegligible * small_coefficient(model, rows);
  std::vector<Index> ordered;
  for (Index position : tree.order()) {
    ordered.push_back(rows[position]);
    double& mass = sources.masses.emplace_back();
    for (Index o = 0; o < model.outputs(); ++o) {
      const double weight = model.coefficients[o * support.size() + rows[position]];
      sources.weights.push_back(weight);
      mass = std::max(mass, std::abs(weight));
    }
  }
  sources.assign(support, ordered, places, tree.cut(places), team);
  return sources;
}

bool dwarfs(const double* decisions, const double* skipped, Index count) {
  for (Index d = 0; d < count; ++d) {
    if (skipped[d] > kMostSkipped * std::abs(decisions[d])) return false;
  }
  return true;
}

// `points` are the rows of X from `offset` on. Marks the rows of X that it answers.
void evaluate(const KernelModel& model, Span<const Sources<double>> groups,
              const Points<double>& points, Index offset, Answers answers, Span<char> answered,
              Team& team) {
  const std::vector<Index> places = range(0, points.size());
  const Tree tree(points, places, team);
  const std::vector<Index> starts = tree.cut(places);
  const Index count = model.decisions();
  team.run_ranges(length(starts) - 1, kLeavesPerTask, [&](Index first, Index last, int) {
    Leaf<double> leaves[kLeavesPerTask], box;
    for (Index k = first; k < last; ++k) {
      leaves[k - first].assign(points, tree.order(),
                               {&places[starts[k]], starts[k + 1] - starts[k]},
                               Leaf<double>::kTargets);
    }
    box.enclose({leaves, last - first});
    std::vector<double> decisions, sums;
    for (Index i = starts[first]; i < starts[last]; ++i)
      decisions.insert(decisions.end(), model.intercepts, model.intercepts + count);
    std::vector<double> skipped((last - first) * count);  // For each leaf and decision.
    NearTiler<double> tiler(model.function);
    for (Index group = 0; group < model.groups; ++group) {
      tiler.focus(box, groups[group]);
      for (Index k = first; k < last; ++k) {
        sums.assign(model.outputs() * kTileLanes, 0.0);
        const double bound = tiler.add(leaves[k - first], sums.data());
        for (Index o = 0; o < model.outputs(); ++o) {
          skipped[(k - first) * count + model.decision(group, o)] += bound;
          double* to = &decisions[(starts[k] - starts[first]) * count + model.decision(group, o)];
          for (int lane = 0; lane < leaves[k - first].size; ++lane)
            to[lane * count] += sums[o * kTileLanes + lane];
        }
      }
      team.monitor().check();
    }
    Ballot ballot(model, answers);
    drop_underflow(model.function, decisions);
    for (Index k = first; k < last; ++k) {
      for (Index i = starts[k]; i < starts[k + 1]; ++i) {
        const Index row = offset + tree.order()[i];
        const double* own = &decisions[(i - starts[first]) * count];
        answered[row] = dwarfs(own, &skipped[(k - first) * count], count);
        if (answered[row]) ballot.cast(row, own, nullptr);
      }
    }
  });
}

}  // namespace

bool nearby_pays(const KernelModel& model, const Matrix& X) {
  const bool large = X.rows >= kFewestRows && model.support.rows >= kFewestVectors;
  if (!large || model.decisions() > kMostDecisions) return false;
  if (!PairSample::applies(model.function, X.cols)) return false;
  const PairSample sample(model.function, X.cols, rows_of(model.support), rows_of(X), kReach);
  return sample.near_share <= kMostNear;
}

std::vector<Index> predict_nearby(const KernelModel& model, const Matrix& X, Answers answers,
                                  Team& team) {
  std::vector<Index> left = range(0, X.rows);
  if (!PairSample::applies(model.function, X.cols)) return left;
  Points<double> support(model.function), points(model.function);
  support.assign(model.support, range(0, model.support.rows), &team);
  if (!support.all_fit()) return left;
  std::vector<char> answered(X.rows);
  std::vector<Sources<double>> groups;
  for (Index group = 0; group < model.groups; ++group)
    groups.push_back(sources_of(model, group, support, team));
  for (Index first = 0; first < X.rows; first += kRowsAtOnce) {
    points.assign(X, range(first, std::min(first + kRowsAtOnce, X.rows)), &team);
    if (points.all_fit()) evaluate(model, groups, points, first, answers, answered, team);
  }
  const auto is_answered = [&](Index row) { return answered[row]; };
  left.erase(std::remove_if(left.begin(), left.end(), is_answered), left.end());
  return left;
}

}  // namespace fastsvm
