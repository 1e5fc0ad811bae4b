#pragma once

#include "kernel_sums/expansion.hpp"
#include "smoothers/local/checked_smoother.hpp"

namespace modelrobust {

struct ExpansionPlan {
  double threshold;
  Expansion for_weights;
  Expansion for_values;
  double nanoseconds;  // of one solve and pass
};

// Expansions that should meet the tolerance on uniform rows; nullopt above `max_nanoseconds`.
std::optional<ExpansionPlan> plan_expansion(const PointSet& sources, const PointSet& targets,
                                            const LocalSmootherOptions& options,
                                            double max_nanoseconds);

// Solves the local fit at each target, with sums from expansions of the kernel.
class ExpandedSmoother final : public CheckedSmoother {
 public:
  ExpandedSmoother(const PointSet& sources, const PointSet& targets,
                   const LocalSmootherOptions& options, ExpansionPlan plan);

 private:
  void approximate(const VectorView& z, Scaling scaling, bool new_weights, VectorRef out,
                   VectorRef unit_leverages) override;
  void approximate_squared_norms(const VectorView& variances, VectorRef out) override;
  bool try_refine(const Indices& fallback_rows) override;

  void solve(VectorRef unit_leverages);
  Expansion::Series project(const Expansion& expansion, const Vector& values);
  // visit(first target, targets, their coefficients, their sums) for each tile of targets.
  template <class Visit>
  void for_each_tile(const Expansion& expansion, const Expansion::Series& series,
                     const Visit& visit);

  ExpansionPlan plan_;
  std::vector<Lanes> coefficients_;
  // Errors in the sums. These only tighten, since IRLS must not alternate between two engines.
  double error_ = 0;
  Vector max_errors_;      // at each target
  bool disabled_ = false;  // true if direct sums alone are cheaper
};

}  // namespace modelrobust
