// Newton's method for the Crammer–Singer machine; see crammer_singer.cpp for the problem.
//
// A row spreads its cost over the classes, in shares that sum to 1. The rounded loss projects
// anchor + sigma × scores onto that simplex, so a row has curvature only if two classes share it.
#include "linear/newton.hpp"

namespace fastsvm::linear {
namespace {

// The entries that one task should visit. Trades the cost of waking a thread against balance.
constexpr Index kTaskWork = 1 << 17;
// The cost of projecting one class of one row, counted in entries.
constexpr Index kShareWork = 16;

struct Share {
  Index k;
  double value;
};

// Projects point(0), ..., point(size − 1) onto the simplex. Returns how many shares are positive,
// and leaves those at the start of `out`.
template <class Point>
Index onto_simplex(Index size, const Point& point, Share* out) {
  double top = -kInfinity;
  for (Index k = 0; k < size; ++k) top = std::max(top, out[k].value = point(k));
  Index count = 0;
  for (Index k = 0; k < size; ++k) {
    out[count] = {k, out[k].value - top};
    count += out[count].value > -1;
  }
  // The level only rises, and each rise drops a class.
  double level = -1;
  for (Index before = 0; count > 1 && count != before;) {
    double sum = -1;
    for (Index p = 0; p < count; ++p) sum += out[p].value;
    level = sum / count, before = count, count = 0;
    for (Index p = 0; p < before; ++p) out[count] = out[p], count += out[count].value > level;
  }
  for (Index p = 0; p < count; ++p) out[p].value = count == 1 ? 1 : out[p].value - level;
  return count;
}

// Its arrays are rows × classes.
class JointNewton final : public Newton {
 public:
  JointNewton(const Matrix& matrix, const Problems& problems, const double* models,
              const double* duals, Team& team)
      : Newton(team),
        data_{matrix},
        codes_(problems.codes),
        cost_(problems.loss.cost),
        count_(matrix.rows),
        classes_(problems.count),
        width_(matrix.cols + 1),
        shares_(count_ * classes_),
        change_(shares_),
        scores_(shares_) {
    variables_.assign(models, models + classes_ * width_);
    drop_common(variables_);
    ridge_.assign(classes_ * width_, 1);
    const double give = problems.intercept_scaling * problems.intercept_scaling;
    for (Index k = 1; k <= classes_; ++k) ridge_[k * width_ - 1] = give > 0 ? 1 / give : 0;
    for (Index i = 0; i < count_; ++i) {
      for (Index k = 0; k < classes_; ++k) {
        shares_[at(i, k)] = (k == codes_[i]) - (cost_[i] > 0 ? duals[at(i, k)] / cost_[i] : 0);
      }
    }
    anchor_ = shares_;
    multiply_all(variables_, 1, scores_);
    begin(false, 1);
  }

  void store(double* models, double* duals) const {
    std::copy(result_.begin(), result_.end(), models);
    std::fill_n(duals, count_ * classes_, 0.0);
    for (Index i = 0; i < count_; ++i)
      for_each_dual(i, [&](Index k, double d) { duals[at(i, k)] = d; });
  }

 private:
  // A row that several classes hold, which are holders_[first, last).
  struct Curved {
    Index row, first, last;
  };

  Index at(Index i, Index k) const { return i * classes_ + k; }

  // The loss ignores what all classes share, so that stays 0, whatever the rounding.
  void drop_common(Reals& models) const {
    Reals mean(width_);
    for (Index k = 0; k < classes_; ++k)
      add_scaled(1.0 / classes_, {&models[k * width_], width_}, mean.data());
    for (Index k = 0; k < classes_; ++k) add_scaled(-1, mean, &models[k * width_]);
  }

  // The row's own dual is minus the sum of the others, which keeps the row exactly feasible.
  template <class Visit>
  void for_each_dual(Index i, const Visit& visit) const {
    double others = 0;
    for (Index k = 0; k < classes_; ++k) {
      const double share = shares_[at(i, k)];
      if (share == 0 || k == codes_[i]) continue;
      others += share;
      visit(k, -cost_[i] * share);
    }
    if (others != 0) visit(codes_[i], cost_[i] * others);
  }

  // Calls body(first, last, sums) on parts of [0, count), and returns the total of their sums.
  template <class Body>
  Reals sum_parts(Index count, Index work, Index size, const Body& body) {
    constexpr Index kMostParts = 16, kMostValues = 1 << 20;
    const Index most = std::clamp<Index>(kMostValues / size, 1, kMostParts);
    const Index parts = std::clamp<Index>(count * work / (kTaskWork + 4 * size), 1, most);
    std::vector<Reals> sums(parts);
    team_.run(parts, [&](Index part, int) {
      sums[part].resize(size);
      body(count * part / parts, count * (part + 1) / parts, sums[part].data());
    });
    for (Index part = 1; part < parts; ++part) add_scaled(1, sums[part], sums[0].data());
    return std::move(sums[0]);
  }

  template <class Rows>
  double score(const Rows& rows, Index i, const double* models, Index k) const {
    return rows.dot(i, models + k * width_) + models[(k + 1) * width_ - 1];
  }
  template <class Rows>
  void add(const Rows& rows, Index i, double factor, double* models, Index k) const {
    rows.add(i, factor, models + k * width_);
    models[(k + 1) * width_ - 1] += factor;
  }

  // Each row's scores, plus `margin` for the classes other than its own.
  void multiply_all(const Reals& models, double margin, Reals& out) {
    with_rows(data_, [&](const auto& rows) {
      const Index grain = ceil_div(kTaskWork, classes_ * row_work(data_.matrix));
      team_.run_ranges(count_, grain, [&](Index i, Index last, int) {
        for (; i < last; ++i) {
          for (Index k = 0; k < classes_; ++k) {
            out[at(i, k)] = score(rows, i, models.data(), k) + margin * (k != codes_[i]);
          }
        }
      });
    });
  }

  Sums sums_at(const Reals& scores) {
    const Index size = classes_ * width_, work = 2 * row_work(data_.matrix) + 4 * classes_;
    Reals total = with_rows(data_, [&](const auto& rows) {
      return sum_parts(count_, work, size + 2, [&](Index i, Index last, double* sums) {
        for (; i < last; ++i) {
          const double* own = &scores[at(i, 0)];
          const double top = *std::max_element(own, own + classes_);
          double gap = 0;
          for (Index k = 0; k < classes_; ++k) gap += shares_[at(i, k)] * (top - own[k]);
          sums[size] += cost_[i] * (top - own[codes_[i]]), sums[size + 1] += cost_[i] * gap;
          for_each_dual(i, [&](Index k, double dual) { add(rows, i, dual, sums, k); });
        }
      });
    });
    const double loss = total[size], row_gaps = total[size + 1];
    total.resize(size);
    return {loss, row_gaps, std::move(total)};
  }

  const Sums& sums() const override { return sums_; }
  void aim() override { multiply_all(direction_, 0, change_); }
  void update_multipliers() override { anchor_ = shares_; }

  Sums certified_sums() override {
    multiply_all(variables_, 1, change_);
    return sums_at(change_);
  }

  Index project(Index i, double step, Share* out) const {
    const double *anchor = &anchor_[at(i, 0)], *scores = &scores_[at(i, 0)],
                 *change = &change_[at(i, 0)];
    const double sigma = sigma_;
    return onto_simplex(
        classes_, [&](Index k) { return anchor[k] + sigma * (scores[k] + step * change[k]); }, out);
  }

  void advance(double step) override {
    team_.run_ranges(count_, ceil_div(kTaskWork, kShareWork * classes_),
                     [&](Index i, Index last, int) {
                       std::vector<Share> held(classes_);
                       for (; i < last; ++i) {
                         // Scores that tie for the lead stay near zero, where they keep tiny
                         // rounding errors.
                         double top = -kInfinity;
                         for (Index p = at(i, 0); p < at(i + 1, 0); ++p)
                           top = std::max(top, scores_[p] += step * change_[p]);
                         for (Index p = at(i, 0); p < at(i + 1, 0); ++p)
                           scores_[p] -= top, shares_[p] = 0;
                         for (Index p = project(i, 0, held.data()); p-- > 0;)
                           shares_[at(i, held[p].k)] = held[p].value;
                       }
                     });
    sums_ = sums_at(scores_);
  }

  Derivatives probe(double step) override {
    const Reals total =
        sum_parts(count_, kShareWork * classes_, 2, [&](Index i, Index last, double* sums) {
          std::vector<Share> held(classes_);
          double slope = 0, bend = 0;
          for (; i < last; ++i) {
            const Index holders = project(i, step, held.data());
            double pull = 0, sum = 0, squares = 0;
            for (Index p = 0; p < holders; ++p) {
              const double change = change_[at(i, codes_[i])] - change_[at(i, held[p].k)];
              pull += held[p].value * change, sum += change, squares += change * change;
            }
            slope += cost_[i] * pull;
            if (holders > 1) bend += cost_[i] * (squares - sum * sum / holders);
          }
          sums[0] = slope, sums[1] = bend;
        });
    return {total[0], total[1]};
  }

  // Zero for an intercept that is not fitted.
  Reals downhill(const Reals& pull) const {
    Reals slope(pull.size());
    for (Index p = 0; p < length(pull); ++p)
      slope[p] = ridge_[p] > 0 ? pull[p] - ridge_[p] * variables_[p] : 0;
    return slope;
  }

  double mismatch(const Reals& pull) const override {
    const Reals off = downhill(pull);
    double sum = 0;
    for (Index p = 0; p < length(off); ++p)
      sum += ridge_[p] > 0 ? off[p] * (off[p] / ridge_[p]) : 0;
    return sum / 2;
  }

  // Also lists the curved rows, for either way to a direction.
  Times times() override {
    curved_.clear(), holders_.clear();
    double pairs = 0;
    for (Index i = 0; i < count_; ++i) {
      const Index first = length(holders_);
      for (Index k = 0; k < classes_; ++k) {
        if (shares_[at(i, k)] > 0) holders_.push_back(k);
      }
      const Index count = length(holders_) - first;
      if (count > 1 && cost_[i] > 0) {
        curved_.push_back({i, first, first + count});
        pairs += count * (count - 1) / 2;
      } else {
        holders_.resize(first);
      }
    }
    const Index size = classes_ * width_;
    const double iteration = length(holders_) * row_time(data_.matrix) + 4 * size + 300;
    if (size - classes_ > kMostFactorised) return {iteration, kInfinity, 0};
    return {iteration, factor_time(size) + pairs * outer_product_time(data_.matrix), 0};
  }

  Index iterate(Index most) override {
    const Index size = classes_ * width_;
    const Index work = 2 * row_work(data_.matrix) * length(holders_) / (length(curved_) + 1);
    const Index iterations = with_rows(data_, [&](const auto& rows) {
      Reals scale(size);
      for (const auto& [i, first, last] : curved_) {
        const double cost = cost_[i];
        for (Index p = first; p < last; ++p) {
          double* const own = &scale[holders_[p] * width_];
          rows.for_each(i, [&](Index j, double x) { own[j] += cost * x * x; });
          own[width_ - 1] += cost;
        }
      }
      for (Index p = 0; p < size; ++p) {
        scale[p] = ridge_[p] > 0 ? ridge_[p] + kDiagonalShare * sigma_ * scale[p] : kInfinity;
      }
      const auto product = [&](const Reals& v, Reals& out) {
        out = sum_parts(length(curved_), work, size, [&](Index c, Index end, double* sums) {
          Reals change(classes_);
          for (; c < end; ++c) {
            const auto [i, first, last] = curved_[c];
            double mean = 0;
            for (Index p = first; p < last; ++p)
              mean += change[p - first] = score(rows, i, v.data(), holders_[p]);
            mean /= last - first;
            for (Index p = first; p < last; ++p)
              add(rows, i, cost_[i] * (change[p - first] - mean), sums, holders_[p]);
          }
        });
        for (Index p = 0; p < size; ++p) out[p] = sigma_ * out[p] + ridge_[p] * v[p];
      };
      return conjugate_gradients(product, downhill(sums_.pull), scale, most, direction_,
                                 team_.monitor());
    });
    drop_common(direction_);
    return iterations;
  }

  // Each pair of a row's holders is tied by one outer product.
  void fill_hessian() {
    const Index used = ridge_.back() > 0 ? width_ : width_ - 1;
    factor_.reset(classes_ * width_);
    std::vector<std::vector<const Curved*>> held(classes_);
    for (const Curved& curved : curved_) {
      for (Index p = curved.first + 1; p < curved.last; ++p) held[holders_[p]].push_back(&curved);
    }
    std::vector<std::vector<WeightedRow>> tied(classes_);
    Square block;
    for (Index a = 1; a < classes_; ++a) {
      for (const Curved* curved : held[a]) {
        const double weight = sigma_ * cost_[curved->row] / (curved->last - curved->first);
        for (Index p = curved->first; holders_[p] < a; ++p)
          tied[holders_[p]].push_back({curved->row, weight});
      }
      for (Index b = 0; b < a; ++b) {
        if (tied[b].empty()) continue;
        block.reset(width_);
        add_outer_products(data_, tied[b], block, team_);
        tied[b].clear();
        block.mirror();
        for (Index j = 0; j < used; ++j) {
          add_scaled(-1, {block[j], used}, factor_[a * width_ + j] + b * width_);
          for (Index k : {a, b})
            add_scaled(1, {block[j], j + 1}, factor_[k * width_ + j] + k * width_);
        }
      }
    }
    for (Index p = 0; p < factor_.size(); ++p) factor_[p][p] += ridge_[p] > 0 ? ridge_[p] : 1;
  }

  void factorise() override {
    if (!factor_.factorise([&] { fill_hessian(); }, team_))
      return direction_.assign(ridge_.size(), 0);
    direction_ = downhill(sums_.pull);
    factor_.solve(direction_.data());
    drop_common(direction_);
  }

  const Data data_;
  const Index* const codes_;
  const double* const cost_;
  const Index count_, classes_, width_;
  Reals shares_, change_, scores_, anchor_;
  Sums sums_;
  std::vector<Curved> curved_;
  std::vector<Index> holders_;
  Square factor_;
};

}  // namespace

Outcome newton_joint(const Matrix& matrix, const Problems& problems, const Options& options,
                     double* models, double* duals, Team& team) {
  JointNewton newton(matrix, problems, models, duals, team);
  const Outcome outcome = newton.run(options);
  newton.store(models, duals);
  return outcome;
}

}  // namespace fastsvm::linear
