#include "base/platform.hpp"

#include <locale.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <cstdlib>
#include <new>

namespace fastsvm::platform {

void* allocate(std::size_t bytes) {
  constexpr std::size_t kCacheLine = 64, kHugePage = std::size_t{2} << 20;
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes) != 0) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  // Faulting in small pages can cost more than the arithmetic that fills them.
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

void release(void* memory) { std::free(memory); }

double memory_bytes() { return 1.0 * sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE); }

void on_fork(void (*in_child)()) { pthread_atfork(nullptr, nullptr, in_child); }

std::size_t simd_levels() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
  return 1 + (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
              __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"));
#else
  return 0;
#endif
}

void with_decimal_point(const std::function<void()>& call) {
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", locale_t{});
  if (!plain) throw std::bad_alloc();
  const locale_t previous = uselocale(plain);
  call();
  uselocale(previous);
}

}  // namespace fastsvm::platform
