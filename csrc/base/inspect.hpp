// The quick check of a caller's matrix.
#pragma once

#include "base/matrix.hpp"

namespace fastsvm {

// Whether a CSR matrix with room for `capacity` entries fills it, with sorted and distinct columns
// that lie within its shape. Nothing else may read a matrix before this has passed.
bool is_canonical(const Matrix& X, Index capacity);

bool is_finite(const Matrix& X);

}  // namespace fastsvm
