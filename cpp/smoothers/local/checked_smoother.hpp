#pragma once

#include "smoothers/local/direct_smoother.hpp"

namespace modelrobust {

// An approximation that estimates its own error. Targets where that is too large get direct sums,
// or the approximation is refined if that is cheaper.
class CheckedSmoother : public LocalSmoother {
 public:
  CheckedSmoother(const PointSet& sources, const PointSet& targets,
                  const LocalSmootherOptions& options);

  bool is_adaptive() const final { return true; }
  Index target_count() const final { return targets_.size(); }

 protected:
  // These write NaN where the error may exceed the tolerance. New weights update unit_leverages.
  virtual void approximate(const VectorView& z, Scaling scaling, bool new_weights, VectorRef out,
                           VectorRef unit_leverages) = 0;
  virtual void approximate_squared_norms(const VectorView& variances, VectorRef out) = 0;
  // Refines if that is cheaper than direct sums at `fallback_rows`. True if anything changed.
  virtual bool try_refine(const Indices& fallback_rows) = 0;
  // Whether direct sums at `fallback_rows` would take longer than `nanoseconds`.
  bool is_direct_slower(double nanoseconds, const Indices& fallback_rows);

  const PointSet& sources() const { return sources_; }
  const PointSet& targets() const { return targets_; }
  const LocalSmootherOptions& options() const { return options_; }
  const Geometry& geometry() const { return geometry_; }

 private:
  // The targets that get direct sums.
  struct Fallback {
    Fallback(const CheckedSmoother& owner, Indices target_rows);

    Indices rows;
    PointSet points;
    DirectSmoother smoother;
  };

  void compute(const VectorView& z, Scaling scaling, bool new_weights, VectorRef out) final;
  const Vector& get_solved_leverages() final;
  void sum_squared_weights(const VectorView& variances, VectorRef out) final;

  void leave_rows_out(const VectorView& z, VectorRef out) const;

  const PointSet& sources_;
  const PointSet& targets_;
  LocalSmootherOptions options_;
  Geometry geometry_;
  std::unique_ptr<Fallback> fallback_;
  Vector unit_leverages_;
};

}  // namespace modelrobust
