// Newton's method over shards in other processes. Requests and answers are arrays of doubles.
#pragma once

#include "linear/newton.hpp"

namespace fastsvm::linear {

// Hands every shard the request, and writes the sum of their answers. Non-zero interrupts the call.
using Ask = int (*)(void* context, const double* request, Index size, double* sum, Index sum_size);

// A shard's side.
Reals answer(Shard& shard, const Reals& request, Team& team);

// The client's side: newton_single, which adds to `steps` as it goes.
Outcome newton_remote(Ask ask, void* context, const Single& single, const Options& options,
                      double* model, Index* steps, Team& team);

}  // namespace fastsvm::linear
