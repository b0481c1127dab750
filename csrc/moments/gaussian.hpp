// Classes as Gaussians: the rows' moments, and their distances from each class.
#pragma once

#include "base/matrix.hpp"

namespace fastsvm::moments {

// Rows of a matrix, sorted by class. `codes` and `weights` have an entry for every row of it.
struct Members {
  Span<const Index> rows;
  const Index* codes;
  const double* weights;
};

// Adds the members to each class's total weight and mean. `out` gets a row for each, such that
// outᵀout is what they add to the scatter about the means: the row less its class's mean, times
// √weight, if the class had no weight before. A feature that is constant in a class gets zeros.
void centre_members(const Matrix& X, const Members& members, double* counts, double* means,
                    double* out);

// Returns the total weight of one class's sparse rows, finds their mean, and adds their
// scatter to a diagonal or to the upper triangle of a square.
double add_sparse_class(const Matrix& X, Span<const Index> rows, const double* weights,
                        bool diagonal, double* mean, double* scatter);

// Class k has the mean μₖ, and the upper triangle Wₖ with WₖᵀΣₖWₖ = I.
struct Gaussians {
  Index classes, features;
  const double* means;
  const double* bases;
};

// out[i, k] = ‖(xᵢ − μₖ)ᵀWₖ‖²
void squared_distances(const Matrix& X, const Gaussians& model, double* out);

// out[k] = log(priors[k] × det Wₖ), or −∞ if counts[k] is zero.
void log_heights(const Gaussians& model, const double* priors, const double* counts, double* out);

}  // namespace fastsvm::moments
