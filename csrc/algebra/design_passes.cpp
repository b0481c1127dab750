// A design's products with a model, there and back.
#include "algebra/design.hpp"

namespace fastsvm {
namespace {

// Entries of a block, and of its table, that stay in the second-level cache between two uses.
constexpr Index kBlockEntries = 1 << 15, kBlockTable = 1 << 12;
// A block across the dense layout needs runs of this length to read memory at its full rate.
constexpr Index kShortestRun = 256;
// A product with several scores needs this many lines to repay reading the other table.
constexpr Index kFewestLines = 32;

template <class T>
simd::Strided<T> transposed(const simd::Strided<T>& a) {
  return {a.values, a.cols, a.rows, a.col_stride, a.row_stride};
}

// sums += Σ factor × row, over rows of a table. Without factors, the plain sum.
void add_rows(const double* factors, const double* table, Index rows, Index width, double* sums) {
  static const double kOne = 1;
  if (width > 1) {
    products().dense64.multiply({factors ? factors : &kOne, 1, rows, 0, factors != nullptr}, table,
                                width, width, sums);
  } else {
    *sums += factors ? dot({factors, rows}, table) : std::reduce(table, table + rows);
  }
}

}  // namespace

double Design::pass_cost() const {
  // One vector holds several scores, and a dense entry is read once for all of them.
  const double entry = sparse() ? kSparseCost * (1 + width_ / 6.0) : std::max(1.0, width_ / 6.0);
  return entry * entries_ + width_ * (4.0 * features_ + 2.0 * rows_);
}

simd::Lines Design::lines(Index first, Index count) const {
  if (!by_columns_) return {&starts_[first], places_.data(), values_, count};
  return {&column_starts_[first], column_places_.data(), column_values_.data(), count};
}

// The first line of a task, such that tasks have equally many entries.
Index Design::boundary(Index task, Index tasks) const {
  const Index count = by_columns_ ? features_ : rows_;
  if (!sparse() || task == tasks) return count * task / tasks;
  const auto& starts = by_columns_ ? column_starts_ : starts_;
  return std::lower_bound(starts.begin(), starts.end(), entries_ * task / tasks) - starts.begin();
}

Index Design::block_lines() const {
  const Index count = by_columns_ ? features_ : rows_;
  const bool across = !sparse() && (by_columns_ ? matrix_.col_stride : matrix_.row_stride) == 1;
  const Index fitting = std::min(kBlockEntries * count / (entries_ + 1), kBlockTable / width_);
  const Index fewest = across ? kShortestRun : width_ > 1 ? kFewestLines : 8;
  return round_up(std::max(fitting, fewest), 8);
}

void Design::forward(Index first, Index count, const double* model, double* scores) const {
  if (sparse()) {
    return (by_columns_ ? products().scatter : products().gather)(lines(first, count), model,
                                                                  width_, scores);
  }
  const auto use = [&](const auto& a) {
    products(a.values).multiply(a, model, width_, width_, scores);
  };
  by_columns_ ? with_block(0, rows_, first, count, use)
              : with_block(first, count, 0, features_, use);
}

void Design::backward(Index first, Index count, const double* scores, double* sums) const {
  if (sparse()) {
    return (by_columns_ ? products().gather : products().scatter)(lines(first, count), scores,
                                                                  width_, sums);
  }
  const auto use = [&](const auto& a) {
    products(a.values).multiply(transposed(a), scores, width_, width_, sums);
  };
  by_columns_ ? with_block(0, rows_, first, count, use)
              : with_block(first, count, 0, features_, use);
}

// Centres some features' sums, given the last feature's, and adds the ridge.
void Design::finish(Index first, Index count, const double* model, double ridge,
                    double* out) const {
  const double* totals = out + features_ * width_;
  if (width_ == 1) {
    add_scaled(-*totals, {centre_.data() + first, count}, out + first);
  } else {
    for (Index j = first; j < first + count; ++j)
      add_scaled(-centre_[j], {totals, width_}, out + j * width_);
  }
  add_scaled(ridge, {model + first * width_, count * width_}, out + first * width_);
}

double Design::pass(const double* model, const Response& respond, double ridge, double* out) {
  const double total = by_columns_ ? pass_by_columns(model, respond, ridge, out)
                                   : pass_by_rows(model, respond, ridge, out);
  if (!intercept_) std::fill_n(out + features_ * width_, width_, 0);
  return total;
}

double Design::pass_by_rows(const double* model, const Response& respond, double ridge,
                            double* out) {
  const Index last_row = features_ * width_, size = last_row + width_;
  const Index tasks = summing_tasks(pass_cost(), size), block = std::min(rows_, block_lines());
  Reals bias(width_), results(tasks);
  add_rows(centre_.data(), model, features_, width_, bias.data());
  for (Index k = 0; k < width_; ++k) bias[k] = model[last_row + k] - bias[k];
  const Index room = round_up(block * width_, 16);
  scores_.reserve(tasks * room);
  sum_tasks(team_, tasks, size, spare_, out, [&](Index task, double* sums) {
    double* scores = &scores_[task * room];
    double result = 0;
    const Index last = boundary(task + 1, tasks);
    for (Index first = boundary(task, tasks); first < last; first += block) {
      const Index count = std::min(block, last - first);
      for (Index k = 0; k < width_; ++k) {
        for (Index i = 0; i < count; ++i) scores[i * width_ + k] = bias[k];
      }
      forward(first, count, model, scores);
      result += respond(first, count, scores);
      backward(first, count, scores, sums);
      add_rows(nullptr, scores, count, width_, sums + last_row);
    }
    results[task] = result;
  });
  each_piece(team_, features_, width_,
             [&](Index first, Index count) { finish(first, count, model, ridge, out); });
  return std::accumulate(results.begin(), results.end(), 0.0);
}

double Design::pass_by_columns(const double* model, const Response& respond, double ridge,
                               double* out) {
  const Index last_row = features_ * width_, size = rows_ * width_, block = block_lines();
  const Index tasks = summing_tasks(pass_cost() / 2, size);
  const auto each_block = [&](Index task, Index of, const auto& visit) {
    const Index last = boundary(task + 1, of);
    for (Index first = boundary(task, of); first < last; first += block) {
      visit(first, std::min(block, last - first));
    }
  };
  // A row more holds the scores of the centre.
  scores_.reserve(size + width_);
  double* scores = scores_.data();
  sum_tasks(team_, tasks, size + width_, spare_, scores, [&](Index task, double* sums) {
    each_block(task, tasks, [&](Index first, Index count) {
      const double* part = model + first * width_;
      if (std::all_of(part, part + count * width_, [](double w) { return w == 0; })) return;
      forward(first, count, part, sums);
      add_rows(&centre_[first], part, count, width_, sums + size);
    });
  });
  const double result = sum_pieces(team_, rows_, width_, [&](Index first, Index count) {
    for (Index i = first; i < first + count; ++i) {
      for (Index k = 0; k < width_; ++k)
        scores[i * width_ + k] += model[last_row + k] - scores[size + k];
    }
    return respond(first, count, scores + first * width_);
  });
  std::fill_n(out + last_row, width_, 0);
  add_rows(nullptr, scores, rows_, width_, out + last_row);
  const Index pieces = summing_tasks(pass_cost() / 2, 0);
  team_.run(pieces, [&](Index task, int) {
    each_block(task, pieces, [&](Index first, Index count) {
      std::fill_n(out + first * width_, count * width_, 0);
      backward(first, count, scores, out + first * width_);
      finish(first, count, model, ridge, out);
    });
  });
  return result;
}

}  // namespace fastsvm
