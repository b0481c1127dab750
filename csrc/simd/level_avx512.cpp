// The hot loops for AVX-512.
#if defined(__x86_64__)
#if !defined(__AVX512F__) || !defined(__AVX512DQ__) || !defined(__AVX512VL__) || \
    !defined(__AVX512BW__) || !defined(__FMA__)
#error "This file needs the compiler's flags for AVX-512 F, DQ, VL and BW, and FMA. See setup.py."
#endif
#define FASTSVM_LEVEL avx512
#define FASTSVM_VECTOR_BYTES 64
#include "simd/level.hpp"
#endif
