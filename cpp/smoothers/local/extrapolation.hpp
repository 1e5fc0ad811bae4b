#pragma once

#include "smoothers/local/smoother.hpp"

namespace modelrobust {

// Where the smooth is evaluated for each target.
//
// A target is supported within two bandwidths of a source (one for a compact kernel, anywhere with
// a span), and is then its own anchor. Beyond that the smooth is extrapolated from anchors: the
// points at that distance from the nearest sources, toward the target. Their weights vary
// continuously, and that of the nearest is 1 at the boundary of the support.
class Anchors {
 public:
  // The targets lie in [0, 1]^d. Those for which `known` is not NaN are known to be supported; it
  // may be empty.
  Anchors(const PointSet& sources, const LocalSmootherOptions& options, const MatrixView& targets,
          const Vector& known = {});

  const PointSet& point_set() const { return *point_set_; }
  bool is_supported(Index target) const { return supported_[target] != 0; }
  // From a row for each anchor to a row for each target.
  Matrix combine(Matrix at_anchors) const;

 private:
  // The first anchors are one for each target; these are the rest.
  struct Extra {
    Index target;
    double weight;
  };

  std::optional<PointSet> point_set_;
  std::vector<char> supported_;
  std::vector<Extra> extras_;
};

}  // namespace modelrobust
