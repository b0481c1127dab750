// The hot loops for AVX2 with FMA.
#if defined(__x86_64__)
#if !defined(__AVX2__) || !defined(__FMA__)
#error "This file needs the compiler's flags for AVX2 and FMA. See setup.py."
#endif
#define FASTSVM_LEVEL avx2
#define FASTSVM_VECTOR_BYTES 32
#include "simd/level.hpp"
#endif
