#include "mixed/outliers.hpp"

#include <algorithm>

#include "losses/scale.hpp"
#include "support/job.hpp"

namespace modelrobust::mixed {
namespace {

// Weights stay 1 for nearly all normal errors, so that REML needs no consistency factors.
constexpr struct {
  double full_weight_limit = 2.5;  // in standard deviations of a row's prediction error
  double rejection_limit = 4.5;
  double max_error = 6;    // the scale is raised until no remaining error is larger
  double min_scale = 0.5;  // in REML standard deviations; tied values can make the median 0
  double max_scale = 1.5;  // the same; many outliers raise the median until they are removed
  double damping = 0.7;    // two rows that predict each other would otherwise swap values
  double tolerance = 0.02;
  int max_iterations = 60;
} kOutlierOptions;

}  // namespace

CleanResponse reject_outliers(const Posterior& posterior, const Vector& observed,
                              const Loss& loss) {
  using Array = Eigen::ArrayXd;
  const Index n = observed.size();
  const Array roots = posterior.compute_row_moments().precisions.array().sqrt();
  const Array deviations = (roots > 0).select(1 / roots, 0.0);
  // The second factor allows for the median's sampling error.
  const double widening =
      loss.get_relative_constant() * (1 + 4 / double(n - posterior.design().rank()));
  const double deviation = std::sqrt(posterior.error_variance());
  CleanResponse clean{observed, Vector::Ones(n)};
  for (int iteration = 0; iteration < kOutlierOptions.max_iterations; ++iteration) {
    throw_if_cancelled();
    const Vector residuals = clean.y - posterior.compute_fitted(posterior.fit(clean.y));
    const Array remaining = posterior.whitening().apply_precision(residuals).array() * deviations;
    const Array errors = remaining + (observed - clean.y).array() * roots;
    // The largest errors go first: they distort the predictions of other rows.
    const double scale =
        std::max(widening * std::clamp(estimate_median_scale(errors.abs().matrix(), 0),
                                       kOutlierOptions.min_scale * deviation,
                                       kOutlierOptions.max_scale * deviation),
                 remaining.abs().maxCoeff() / kOutlierOptions.max_error);
    const Array excess = (errors.abs() / scale - kOutlierOptions.full_weight_limit) /
                         (kOutlierOptions.rejection_limit - kOutlierOptions.full_weight_limit);
    clean.weights = (1 - excess.max(0.0).min(1.0).square()).square();
    const Array step = clean.weights.array() * errors - remaining;
    const bool has_converged = step.abs().maxCoeff() <= kOutlierOptions.tolerance * scale;
    clean.y.array() += (has_converged ? 1 : kOutlierOptions.damping) * step * deviations;
    if (has_converged) break;
  }
  clean.y = (clean.weights.array() < 1).select(clean.y, observed);
  return clean;
}

}  // namespace modelrobust::mixed
