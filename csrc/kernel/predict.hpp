// Evaluates a fitted kernel machine, each support vector once for each row.
#pragma once

#include "base/monitor.hpp"
#include "kernel/model.hpp"

namespace fastsvm {

// Where the answers go. Exactly one of the two is set.
struct Answers {
  double* decisions = nullptr;  // rows × model.decisions(), accurate to float64.
  Index* winners = nullptr;     // The first class with the most votes by those decisions.
};

// Winners are screened in float32, and rows that its rounding bound leaves in doubt are redone.
// Both functions throw invalid_argument if the kernel overflows.
void predict(const KernelModel& model, const Matrix& X, Answers answers, const Limits& limits);

// For a few dense rows, and contiguous float64 support vectors. It prepares nothing, ignores the
// space's frame and uses no threads.
void predict_directly(const KernelModel& model, const Matrix& X, Answers answers);

}  // namespace fastsvm
