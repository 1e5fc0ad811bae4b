#pragma once

#include "solvers/training_data.hpp"

// A nonlinear model enters the Gaussian process as its fit alone (the pilot), with its Jacobian
// there as the trend.
namespace modelrobust {

// R with J R orthonormal, without the directions in which the model is far from linear within one
// standard error. In those, such as the slope of a step, J is tiny at the rows but not between
// them.
Matrix compute_linear_root(const TrainingData& training, const Regression& pilot);

// The spec with the slope fixed, at the steepest that the doses resolve, in each built-in curve
// that the pilot has made a step: no smooth can cancel a step. Empty if there is none.
std::optional<Spec> limit_slopes(const Spec& spec, const TrainingData& training,
                                 const Regression& pilot);

}  // namespace modelrobust
