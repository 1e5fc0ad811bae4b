#include "selection/criteria.hpp"

#include <cmath>
#include <stdexcept>

#include "inference/trace.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr double kFullLeverage = 1 - 1e-9;

}  // namespace

CriterionCurve::CriterionCurve(Criterion criterion, const HatOperator& fit, const VectorView& y,
                               const VectorView& residuals, const Tuning& tuning, double scale,
                               bool is_relaxed)
    : criterion_(criterion),
      weights_(fit.training().weights()),
      scale_(scale),
      rank_(double(fit.rank())),
      residuals_{evaluate_vector(residuals), evaluate_vector(Vector::Zero(y.size()))} {
  const bool press = criterion != Criterion::kGcv && criterion != Criterion::kAicc;
  if (press && tuning.passes > 1) {
    throw std::invalid_argument(
        "the PRESS criteria are defined for one pass; use passes=1, or 'gcv'");
  }
  LocalSmootherOptions options =
      fit.spec().make_smoother_options(tuning.bandwidth, y.size(), tuning.passes);
  options.is_reused = tuning.passes > 1 || fit.smooths_residuals();
  if (is_relaxed) options.relax_for_search();
  if (press) compute_leave_one_out(fit, y, options);
  if (criterion == Criterion::kPress) return;

  total_loss_ =
      compute_total_loss(y, fit.spec().has_smooth() ? fit.smooth_weights() : fit.model_weights());
  if (!fit.spec().has_smooth()) return;
  const auto smoother = fit.make_smoother(fit.training().point_set(), options);
  Vector& slope = residuals_.slope;
  smoother->apply(
      compute_multipass_input(*smoother, fit.smooths_residuals() ? residuals : y, tuning.passes),
      slope);
  if (!fit.smooths_residuals()) assign(slope, slope - (y - residuals));
  trace_gain_ = compute_trace_gain(fit, tuning, *smoother);
}

CriterionCurve::CriterionCurve(Criterion criterion, const TrainingData& training,
                               const VectorView& robust_weights, const VectorView& y,
                               const Vector& residuals, const Vector& left_out, double trace,
                               double scale)
    : criterion_(criterion),
      weights_(training.weights()),
      scale_(scale),
      rank_(trace),
      total_loss_(compute_total_loss(y, training.combine_weights(robust_weights))),
      residuals_{residuals, {}},
      left_out_{left_out, {}} {}

double CriterionCurve::compute_total_loss(const VectorView& y, const Vector& weights) const {
  return compute_loss(y.array() - parallel_sum(weights.cwiseProduct(y)) / parallel_sum(weights));
}

// Without row i the coefficients of Q move by -q_i v_i e_i / (1 - h_i), which changes the residuals
// that are smoothed: the smooth gains L_-i Q times that.
void CriterionCurve::compute_leave_one_out(const HatOperator& fit, const VectorView& y,
                                           LocalSmootherOptions options) {
  const Index n = y.size();
  const Vector& e = residuals_.start;
  std::unique_ptr<LocalSmoother> smoother;
  if (fit.spec().has_smooth()) {
    options.leave_one_out = true;
    smoother = fit.make_smoother(fit.training().point_set(), options);
  }
  Vector leverages = Vector::Zero(n);
  Vector carried = Vector::Zero(n);
  Vector smooth = Vector::Zero(n);
  for (Index j = 0; j < fit.rank(); ++j) {
    const Vector column = fit.compute_basis_column(j);
    const auto weighted = fit.model_weights().array() * column.array();
    leverages.array() += weighted * column.array();
    if (!smoother || !fit.smooths_residuals()) continue;
    smoother->apply(column, smooth);
    carried.array() += weighted * smooth.array();
  }
  if (smoother) smoother->apply(fit.smooths_residuals() ? VectorView(e) : y, smooth);

  const auto included = leverages.array() < kFullLeverage;
  left_out_.start = included.select(e.array() / (1 - leverages.array()), 0);
  if (fit.smooths_residuals()) {
    left_out_.slope = included.select(smooth + left_out_.start.cwiseProduct(carried), 0);
  } else {
    left_out_.slope = included.select(left_out_.start - (y - smooth), 0);
  }
}

template <class Residuals>
double CriterionCurve::compute_loss(const Residuals& residuals) const {
  const double squares = parallel_sum(weights_.array() * residuals.square());
  if (std::isnan(scale_) || std::isnan(squares)) return squares;
  const double threshold = Loss::kBisquareConstant * scale_;
  return square(threshold) / 3 *
         parallel_sum(bounded_bisquare(weights_.array().sqrt() * residuals.abs() / threshold));
}

double CriterionCurve::compute_loss_at(const Line& line, double mixing) const {
  return mixing == 0 ? compute_loss(line.start.array())
                     : compute_loss((line.start - mixing * line.slope).array());
}

double CriterionCurve::operator()(double mixing) const {
  const auto n = double(weights_.size());
  const double trace = rank_ + mixing * trace_gain_;
  const auto divide = [](double value, double divisor) {
    return divisor > 1e-9 && !std::isnan(value) ? value / divisor : kInfinity;
  };
  switch (criterion_) {
    case Criterion::kPress:
      return divide(compute_loss_at(left_out_, mixing), 1);
    case Criterion::kPressStar:
      return divide(compute_loss_at(left_out_, mixing), n - trace);
    case Criterion::kPressStarStar: {
      const double explained =
          total_loss_ > 0 ? 1 - compute_loss_at(residuals_, mixing) / total_loss_ : 1;
      return divide(compute_loss_at(left_out_, mixing), n - trace + (n - 1) * explained);
    }
    case Criterion::kAicc:
      return std::log(std::max(compute_loss_at(residuals_, mixing) / n, 1e-300)) + 1 +
             divide(2 * (trace + 1), n - trace - 2);
    default:
      return n - trace > 1e-6 ? n * compute_loss_at(residuals_, mixing) / square(n - trace)
                              : kInfinity;
  }
}

}  // namespace modelrobust
