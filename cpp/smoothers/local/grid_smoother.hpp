#pragma once

#include "kernel_sums/spreading.hpp"
#include "smoothers/local/checked_smoother.hpp"
#include "smoothers/local/grid_plan.hpp"
#include "smoothers/local/node_fits.hpp"

namespace modelrobust {

// Fits at the nodes of a lattice, and interpolates the fitted value. Every result is checked, cell
// by cell, against a lattice of half the density.
class GridSmoother final : public CheckedSmoother {
 public:
  GridSmoother(const PointSet& sources, const PointSet& targets,
               const LocalSmootherOptions& options, const GridPlan& plan);

  Vector pack_grid() const override;

 private:
  struct Grid {
    Grid(const GridSmoother& owner, const GridPlan& plan);

    double density;
    Lattice lattice;
    std::unique_ptr<NodeFits> nodes;
    Spreader to_targets;
    CellFlags inaccurate;  // never cleared: IRLS must not alternate between engines
    Vector error_factors;
    NodePairs fitted;  // value and unit leverage
  };

  void approximate(const VectorView& z, Scaling scaling, bool new_weights, VectorRef out,
                   VectorRef unit_leverages) override;
  void approximate_squared_norms(const VectorView& variances, VectorRef out) override;
  bool try_refine(const Indices& fallback_rows) override;

  void fit_nodes(const VectorView& z, Scaling scaling, bool new_weights);

  std::unique_ptr<Grid> grid_;
};

}  // namespace modelrobust
