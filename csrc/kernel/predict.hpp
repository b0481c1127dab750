// Evaluates a fitted kernel machine, each support vector once for each row.
#pragma once

#include "base/monitor.hpp"
#include "kernel/ballot.hpp"

namespace fastsvm {

// Winners are screened in float32, and rows that its rounding bound leaves in doubt are redone.
// Rows too large for the tiles go to predict_directly(), so a row has one outcome in any batch.
void predict(const KernelModel& model, const Matrix& X, Answers answers, const Limits& limits);

// For a few rows. It prepares nothing, ignores the space's frame and uses no threads. Dense support
// vectors are contiguous float64. Throws invalid_argument if the kernel overflows.
void predict_directly(const KernelModel& model, const Matrix& X, Span<const Index> rows,
                      Answers answers);

}  // namespace fastsvm
