// The hot loops for AVX-512.
#if defined(__x86_64__)
#define FASTSVM_LEVEL avx512
#define FASTSVM_VECTOR_BYTES 64
#include "simd/level.hpp"
#endif
