#pragma once

#include "simd/tile_ops.hpp"
#include "simd/vector.hpp"

namespace fastsvm::simd::FASTSVM_LEVEL {

template <class T>
constexpr TileOps<T> tile_ops() {
  return {};
}

}  // namespace fastsvm::simd::FASTSVM_LEVEL
