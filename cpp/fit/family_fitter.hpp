#pragma once

#include "fit/fitter.hpp"

namespace modelrobust {

// Fits a binomial, Poisson or Gamma response by IRLS around the other Fitters, which see the
// working response on the link scale. It passes a Gaussian response on to `gaussian`. Its
// smoother_state is a WorkingState. It refers to the spec and the training data.
class FamilyFitter final : public Fitter {
 public:
  FamilyFitter(const Spec& spec, const TrainingData& training, std::unique_ptr<Fitter> gaussian)
      : spec_(spec), training_(training), gaussian_(std::move(gaussian)) {}

  Fit fit(const VectorView& y, VectorRef fitted) override;

 private:
  const Spec& spec_;
  const TrainingData& training_;
  std::unique_ptr<Fitter> gaussian_;
};

}  // namespace modelrobust
