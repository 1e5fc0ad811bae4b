#pragma once

#include "fit/fitter.hpp"

namespace modelrobust {

// Fits random effects and AR(1) errors by REML. It refers to the spec and the training data.
class MixedFitter : public Fitter {
 public:
  // `independent` serves a response that turns out to need neither.
  MixedFitter(const Spec& spec, const TrainingData& training, std::unique_ptr<Fitter> independent)
      : spec_(spec), training_(training), independent_(std::move(independent)) {}

  Fit fit(const VectorView& y, VectorRef fitted) override;

 private:
  // Empty if the AR(1) errors were only to be tested, and are rejected.
  std::optional<Fit> fit_structure(const VectorView& y, bool is_correlated, VectorRef fitted) const;

  const Spec& spec_;
  const TrainingData& training_;
  std::unique_ptr<Fitter> independent_;
};

}  // namespace modelrobust
