#pragma once

namespace fastsvm::simd {

template <class T>
struct BlockOps {};

}  // namespace fastsvm::simd
