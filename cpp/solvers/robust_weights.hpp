#pragma once

#include "losses/loss.hpp"
#include "solvers/local_scale.hpp"

namespace modelrobust {

// Turns the sizes of standardised residuals into the smooth's robust weights. With t a size over
// its row's scale and W the loss's weight,
//   weight = (W(t / 1.5) taper(t))^2,   taper = 1 - ((t - 4) / 4)^2 between 4 and 8, and 0 beyond.
// For Huber's loss that is 1 up to t = 2, and then about the precision of an error of that size.
class RobustWeights {
 public:
  // It refers to the points.
  RobustWeights(const Loss& loss, const MatrixView& points, const Vector& bandwidth)
      : loss_(loss), local_(points, bandwidth) {}

  // Finds the common scale, of at least `min_scale`, and the scales of clusters. A fit has used up
  // `skipped` of the sizes.
  void estimate_scales(const Vector& sizes, Index skipped, double min_scale);
  double scale() const { return scale_; }
  bool has_clusters() const { return !local_scales_.empty(); }
  // From now on, no row's scale is less than its entry here.
  void set_min_scales(Vector min_scales) { min_scales_ = std::move(min_scales); }
  // Overwrites the sizes.
  void compute_weights(Vector& sizes, VectorRef weights) const;

 private:
  Loss loss_;
  LocalScale local_;
  double scale_ = kNaN;
  double median_scale_ = kNaN;
  std::vector<LocalScale::RowScale> local_scales_;
  Vector min_scales_;
};

}  // namespace modelrobust
