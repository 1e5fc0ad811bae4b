#pragma once

#include "losses/loss.hpp"
#include "mixed/posterior.hpp"

namespace modelrobust::mixed {

// A response with each outlier moved towards its prediction from the other rows:
// y = prediction + weight (observed - prediction).
struct CleanResponse {
  Vector y;
  Vector weights;
};

// A row is predicted from its levels and its neighbours in time too, so neither an unusual level
// nor a long excursion of the errors counts as an outlier.
CleanResponse reject_outliers(const Posterior& posterior, const Vector& observed, const Loss& loss);

}  // namespace modelrobust::mixed
