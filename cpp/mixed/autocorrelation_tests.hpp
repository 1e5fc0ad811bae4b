#pragma once

#include "mixed/series.hpp"
#include "solvers/training_data.hpp"

namespace modelrobust::mixed {

// A test that needs no smooth: whether y, about short quadratic pieces in the order of time, has
// more lag-1 correlation than independent errors would. False if the spec's test does not apply.
bool screen_autocorrelation(const ErrorStructure& errors, const TrainingData& training,
                            const VectorView& y);

// Whether an AR(1) fit's innovations are uncorrelated. They are not if it has mistaken a signal,
// too fast for the smooth, for correlated errors.
bool are_innovations_white(const Series& series, Vector innovations);

}  // namespace modelrobust::mixed
