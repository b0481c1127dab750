// The threaded passes over a shard of rows from which Newton's method is built. Each result is a
// sum over rows, so the results of several shards add up.
//
// Here a row is z = (x − centre, 1), and a model has one entry more than there are columns.
#pragma once

#include "base/team.hpp"
#include "linear/loss.hpp"
#include "linear/rows.hpp"

namespace fastsvm::linear {

// The least and the greatest value of each column, the unstored zeros included.
void column_ranges(const Matrix& matrix, double* low, double* high, Team& team);

// out[i] = z_i · model, for all rows or, unless `wanted` is null, where wanted[i] is not zero.
void multiply(const Data& data, const double* model, const double* wanted, double* out, Team& team);

// The next three skip the rows whose weight is zero.
// out = Σ weight_i z_i
void sum_rows(const Data& data, const double* weight, double* out, Team& team);
// The diagonal of Σ weight_i z_i z_iᵀ.
void sum_squares(const Data& data, const double* weight, double* out, Team& team);
// The product of that matrix with `model`.
void sum_projections(const Data& data, const double* weight, const double* model, double* out,
                     Team& team);

// LinearOps::probe and LinearOps::advance over all rows.
void probe(const simd::Smoothing& rows, Index count, double step, double* sums, Team& team);
void advance(const simd::Smoothing& rows, Index count, double step, const simd::Duals& duals,
             Team& team);

// sums = (Σ loss, Σ row_gap)
void assess(const Loss& loss, Index count, const double* residual, const double* beta, double* sums,
            Team& team);

}  // namespace fastsvm::linear
