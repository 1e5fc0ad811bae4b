#pragma once

#include "kernel_sums/tile_sums.hpp"

namespace modelrobust {

// For each target of a tile, the squared distance to its k-th nearest source.
Lanes compute_span_radii2(const Tiles& sources, const Tiles& targets, Index tile, Index k);

}  // namespace modelrobust
