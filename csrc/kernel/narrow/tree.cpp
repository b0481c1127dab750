#include "kernel/narrow/tree.hpp"

namespace fastsvm {
namespace {

// The rows from which a node's column is chosen.
constexpr Index kSample = 32;
// A run of this many rows may mix both values of a column, since shorter runs would waste lanes.
constexpr Index kShortRun = kTileLanes / 2;

}  // namespace

Tree::Tree(const Points<double>& points, Span<const Index> rows, Team& team)
    : order_(range(0, rows.size())), nodes_{{0, rows.size()}} {
  const Index width = points.columns();
  Buffer<float> values(rows.size() * width);
  team.run_ranges(rows.size(), 2048, [&](Index i, Index last, int) {
    for (; i < last; ++i) {
      float* const x = &values[i * width];
      points.expand(rows[i], x);
      for (Index k = 0; k < width; ++k) x[k] = std::clamp(x[k], -1e15f, 1e15f);
    }
  });
  for (Index done = 0, known = 1; done < known; known = length(nodes_)) {
    team.run(known - done, [&](Index k, int) {
      split(nodes_[done + k], values.data(), width, points.function());
    });
    for (; done < known; ++done) {
      const Node node = nodes_[done];
      if (node.middle == 0) continue;
      nodes_[done].children = length(nodes_);
      nodes_.push_back({node.first, node.middle, node.may_part});
      nodes_.push_back({node.middle, node.last, node.may_part});
    }
  }
}

// A column of two distant values, such as a category's, comes first: its sides share next to
// nothing. Otherwise the column that varies most is halved, at a whole number of tiles.
void Tree::split(Node& node, const float* values, Index width, const KernelFunction& function) {
  const Index size = node.last - node.first;
  if (size <= kTileLanes) return;
  const auto begin = order_.begin() + node.first, end = begin + size;
  const auto sampled = [&](Index s, Index k) {
    return values[begin[s * size / kSample] * width + k];
  };
  if (node.may_part) {
    std::vector<float> low(values + *begin * width, values + (*begin + 1) * width), high = low;
    for (auto row = begin; row != end; ++row) {
      const float* x = values + *row * width;
      if (end - row > 8) {
        __builtin_prefetch(values + row[8] * width);
        __builtin_prefetch(values + row[8] * width + width - 1);
      }
      for (Index k = 0; k < width; ++k) {
        low[k] = x[k] < low[k] ? x[k] : low[k];
        high[k] = x[k] > high[k] ? x[k] : high[k];
      }
    }
    Index best = -1, most = -1;
    for (Index k = 0; k < width; ++k) {
      if (function.gamma * function.norm_term(high[k] - low[k]) < 1) continue;
      Index lows = 0, highs = 0;
      for (Index s = 0; s < kSample; ++s) {
        lows += sampled(s, k) == low[k];
        highs += sampled(s, k) == high[k];
      }
      if (lows + highs == kSample && std::min(lows, highs) > most) {
        best = k;
        most = std::min(lows, highs);
      }
    }
    if (best >= 0) {
      const double midpoint = (double{low[best]} + high[best]) / 2;
      node.middle =
          std::partition(begin, end,
                         [&](Index row) { return values[row * width + best] < midpoint; }) -
          order_.begin();
      return;
    }
    node.may_part = false;
  }
  std::vector<double> sums(width), squares(width);
  for (Index s = 0; s < kSample; ++s) {
    for (Index k = 0; k < width; ++k) {
      const double away = sampled(s, k) - sampled(0, k);
      sums[k] += away;
      squares[k] += away * away;
    }
  }
  for (Index k = 0; k < width; ++k) squares[k] -= sums[k] * sums[k] / kSample;
  const Index best = std::max_element(squares.begin(), squares.end()) - squares.begin();
  std::vector<std::pair<float, Index>> keyed(size);
  for (Index i = 0; i < size; ++i) keyed[i] = {values[begin[i] * width + best], begin[i]};
  const Index half = ceil_div(size, kTileLanes) / 2 * kTileLanes;
  std::nth_element(keyed.begin(), keyed.begin() + half, keyed.end());
  for (Index i = 0; i < size; ++i) begin[i] = keyed[i].second;
  node.middle = node.first + half;
}

std::vector<Index> Tree::cut(Span<const Index> places) const {
  std::vector<Index> starts;
  cut(nodes_[0], places, 0, places.size(), starts);
  starts.push_back(places.size());
  return starts;
}

void Tree::cut(const Node& node, Span<const Index> places, Index first, Index last,
               std::vector<Index>& starts) const {
  if (!node.children || last - first <= (node.may_part ? kShortRun : 3 * kTileLanes)) {
    for (; first < last; first += kTileLanes) starts.push_back(first);
    return;
  }
  const Index middle =
      std::lower_bound(&places[first], places.begin() + last, node.middle) - places.begin();
  cut(nodes_[node.children], places, first, middle, starts);
  cut(nodes_[node.children + 1], places, middle, last, starts);
}

}  // namespace fastsvm
