#pragma once

namespace fastsvm::simd {

template <class T>
struct TileOps {};

}  // namespace fastsvm::simd
