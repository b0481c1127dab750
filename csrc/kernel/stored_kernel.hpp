// A kernel whose float32 values are computed once, for the many problems of a search to share.
#pragma once

#include <memory>

#include "base/monitor.hpp"
#include "kernel/kernel.hpp"

namespace fastsvm {

// If the kernel's values are costly and all fit in `bytes`, replaces it by one that gives the same
// values from memory, and returns the bytes taken. After an exception the kernel is gone.
Index store_values(std::unique_ptr<Kernel>& kernel, Index bytes, const Limits& limits);

}  // namespace fastsvm
