// Dual block coordinate descent for the Crammer–Singer machine (Keerthi et al., 2008).
//
// A row spreads its cost over the classes as masses m_k ≥ 0, and adds (cost × [k = y] − m_k) x to
// w_k. With the scores s_k = [k ≠ y] + w_k·x, its share of the gap is Σ m_k (max s − s_k), and its
// best masses are a projection onto a simplex. The duals stored are cost × [k = y] − m_k.
#include <limits>

#include "linear/class_weights.hpp"
#include "linear/schedule.hpp"

namespace fastsvm::linear {
namespace {

// A class without mass is watched within this share of the worst deficit. Less makes visits
// cheaper, and leaves more for a certificate to find.
constexpr double kWatchedShare = 0.25;
// Visits to laggards for each visit of a whole sweep, at most. More polishes them against stale
// rows.
constexpr Index kLaggardVisits = 2;

template <class Rows>
class CrammerSinger {
 public:
  Schedule schedule;

  CrammerSinger(const Rows& rows, const Problems& problems, Span<const double> norms, Index cols,
                const Solutions& solutions, Schedule order)
      : schedule(std::move(order)),
        rows_(rows),
        codes_(problems.codes),
        cost_(problems.loss.cost),
        norms_(norms),
        classes_(problems.count),
        cols_(cols),
        full_give_(problems.intercept_scaling * problems.intercept_scaling),
        give_(give_within_sweep(full_give_, norms, cost_)),
        models_(solutions.models),
        duals_(solutions.duals),
        weights_(rows, classes_, cols, models_),
        totals_(classes_),
        products_(classes_),
        chosen_(classes_),
        gaps_(norms.size()),
        watched_(norms.size() * classes_, 1) {
    // The loss ignores what all intercepts share, and no sweep would remove it.
    double mean = 0;
    for (Index k = 0; k < classes_; ++k) mean += intercept(k) / classes_;
    for (Index k = 0; k < classes_; ++k) intercept(k) = full_give_ > 0 ? intercept(k) - mean : 0;
    // The sweeps count the dual objective from zero, which a warm start is not at.
    if (std::any_of(duals_, duals_ + length(watched_), [](double d) { return d != 0; })) {
      certify();
      return;
    }
    rebuild_models();
    for (Index k = 0; k < classes_; ++k) intercept(k) = 0;
    for (Index i = 0; i < norms.size(); ++i) {
      if (cost_[i] > 0) schedule.add(i);
    }
  }

  // A few rows hold most of the gap. So between sweeps of the whole schedule, these laggards are
  // swept alone, each until its share is ordinary.
  double sweep() {
    if (!laggards_.empty() && schedule.visits() < next_whole_) {
      schedule.sweep(laggards_, [&](Index i) { return visit(i) && gaps_[i] > ordinary_; }, ahead());
      return guess_;
    }
    row_gaps_ = worst_ = 0;
    for (Index k = 0; k < classes_; ++k) intercept(k) += give_ * intercept_mismatch(k);
    schedule.sweep([&](Index i) { return visit(i); }, ahead());
    threshold_ = kWatchedShare * worst_;
    ordinary_ = row_gaps_ / std::max<Index>(schedule.size(), 1);
    next_whole_ = schedule.visits() + kLaggardVisits * schedule.size();
    laggards_ = schedule.select([&](Index i) { return gaps_[i] > ordinary_; });
    return guess_ = Certificate{std::abs(dual_) + row_gaps_, row_gaps_}.relative();
  }

  Certificate certify() {
    rebuild_models();
    Certificate result{weights_.squared_norm() / 2, 0};
    for (Index k = 0; k < classes_ && full_give_ > 0; ++k) {
      result.objective += intercept(k) * (intercept(k) / full_give_) / 2;
      result.gap += full_give_ * intercept_mismatch(k) * intercept_mismatch(k) / 2;
    }
    std::fill(watched_.begin(), watched_.end(), 1);
    schedule.clear();
    guess_ = kInfinity;
    for (Index i = 0; i < norms_.size(); ++i) {
      if (cost_[i] == 0) continue;
      score(i);
      result.objective += cost_[i] * entries_[codes_[i]].deficit;
      result.gap += row_gap();
      if (prune(i)) schedule.add(i);
      schedule.tick();
    }
    dual_ = result.objective - result.gap;
    return result;
  }

  void store() const { weights_.store(); }

 private:
  struct Entry {
    Index k;
    double mass;
    double deficit;  // The highest score less this class's.
  };

  auto ahead() const {
    return [this](Index i) {
      rows_.prefetch(i);
      __builtin_prefetch(duals_ + i * classes_), __builtin_prefetch(&watched_[i * classes_]);
    };
  }

  double& intercept(Index k) const { return models_[k * (cols_ + 1) + cols_]; }
  double intercept_mismatch(Index k) const {
    return full_give_ > 0 ? totals_[k] - intercept(k) / full_give_ : 0;
  }

  // Adds row i to the models, as changes_ says, and empties that.
  void apply_changes(Index i) {
    weights_.add(i, changes_);
    for (const auto& change : changes_) totals_[change.k] += change.factor;
    changes_.clear();
  }

  // Sums the models afresh, so that no certificate rests on accumulated rounding.
  void rebuild_models() {
    weights_.clear();
    std::fill(totals_.begin(), totals_.end(), 0.0);
    for (Index i = 0; i < norms_.size(); ++i) {
      for (Index k = 0; k < classes_; ++k) {
        if (const double dual = duals_[i * classes_ + k]; dual != 0) changes_.push_back({k, dual});
      }
      apply_changes(i);
      schedule.tick();
    }
  }

  // Fills entries_ with the classes that row i watches.
  void score(Index i) {
    entries_.clear();
    double highest = -kInfinity;
    Index count = 0;
    for (Index k = 0; k < classes_; ++k) chosen_[count] = k, count += watched_[i * classes_ + k];
    weights_.multiply(i, {chosen_.data(), count}, products_.data());
    for (Index p = 0; p < count; ++p) {
      const Index k = chosen_[p];
      const bool own = k == codes_[i];
      const double value = products_[p] + intercept(k) + !own;
      entries_.push_back({k, own * cost_[i] - duals_[i * classes_ + k], value});
      highest = std::max(highest, value);
    }
    for (Entry& entry : entries_) entry.deficit = highest - entry.deficit;
  }

  double row_gap() const {
    double sum = 0;
    for (const Entry& entry : entries_) sum += entry.mass * entry.deficit;
    return sum;
  }

  // Stops watching the classes that are far from gaining mass. False if only one is left.
  bool prune(Index i) {
    Index left = 0;
    for (const Entry& entry : entries_) {
      left += watched_[i * classes_ + entry.k] = entry.mass > 0 || entry.deficit <= threshold_;
    }
    return left > 1;
  }

  bool visit(Index i) {
    score(i);
    const double own_gaps = gaps_[i] = row_gap();
    if (!prune(i)) return false;
    if (own_gaps == 0) return true;
    row_gaps_ += own_gaps;
    const double norm = std::max(norms_[i] + give_, std::numeric_limits<double>::min());
    // The new masses are max(0, mass − deficit / norm + level), with the level that keeps their
    // sum.
    const auto height = [&](const Entry& entry) { return entry.mass - entry.deficit / norm; };
    std::sort(entries_.begin(), entries_.end(),
              [&](const Entry& a, const Entry& b) { return height(a) > height(b); });
    double outside = 0;  // The mass of the classes that end with none.
    for (const Entry& entry : entries_) outside += entry.mass;
    double level = kInfinity, shed = 0;
    Index holders = 0;
    for (; holders < length(entries_) && height(entries_[holders]) + level > 0; ++holders) {
      outside -= entries_[holders].mass;
      shed += entries_[holders].deficit / norm;
      level = (std::max(outside, 0.0) + shed) / (holders + 1);
    }
    // The row's own dual is minus the sum of the others, which keeps the row exactly feasible.
    double* duals = duals_ + i * classes_;
    const Index own = codes_[i];
    double others = 0, own_deficit = 0;
    bool own_holds = false;
    for (Index p = 0; p < length(entries_); ++p) {
      const Entry& entry = entries_[p];
      if (entry.mass > 0) worst_ = std::max(worst_, entry.deficit);
      if (entry.k == own) {
        own_holds = p < holders, own_deficit = entry.deficit;
        continue;
      }
      const double mass = p < holders ? std::clamp(height(entry) + level, 0.0, cost_[i]) : 0;
      others += mass;
      move(entry.k, -mass - duals[entry.k], entry.deficit, norm);
      duals[entry.k] = -mass;
    }
    const double dual = own_holds ? std::min(others, cost_[i]) : cost_[i];
    move(own, dual - duals[own], own_deficit, norm);
    duals[own] = dual;
    apply_changes(i);
    return true;
  }

  void move(Index k, double change, double deficit, double norm) {
    if (change == 0) return;
    changes_.push_back({k, change});
    intercept(k) += give_ * change;
    dual_ += change * (deficit - change * norm / 2);
  }

  const Rows rows_;
  const Index* const codes_;
  const double* const cost_;
  const Span<const double> norms_;
  const Index classes_, cols_;
  const double full_give_, give_;  // See give_within_sweep.
  double* const models_;
  double* const duals_;
  ClassWeights<Rows> weights_;
  std::vector<double> totals_;  // Of each class's dual variables.
  std::vector<double> products_;
  std::vector<Index> chosen_;
  std::vector<double> gaps_;  // Each row's share, at its last visit.
  std::vector<Index> laggards_;
  std::vector<unsigned char> watched_;
  std::vector<Entry> entries_;
  std::vector<typename ClassWeights<Rows>::Change> changes_;
  double dual_ = 0;  // The dual objective, roughly.
  double row_gaps_ = 0;
  double guess_ = kInfinity;      // At the relative gap, by the last whole sweep.
  double ordinary_ = 0;           // A row with more of the gap is a laggard.
  Index next_whole_ = 0;          // The count of visits at which the laggards' turn ends.
  double worst_ = 0;              // The largest deficit of a class with mass, in this sweep.
  double threshold_ = kInfinity;  // A class with no mass and a larger deficit is not watched.
};

}  // namespace

void descend_crammer_singer(const Matrix& matrix, const Problems& problems, const Options& options,
                            const Solutions& solutions, Team& team) {
  const std::vector<double> norms = squared_norms({matrix}, team);
  const Index work = row_work(matrix) * problems.count;
  with_rows({matrix}, [&](const auto& rows) {
    CrammerSinger solver(rows, problems, norms, matrix.cols, solutions,
                         Schedule(matrix.rows, work, options.seed, team.monitor()));
    descend(solver, options, solutions, 0, team.monitor());
    solver.store();
  });
}

}  // namespace fastsvm::linear
