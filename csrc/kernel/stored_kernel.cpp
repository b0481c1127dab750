#include "kernel/stored_kernel.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/buffer.hpp"
#include "kernel/gather_tiler.hpp"
#include "kernel/kernel_matrix.hpp"
#include "kernel/linear_product.hpp"

namespace fastsvm {
namespace {

class StoredKernel final : public Kernel {
 public:
  StoredKernel(std::unique_ptr<Kernel> kernel, Index size, Team& team)
      : kernel_(std::move(kernel)), stride_(round_up(size, kTileLanes)), values_(size * stride_) {
    std::vector<Index> all(size);
    std::iota(all.begin(), all.end(), 0);
    std::vector<float*> rows;
    for (Index row : all) rows.push_back(values_.data() + row * stride_);
    // Filling a band of rows at a time keeps their features in the cache.
    constexpr Index kBand = 20 * kTileRows;
    KernelMatrix matrix(*kernel_, team);
    const Span<const Index> every(all);
    for (Index first = 0; first < size; first += kBand) {
      matrix.fill<float>(every.slice(0, first + kBand), every.slice(first, kBand), &rows[first]);
    }
    mirror(rows, team);
  }

  Traits traits() const override {
    Traits traits = kernel_->traits();
    traits.cost = kGatherCost;
    traits.slow_load = false;
    return traits;
  }
  ErrorScales error_scales(Precision precision) const override {
    return kernel_->error_scales(precision);
  }
  std::unique_ptr<Tiler<float>> tiler(float) const override {
    return std::make_unique<Reader>(*this);
  }
  std::unique_ptr<Tiler<double>> tiler(double) const override { return kernel_->tiler(0.0); }
  std::unique_ptr<LinearProduct> linear_product() const override { return nullptr; }
  const float* stored_row(Index source) const override { return values_.data() + source * stride_; }

 private:
  // Copies the values below the diagonal to their places above it, and zeroes the padding.
  void mirror(Span<float* const> rows, Team& team) const {
    team.run_ranges(rows.size(), kTileLanes, [&](Index first, Index last, int) {
      for (Index start = first; start < rows.size(); start += kTileLanes) {
        const Index end = std::min<Index>(start + kTileLanes, rows.size());
        for (Index i = first; i < last; ++i) {
          for (Index j = std::max(start, i + 1); j < end; ++j) rows[i][j] = rows[j][i];
        }
      }
      for (Index i = first; i < last; ++i)
        std::fill(rows[i] + rows.size(), rows[i] + stride_, 0.0f);
    });
  }

  class Reader final : public GatherTiler<float, float> {
   public:
    explicit Reader(const StoredKernel& kernel) : kernel_(kernel) {}

   private:
    const float* row(Index source) const override { return kernel_.stored_row(source); }
    Index offset(Index target) const override { return target; }

    const StoredKernel& kernel_;
  };

  const std::unique_ptr<Kernel> kernel_;
  const Index stride_;
  Buffer<float> values_;
};

}  // namespace

Index store_values(std::unique_ptr<Kernel>& kernel, Index bytes, const Limits& limits) {
  const Kernel::Traits traits = kernel->traits();
  if (!traits.has_single || !traits.symmetric || !traits.cached()) return 0;
  const Index size = kernel->error_scales(Precision::kSingle).targets.size();
  const Index row_bytes = round_up(size, kTileLanes) * Index{sizeof(float)};
  if (row_bytes > bytes / size) return 0;
  Team team(limits);
  kernel = std::make_unique<StoredKernel>(std::move(kernel), size, team);
  return size * row_bytes;
}

}  // namespace fastsvm
