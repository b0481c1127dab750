// The ways in which a problem is solved and a model predicts. All give the same answer, within
// the tolerance.
#pragma once

namespace fastsvm {

// Every caller but a test asks for kAuto. A route that is forced is taken whatever it costs, unless
// it cannot serve the problem at all.
enum class Route : int {
  kAuto,
  // Of a fit.
  kSmall,      // One block of all variables, on the whole float64 matrix.
  kBlocks,     // Block SMO, which computes each value when it is needed.
  kCached,     // The same, with a cache of rows over the active targets.
  kNarrow,     // Neighbourhoods, and sums that skip negligible values.
  kKeptBlock,  // One block of all variables, whose values serve the next C too. No shrinking.
  kKeptRows,   // A cache of whole rows, which serve the next C too. No shrinking.
  // Of the values, which the caller arranges before a fit.
  kStored,  // All of them are computed once, in float32, as in a search.
  kHosted,  // A callable gives them a block at a time, in prediction too.
  // Of a prediction.
  kDirect,
  kTiled,
  kNearby,
  kDevice,  // On the model's GPU, if it has one.
};

// Beyond this many rows, float32 values of those that move cost less than float64 ones of all.
inline constexpr int kMostSmallRows = 128;

}  // namespace fastsvm
