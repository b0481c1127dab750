#pragma once

#include "simd/block_ops.hpp"
#include "simd/vector.hpp"

namespace fastsvm::simd::FASTSVM_LEVEL {

template <class T>
constexpr BlockOps<T> block_ops() {
  return {};
}

}  // namespace fastsvm::simd::FASTSVM_LEVEL
