#include "linear/lasso.hpp"

namespace fastsvm::linear {
namespace {

using Face = std::vector<Index>;

// A form of H. It follows the moves of d, and has
//   kFall:           the share of the first violation at which to stop;
//   kMostRounds:     the sweeps after which to stop anyway;
//   kMostPivots:     the moves on faces, likewise;
//   kExact:          whether directions are exact, and so worth following from face to face;
//   pushed(j):       (H d)_j;
//   quadratic(f, v): vᵀHv, for v on the face f;
//   solve(f, ...):   the face's direction.
class GramForm {
 public:
  // Sweeps cost little here beside the passes over rows that a better step saves.
  static constexpr double kFall = 1e-2;
  static constexpr int kMostRounds = 40, kMostPivots = 6;
  static constexpr bool kExact = true;

  GramForm(const Square& hessian, Team& team)
      : hessian_(hessian), pushed_(hessian.size()), team_(team) {}

  double diagonal(Index j) const { return hessian_[j][j]; }
  double pushed(Index j) const { return pushed_[j]; }
  void move(Index j, double change) {
    add_scaled(change, {hessian_[j], hessian_.size()}, pushed_.data());
  }

  double quadratic(const Face& face, const Reals& v) const {
    Reals spread(hessian_.size());
    for (Index p = 0; p < length(face); ++p) spread[face[p]] = v[p];
    double sum = 0;
    for (Index p = 0; p < length(face); ++p) sum += v[p] * dot(spread, hessian_[face[p]]);
    return sum;
  }

  void solve(const Face& face, const Reals& bend, double, const Reals& downhill, Reals& direction) {
    const auto fill = [&] {
      factor_.reset(length(face));
      for (Index p = 0; p < length(face); ++p) {
        for (Index q = 0; q < p; ++q) factor_[p][q] = hessian_[face[p]][face[q]];
        factor_[p][p] = bend[p];
      }
    };
    if (!factor_.factorise(fill, team_)) return direction.assign(face.size(), 0);
    direction = downhill;
    factor_.solve(direction.data());
  }

 private:
  const Square& hessian_;
  Reals pushed_;
  Square factor_;
  Team& team_;
};

template <class Columns>
class ColumnForm {
 public:
  static constexpr double kFall = 0.1;
  static constexpr int kMostRounds = 12, kMostPivots = 2;
  static constexpr bool kExact = false;

  Index entries = 0;  // Read so far.

  ColumnForm(const Columns& columns, Index rows, Monitor& monitor)
      : columns_(columns), moved_(rows), trial_(rows), monitor_(monitor) {}

  double diagonal(Index j) const { return columns_.squared_norm(j); }
  double pushed(Index j) { return times(j, moved_); }
  void move(Index j, double change) { columns_.add(j, change, moved_.data()); }

  double quadratic(const Face& face, const Reals& v) {
    combine(face, v);
    return dot(trial_, trial_.data());
  }

  void solve(const Face& face, const Reals& bend, double damped, const Reals& downhill,
             Reals& direction) {
    // Trades the accuracy on one face against finding the right one.
    constexpr Index kMostIterations = 25;
    const auto product = [&](const Reals& v, Reals& out) {
      combine(face, v);
      for (Index p = 0; p < length(face); ++p)
        out[p] = times(face[p], trial_) + damped * bend[p] * v[p];
    };
    conjugate_gradients(product, downhill, bend, kMostIterations, direction, monitor_);
  }

 private:
  double times(Index j, const Reals& v) {
    entries += columns_.entries(j);
    return columns_.dot(j, v.data());
  }
  void combine(const Face& face, const Reals& v) {
    std::fill(trial_.begin(), trial_.end(), 0.0);
    for (Index p = 0; p < length(face); ++p) columns_.add(face[p], v[p], trial_.data());
  }

  const Columns columns_;
  Reals moved_, trial_;  // columnsᵀ d, and the same for a trial.
  Monitor& monitor_;
};

template <class Form>
class Solver {
 public:
  Solver(Form& form, const Lasso& lasso, Reals& point)
      : form_(form),
        lasso_(lasso),
        start_(point),
        point_(point),
        bend_(point.size()),
        damped_(lasso.damping / (1 + lasso.damping)) {
    for (Index j = 0; j < length(point); ++j) bend_[j] = form.diagonal(j) * (1 + lasso.damping);
  }

  // Returns whether the violation fell enough.
  bool run(Monitor& monitor) {
    // A sweep that leaves more than this share of the last one's violation crawls.
    constexpr double kCrawl = 0.6;
    double first = 0, last = kInfinity;
    for (Index j = 0; j < length(point_); ++j)
      first = std::max(first, violation(j, lasso_.pull[j]));
    int pivots = 0;
    for (int round = 0; round < Form::kMostRounds; ++round) {
      const double worst = sweep();
      monitor.check();
      if (worst <= Form::kFall * first || monitor.expired()) return true;
      if (worst > kCrawl * last) {
        if (pivots >= Form::kMostPivots) break;
        for (bool again = true; again && pivots < Form::kMostPivots && !monitor.expired();
             ++pivots) {
          again = move_face() && Form::kExact;
        }
      }
      last = worst;
    }
    return false;
  }

 private:
  double left(Index j) {
    return lasso_.pull[j] - form_.pushed(j) - damped_ * bend_[j] * (point_[j] - start_[j]);
  }

  double violation(Index j, double pull) const {
    const double price = lasso_.price[j];
    return point_[j] == 0 ? std::abs(pull) - price
                          : std::abs(pull - std::copysign(price, point_[j]));
  }

  void set(Index j, double value) {
    if (value != point_[j]) form_.move(j, value - point_[j]);
    point_[j] = value;
  }

  double sweep() {
    double worst = 0;
    for (Index j = 0; j < length(point_); ++j) {
      const double price = lasso_.price[j];
      if (!(bend_[j] > 0)) {
        if (price > 0) point_[j] = 0;
        continue;
      }
      const double pull = left(j), pushed = point_[j] * bend_[j] + pull;
      worst = std::max(worst, violation(j, pull));
      set(j, (pushed - std::clamp(pushed, -price, price)) / bend_[j]);
    }
    return worst;
  }

  // Returns whether a weight stopped at zero.
  bool move_face() {
    Face face;
    Reals bend, downhill, direction;
    for (Index j = 0; j < length(point_); ++j) {
      if (!(bend_[j] > 0) || (point_[j] == 0 && lasso_.price[j] > 0)) continue;
      face.push_back(j), bend.push_back(bend_[j]);
      downhill.push_back(left(j) - std::copysign(lasso_.price[j], point_[j]));
    }
    form_.solve(face, bend, damped_, downhill, direction);
    const Index size = length(face);
    Reals stops(size, kInfinity), change(size), best;
    double first_stop = 1, best_rise = 0;
    for (Index p = 0; p < size; ++p) {
      const double weight = point_[face[p]];
      if (weight * direction[p] < 0 && lasso_.price[face[p]] > 0) stops[p] = -weight / direction[p];
      first_stop = std::min(first_stop, stops[p]);
    }
    // Follow the direction as far as pays, and at least until the first weight stops.
    constexpr int kTrials = 8;
    const double shortening = std::min(0.5, std::pow(first_stop, 1.0 / kTrials));
    for (double step = 1;; step = std::max(step * shortening, first_stop)) {
      double rise = 0;
      for (Index p = 0; p < size; ++p) {
        change[p] = stops[p] <= step ? -point_[face[p]] : step * direction[p];
        rise += change[p] * (damped_ * bend[p] * change[p] / 2 - downhill[p]);
      }
      rise += form_.quadratic(face, change) / 2;
      if (rise < best_rise) {
        best = change, best_rise = rise;
      } else if (!best.empty()) {
        break;
      }
      if (step <= first_stop) break;
    }
    for (Index p = 0; p < length(best); ++p) set(face[p], point_[face[p]] + best[p]);
    return first_stop < 1 && !best.empty();
  }

  Form& form_;
  const Lasso& lasso_;
  const Reals start_;
  Reals& point_;
  Reals bend_;           // The damped diagonal.
  const double damped_;  // The damping's share of it.
};

}  // namespace

void lower_lasso(const Square& hessian, const Lasso& lasso, Reals& point, Team& team) {
  GramForm form(hessian, team);
  Solver(form, lasso, point).run(team.monitor());
}

double lower_lasso(const Matrix& columns, const Lasso& lasso, Reals& point, Team& team) {
  // What is left undone is guessed to take this many times the work done.
  constexpr double kUnfinished = 3;
  const auto lower = [&](const auto& typed) {
    ColumnForm form(typed, columns.cols, team.monitor());
    const bool finished = Solver(form, lasso, point).run(team.monitor());
    return form.entries / (columns.stored() + 1.0) * (finished ? 1 : kUnfinished);
  };
  return columns.sparse() ? lower(rows_of(columns.csr<double, Index>(), nullptr))
                          : lower(rows_of(columns.dense<double>(), nullptr));
}

}  // namespace fastsvm::linear
