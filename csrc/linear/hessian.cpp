#include "linear/hessian.hpp"

namespace fastsvm::linear {
namespace {

// How many rows ahead to prefetch.
constexpr Index kLookAhead = 4;

double mean_entries(const Matrix& matrix) { return matrix.entries_a_row() + 4.0; }
double scattered_time(const Matrix& matrix) {
  return matrix.sparse() ? sparse_term_time(mean_entries(matrix)) : kInfinity;
}

}  // namespace

double row_time(const Matrix& matrix) {
  return 10 + row_work(matrix) * (matrix.sparse() ? 1.5 : 0.6);
}

double outer_product_time(const Matrix& matrix) {
  return std::min(dense_term_time(matrix.cols + 1) + row_time(matrix), scattered_time(matrix));
}

void add_outer_products(const Data& data, Span<const WeightedRow> chosen, Square& gram,
                        Team& team) {
  const Index last = data.matrix.cols;
  with_rows(data, [&](const auto& rows) {
    const auto take = [&](Index k) {
      if (k + kLookAhead < chosen.size()) rows.prefetch(chosen[k + kLookAhead].row);
      return chosen[k].row;
    };
    const auto dense = [&](Index k, double* z) {
      std::fill_n(z, last, 0.0);
      rows.add(take(k), 1, z);
      z[last] = 1;
      return chosen[k].weight;
    };
    const auto sparse = [&](Index k, Index* places, double* values) {
      Index count = 0;
      rows.for_each(take(k), [&](Index j, double x) { places[count] = j, values[count++] = x; });
      places[count] = last, values[count] = 1;
      return std::pair(count + 1, chosen[k].weight);
    };
    outer_product_time(data.matrix) < scattered_time(data.matrix)
        ? fastsvm::add_outer_products(chosen.size(), dense, gram, team)
        : fastsvm::add_outer_products(chosen.size(), mean_entries(data.matrix), sparse, gram, team);
  });
}

}  // namespace fastsvm::linear
