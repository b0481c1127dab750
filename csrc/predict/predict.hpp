// Evaluates a fitted kernel machine, each support vector once for each row.
//
// All routes give decisions that are accurate to float64, and so the same votes.
#pragma once

#include <vector>

#include "base/team.hpp"
#include "kernel/route.hpp"
#include "predict/votes.hpp"

namespace fastsvm {

// Answers every row, and returns the route that it took. Any route but kDirect needs the model's
// frame, and kAuto chooses between the other two.
Route predict(const KernelModel& model, const Matrix& X, Answers answers, Route route,
              const Limits& limits);

// For a few rows, or more decisions than support vectors. It prepares nothing of the model, and
// ignores the frame. Throws invalid_argument if the kernel overflows.
void predict_directly(const KernelModel& model, const Matrix& X, Span<const Index> rows,
                      Answers answers, Team& team);

// Winners are screened in float32, and rows that its rounding bound leaves in doubt are redone.
// Rows too large for the tiles go to predict_directly(), so a row has one outcome in any batch.
void predict_tiled(const KernelModel& model, const Matrix& X, std::vector<Index> rows,
                   Answers answers, Team& team);

// Whether the kernel is narrow enough on these rows, and they are many enough, for the next.
bool nearby_pays(const KernelModel& model, const Matrix& X);
// Skips negligible values. Returns the rows that it left unanswered: those with a decision so small
// that what was skipped could matter, or all if the kernel does not fade with distance.
std::vector<Index> predict_nearby(const KernelModel& model, const Matrix& X, Answers answers,
                                  Team& team);

}  // namespace fastsvm
