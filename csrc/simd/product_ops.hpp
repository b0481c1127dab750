// Products of dense or sparse matrices with vectors and narrow tables.
//
// A table is row-major, and its width is 1 or a multiple of kTablePadding.
#pragma once

#include <cstdint>

#include "base/types.hpp"

namespace fastsvm::simd {

inline constexpr Index kTablePadding = 4;

// A dense matrix, one of whose strides is 1.
template <class T>
struct Strided {
  const T* values;
  Index rows, cols, row_stride, col_stride;
};

// Consecutive rows, or columns, of a sparse matrix.
struct Lines {
  const Index* starts;
  const std::int32_t* places;
  const double* values;
  Index count;
};

template <class T>
struct StridedOps {
  // out += a × in, for `width` columns of two tables whose rows are `stride` apart.
  void (*multiply)(const Strided<T>& a, const double* in, Index width, Index stride, double* out);
  // Adds Σ share × (x − origin) to `sums`, and the same with squares to `squares`, by column.
  void (*moments)(const Strided<T>& a, const double* shares, const double* origin, double* sums,
                  double* squares);
};

struct ProductOps {
  StridedOps<float> dense32;
  StridedOps<double> dense64;
  void (*gather)(const Lines&, const double* in, Index width, double* out);   // out += A × in
  void (*scatter)(const Lines&, const double* in, Index width, double* out);  // out += Aᵀ × in
  // out += factor × a × b
  void (*add_products)(double factor, const double* a, const double* b, Index size, double* out);
};

}  // namespace fastsvm::simd
