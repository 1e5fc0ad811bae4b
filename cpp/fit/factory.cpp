#include "fit/factory.hpp"

#include "fit/curve_fit.hpp"
#include "fit/family_fit.hpp"
#include "fit/family_fitter.hpp"
#include "fit/gp_fit.hpp"
#include "fit/local_fit.hpp"
#include "fit/mixed_fit.hpp"
#include "fit/mixed_fitter.hpp"
#include "fit/smoother_choice.hpp"

namespace modelrobust {
namespace {

std::unique_ptr<Fitter> make_independent_fitter(const Spec& spec, const TrainingData& training) {
  if (!spec.has_smooth() && spec.nonlinear) return std::make_unique<CurveFitter>(spec, training);
  if (!spec.has_smooth()) return std::make_unique<RegressionFitter>(spec, training);
  return make_smooth_fitter(spec, training);
}

}  // namespace

std::unique_ptr<Fitter> make_fitter(const Spec& spec, const TrainingData& training) {
  std::unique_ptr<Fitter> fitter = make_independent_fitter(spec, training);
  if (!spec.errors.random_effects.empty() ||
      spec.errors.autocorrelation != ErrorStructure::Autocorrelation::kNone) {
    fitter = std::make_unique<MixedFitter>(spec, training, std::move(fitter));
  }
  if (spec.family == Family::kGaussian) return fitter;
  return std::make_unique<FamilyFitter>(spec, training, std::move(fitter));
}

std::unique_ptr<const StoredFit> make_stored_fit(FitRecord record) {
  if (record.estimates.family != Family::kGaussian)
    return std::make_unique<FamilyFit>(std::move(record));
  if (has_error_structure(record)) return make_mixed_fit(std::move(record));
  if (record.spec.nonlinear && record.estimates.tuning.mixing == 0)
    return std::make_unique<CurveFit>(std::move(record));
  if (!record.spec.has_smooth()) return std::make_unique<RegressionFit>(std::move(record));
  if (record.estimates.smoother == SmootherKind::kGaussianProcess)
    return std::make_unique<GpFit>(std::move(record));
  return std::make_unique<LocalFit>(std::move(record));
}

}  // namespace modelrobust
