#pragma once

#include "fit/fitter.hpp"

namespace modelrobust {

// Fits each response by the smoother that the spec names or, if it is open, that suits the data.
// It refers to its arguments.
std::unique_ptr<Fitter> make_smooth_fitter(const Spec& spec, const TrainingData& training);

}  // namespace modelrobust
