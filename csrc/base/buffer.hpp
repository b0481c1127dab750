// Uninitialised, cache-line-aligned storage for numbers.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

#include "base/types.hpp"

namespace fastsvm {

template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) { reserve(size); }

  // Makes room for `size` elements. Growing discards the contents.
  void reserve(Index size) {
    if (size <= capacity_) return;
    data_.reset();
    capacity_ = 0;
    const std::size_t bytes = static_cast<std::size_t>(size) * sizeof(T);
    const bool huge = bytes >= kHugePage;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes) != 0) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    // Faulting in small pages can cost more than the arithmetic that fills them.
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    data_.reset(static_cast<T*>(memory));
    capacity_ = size;
  }

  // As reserve(), but the first `kept` elements stay. Repeated growth takes linear time.
  void extend(Index size, Index kept) {
    if (kept == 0 || size <= capacity_) return reserve(size);
    Buffer larger(size + size / 2);
    std::copy_n(data(), kept, larger.data());
    *this = std::move(larger);
  }

  Index capacity() const { return capacity_; }
  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }
  T& operator[](Index i) { return data_.get()[i]; }
  const T& operator[](Index i) const { return data_.get()[i]; }

 private:
  static constexpr std::size_t kCacheLine = 64;
  static constexpr std::size_t kHugePage = std::size_t{2} << 20;

  struct Free {
    void operator()(T* memory) const { std::free(memory); }
  };
  std::unique_ptr<T, Free> data_;
  Index capacity_ = 0;
};

}  // namespace fastsvm
