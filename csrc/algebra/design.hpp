// The rows as logistic and ridge regression see them: centred if there is an intercept, without a
// sparse matrix's empty columns, and with a last feature that is 1, or 0 if there is no intercept.
//
// A model is a table with a row for each of these features and a column for each score.
#pragma once

#include <functional>

#include "algebra/square.hpp"
#include "base/matrix.hpp"

namespace fastsvm {

// Costs are counted in entries of a dense pass. These are a sparse entry's, and a multiplication's
// in a matrix product and in a factorisation.
inline constexpr double kSparseCost = 2.5, kProductCost = 0.07, kFactorCost = 0.1;

class Design {
 public:
  // Turns `count` rows of scores, from row `first` on, into those rows' factors in a sum.
  using Response = std::function<double(Index first, Index count, double* scores)>;

  // The rows' `shares` sum to 1. A dense matrix must have a stride of 1.
  Design(const Matrix& X, const double* shares, Index scores, bool intercept, Team& team);

  // False if squares leave float64's range, or far offsets have no intercept to go to.
  bool usable() const { return usable_; }
  bool sparse() const { return matrix_.sparse(); }
  bool by_columns() const { return by_columns_; }
  Index rows() const { return rows_; }
  Index features() const { return features_; }  // Without the last.
  Index width() const { return width_; }
  Index entries() const { return entries_; }
  Index source(Index j) const { return sparse() ? kept_[j] : j; }   // Its column in X.
  double origin(Index j) const { return origin_[j] + centre_[j]; }  // What was taken from it.
  double mean_square(Index j) const { return squares_[j]; }

  // Sets out = Xᵀ respond(X model) + ridge × model, where the last feature has no ridge, and
  // returns the sum of the responses' results.
  double pass(const double* model, const Response& respond, double ridge, double* out);
  double pass_cost() const;

  // Returns Σ weight × xxᵀ over the rows, for these ascending features and the last.
  Square gram(const double* weights, const Places& chosen) const;
  // The cost of that for each row of non-zero weight, if `count` features hold `entries` entries.
  double gram_cost(Index count, double entries) const;
  // Returns XXᵀ without the last feature. Dense rows only.
  Square row_products() const;

  // Copies dense features into `out`, one after another.
  void copy_columns(const Places& chosen, double* out) const;
  // Sparse columns, from which centre() has yet to be taken.
  simd::Lines columns();
  double centre(Index j) const { return centre_[j]; }
  Index column_entries(Index j) const { return sparse() ? counts_[j] : rows_; }

 private:
  void read_dense(const double* shares);
  void read_sparse(const double* shares);
  // Turns sums about `from` into the centre and mean squares. True if a feature is far from 0.
  bool settle(const Reals& from, const Reals& sums, double far);
  bool packs(Index count, double entries) const;

  template <class Use>
  void with_block(Index row, Index rows, Index col, Index cols, const Use& use) const {
    const auto cut = [&](const auto& x) {
      using T = std::remove_const_t<std::remove_pointer_t<decltype(x.values)>>;
      use(simd::Strided<T>{x.row(row) + col * x.col_stride, rows, cols, x.row_stride,
                           x.col_stride});
    };
    matrix_.single ? cut(matrix_.dense<float>()) : cut(matrix_.dense<double>());
  }
  // For a block of whole rows, or of whole columns: scores += X model, or sums += Xᵀ scores.
  void forward(Index first, Index count, const double* model, double* scores) const;
  void backward(Index first, Index count, const double* scores, double* sums) const;
  simd::Lines lines(Index first, Index count) const;
  Index boundary(Index task, Index tasks) const;
  Index block_lines() const;
  double pass_by_rows(const double* model, const Response& respond, double ridge, double* out);
  double pass_by_columns(const double* model, const Response& respond, double ridge, double* out);
  void finish(Index first, Index count, const double* model, double ridge, double* out) const;

  Team& team_;
  Matrix matrix_;
  const bool intercept_;
  const Index rows_, width_, entries_;
  Index features_;
  bool usable_ = true, by_columns_ = false;
  Reals origin_;  // Already taken from the stored values.
  Reals centre_;  // Taken in the algebra.
  Reals squares_;
  Buffer<double> copy_, spare_, scores_;

  std::vector<Index> kept_, counts_, starts_, column_starts_;
  Buffer<std::int32_t> places_, column_places_;
  const double* values_ = nullptr;
  Buffer<double> column_values_;
  double pairs_ = 0;  // Σ (entries in a row)²
};

}  // namespace fastsvm
