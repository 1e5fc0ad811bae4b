#include "smoothers/gp/input_warp.hpp"

#include <algorithm>
#include <cmath>

#include "smoothers/gp/options.hpp"

namespace modelrobust::gp {
namespace {

struct DistinctValues {
  std::vector<double> values;
  std::vector<double> ranks;  // middle ranks, scaled to run from 0 to 1
};

DistinctValues rank_distinct_values(const Vector& sorted) {
  DistinctValues distinct;
  for (Index begin = 0, end = 0; begin < sorted.size(); begin = end) {
    while (end < sorted.size() && sorted[end] == sorted[begin]) ++end;
    distinct.values.push_back(sorted[begin]);
    distinct.ranks.push_back(0.5 * double(begin + end));
  }
  const double first = distinct.ranks.front(), range = distinct.ranks.back() - first;
  for (double& rank : distinct.ranks) rank = range > 0 ? (rank - first) / range : 0;
  return distinct;
}

}  // namespace

double measure_nonuniformity(const Vector& sorted) {
  const auto [values, ranks] = rank_distinct_values(sorted);
  double distance = 0;
  for (Index i = 1; i + 1 < length(values); ++i) {
    const double position = (values[i] - values.front()) / (values.back() - values.front());
    distance = std::max(distance, std::abs(position - ranks[i]));
  }
  return distance;
}

RankWarp RankWarp::fit(const Vector& sorted) {
  const double root_count = std::sqrt(double(sorted.size()));
  const double chance_distance =
      std::min(kBasisOptions.chance_distance / root_count, kBasisOptions.max_chance_distance);
  const double strength = 1 - square(chance_distance / measure_nonuniformity(sorted));
  if (!(strength > 0)) return {};

  const auto [values, ranks] = rank_distinct_values(sorted);
  const double rank_step =
      1 / std::clamp(kBasisOptions.knots_per_root_row * root_count, 3.0, kBasisOptions.max_knots);
  Indices chosen{0};
  for (Index i = 1; i + 1 < length(values); ++i) {
    if (ranks[i] - ranks[chosen.back()] >= rank_step && 1 - ranks[i] >= 0.5 * rank_step) {
      chosen.push_back(i);
    }
  }
  chosen.push_back(length(values) - 1);

  const Index count = length(chosen);
  RankWarp warp{Vector(count), Vector(count), Vector(count)};
  for (Index i = 0; i < count; ++i) {
    warp.knots[i] = values[chosen[i]];
    warp.heights[i] = std::lerp(warp.knots[i], ranks[chosen[i]], strength);
  }
  // The harmonic mean of the neighbouring secants keeps each cubic monotone.
  const auto inverse_secant = [&](Index i) {
    i = std::clamp<Index>(i, 0, count - 2);
    return (warp.knots[i + 1] - warp.knots[i]) / (warp.heights[i + 1] - warp.heights[i]);
  };
  for (Index i = 0; i < count; ++i)
    warp.slopes[i] = 2 / (inverse_secant(i - 1) + inverse_secant(i));
  return warp;
}

void RankWarp::apply(const VectorView& values, VectorRef ranks) const {
  ranks = values.cwiseMax(0.0).cwiseMin(1.0);
  for (Index row = 0; knots.size() > 1 && row < values.size(); ++row) {
    const double value = ranks[row];
    Index i = 0;
    for (Index k = 1; k + 1 < knots.size(); ++k) i += Index{knots[k] <= value};
    const double width = knots[i + 1] - knots[i], t = (value - knots[i]) / width;
    ranks[row] = heights[i] + (heights[i + 1] - heights[i]) * t * t * (3 - 2 * t) +
                 width * t * (1 - t) * (slopes[i] * (1 - t) - slopes[i + 1] * t);
  }
}

}  // namespace modelrobust::gp
