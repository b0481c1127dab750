// Sums of the rows' outer products, and the times that choose between them and passes.
#pragma once

#include "algebra/square.hpp"
#include "linear/rows.hpp"

namespace fastsvm::linear {

// Up to this many unknowns a Hessian may be formed and factorised. Trades its memory against
// conjugate gradients, which ill-conditioned data slows down.
inline constexpr Index kMostFactorised = 1500;

struct WeightedRow {
  Index row;
  double weight;
};

// gram += Σ weight z zᵀ, with z = (x − centre, 1).
void add_outer_products(const Data& data, Span<const WeightedRow> rows, Square& gram, Team& team);

// In the units of factor_time(): to multiply one row by a vector, and then add it to another.
double row_time(const Matrix& matrix);
double outer_product_time(const Matrix& matrix);

}  // namespace fastsvm::linear
