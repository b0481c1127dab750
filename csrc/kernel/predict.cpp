#include "kernel/predict.hpp"

#include <cmath>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <vector>

#include "kernel/point_tiler.hpp"
#include "simd/ops.hpp"

namespace fastsvm {
namespace {

constexpr Index kUndecided = -1;
// The least work worth handing to another thread, and worth a float32 screening.
constexpr double kTaskCycles = 100'000, kScreeningCycles = 100'000;
// The most decisions that a thread holds. Only hundreds of classes make it take fewer rows at once.
constexpr Index kMostDecisions = Index{1} << 22;
constexpr Index kSourcesPerCheck = 64 * kTileRows;

// Turns one row's decisions into its answer.
class Ballot {
 public:
  Ballot(const KernelModel& model, Answers answers)
      : model_(model), answers_(answers), votes_(2 * model.classes()) {}

  // A decision between classes a and b may be off by errors[a] + errors[b], if errors are given.
  void cast(Index row, const double* decisions, const double* errors) {
    const Index count = model_.decisions();
    if (!errors && !std::all_of(decisions, decisions + count, is_finite)) {
      throw std::invalid_argument("The kernel overflows float64 on X. Scale the features.");
    }
    if (answers_.decisions) {
      std::copy_n(decisions, count, answers_.decisions + row * count);
    } else {
      answers_.winners[row] = winner(decisions, errors);
    }
  }

 private:
  static bool is_finite(double value) { return std::isfinite(value); }

  Index winner(const double* decision, const double* errors) {
    const Index classes = model_.classes();
    std::fill(votes_.begin(), votes_.end(), 0);
    Index *sure = votes_.data(), *open = sure + classes;
    for (Index a = 0; a < classes; ++a) {
      Index sure_a = 0, open_a = 0;
      for (Index b = a + 1; b < classes; ++b, ++decision) {
        const double value = model_.orientation * *decision;
        const double error = errors ? errors[a] + errors[b] : 0;
        const bool first = value > error, second = value <= -error, neither = !(first | second);
        sure_a += first, sure[b] += second;
        open_a += neither, open[b] += neither;
      }
      sure[a] += sure_a, open[a] += open_a;
    }
    const Index best = std::max_element(sure, sure + classes) - sure;
    for (Index c = 0; c < classes; ++c) {
      if (c != best && sure[c] + open[c] + (c < best) > sure[best]) return kUndecided;
    }
    return best;
  }

  const KernelModel& model_;
  const Answers answers_;
  std::vector<Index> votes_;
};

std::vector<Index> every_row(const Matrix& X) {
  std::vector<Index> rows(X.rows);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

// Evaluates rows by tiles of T. In float32 it also bounds the error, as Space::error_scale
// describes.
template <class T>
class Evaluator {
 public:
  Evaluator(const KernelModel& model, const Matrix& X, Answers answers, Team& team)
      : model_(model),
        X_(X),
        answers_(answers),
        team_(team),
        sources_(every_row(model.support)),
        support_(model.space),
        width_(static_cast<int>(model.outputs()) + (kBounded && model.space.by_distance())),
        lanes_(std::clamp<Index>(kMostDecisions / model.decisions(), 1, kTileLanes)) {
    support_.assign(model.support, sources_, &team);
    if (usable()) arrange_weights();
  }

  bool usable() const { return support_.all_fit(); }

  void run(Span<const Index> rows) {
    std::vector<std::optional<Worker>> workers(team_.threads());
    const double cycles = model_.space.cost(X_.cols) * static_cast<double>(support_.size() + 10);
    const Index grain = lanes_ * static_cast<Index>(std::ceil(kTaskCycles / cycles));
    team_.run_ranges(rows.size(), grain, [&](Index first, Index last, int slot) {
      if (!workers[slot]) workers[slot].emplace(*this);
      for (Index i = first; i < last; i += lanes_) workers[slot]->evaluate(rows.slice(i, lanes_));
    });
  }

 private:
  static constexpr bool kBounded = sizeof(T) == 4;

  // Support vector by support vector: its coefficients, then its weight in the error bound.
  void arrange_weights() {
    const Index count = support_.size(), outputs = model_.outputs();
    double largest = 1e-300;
    for (Index k = 0; k < count * outputs; ++k) {
      largest = std::max(largest, std::abs(model_.coefficients[k]));
    }
    scale_ = std::ldexp(1.0, std::ilogb(largest));
    weights_.resize(count * width_);
    masses_.assign(model_.groups, 0.0);
    for (Index group = 0; group < model_.groups; ++group) {
      for (Index s = model_.starts[group]; s < model_.starts[group + 1]; ++s) {
        double most = 0;
        for (Index o = 0; o < outputs; ++o) {
          const double weight = model_.coefficients[o * count + s] / scale_;
          weights_[s * width_ + o] = static_cast<T>(weight);
          most = std::max(most, std::abs(weight));
        }
        const double mass = most * support_.error_scales()[s];
        if (width_ > outputs) weights_[s * width_ + outputs] = static_cast<T>(mass);
        masses_[group] += mass;
      }
    }
  }

  class Worker {
   public:
    explicit Worker(const Evaluator& shared)
        : shared_(shared),
          model_(shared.model_),
          points_(model_.space),
          tiler_(points_, shared.support_),
          ballot_(model_, shared.answers_),
          sums_(shared.width_ * kTileLanes),
          decisions_(shared.lanes_ * model_.decisions()),
          errors_(shared.lanes_ * model_.classes()) {
      std::iota(lanes_, lanes_ + kTileLanes, 0);
    }

    void evaluate(Span<const Index> rows) {
      const Index count = model_.decisions();
      points_.assign(shared_.X_, rows, nullptr);
      tiler_.load({lanes_, rows.size()});
      for (Index lane = 0; lane < rows.size(); ++lane) {
        std::copy_n(model_.intercepts, count, &decisions_[lane * count]);
      }
      for (Index group = 0; group < model_.groups; ++group) {
        sum_group(group);
        for (Index o = 0; o < model_.outputs(); ++o) {
          double* to = &decisions_[model_.decision(group, o)];
          for (Index lane = 0; lane < rows.size(); ++lane) {
            to[lane * count] += shared_.scale_ * sums_[o * kTileLanes + lane];
          }
        }
        if (kBounded) bound_group(group);
      }
      for (Index lane = 0; lane < rows.size(); ++lane) {
        const double* errors = kBounded ? &errors_[lane * model_.classes()] : nullptr;
        ballot_.cast(rows[lane], &decisions_[lane * count], errors);
      }
    }

   private:
    void sum_group(Index group) {
      std::fill(sums_.begin(), sums_.end(), 0.0);
      const Index first = model_.starts[group], last = model_.starts[group + 1];
      for (Index s = first; s < last; s += kTileRows) {
        if ((s + kTileRows) % kSourcesPerCheck < kTileRows) shared_.team_.monitor().check();
        const Index count = std::min<Index>(kTileRows, last - s);
        tiler_.compute({&shared_.sources_[s], count}, tile_.rows);
        const simd::Extent extent{static_cast<int>(count), static_cast<int>(points_.size())};
        simd::tile_ops(T()).weigh(tile_.rows, &shared_.weights_[s * shared_.width_], shared_.width_,
                                  extent, sums_.data());
      }
    }

    void bound_group(Index group) {
      const double floor = 2 * Space::kErrorFloor * static_cast<double>(shared_.support_.size());
      const bool relative = model_.space.by_distance();
      for (Index lane = 0; lane < points_.size(); ++lane) {
        const double mass =
            relative ? sums_[model_.outputs() * kTileLanes + lane] : shared_.masses_[group];
        // The values of a row that float32 cannot hold are garbage; NaN leaves its votes open.
        const double own = points_.error_scales()[lane];
        errors_[lane * model_.classes() + group] =
            own < kInfinity ? shared_.scale_ * (own * mass + floor) : std::nan("");
      }
    }

    const Evaluator& shared_;
    const KernelModel& model_;
    Points<T> points_;
    PointTiler<T> tiler_;
    Ballot ballot_;
    Tile<T> tile_;
    Index lanes_[kTileLanes];
    std::vector<double> sums_, decisions_, errors_;
  };

  const KernelModel& model_;
  const Matrix& X_;
  const Answers answers_;
  Team& team_;
  const std::vector<Index> sources_;
  Points<T> support_;
  const int width_;    // Weights for each support vector.
  const Index lanes_;  // Rows evaluated at once.
  double scale_ = 1;
  std::vector<T> weights_;
  std::vector<double> masses_;
};

// Turns the measures of direct evaluation into kernel values, in place.
void link_directly(const Space& space, Span<double> values) {
  static constexpr double kNoBias[kTileLanes] = {};
  simd::Link<double> link = space.link<double>();
  if (space.by_distance()) link.scale /= -2;
  for (Index first = 0; first < values.size(); first += kTileLanes) {
    double* row = &values[first];
    simd::tile_ops(0.0).link(link, row, kNoBias, kNoBias, {1, kTileLanes}, &row);
  }
}

}  // namespace

void predict(const KernelModel& model, const Matrix& X, Answers answers, const Limits& limits) {
  Team team(limits);
  std::vector<Index> rows = every_row(X);
  const double tile_rows = static_cast<double>(X.rows / kTileLanes * model.support.rows);
  if (answers.winners && tile_rows * model.space.cost(X.cols) > kScreeningCycles) {
    Evaluator<float> screen(model, X, answers, team);
    if (screen.usable()) {
      screen.run(rows);
      const auto decided = [&](Index row) { return answers.winners[row] != kUndecided; };
      rows.erase(std::remove_if(rows.begin(), rows.end(), decided), rows.end());
    }
  }
  if (!rows.empty()) Evaluator<double>(model, X, answers, team).run(rows);
}

void predict_directly(const KernelModel& model, const Matrix& X, Answers answers) {
  std::vector<double> points;
  points.reserve(X.rows * X.cols);
  X.visit([&](const auto& view) {
    for (Index i = 0; i < X.rows; ++i)
      view.for_each(i, [&](Index, double x) { points.push_back(x); });
  });
  using simd::Measure;
  const auto measure = simd::tile_ops(0.0).measure;
  const Index count = model.support.rows;
  std::vector<double> values(round_up(count, kTileLanes)), decisions;
  Ballot ballot(model, answers);
  for (Index i = 0; i < X.rows; ++i) {
    std::fill(values.begin() + count, values.end(), 0.0);
    measure(model.space.measure(), &points[i * X.cols], model.support.dense<double>().values, count,
            X.cols, values.data());
    link_directly(model.space, values);
    decisions.assign(model.intercepts, model.intercepts + model.decisions());
    for (Index group = 0; group < model.groups; ++group) {
      const Index first = model.starts[group], size = model.starts[group + 1] - first;
      for (Index o = 0; o < model.outputs(); ++o) {
        double sum;
        measure(Measure::kProduct, values.data() + first, model.coefficients + o * count + first, 1,
                size, &sum);
        decisions[model.decision(group, o)] += sum;
      }
    }
    ballot.cast(i, decisions.data(), nullptr);
  }
}

}  // namespace fastsvm
