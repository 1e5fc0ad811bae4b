#include "support/subsample.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace modelrobust {
namespace {

// Term i of the sequence, scaled to [0, count).
Index get_golden_index(Index i, Index count) {
  return Index(std::fmod(double(i) * std::numbers::phi, 1) * double(count));
}

}  // namespace

Indices select_spread_indices(Index count, Index max_count) {
  Indices indices(std::min(count, max_count));
  for (Index i = 0; i < length(indices); ++i)
    indices[i] = count <= max_count ? i : get_golden_index(i, count);
  std::ranges::sort(indices);
  indices.erase(std::ranges::unique(indices).begin(), indices.end());
  return indices;
}

Indices select_subsample(Index row_count, Index ratio) {
  Indices rows(row_count / ratio);
  for (Index i = 0; i < length(rows); ++i) rows[i] = ratio * i + get_golden_index(i, ratio);
  return rows;
}

}  // namespace modelrobust
