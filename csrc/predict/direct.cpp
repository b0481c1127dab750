// Prediction without tiles. It holds a few rows' kernel values, and takes the pairs of classes in
// turn.
#include <optional>
#include <vector>

#include "base/buffer.hpp"
#include "predict/pairwise.hpp"
#include "predict/predict.hpp"
#include "simd/ops.hpp"

namespace fastsvm {
namespace {

// The entries of support vectors in a task. Trades idle threads against packing the rows again.
constexpr Index kTaskEntries = 1 << 16, kFewestTaskVectors = 256;

class Predictor {
 public:
  Predictor(const KernelModel& model, const Matrix& X, Answers answers, Team& team)
      : model_(model),
        answers_(answers),
        team_(team),
        pairwise_(make_pairwise(model.function, model.support, X)) {}

  void predict(Span<const Index> rows) {
    stride_ = lanes_for(rows.size());
    evaluate_kernel(rows);
    const Index classes = model_.classes();
    votes_.assign(classes * stride_, 0);
    for (Index a = 0, decision = 0; a + 1 < classes; decision += classes - ++a) {
      decide_for(a, decision);
      for (Index lane = 0; lane < rows.size() && answers_.decisions; ++lane) {
        double* to = answers_.decisions + rows[lane] * model_.decisions() + decision;
        for (Index k = 0; k < classes - a - 1; ++k) to[k] = sums_[k * stride_ + lane];
      }
      if (answers_.winners) stride_ > 1 ? count_votes<true>(a) : count_votes<false>(a);
    }
    for (Index lane = 0; lane < rows.size() && answers_.winners; ++lane) {
      Index best = 0;
      for (Index c = 1; c < classes; ++c) {
        if (votes_[c * stride_ + lane] > votes_[best * stride_ + lane]) best = c;
      }
      answers_.winners[rows[lane]] = best;
    }
  }

 private:
  void evaluate_kernel(Span<const Index> rows) {
    const Index count = model_.support.rows, padded = round_up(count * stride_, kTileLanes);
    values_.reserve(padded);
    std::fill(values_.data() + count * stride_, values_.data() + padded, 0.0);
    pairwise_->load(rows);
    const Index width = model_.support.entries_a_row() + 16;
    const Index wanted = kTaskEntries / width / ceil_div(stride_, 8);
    const Index grain = round_up(std::max(wanted, kFewestTaskVectors), kTileLanes);
    team_.run_ranges(count, grain, [&](Index first, Index last, int) {
      double* out = values_.data() + first * stride_;
      pairwise_->compute(first, last, out);
      const Span<double> metrics(out, round_up((last - first) * stride_, kTileLanes));
      // An infinite distance is a value of zero, but an infinite product may have either sign.
      if (!model_.function.by_distance()) require_in_range(metrics);
      model_.function.map_metrics(metrics);
    });
  }

  // Adds a group's weighted kernel values to `count` successive sums, from this output on.
  void weigh(Index group, Index output, Index count, double* sums) const {
    const Index first = model_.starts[group], all = model_.support.rows;
    const double* values = values_.data() + first * stride_;
    const simd::StridedRows<double> coefficients{model_.coefficients + output * all + first, count,
                                                 model_.starts[group + 1] - first, all};
    if (stride_ == 1) {
      simd::tile_ops(0.0).pairwise(simd::Metric::kDot, values, coefficients, sums);
    } else {
      simd::ops().batch.pairwise(simd::Metric::kDot, {values, stride_}, coefficients, sums);
    }
  }

  // Finds the decisions between class a and each later one.
  void decide_for(Index a, Index decision) {
    const Index count = model_.classes() - a - 1;
    sums_.resize(count * stride_);
    for (Index k = 0; k < count; ++k) {
      std::fill_n(&sums_[k * stride_], stride_, model_.intercepts[decision + k]);
    }
    weigh(a, a, count, sums_.data());
    for (Index b = a + 1; b < model_.groups; ++b) weigh(b, a, 1, &sums_[(b - a - 1) * stride_]);
    require_in_range(sums_);
    drop_underflow(model_.function, sums_);
  }

  template <bool kBatch>
  void count_votes(Index a) {
    const Index stride = kBatch ? stride_ : 1;
    const double orientation = model_.orientation, *sum = sums_.data();
    float own[kMostBatchLanes] = {}, *other = &votes_[(a + 1) * stride];
    for (; sum != sums_.data() + sums_.size(); sum += stride, other += stride) {
      for (Index lane = 0; lane < stride; ++lane) {
        const float wins = orientation * sum[lane] > 0 ? 1.0f : 0.0f;
        own[lane] += wins;
        other[lane] += 1 - wins;
      }
    }
    for (Index lane = 0; lane < stride; ++lane) votes_[a * stride + lane] += own[lane];
  }

  const KernelModel& model_;
  const Answers answers_;
  Team& team_;
  const std::unique_ptr<Pairwise> pairwise_;
  Index stride_ = 1;  // Between the values of successive vectors, decisions or classes.
  Buffer<double> values_;
  std::vector<double> sums_;
  std::vector<float> votes_;
};

}  // namespace

void predict_directly(const KernelModel& model, const Matrix& X, Span<const Index> rows,
                      Answers answers, Team& team) {
  const Index batch = model.support.sparse() || !X.sparse() ? kMostBatchLanes : 1;
  std::vector<std::optional<Predictor>> predictors(team.threads());
  team.run_nested(ceil_div(rows.size(), batch), [&](Index task, int slot) {
    if (!predictors[slot]) predictors[slot].emplace(model, X, answers, team);
    predictors[slot]->predict(rows.slice(task * batch, batch));
  });
}

}  // namespace fastsvm
