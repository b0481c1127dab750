// Copies of some of the data's columns.
#pragma once

#include <vector>

#include "base/buffer.hpp"
#include "linear/rows.hpp"

namespace fastsvm::linear {

// A float64 matrix that owns its entries. It is sparse if its source is.
class Extract {
 public:
  const Matrix& matrix() const { return matrix_; }

  // Becomes these columns, in ascending order, of x − centre.
  void take_columns(const Data& data, const std::vector<Index>& chosen);
  // Gets a row for each entry of z = (x − centre, 1), and a column √(factor × weight) z for each
  // row whose weight is not zero.
  void transpose(const Data& data, const double* weight, double factor);

 private:
  void view(Index rows, Index cols, bool sparse);

  Matrix matrix_;
  Buffer<double> values_;
  Buffer<Index> indices_;
  std::vector<Index> starts_;
};

// Lists the columns in which a sparse matrix stores entries, and returns their count. `places` gets
// each entry's place in that list. Takes one bit for each empty column.
Index number_used_columns(const Matrix& matrix, Index* columns, std::int32_t* places);

}  // namespace fastsvm::linear
