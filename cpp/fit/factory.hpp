#pragma once

#include "fit/stored_fit.hpp"

// Chooses the classes that fit and evaluate a spec.
namespace modelrobust {

// Called for each fit, or once for the responses that share `training`. It refers to its arguments.
std::unique_ptr<Fitter> make_fitter(const Spec& spec, const TrainingData& training);

std::unique_ptr<const StoredFit> make_stored_fit(FitRecord record);

}  // namespace modelrobust
