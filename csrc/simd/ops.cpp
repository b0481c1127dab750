#include "simd/ops.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "base/platform.hpp"

namespace fastsvm::simd {

namespace baseline {
extern const Ops kOps;
}
namespace avx2 {
extern const Ops kOps;
}
namespace avx512 {
extern const Ops kOps;
}

namespace {

constexpr const char* kLevelNames[] = {"baseline", "avx2", "avx512"};

const Ops* best_up_to([[maybe_unused]] std::size_t level) {
#if defined(__x86_64__)
  level = std::min(level, platform::simd_levels());
  if (level > 0) return level == 1 ? &avx2::kOps : &avx512::kOps;
#endif
  return &baseline::kOps;
}

const Ops* chosen = best_up_to(std::size(kLevelNames));

}  // namespace

const Ops& ops() { return *chosen; }

bool limit_level(const char* name) {
  for (std::size_t level = 0; level < std::size(kLevelNames); ++level) {
    if (std::strcmp(name, kLevelNames[level]) != 0) continue;
    chosen = best_up_to(level);
    return true;
  }
  return false;
}

}  // namespace fastsvm::simd
