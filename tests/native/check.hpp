// What the self-checking programs share: assertions, data and the ways of calling a solver.
#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "base/matrix.hpp"
#include "base/monitor.hpp"
#include "simd/ops.hpp"

namespace fastsvm::check {

using Reals = std::vector<double>;

// What is being checked, for the message of a failure. Only the main thread writes it.
inline std::string subject;

inline void require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "FAILED: %s: %s\n", subject.c_str(), claim);
  std::abort();
}

inline bool close(double found, double expected) {
  return std::abs(found - expected) <= 1e-9 * (1 + std::abs(expected));
}

template <class Error, class Call>
bool throws(const Call& call) {
  try {
    call();
  } catch (const Error&) {
    return true;
  }
  return false;
}

// Runs the checks at the level that FASTSVM_SIMD allows, as the package does.
template <class Checks>
int run(const char* name, const Checks& checks) {
  const char* level = std::getenv("FASTSVM_SIMD");
  require(!level || simd::limit_level(level), "FASTSVM_SIMD names a level");
  checks();
  std::printf("%s: passed (%s)\n", name, simd::ops().name);
  return 0;
}

// The budget is below what concurrent calls ask for together, so they compete for workers.
inline Limits with_threads(int threads) { return {threads, 6}; }

// The host interrupts the call at its first poll.
inline Limits interrupting(int threads) {
  Limits limits = with_threads(threads);
  limits.poll = [](void*, double) { return 1; };
  return limits;
}

// Calls call(k) for each k below `count`, each on a thread of its own.
template <class Call>
void side_by_side(int count, const Call& call) {
  std::vector<std::thread> callers;
  for (int k = 0; k < count; ++k) callers.emplace_back(call, k);
  for (std::thread& caller : callers) caller.join();
}

// Overlapping classes, stored both densely and as CSR. Row i is of class i % classes.
struct Table {
  Table(Index row_count, Index col_count, double density, Index class_count = 2)
      : rows(row_count), cols(col_count), classes(class_count), cells(rows * cols) {
    std::mt19937_64 random(0);
    const auto uniform = [&] { return static_cast<double>(random() >> 11) * 0x1p-53; };
    const double scale = 2 / std::sqrt(density * static_cast<double>(cols));
    for (Index i = 0; i < rows; ++i) {
      for (Index k = 0; k < cols; ++k) {
        // Row 1 of a sparse table is empty, and row 2 is full.
        if (density < 1 && i != 2 && (i == 1 || uniform() >= density)) continue;
        const double lean = k % classes == i % classes ? 0.3 : 0;
        cells[i * cols + k] = scale * (uniform() - 0.5 + lean);
      }
    }
    compress();
  }

  Table transposed() const {
    Table other = *this;
    std::swap(other.rows, other.cols);
    for (Index i = 0; i < rows; ++i) {
      for (Index k = 0; k < cols; ++k) other.cells[k * rows + i] = at(i, k);
    }
    other.compress();
    return other;
  }

  double at(Index i, Index k) const { return cells[i * cols + k]; }
  Matrix matrix(bool sparse) const {
    if (!sparse) return {rows, cols, cells.data(), false, cols, 1};
    return {rows, cols, values.data(), false, 0, 0, indices.data(), indptr.data()};
  }

  Index rows, cols, classes;
  Reals cells, values;
  std::vector<std::int32_t> indices, indptr;

 private:
  void compress() {
    values.clear(), indices.clear(), indptr.assign(1, 0);
    for (Index i = 0; i < rows; ++i) {
      for (std::int32_t k = 0; k < cols; ++k) {
        if (at(i, k) != 0) values.push_back(at(i, k)), indices.push_back(k);
      }
      indptr.push_back(static_cast<std::int32_t>(values.size()));
    }
    // A sanitizer sees a read past the end only if the allocation ends there too.
    values.shrink_to_fit(), indices.shrink_to_fit(), indptr.shrink_to_fit();
  }
};

}  // namespace fastsvm::check
