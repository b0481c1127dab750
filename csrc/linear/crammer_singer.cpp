// Dual block coordinate descent for the Crammer–Singer machine (Keerthi et al., 2008).
//
// A row spreads its cost over the classes as masses m_k ≥ 0, and adds (cost × [k = y] − m_k) x to
// w_k. With the scores s_k = [k ≠ y] + w_k·x, its share of the gap is Σ m_k (max s − s_k), and its
// best masses are a projection onto a simplex. The duals stored are cost × [k = y] − m_k.
#include <limits>
#include <numeric>

#include "linear/schedule.hpp"

namespace fastsvm::linear {
namespace {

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
        give_(problems.intercept_scaling * problems.intercept_scaling),
        models_(solutions.models),
        duals_(solutions.duals),
        watched_(norms.size() * classes_, 1) {
    // The sweeps count the dual objective from zero, which a warm start is not at.
    if (std::any_of(duals_, duals_ + length(watched_), [](double d) { return d != 0; })) {
      certify();
      return;
    }
    rebuild_models();
    for (Index i = 0; i < norms.size(); ++i) {
      if (cost_[i] > 0) schedule.add(i);
    }
  }

  double sweep() {
    row_gaps_ = worst_ = 0;
    schedule.sweep([&](Index i) { return visit(i); }, [&](Index i) { rows_.prefetch(i); });
    threshold_ = worst_;
    return Certificate{std::abs(dual_) + row_gaps_, row_gaps_}.relative();
  }

  Certificate certify() {
    rebuild_models();
    Certificate result{0, 0};
    for (Index k = 0; k < classes_; ++k) {
      const double* w = model(k);
      result.objective += std::inner_product(w, w + cols_, w, 0.0) / 2;
      if (give_ > 0) result.objective += w[cols_] * (w[cols_] / give_) / 2;
    }
    std::fill(watched_.begin(), watched_.end(), 1);
    schedule.clear();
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

 private:
  struct Entry {
    Index k;
    double mass;
    double deficit;  // The highest score less this class's.
  };

  double* model(Index k) const { return models_ + k * (cols_ + 1); }

  void add(Index i, Index k, double change) {
    rows_.add(i, change, model(k));
    model(k)[cols_] += give_ * change;
  }

  // Sums the models afresh, so that no certificate rests on accumulated rounding.
  void rebuild_models() {
    std::fill_n(models_, classes_ * (cols_ + 1), 0.0);
    for (Index i = 0; i < norms_.size(); ++i) {
      for (Index k = 0; k < classes_; ++k) {
        if (const double dual = duals_[i * classes_ + k]; dual != 0) add(i, k, dual);
      }
      schedule.tick();
    }
  }

  // Fills entries_ with the classes that row i watches.
  void score(Index i) {
    entries_.clear();
    double highest = -kInfinity;
    for (Index k = 0; k < classes_; ++k) {
      if (!watched_[i * classes_ + k]) continue;
      const bool own = k == codes_[i];
      const double value = rows_.dot(i, model(k)) + model(k)[cols_] + !own;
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
    const double own_gaps = row_gap();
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
      move(i, entry.k, -mass - duals[entry.k], entry.deficit, norm);
      duals[entry.k] = -mass;
    }
    const double dual = own_holds ? std::min(others, cost_[i]) : cost_[i];
    move(i, own, dual - duals[own], own_deficit, norm);
    duals[own] = dual;
    return true;
  }

  void move(Index i, Index k, double change, double deficit, double norm) {
    if (change == 0) return;
    add(i, k, change);
    dual_ += change * (deficit - change * norm / 2);
  }

  const Rows rows_;
  const Index* const codes_;
  const double* const cost_;
  const Span<const double> norms_;
  const Index classes_, cols_;
  const double give_;  // An intercept's change for a unit change of a dual variable.
  double* const models_;
  double* const duals_;
  std::vector<unsigned char> watched_;
  std::vector<Entry> entries_;
  double dual_ = 0;  // The dual objective, roughly.
  double row_gaps_ = 0;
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
  });
}

}  // namespace fastsvm::linear
