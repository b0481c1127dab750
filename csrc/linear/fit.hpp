// A whole fit of a linear SVM: coordinate descent, then Newton's method on what it left unfinished.
#pragma once

#include "linear/problem.hpp"

namespace fastsvm::linear {

struct Plan {
  Index descent_passes = 0;            // At most. The L1 penalty takes none.
  double largest_allowed = kInfinity;  // Nothing is solved if the data has a larger magnitude.
};

struct Report {
  double largest = 0;   // The data's magnitude.
  bool newton = false;  // Whether Newton's method ran.
  bool finite = true;   // Whether the models are.
};

// Here the intercepts in `solutions` are those of the rows as they are given.
Report fit(const Matrix& matrix, const Problems& problems, const Options& options, const Plan& plan,
           const Solutions& solutions, Team& team);

}  // namespace fastsvm::linear
