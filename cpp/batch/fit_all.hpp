#pragma once

#include "batch/fit_arrays.hpp"

namespace modelrobust {

// Runs every fit of arrays that hold their inputs, and writes the outputs. Returns
// `smoother_states`.
Vector fit_all(BatchFitArrays& arrays);

}  // namespace modelrobust
