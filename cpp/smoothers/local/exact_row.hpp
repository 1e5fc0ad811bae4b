#pragma once

#include "kernel_sums/tile_sums.hpp"

namespace modelrobust {

// One row of L, entry by entry. It is used for targets for which sums shared with a tile lose too
// many digits, or that may need the guard.
struct ExactRow {
  Indices positions;  // in the sources' tile order; negligible entries are omitted
  Vector entries;
  double unit_leverage = 0;
};

struct RowRequest {
  const double* target;
  double radius2 = 1;   // with a span, the squared bandwidth
  Index left_out = -1;  // a source position to ignore
};

// If no weighted source is in a compact kernel's support, the nearest sources are used, or with
// `left_out` set, the row is one NaN entry.
ExactRow compute_exact_row(const Geometry& geometry, const Tiles& sources, const Vector& weights,
                           const RowRequest& request);

}  // namespace modelrobust
