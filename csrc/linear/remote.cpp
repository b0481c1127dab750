#include "linear/remote.hpp"

namespace fastsvm::linear {
namespace {

// A request is one of these, two numbers, and perhaps a vector.
enum Operation {
  kStart,
  kAim,
  kProbe,
  kAdvance,
  kMultipliers,
  kBalance,
  kCertify,
  kHessian,
  kDiagonal,
  kTimes
};

Reals flat(const Sums& sums) {
  Reals values = sums.pull;
  values.insert(values.end(), {sums.loss, sums.row_gaps});
  return values;
}

class Remote final : public Shards {
 public:
  Remote(Ask function, void* context, Index width, Index& steps)
      : ask_(function), context_(context), width_(width), steps_(steps) {}

  Start start(const double* model) override {
    const Reals sums = ask(3, kStart, model);
    return {sums[0], sums[1], sums[2]};
  }
  void aim(const double* direction) override { ++steps_, ask(0, kAim, direction); }
  Derivatives probe(double sigma, double step) override {
    const Reals sums = ask(2, kProbe, nullptr, sigma, step);
    return {sums[0], sums[1]};
  }
  void advance(double sigma, double step) override {
    sums_ = read(ask(width_ + 2, kAdvance, nullptr, sigma, step));
  }
  const Sums& sums() const override { return sums_; }
  void update_multipliers() override { ask(0, kMultipliers); }
  Balance balance() override { return Balance(ask(2, kBalance)); }
  Sums certify(const double* model, const Balance& balanced) override {
    return read(ask(width_ + 2, kCertify, model, balanced.above, -balanced.below));
  }
  const Square& hessian(double negligible) override {
    const Reals triangle = ask(width_ * (width_ + 1) / 2, kHessian, nullptr, negligible);
    hessian_.reset(width_);
    for (Index i = 0; i < width_; ++i) std::copy_n(&triangle[i * (i + 1) / 2], i + 1, hessian_[i]);
    return hessian_;
  }
  void hessian_diagonal(double* out) override {
    std::copy_n(ask(width_, kDiagonal).data(), width_, out);
  }
  void hessian_times(const double* v, double* out) override {
    std::copy_n(ask(width_, kTimes, v).data(), width_, out);
  }
  // A request takes as long as a Hessian.
  Times times() const override { return {1, width_ - 1 > kMostFactorised ? kInfinity : 1, 0}; }

 private:
  Reals ask(Index size, Operation operation, const double* v = nullptr, double a = 0,
            double b = 0) {
    Reals request{static_cast<double>(operation), a, b}, sum(size);
    if (v) request.insert(request.end(), v, v + width_);
    if (ask_(context_, request.data(), length(request), sum.data(), size)) throw Interrupted();
    return sum;
  }
  Sums read(const Reals& values) const {
    return {values[width_], values[width_ + 1], {values.begin(), values.begin() + width_}};
  }

  const Ask ask_;
  void* const context_;
  const Index width_;
  Index& steps_;
  Sums sums_;
  Square hessian_;
};

}  // namespace

Reals answer(Shard& shard, const Reals& request, Team& team) {
  shard.use(team);
  const double a = request[1], b = request[2], *v = request.data() + 3;
  Reals out(shard.data().matrix.cols + 1);
  switch (static_cast<Operation>(request[0])) {
    case kStart: {
      const Shards::Start start = shard.start(v);
      return {start.rows, start.cost, start.spread};
    }
    case kAim: return shard.aim(v), Reals();
    case kProbe: {
      const Derivatives found = shard.probe(a, b);
      return {found.slope, found.bend};
    }
    case kAdvance: return shard.advance(a, b), flat(shard.sums());
    case kMultipliers: return shard.update_multipliers(), Reals();
    case kBalance: {
      const Balance balance = shard.balance();
      return {balance.above, -balance.below};
    }
    case kCertify: return flat(shard.certify(v, Balance(Span<const double>(&request[1], 2))));
    case kHessian: {
      const Square& hessian = shard.hessian(a);
      out.clear();
      for (Index i = 0; i < hessian.size(); ++i)
        out.insert(out.end(), hessian[i], hessian[i] + i + 1);
      break;
    }
    case kDiagonal: shard.hessian_diagonal(out.data()); break;
    case kTimes: shard.hessian_times(v, out.data()); break;
  }
  return out;
}

Outcome newton_remote(Ask ask, void* context, const Single& single, const Options& options,
                      double* model, Index* steps, Team& team) {
  Remote shards(ask, context, single.cols + 1, *steps);
  return newton_single(shards, single, options, model, team);
}

}  // namespace fastsvm::linear
