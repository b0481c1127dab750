// The hot loops for AVX2 with FMA.
#if defined(__x86_64__)
#define FASTSVM_LEVEL avx2
#define FASTSVM_VECTOR_BYTES 32
#include "simd/level.hpp"
#endif
