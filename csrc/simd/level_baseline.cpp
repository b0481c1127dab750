// The hot loops for what every 64-bit processor has: SSE2 or NEON.
#define FASTSVM_LEVEL baseline
// A test build may widen the vectors, to run the AVX-512 shape of the loops on any processor.
#ifndef FASTSVM_BASELINE_BYTES
#define FASTSVM_BASELINE_BYTES 16
#endif
#define FASTSVM_VECTOR_BYTES FASTSVM_BASELINE_BYTES
#include "simd/level.hpp"
