#include "solvers/curve_problem.hpp"

#include <cmath>

#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  Index segment_rows = 4096;
  // The median scale and the fit can alternate for ever, so later updates of the scale are damped.
  int undamped_updates = 30;
  double gross_quantile = 0.75;  // of the distances from the median response
  double gross_ratio = 30;       // a response beyond this many such quantiles is gross
} kCurveProblemOptions;

using Packet = Eigen::Array<double, CurveBlock::kLanes, 1>;

Eigen::Map<const Packet> load_packet(const double* values) {
  return Eigen::Map<const Packet>(values);
}

// sum w a b, over a multiple of kLanes rows
double sum_products(const double* weights, const double* a, const double* b, Index count) {
  Packet sum = Packet::Zero();
  for (Index i = 0; i < count; i += CurveBlock::kLanes) {
    sum += load_packet(weights + i) * load_packet(a + i) * load_packet(b + i);
  }
  return sum.sum();
}

// The same for each pair k <= j of kWidth columns, in one pass.
template <int kWidth>
void sum_all_products(const double* weights, const double* columns, Index stride, Index count,
                      double* out) {
  constexpr int kPairCount = kWidth * (kWidth + 1) / 2;
  simd::Pack<double> sums[kPairCount];
  simd::unroll<kPairCount>([&](auto pair) { sums[pair] = simd::broadcast(0.0); });
  for (Index i = 0; i < count; i += CurveBlock::kLanes) {
    simd::unroll<kWidth>([&](auto j) {
      const auto weighted =
          simd::pmul(simd::load(weights + i), simd::load(columns + j * stride + i));
      simd::unroll<decltype(j)::value + 1>([&](auto k) {
        auto& sum = sums[j * (j + 1) / 2 + k];
        sum = simd::pmadd(weighted, simd::load(columns + k * stride + i), sum);
      });
    });
  }
  simd::unroll<kPairCount>([&](auto pair) { out[pair] = simd::predux(sums[pair]); });
}

}  // namespace

AsymptoteSolver::AsymptoteSolver(const NonlinearSpec& spec, double centre) {
  for (const Index slot : {BuiltinCurve::kBottom, BuiltinCurve::kTop}) {
    const Index index = spec.slots[0][slot];
    is_free[slot] = double(spec.is_free(index));
    if (!spec.is_free(index)) fixed[slot] = (index >= 0 ? spec.lower[index] : 0) - centre;
  }
}

CurveProblem::CurveProblem(const NonlinearSpec& spec, const MatrixView& columns,
                           const VectorView& y, const VectorView& weights, bool is_robust)
    : spec_(spec), row_count_(y.size()), groups_(spec.group_rows(columns)) {
  Index size = 0;
  rank_ = spec.count_free();
  for (Index level = 0; level < length(groups_); ++level) {
    const Index count = length(groups_[level]);
    for (Index first = 0; first < count; first += kCurveProblemOptions.segment_rows) {
      segments_.push_back(
          {level, size + first, std::min(kCurveProblemOptions.segment_rows, count - first)});
    }
    size += round_up(count, CurveBlock::kLanes);
    for (Index slot = 0; count == 0 && slot < length(spec.slots[level]); ++slot) {
      const Index index = spec.slots[level][slot];
      rank_ -= Index(spec.is_free(index) && spec.slots[level == 0 ? 1 : 0][slot] != index);
    }
  }
  inputs_.resize(size, length(spec.input_columns));
  response_.setZero(size);
  prior_weights_.setZero(size);
  Index begin = 0;
  for (const Indices& rows : groups_) {
    const Index padded = round_up(length(rows), CurveBlock::kLanes);
    spec.read_inputs(columns, rows, inputs_.middleRows(begin, padded));
    take_into(y, rows, response_.segment(begin, length(rows)));
    take_into(weights, rows, prior_weights_.segment(begin, length(rows)));
    begin += padded;
  }
  if (is_robust) {
    const double median = compute_median(y);
    const Vector distances = (y.array() - median).abs();
    const double limit = kCurveProblemOptions.gross_ratio *
                         select_order_statistic(
                             distances, kCurveProblemOptions.gross_quantile * double(y.size() - 1));
    has_gross_values_ = limit > 0 && parallel_max(distances) > limit;
    root_weights_ = prior_weights_.cwiseSqrt();
    robust_weights_.resize(size);
    weights_ = prior_weights_;
    if (has_gross_values_)
      weights_.array() *= (limit / (response_.array() - median).abs().max(limit)).square();
  }
  const Vector& first_weights = is_robust ? weights_ : prior_weights_;
  const double total_weight = parallel_sum(first_weights);
  centre_ = parallel_sum(first_weights.cwiseProduct(response_)) / total_weight;
  rounding_ = std::max(
      4e-15 * parallel_sum(first_weights.cwiseProduct(response_.cwiseAbs())) / total_weight,
      1e-140);
  const Index width = spec.curve->count_slots() + 1;
  outputs_.resize(size, width);
  last_coefficients_.setConstant(spec.start.size(), kNaN);
  partials_.resize(width * width, length(segments_));
  has_one_block_ = length(segments_) == 1 && length(groups_) == 1 && rank_ == width - 1 &&
                   std::ranges::is_sorted(spec.slots[0]);
  if (spec.builtin != nullptr && spec.builtin->kind() != BuiltinCurve::Kind::kBrainCousens &&
      length(groups_) == 1 && length(segments_) == 1) {
    for (const Index slot : {BuiltinCurve::kBottom, BuiltinCurve::kTop}) {
      if (spec.is_free(spec.slots[0][slot])) projected_[slot] = spec.slots[0][slot];
    }
  }
}

// visit(segment, its padded row count, its scratch)
template <class Visit>
void CurveProblem::for_each_segment(const Visit& visit) {
  const auto run = [&](Index s) {
    visit(segments_[s], round_up(segments_[s].count, CurveBlock::kLanes), &partials_(0, s));
  };
  if (length(segments_) == 1) return run(0);
  parallel_for(length(segments_), 20 * double(row_count_), run);
}

double CurveProblem::evaluate(Vector& coefficients) {
  const bool projects = std::max(projected_[0], projected_[1]) >= 0;
  return projects ? project_asymptotes(coefficients) : compute_cost(coefficients);
}

double CurveProblem::compute_cost(const Vector& coefficients) {
  if (!loss_.is_robust() && coefficients == last_coefficients_) return last_cost_;
  last_coefficients_ = coefficients;
  for_each_segment([&](const Segment& segment, Index count, double* scratch) {
    const Index begin = segment.begin;
    spec_.read_slots(segment.level, coefficients, scratch);
    spec_.curve->evaluate(scratch,
                          {inputs_.data() + begin, &outputs_(begin, 0), outputs_.rows(), count});
    double* values = &outputs_(begin, outputs_.cols() - 1);
    for (Index i = 0; i < count; ++i) values[i] = response_[begin + i] - values[i];
    scratch[0] = sum_products(weights().data() + begin, values, values, count);
  });
  return last_cost_ = partials_.row(0).sum();
}

// Variable projection: the shape is evaluated between 0 and 1, and then scaled by least squares.
double CurveProblem::project_asymptotes(Vector& coefficients) {
  using enum BuiltinCurve::Slot;
  const Index count = outputs_.rows(), last = outputs_.cols() - 1;
  double slots[kExtra + 1];
  spec_.read_slots(0, coefficients, slots);
  slots[kBottom] = 0;
  slots[kTop] = 1;
  const CurveBlock block{inputs_.data(), outputs_.data(), count, count};
  spec_.builtin->evaluate(slots, block);

  const double *w = weights().data(), *y = response_.data();
  const double *complement = block.get_output(kBottom), *shape = block.get_output(kTop);
  Packet cc = Packet::Zero(), cs = cc, ss = cc, cy = cc, sy = cc;
  for (Index i = 0; i < count; i += CurveBlock::kLanes) {
    const Packet c = load_packet(complement + i), s = load_packet(shape + i);
    const Packet wc = load_packet(w + i) * c, ws = load_packet(w + i) * s;
    const Packet centred = load_packet(y + i) - centre_;
    cc += wc * c;
    cs += wc * s;
    ss += ws * s;
    cy += wc * centred;
    sy += ws * centred;
  }
  const auto [bottom, top] =
      AsymptoteSolver(spec_, centre_).solve({cc.sum(), cs.sum(), ss.sum(), cy.sum(), sy.sum()});
  if (projected_[kBottom] >= 0) coefficients[projected_[kBottom]] = bottom + centre_;
  if (projected_[kTop] >= 0) coefficients[projected_[kTop]] = top + centre_;

  Packet cost = Packet::Zero();
  for (Index i = 0; i < count; i += CurveBlock::kLanes) {
    const Packet residual = load_packet(y + i) - centre_ - bottom * load_packet(complement + i) -
                            top * load_packet(shape + i);
    Eigen::Map<Packet>(block.get_output(last) + i) = residual;
    cost += load_packet(w + i) * residual.square();
    for (Index slot = kLocation; slot < last; ++slot) {
      Eigen::Map<Packet>(block.get_output(slot) + i) *= top - bottom;
    }
  }
  last_coefficients_ = coefficients;
  return last_cost_ = cost.sum();
}

void CurveProblem::linearize(NormalEquations& equations) {
  if (loss_.is_robust()) update_weights();
  const Index last = outputs_.cols() - 1;
  for_each_segment([&](const Segment& segment, Index count, double* products) {
    const double* w = weights().data() + segment.begin;
    if (last == 4)
      return sum_all_products<5>(w, &outputs_(segment.begin, 0), outputs_.rows(), count, products);
    for (Index j = 0; j <= last; ++j) {
      for (Index k = 0; k <= j; ++k) {
        *products++ =
            sum_products(w, &outputs_(segment.begin, j), &outputs_(segment.begin, k), count);
      }
    }
  });
  equations.products.setZero(spec_.start.size(), spec_.start.size());
  equations.gradient.setZero(spec_.start.size());
  equations.cost = 0;
  equations.max_reference_cost =
      loss_.is_robust() ? double(row_count_) * square(scale_) : kInfinity;
  if (has_one_block_) {
    const double* sums = partials_.data();
    for (Index j = 0; j < last; ++j) {
      for (Index k = 0; k <= j; ++k) equations.products(k, j) = equations.products(j, k) = *sums++;
    }
    for (Index j = 0; j < last; ++j) equations.gradient[j] = *sums++;
    equations.cost = *sums;
    return;
  }
  for (Index s = 0; s < length(segments_); ++s) {
    const Indices& slots = spec_.slots[segments_[s].level];
    const double* products = &partials_(0, s);
    const double* gradient = products + last * (last + 1) / 2;
    for (Index j = 0; j < last; products += ++j) {
      if (!spec_.is_free(slots[j])) continue;
      equations.gradient[slots[j]] += gradient[j];
      for (Index k = 0; k <= j; ++k) {
        if (!spec_.is_free(slots[k])) continue;
        equations.products(slots[k], slots[j]) = equations.products(slots[j], slots[k]) +=
            products[k];
      }
    }
    equations.cost += gradient[last];
  }
}

void CurveProblem::set_loss(Loss loss, ScaleRule rule) {
  loss_ = loss;
  rule_ = rule;
  last_coefficients_.setConstant(kNaN);
  update_count_ = 0;
}

double CurveProblem::estimate_scale(ScaleRule rule) {
  sizes_.resize(weights_.size());
  Index count = 0;
  for (const auto& [level, begin, size] : segments_) {
    sizes_.segment(count, size) = root_weights_.segment(begin, size)
                                      .cwiseProduct(residuals().segment(begin, size).cwiseAbs());
    count += size;
  }
  const Index skipped = rule == ScaleRule::kAdjusted ? rank_ - 1 : 0;
  return std::max(rule == ScaleRule::kBreakdown
                      ? estimate_breakdown_scale(sizes_.head(count), rank_, scale_)
                      : estimate_median_scale(sizes_.head(count), skipped, scale_),
                  rounding_);
}

void CurveProblem::update_weights() {
  if (rule_ != ScaleRule::kFixed) {
    const double scale = estimate_scale(rule_);
    const int excess = ++update_count_ - kCurveProblemOptions.undamped_updates;
    scale_ = excess > 0 ? scale_ + (scale - scale_) / (1 + 0.01 * square(excess)) : scale;
  }
  sizes_ = root_weights_.cwiseProduct(residuals().cwiseAbs());
  loss_.compute_weights(sizes_, scale_, robust_weights_);
  weights_ = prior_weights_.cwiseProduct(robust_weights_);
}

Vector CurveProblem::restore_order(const VectorView& values) const {
  Vector out = make_vector(row_count_);
  Index begin = 0;
  for (const Indices& rows : groups_) {
    for (Index i = 0; i < length(rows); ++i) out[rows[i]] = values[begin + i];
    begin += round_up(length(rows), CurveBlock::kLanes);
  }
  return out;
}

}  // namespace modelrobust
