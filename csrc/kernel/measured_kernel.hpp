// Kernels that differ only in gamma, over one stored matrix of products or distances.
#pragma once

#include <memory>

#include "base/team.hpp"
#include "kernel/kernel.hpp"
#include "kernel/space.hpp"

namespace fastsvm {

// A linear kernel's measures are its values, which need not be symmetric.
struct Measures {
  Space space;
  const double* values = nullptr;  // Borrowed: size × size, row by row.
  Index size = 0;
};

std::unique_ptr<Kernel> measured_kernel(const Measures& measures, double gamma);

// Fitted machines, end to end, each with `outputs` sums and with rows to evaluate them on.
struct Machines {
  Index count = 0, outputs = 0;
  const double* gammas = nullptr;
  const Index *starts = nullptr, *rows = nullptr;  // The terms of each sum.
  const double* coefficients = nullptr;
  const Index *target_starts = nullptr, *targets = nullptr;
};

// Writes a row of sums for each target.
void measured_sums(const Measures& measures, const Machines& machines, const Limits& limits,
                   double* out);

}  // namespace fastsvm
