// Tiles read from a matrix of values in memory.
#pragma once

#include "kernel/kernel.hpp"

namespace fastsvm {

// About how many cycles one row of such a tile takes.
inline constexpr double kGatherCost = 2 * kTileLanes;

template <class T, class Stored>
class GatherTiler : public Tiler<T> {
 public:
  void load(Span<const Index> targets) final {
    for (Index lane = 0; lane < kTileLanes; ++lane) {
      offsets_[lane] = offset(targets[lane < targets.size() ? lane : 0]);
    }
  }
  void compute(Span<const Index> sources, T* const* out) final {
    for (Index r = 0; r < sources.size(); ++r) {
      const Stored* values = row(sources[r]);
      for (int lane = 0; lane < kTileLanes; ++lane) out[r][lane] = values[offsets_[lane]];
    }
  }

 private:
  // The value for a source and a target is row(source)[offset(target)].
  virtual const Stored* row(Index source) const = 0;
  virtual Index offset(Index target) const = 0;

  Index offsets_[kTileLanes];
};

}  // namespace fastsvm
