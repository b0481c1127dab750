// The bodies of logistic_ops.hpp.
#pragma once

#include "simd/elementary.hpp"
#include "simd/logistic_ops.hpp"
#include "simd/product_body.hpp"

namespace fastsvm::simd::FASTSVM_LEVEL {
namespace logistic {

using namespace product;

// exp(x) for x ≤ 0. It stops at exp(−300), since subnormal numbers slow products a hundredfold.
FASTSVM_INLINE V decay(V x) { return exp2<double>(max(splat(-300.0), x) * 1.4426950408889634); }

// log(1 + u) for u in [0, 1], from the series of 2 artanh(s) with |s| < 0.172.
FASTSVM_INLINE V log_one_plus(V u) {
  const auto halved = u > 0.41421356237309503;
  const V s = (halved ? u - 1.0 : u) / (halved ? u + 3.0 : u + 2.0), square = s * s;
  V series = {};
  FASTSVM_UNROLL
  for (int power = 21; power > 0; power -= 2) series = series * square + 2.0 / power;
  return series * s + (halved ? splat(0.6931471805599453) : V{});
}

FASTSVM_INLINE V sigmoid_lanes(const Index* codes, const double* shares, double* scores,
                               double* bends) {
  Mask<double> code;
  __builtin_memcpy(&code, codes, sizeof code);
  const V share = load(shares), sign = code > 0 ? splat(-1.0) : splat(1.0);
  const V against = sign * load(scores), small = decay(-abs<double>(against));
  const V likelier = 1.0 / (1.0 + small), rarer = small * likelier;
  store(scores, share * sign * (against > 0.0 ? likelier : rarer));
  store(bends, share * likelier * rarer);
  return share * (max(V{}, against) + log_one_plus(small));
}

inline double sigmoid_loss(const Labelled rows, double* scores, double* bends) {
  V total = {};
  Index i = 0;
  for (; i + kWidth <= rows.count; i += kWidth) {
    total += sigmoid_lanes(rows.codes + i, rows.shares + i, scores + i, bends + i);
  }
  Index codes[kWidth] = {};
  double shares[kWidth] = {}, score[kWidth] = {}, bend[kWidth];
  for (Index k = i; k < rows.count; ++k) {
    codes[k - i] = rows.codes[k], shares[k - i] = rows.shares[k], score[k - i] = scores[k];
  }
  total += sigmoid_lanes(codes, shares, score, bend);
  for (Index k = i; k < rows.count; ++k) scores[k] = score[k - i], bends[k] = bend[k - i];
  return sum_lanes<double>(total);
}

FASTSVM_INLINE double sum_short(Short v) {
  double total = v[0];
  FASTSVM_UNROLL
  for (int lane = 1; lane < kShortWidth; ++lane) total += v[lane];
  return total;
}

inline double softmax_loss(const Labelled rows, double* scores, double* chances) {
  const Index width = rows.width, size = rows.count * width;
  Short lanes;
  for (int lane = 0; lane < kShortWidth; ++lane) lanes[lane] = lane;
  const auto used = [&](Index c) __attribute__((always_inline)) {
    return lanes < static_cast<double>(rows.scores - c);
  };
  for (double* z = scores; z < scores + size; z += width) {
    Short tops = z[0] - Short{};
    for (Index c = 0; c < width; c += kShortWidth) {
      tops = used(c) ? max(tops, read<Short>(z + c)) : tops;
    }
    double top = tops[0];
    FASTSVM_UNROLL
    for (int lane = 1; lane < kShortWidth; ++lane) top = max(top, tops[lane]);
    for (Index c = 0; c < width; c += kShortWidth) {
      write(z + c, used(c) ? read<Short>(z + c) - top : Short{});
    }
  }
  Index k = 0;
  for (; k + kWidth <= size; k += kWidth) store(chances + k, decay(load(scores + k)));
  for (; k < size; ++k) chances[k] = decay(splat(scores[k]))[0];
  double loss = 0;
  for (Index i = 0; i < rows.count; ++i, scores += width, chances += width) {
    Short sums = {};
    for (Index c = 0; c < width; c += kShortWidth) {
      sums += used(c) ? read<Short>(chances + c) : Short{};
    }
    const double total = sum_short(sums), each = 1 / total, share = rows.shares[i];
    loss += share * (__builtin_log(total) - scores[rows.codes[i]]);
    for (Index c = 0; c < width; c += kShortWidth) {
      const Short p = used(c) ? read<Short>(chances + c) * each : Short{};
      write(chances + c, p);
      write(scores + c, p * share);
    }
    scores[rows.codes[i]] -= share;
  }
  return loss;
}

inline double loss(const Labelled& rows, double* scores, double* state) {
  return rows.scores == 1 ? sigmoid_loss(rows, scores, state) : softmax_loss(rows, scores, state);
}

inline void bend(const Labelled& labelled, const double* state, double* __restrict changes) {
  const Labelled rows = labelled;
  if (rows.scores == 1) {
    for (Index i = 0; i < rows.count; ++i) changes[i] *= state[i];
    return;
  }
  for (Index i = 0; i < rows.count; ++i, state += rows.width, changes += rows.width) {
    Short sums = {};
    for (Index c = 0; c < rows.width; c += kShortWidth) {
      sums += read<Short>(state + c) * read<Short>(changes + c);
    }
    const double mean = sum_short(sums);
    for (Index c = 0; c < rows.width; c += kShortWidth) {
      write(changes + c,
            rows.shares[i] * read<Short>(state + c) * (read<Short>(changes + c) - mean));
    }
  }
}

}  // namespace logistic

constexpr LogisticOps logistic_ops() { return {logistic::loss, logistic::bend}; }

}  // namespace fastsvm::simd::FASTSVM_LEVEL
