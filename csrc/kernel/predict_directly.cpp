// Prediction without tiles: each row is measured against the support vectors where they lie.
#include <vector>

#include "kernel/predict.hpp"
#include "simd/ops.hpp"

namespace fastsvm {
namespace {

using simd::kTileLanes;
using simd::Measure;

// Measures one row at a time against all support vectors.
class Measurer {
 public:
  explicit Measurer(const KernelModel& model) : space_(model.space), support_(model.support) {}

  void operator()(const Matrix& X, Index row, double* out) {
    if (!support_.sparse()) {
      values_.assign(X.cols, 0.0);
      X.visit([&](const auto& view) {
        view.for_each(row, [&](Index k, double x) { values_[k] = x; });
      });
      return simd::tile_ops(0.0).measure(space_.measure(), values_.data(),
                                         support_.dense<double>().values, support_.rows, X.cols,
                                         out);
    }
    values_.clear(), columns_.clear();
    X.visit([&](const auto& view) {
      view.for_each(row, [&](Index k, double x) {
        if (x != 0) columns_.push_back(k), values_.push_back(x);
      });
    });
    columns_.push_back(X.cols);
    support_.visit([&](const auto& view) {
      for (Index s = 0; s < support_.rows; ++s) out[s] = merge(view, s);
    });
  }

 private:
  template <class View>
  double merge(const View& support, Index s) const {
    const bool by_distance = space_.by_distance();
    double sum = 0;
    Index next = 0;
    const auto add = [&](double x, double z) {
      sum += by_distance ? space_.norm_term(x - z) : x * z;
    };
    const auto catch_up = [&](Index column) {
      while (columns_[next] < column) add(values_[next++], 0);
    };
    support.for_each(s, [&](Index column, double z) {
      catch_up(column);
      add(columns_[next] == column ? values_[next++] : 0, z);
    });
    catch_up(support.cols);
    return sum;
  }

  const Space& space_;
  const Matrix& support_;
  std::vector<double> values_;
  std::vector<Index> columns_;
};

// Turns measures into kernel values, in place.
void link_directly(const Space& space, Span<double> values) {
  // An infinite distance is a value of zero, but an infinite product may have either sign.
  if (!space.by_distance()) require_in_range(values);
  static constexpr double kNoBias[kTileLanes] = {};
  simd::Link<double> link = space.link<double>();
  if (space.by_distance()) link.scale /= -2;
  // Zero times an infinite distance is still zero.
  if (link.scale == 0) std::fill(values.begin(), values.end(), 0.0);
  for (Index first = 0; first < values.size(); first += kTileLanes) {
    double* row = &values[first];
    simd::tile_ops(0.0).link(link, row, kNoBias, kNoBias, {1, kTileLanes}, &row);
  }
}

}  // namespace

void predict_directly(const KernelModel& model, const Matrix& X, Span<const Index> rows,
                      Answers answers) {
  const auto dot = simd::tile_ops(0.0).measure;
  const Index count = model.support.rows;
  std::vector<double> values(round_up(count, kTileLanes)), decisions;
  Measurer measure(model);
  Ballot ballot(model, answers);
  for (Index i : rows) {
    std::fill(values.begin() + count, values.end(), 0.0);
    measure(X, i, values.data());
    link_directly(model.space, values);
    decisions.assign(model.intercepts, model.intercepts + model.decisions());
    for (Index group = 0; group < model.groups; ++group) {
      const Index first = model.starts[group], size = model.starts[group + 1] - first;
      for (Index o = 0; o < model.outputs(); ++o) {
        double sum;
        dot(Measure::kProduct, values.data() + first, model.coefficients + o * count + first, 1,
            size, &sum);
        decisions[model.decision(group, o)] += sum;
      }
    }
    ballot.cast(i, decisions.data(), nullptr);
  }
}

}  // namespace fastsvm
