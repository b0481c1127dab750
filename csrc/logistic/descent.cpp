#include "logistic/descent.hpp"

#include <cmath>
#include <utility>

namespace fastsvm::logistic {
namespace {

// Violators that may join the working set: twice as many as are non-zero, and at least these for a
// score.
constexpr Index kFewestJoining = 100;
// The share of the gap that a step may leave in its model. Less makes fewer steps, of more sweeps.
constexpr double kForcing = 0.15;
// Sweeps through columns, and through blocks, after which a fresh model is worth more.
constexpr Index kMostCycles = 200, kMostSweeps = 1000;
// The sweeps that a first step is expected to cost, with the gathering of its columns.
constexpr double kFirstSweeps = 8;
// Blocks with this many entries in all fit in memory however few the rows are.
constexpr double kSmallBlocks = 1 << 21;
// The least curvature that a coordinate is believed to have, relative to the gap's guess.
constexpr double kFlattest = 1e-10;
// The damping while steps are taken whole. More makes more steps, of fewer sweeps.
constexpr double kLeastCaution = 0.15;
// Correlated coordinates creep, as do the scores that share a row's probability. So moves overshoot
// by this factor, once a step has shown by its cycles that it is slow.
constexpr double kOverRelaxation = 1.5;
constexpr Index kPlainCycles = 4;

// The shift that makes tilt × shift + ½ l2 ‖shift‖² + l1 ‖w + shift‖₁ least, and is nearest to 0.
double best_shift(Reals& w, double tilt, double l1, double l2) {
  const Index count = length(w);
  const auto above = std::count_if(w.begin(), w.end(), [](double v) { return v > 0; });
  const auto below = std::count_if(w.begin(), w.end(), [](double v) { return v < 0; });
  const double slope = tilt + l1 * (above - below);
  if (std::abs(slope) <= l1 * (count - above - below)) return 0;
  // Mirrored so that the level to be taken from w is positive, and then raised kink by kink.
  const double sign = slope > 0 ? 1 : -1;
  for (double& v : w) v *= sign;
  tilt *= sign;
  std::sort(w.begin(), w.end());
  double level = 0;
  for (Index k = std::upper_bound(w.begin(), w.end(), 0.0) - w.begin(); k < count; ++k) {
    const double pull = tilt + l1 * (count - 2 * k);
    if (pull <= l2 * count * level) break;
    level = l2 > 0 ? std::min(w[k], pull / (l2 * count)) : w[k];
    if (level < w[k]) break;
  }
  return -sign * level;
}

}  // namespace

Descent::Descent(Objective& objective, Route& route)
    : objective_(objective),
      design_(objective.design),
      route_(route),
      rows_(design_.rows()),
      width_(objective.width),
      scores_(objective.problem.scores),
      step_(objective.size),
      blocks_(scores_),
      dampings_(objective.features),
      sweeps_(kFirstSweeps) {}

const double* Descent::step(double aim) {
  clear(objective_.team, step_.data(), objective_.size);
  damp();
  choose();
  response_.assign(rows_, 0);
  if (scores_ > 1) mean_change_.assign(rows_, 0);
  const double accuracy = std::max(kForcing * objective_.gap(), aim / 4), cost = hessian_cost();
  const double expected = std::exchange(sweeps_, 0);
  loaded_ = false;
  bool formed = false;
  for (Index cycle = 0; cycle < kMostCycles; ++cycle) {
    if (!formed && std::max(expected, sweeps_) >= cost) {
      if (scores_ > 1) load_columns();
      for (Block& block : blocks_) form_hessian(block);
      formed = true, ++route_.hessians;
    } else if (cycle == 0) {
      load_columns();
      for (Block& block : blocks_) measure_columns(block);
    }
    relaxation_ = !formed && cycle >= kPlainCycles ? kOverRelaxation : 1;
    double worst = 0;
    for (Index k = 0; k < scores_; ++k) worst = std::max(worst, visit(k, accuracy));
    level();
    route_.inner += loaded_;
    if (worst <= accuracy || (formed && scores_ == 1) || objective_.team.monitor().expired()) break;
  }
  // The intercepts have moved beside stored columns, which may not be centred.
  double* intercepts = &step_[objective_.features * width_];
  for (Index k = 0; k < scores_; ++k) {
    for (Index j : blocks_[k].features) intercepts[k] += offset(j) * step_[j * width_ + k];
  }
  return step_.data();
}

// A rare feature whose rows are all confident has almost no curvature. Its step would be huge, and
// the line search would shorten every other with it. With the curvature added here, a slope the
// size of the gap moves a typical row's score by at most 1 / caution_. It vanishes with the gap.
void Descent::damp() {
  caution_ = std::max(kLeastCaution, caution_ * (objective_.last_length() < 1 ? 4 : 0.5));
  for (Index j = 0; j < objective_.features; ++j) {
    const double entries = std::max<double>(design_.column_entries(j), 1);
    const double typical = std::sqrt(design_.mean_square(j) * rows_ / entries);
    dampings_[j] = caution_ * objective_.gap() * typical / objective_.unit(j);
  }
}

void Descent::choose() {
  const double *point = objective_.point(), *gradient = objective_.gradient();
  const double l1 = objective_.problem.l1;
  std::vector<Index> members;
  std::vector<std::pair<double, Index>> violators;
  shared_.clear();
  for (Index j = 0; j < objective_.features; ++j) {
    const Index first = j * width_, last = first + scores_;
    const Index held = std::count_if(point + first, point + last, [](double w) { return w != 0; });
    const bool shared = scores_ > 1 && 2 * held >= scores_;
    if (shared) shared_.push_back(static_cast<std::int32_t>(j));
    for (Index at = first; at < last; ++at) {
      if (shared || point[at] != 0) {
        members.push_back(at);
      } else if (const double excess = std::abs(gradient[at]) - l1; excess > 0) {
        violators.emplace_back(-excess * objective_.unit(j), at);
      }
    }
  }
  const Index joining =
      std::min(length(violators), std::max(2 * length(members), kFewestJoining * scores_));
  std::nth_element(violators.begin(), violators.begin() + joining, violators.end());
  for (Index v = 0; v < joining; ++v) members.push_back(violators[v].second);
  std::sort(members.end() - joining, members.end());
  std::inplace_merge(members.begin(), members.end() - joining, members.end());

  for (Block& block : blocks_) block.features.clear();
  for (Index at : members)
    blocks_[at % width_].features.push_back(static_cast<std::int32_t>(at / width_));
  each_piece(objective_.team, scores_, rows_, [&](Index first, Index count) {
    for (Index k = first; k < first + count; ++k) {
      Block& block = blocks_[k];
      const Index size = length(block.features);
      block.order.resize(size), block.means.resize(size), block.curvatures.resize(size);
      std::iota(block.order.begin(), block.order.end(), 0);
      block.hessian.reset(0);
      block.bends.resize(rows_);
      for (Index i = 0; i < rows_; ++i) block.bends[i] = objective_.bend(i, k);
      block.total = std::reduce(block.bends.begin(), block.bends.end()) + kFlattest * kCurvature;
      if (scores_ == 1) continue;
      block.changes.assign(rows_, 0), block.chances.resize(rows_);
      for (Index i = 0; i < rows_; ++i) block.chances[i] = objective_.chance(i, k);
    }
  });
}

// In sweeps through the columns.
double Descent::hessian_cost() const {
  double forming = 0, sweep = 0, area = 0;
  for (const Block& block : blocks_) {
    const double size = length(block.features);
    double entries = 0;
    for (Index j : block.features) entries += design_.column_entries(j);
    forming += rows_ * design_.gram_cost(length(block.features), entries) + 4 * size * size;
    sweep += (design_.sparse() ? kSparseCost : 1) * entries + 20 * size + rows_;
    area += size * size;
  }
  // A sweep through the blocks must be much the cheaper.
  const bool pays = area <= sweep && area <= std::max<double>(kSmallBlocks, design_.entries());
  return pays ? forming / sweep : kInfinity;
}

void Descent::load_columns() {
  if (std::exchange(loaded_, true)) return;
  if (design_.sparse()) {
    sparse_ = design_.columns();
    return;
  }
  dense_.resize(objective_.features);
  Places missing;
  for (const Block& block : blocks_) {
    std::copy_if(block.features.begin(), block.features.end(), std::back_inserter(missing),
                 [&](Index j) { return !dense_[j]; });
  }
  if (missing.empty()) return;
  std::sort(missing.begin(), missing.end());
  missing.erase(std::unique(missing.begin(), missing.end()), missing.end());
  double* out = storage_.emplace_back(length(missing) * rows_).data();
  design_.copy_columns(missing, out);
  for (Index c = 0; c < length(missing); ++c) dense_[missing[c]] = out + c * rows_;
}

double Descent::dot_column(Index j, const double* v) const {
  if (!design_.sparse()) return dot({dense_[j], rows_}, v);
  double sum = 0;
  products().gather({sparse_.starts + j, sparse_.places, sparse_.values, 1}, v, 1, &sum);
  return sum;
}

void Descent::add_column(Index j, double factor, const double* weights, double* out) const {
  if (!design_.sparse()) {
    return weights ? products().add_products(factor, dense_[j], weights, rows_, out)
                   : add_scaled(factor, {dense_[j], rows_}, out);
  }
  for (Index k = sparse_.starts[j]; k < sparse_.starts[j + 1]; ++k) {
    const Index i = sparse_.places[k];
    out[i] += factor * sparse_.values[k] * (weights ? weights[i] : 1);
  }
}

void Descent::measure_columns(Block& block) {
  const Index size = length(block.features);
  const Index typical = ceil_div(design_.entries(), objective_.features + 1) + 1;
  each_piece(objective_.team, size, typical, [&](Index first, Index count) {
    Reals weighted;
    for (Index c = first; c < first + count; ++c) {
      const Index j = block.features[c];
      double sum = 0, square = 0;
      if (design_.sparse()) {
        for (Index k = sparse_.starts[j]; k < sparse_.starts[j + 1]; ++k) {
          const double part = block.bends[sparse_.places[k]] * sparse_.values[k];
          sum += part, square += part * sparse_.values[k];
        }
      } else {
        weighted.assign(rows_, 0);
        add_column(j, 1, block.bends.data(), weighted.data());
        sum = dot_column(j, block.bends.data()), square = dot_column(j, weighted.data());
      }
      block.means[c] = objective_.problem.fit_intercept ? sum / block.total : 0;
      block.curvatures[c] = square - sum * block.means[c];
    }
  });
}

void Descent::form_hessian(Block& block) {
  const Index size = length(block.features);
  Square& hessian = block.hessian = design_.gram(block.bends.data(), block.features);
  for (Index a = 0; a < size; ++a) {
    const double mean = hessian[size][a] / block.total;
    add_scaled(-mean, {hessian[size], a + 1}, hessian[a]);
    for (Index b = 0; b < a; ++b) hessian[b][a] = hessian[a][b];
    block.means[a] = mean + offset(block.features[a]), block.curvatures[a] = hessian[a][a];
  }
}

// Improves one score's step, and returns the worst violation that it met on arrival.
double Descent::visit(Index score, double accuracy) {
  objective_.team.monitor().check();
  Block& block = blocks_[score];
  const double* shares = objective_.problem.shares;
  if (scores_ > 1) {
    for (Index i = 0; i < rows_; ++i) {
      response_[i] = shares[i] * block.chances[i] * (block.changes[i] - mean_change_[i]);
    }
  }
  // The intercept's move, which reaches the rows only when the visit ends.
  const Index last = objective_.features * width_ + score;
  double shift = 0;
  if (objective_.problem.fit_intercept) {
    shift =
        -std::reduce(response_.begin(), response_.end(), objective_.gradient()[last]) / block.total;
  }
  double worst = std::abs(shift) * block.total * objective_.unit(objective_.features);
  if (scores_ > 1) change_.assign(rows_, 0);
  worst = std::max(worst, block.hessian.size() ? sweep_hessian(score, shift, accuracy)
                                               : sweep_columns(score, shift));
  step_[last] += shift;
  if (scores_ == 1) {
    add_scaled(shift, {block.bends.data(), rows_}, response_.data());
    return worst;
  }
  for (Index i = 0; i < rows_; ++i) {
    block.changes[i] += change_[i] + shift;
    mean_change_[i] += block.chances[i] * (change_[i] + shift);
  }
  return worst;
}

// Minimises the model along one coordinate, whose loss has changed its slope by `slope`.
double Descent::move(Index score, Index c, double slope, double& worst) {
  const Block& block = blocks_[score];
  const Problem& problem = objective_.problem;
  const Index j = block.features[c], at = j * width_ + score;
  const double *gradient = objective_.gradient(), unit = objective_.unit(j);
  slope += gradient[at] + offset(j) * gradient[objective_.features * width_ + score];
  const double ridge = problem.l2 + dampings_[j];
  slope += ridge * step_[at];
  const double start = objective_.point()[at], w = start + step_[at];
  if (w == 0 && std::abs(slope) <= problem.l1) return 0;
  const double curvature = std::max(block.curvatures[c] + ridge, kFlattest / (unit * unit));
  const double pulled = curvature * w - slope;
  double best = std::copysign(std::max(0.0, std::abs(pulled) - problem.l1), pulled) / curvature;
  worst = std::max(worst, std::abs(best - w) * curvature * unit);
  if (const double beyond = best + (relaxation_ - 1) * (best - w); beyond * best > 0) best = beyond;
  step_[at] = best - start;
  return best - w;
}

double Descent::sweep_columns(Index score, double& shift) {
  Block& block = blocks_[score];
  double worst = 0;
  shuffle(block.order);
  Index kept = 0;
  for (Index next = 1; next <= length(block.order); ++next) {
    const Index c = block.order[next - 1], j = block.features[c], at = j * width_ + score;
    if (design_.sparse() && next < length(block.order)) {
      const Index start = sparse_.starts[block.features[block.order[next]]];
      __builtin_prefetch(sparse_.places + start), __builtin_prefetch(sparse_.values + start);
    }
    const double slope = dot_column(j, response_.data()) + shift * block.total * block.means[c];
    const double change = move(score, c, slope, worst);
    // A sigmoid's coefficient that stays at zero waits for the next step.
    if (change != 0 || scores_ > 1 || objective_.point()[at] + step_[at] != 0)
      block.order[kept++] = c;
    if (change == 0) continue;
    add_column(j, change, block.bends.data(), response_.data());
    if (scores_ > 1) add_column(j, change, nullptr, change_.data());
    shift -= change * block.means[c];
  }
  block.order.resize(kept);
  sweeps_ += 1.0 / scores_;
  return worst;
}

double Descent::sweep_hessian(Index score, double& shift, double accuracy) {
  Block& block = blocks_[score];
  const Index size = length(block.features);
  Reals slopes(size), moved(size);
  for (Index c = 0; c < size; ++c) {
    // Without columns this is a sigmoid's only visit, and no row has changed.
    if (loaded_) slopes[c] = dot_column(block.features[c], response_.data());
    slopes[c] += shift * block.total * block.means[c];
  }
  double first_worst = 0;
  for (Index sweep = 0; sweep < kMostSweeps; ++sweep) {
    double worst = 0;
    shuffle(block.order);
    for (Index c : block.order) {
      const double change = move(score, c, slopes[c], worst);
      if (change == 0) continue;
      add_scaled(change, {block.hessian[c], size}, slopes.data());
      moved[c] += change;
    }
    sweeps_ += 1.0 / scores_;
    if (sweep == 0) first_worst = worst;
    // These sweeps are cheap beside a new model, or beside another visit.
    if (worst <= (scores_ == 1 ? kForcing * accuracy : kForcing * first_worst)) break;
    objective_.team.monitor().check();
    if (objective_.team.monitor().expired()) break;
  }
  for (Index c = 0; c < size; ++c) {
    shift -= moved[c] * block.means[c];
    if (scores_ > 1 && moved[c] != 0)
      add_column(block.features[c], moved[c], nullptr, change_.data());
  }
  return first_worst;
}

// Adding the same to all of a feature's scores changes only the penalty. Single coordinates would
// creep along that direction.
void Descent::level() {
  Reals w(scores_);
  for (Index j : shared_) {
    const double* start = objective_.point() + j * width_;
    double* step = &step_[j * width_];
    for (Index k = 0; k < scores_; ++k) w[k] = start[k] + step[k];
    const double l2 = objective_.problem.l2, curvature = l2 + dampings_[j];
    const double tilt =
        l2 * std::reduce(start, start + scores_) + curvature * std::reduce(step, step + scores_);
    const double shift = best_shift(w, tilt, objective_.problem.l1, curvature);
    if (shift == 0) continue;
    for (Index k = 0; k < scores_; ++k) step[k] = (start[k] + step[k] + shift) - start[k];
  }
}

// A fixed order crawls on correlated features. std::shuffle differs between standard libraries.
void Descent::shuffle(Places& order) {
  for (Index c = length(order); c > 1; --c)
    std::swap(order[c - 1], order[(random_() * std::uint64_t(c)) >> 31]);
}

}  // namespace fastsvm::logistic
