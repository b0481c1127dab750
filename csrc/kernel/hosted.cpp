#include "kernel/hosted.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "base/buffer.hpp"
#include "kernel/operator.hpp"
#include "kernel/weights.hpp"

namespace fastsvm {
namespace {

// What a host is asked for, and what that costs.
struct Service {
  Index sources, targets;  // The most in one request.
  bool sums;
  double cost;  // The cycles of kTileLanes values.
};

// Trades the memory of a callable's temporaries, and the wait for Ctrl-C, against its gathering the
// same rows again for each block. The cost is that of vectorised code. It may be far higher.
constexpr Service kCallable{512, 4096, false, 30 * kTileLanes};
// Trades the rounding of a float32 sum, and the wait for Ctrl-C, against waiting for the device
// more than once in an update. Values are never worth caching on the host.
constexpr Service kDevice{1024, 1 << 19, true, 1};

// Targets in a task of adding the host's sums, which is bound by memory.
constexpr Index kTargetsPerTask = 1 << 14;

class HostedOperator final : public KernelOperator {
 public:
  HostedOperator(const Kernel& kernel, Host host, Service service, Team& team, Index cache_bytes)
      : KernelOperator(kernel, team, cache_bytes), host_(host), service_(service) {}

  void fill(Span<const Index> targets, Span<const Index> sources, ValueRows out) override {
    std::visit([&](auto rows) { fill_rows(targets, sources, rows); }, out);
  }

 private:
  template <class T>
  void fill_rows(Span<const Index> targets, Span<const Index> sources, T* const* rows) {
    for (Index first = 0; first < sources.size(); first += service_.sources) {
      const auto some = sources.slice(first, service_.sources);
      for (Index t = 0; t < targets.size(); t += service_.targets) {
        std::vector<void*> out;
        for (Index s = 0; s < some.size(); ++s) out.push_back(rows[first + s] + t);
        ask<T>(targets.slice(t, service_.targets), some, nullptr, out);
      }
    }
    for (Index s = 0; s < sources.size(); ++s) {
      std::fill(rows[s] + targets.size(), rows[s] + round_up(targets.size(), kTileLanes), T(0));
    }
  }

  void sum(Precision precision, Span<const Index> targets, const Moves& moves, Sums sums) override {
    for (Index first = 0; first < moves.size(); first += service_.sources) {
      Moves some;
      for (Index s = first; s < std::min(first + service_.sources, moves.size()); ++s) {
        some.add(moves.sources[s], moves.weights[s]);
      }
      for (Index t = 0; t < targets.size(); t += service_.targets) {
        const auto lanes = targets.slice(t, service_.targets);
        if (!service_.sums) {
          add_block(lanes, some, sums);
        } else if (precision == Precision::kSingle) {
          add_sums(lanes, some, sums, singles_);
        } else {
          add_sums(lanes, some, sums, doubles_);
        }
      }
    }
  }

  void add_block(Span<const Index> targets, const Moves& moves, Sums sums) {
    const Index stride = round_up(targets.size(), kTileLanes);
    std::vector<double*> rows(moves.size());
    doubles_.reserve(moves.size() * stride);
    for (Index s = 0; s < moves.size(); ++s) rows[s] = doubles_.data() + s * stride;
    fill(targets, moves.sources, rows.data());
    accumulate_filled(targets, moves, sums, rows.data());
  }

  template <class T>
  void add_sums(Span<const Index> targets, const Moves& moves, Sums sums, Buffer<T>& partial) {
    const Weights<T> weights(*this, moves, sums);
    const Index stride = targets.size();
    partial.reserve(weights.outputs() * stride);
    std::vector<void*> out;
    for (int o = 0; o < weights.outputs(); ++o) out.push_back(partial.data() + o * stride);
    ask(targets, moves.sources, weights.data(), out);
    team_.run_ranges(targets.size(), kTargetsPerTask, [&](Index first, Index last, int) {
      weights.commit(targets.slice(first, last - first), partial.data() + first, stride);
    });
  }

  template <class T>
  void ask(Span<const Index> targets, Span<const Index> sources, const T* weights,
           const std::vector<void*>& out) {
    team_.monitor().check();
    asked_.clear();
    for (Index source : sources) asked_.push_back(mapped(source));
    for (Index target : targets) asked_.push_back(mapped(target));
    const bool single = kPrecision<T> == Precision::kSingle;
    const HostRequest request{asked_, sources.size(), single, weights, length(out), out.data()};
    int failed = 0;
    try {
      failed = host_.answer(host_.context, request);
    } catch (...) {
      // An exiting Python is unwinding its daemon thread: see Monitor::poll.
      for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
    if (failed) throw Interrupted();
  }

  const Host host_;
  const Service service_;
  std::vector<Index> asked_;
  Buffer<float> singles_;
  Buffer<double> doubles_;
};

class HostedKernel final : public Kernel {
 public:
  HostedKernel(Host host, Service service, KernelTraits traits, std::vector<double> single_scales,
               std::vector<double> double_scales)
      : host_(host),
        service_(service),
        traits_(traits),
        single_scales_(std::move(single_scales)),
        double_scales_(std::move(double_scales)) {
    traits_.symmetric = true;
    traits_.calling_thread = true;
    traits_.cost = service.cost;
  }

  KernelTraits traits() const override { return traits_; }
  bool has_single() const override { return !single_scales_.empty(); }
  ErrorScales error_scales(Precision precision) const override {
    const auto& scales = precision == Precision::kSingle ? single_scales_ : double_scales_;
    return {scales, scales};
  }
  std::unique_ptr<KernelOperator> open(Team& team, Index cache_bytes) const override {
    return std::make_unique<HostedOperator>(*this, host_, service_, team, cache_bytes);
  }

 private:
  const Host host_;
  const Service service_;
  KernelTraits traits_;
  const std::vector<double> single_scales_, double_scales_;
};

}  // namespace

std::unique_ptr<Kernel> hosted_kernel(Host host, Span<const double> diagonal) {
  std::vector<double> scales(diagonal.begin(), diagonal.end());
  KernelTraits traits;
  traits.typical = exact_error_scales(scales);
  return std::make_unique<HostedKernel>(host, kCallable, traits, std::vector<double>(), scales);
}

std::unique_ptr<Kernel> device_kernel(Host host, const KernelFunction& function,
                                      Span<const double> norms, Index columns, bool single) {
  KernelFunction any_order = function;
  any_order.frame.unordered_sources = kDevice.sources;
  any_order.frame.typical.terms = static_cast<double>(columns);
  std::vector<double> singles, doubles;
  for (double norm : norms) {
    const RowSize row{norm, any_order.frame.typical.terms};
    singles.push_back(any_order.error_scale<float>(row));
    doubles.push_back(any_order.error_scale<double>(row));
  }
  function.require_fit(doubles);
  // The worst order widens the bound, but hardly the usual error, which is what traits describe.
  KernelTraits traits = function.traits();
  traits.on_device = true;
  if (!single || function.linear() || !function.suits_single(singles)) singles.clear();
  return std::make_unique<HostedKernel>(host, kDevice, traits, std::move(singles),
                                        std::move(doubles));
}

}  // namespace fastsvm
