// The kernels of a training set against itself.
#pragma once

#include <memory>

#include "base/matrix.hpp"
#include "base/monitor.hpp"
#include "kernel/kernel.hpp"
#include "kernel/space.hpp"

namespace fastsvm {

// Computed from these rows of X, which must outlive the result. Index i stands for X's row rows[i].
std::unique_ptr<Kernel> feature_kernel(const Space& space, const Matrix& X, Span<const Index> rows,
                                       const Limits& limits);

// Read from these rows and columns of a dense Gram matrix, which must outlive the result.
std::unique_ptr<Kernel> gram_kernel(const Matrix& gram, Span<const Index> rows);

}  // namespace fastsvm
