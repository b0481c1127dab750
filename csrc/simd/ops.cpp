#include "simd/ops.hpp"

#include <cstring>
#include <iterator>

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
  __builtin_cpu_init();
  if (level >= 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return &avx512::kOps;
  }
  if (level >= 1 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return &avx2::kOps;
  }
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
