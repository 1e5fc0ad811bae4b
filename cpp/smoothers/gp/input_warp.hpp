#pragma once

#include "smoothers/gp/archive.hpp"

namespace modelrobust::gp {

// A smooth increasing map from [0, 1] to a column's ranks: the monotone cubic through some of its
// quantiles, shrunk to the identity as far as a uniform sample could differ from it by chance.
struct RankWarp {
  // `sorted` ascends from 0 to 1.
  static RankWarp fit(const Vector& sorted);
  // Values outside [0, 1] get the rank of the nearest end.
  void apply(const VectorView& values, VectorRef ranks) const;

  void transfer(Archive& archive) { archive(knots, heights, slopes); }

  Vector knots;  // empty for the identity
  Vector heights;
  Vector slopes;
};

// The Kolmogorov distance of ascending values from the uniform distribution on their range. Tied
// values count at their middle rank, so evenly spaced levels of equal size have distance 0.
double measure_nonuniformity(const Vector& sorted);

}  // namespace modelrobust::gp
