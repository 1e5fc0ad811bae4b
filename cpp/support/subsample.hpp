#pragma once

#include "support/types.hpp"

// Deterministic samples of indices. They follow the golden-ratio sequence, so they are evenly
// spread and in step with no period of the data.
namespace modelrobust {

// Up to `max_count` ascending indices below `count`.
Indices select_spread_indices(Index count, Index max_count);

// One row of every `ratio`.
Indices select_subsample(Index row_count, Index ratio);

}  // namespace modelrobust
