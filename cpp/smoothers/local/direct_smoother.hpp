#pragma once

#include "smoothers/local/exact_row.hpp"
#include "smoothers/local/smoother.hpp"

namespace modelrobust {

// Sums over every source within the cutoff radius. Each target uses the cheapest method that meets
// the tolerance: its tile's sums in single precision, the same in double, or an ExactRow.
class DirectSmoother final : public LocalSmoother {
 public:
  // To leave rows out when the targets are only some of the sources, `source_rows` lists them.
  DirectSmoother(const PointSet& sources, const PointSet& targets,
                 const LocalSmootherOptions& options, const Indices& source_rows = {});

  // The smoother matrix L: a row for each target, a column for each source.
  Matrix to_dense();

  void apply_to_columns(const MatrixView& z, MatrixRef out) override;
  Index target_count() const override { return targets_->size(); }
  // The time of one solve and pass; then an estimate of it that needs no tiles.
  double nanoseconds() const { return nanoseconds_; }
  static double estimate_nanoseconds(const PointSet& sources, Index targets,
                                     const LocalSmootherOptions& options);

 private:
  struct LaneRow {
    Index lane;
    ExactRow cached;  // empty if it is too long to cache
  };
  struct Tile {
    TilePlan plan;
    std::vector<LaneRow> exact_rows;
  };

  void compute(const VectorView& z, Scaling scaling, bool new_weights, VectorRef out) override;
  const Vector& get_solved_leverages() override { return unit_leverages_; }
  void sum_squared_weights(const VectorView& variances, VectorRef out) override;

  // At most kDirect.max_columns columns; one, if the weights are new.
  void compute_columns(const MatrixView& z, const Scaling* scalings, bool new_weights,
                       MatrixRef out);
  void find_sources(TilePlan& plan) const;
  // Solves the tile's local systems, and leaves the sums of the current values in `sums`.
  void solve(Tile& tile, Lanes* sums);
  ExactRow make_row(const Tile& tile, Index lane) const;
  // visit(row of the target, its exact row) for the tile's exact rows.
  template <class Visit>
  void for_each_exact_row(const Tile& tile, const Visit& visit) const;
  // task(tile, scratch lanes) for every tile, on the job's threads.
  template <class Task>
  void for_each_tile(const Task& task);
  void write_tile(const Tile& tile, const Lanes& values, VectorRef out) const;
  Lanes* coefficients(const Tile& tile) {
    return coefficients_.data() + tile.plan.index * geometry_.basis.terms;
  }

  Geometry geometry_;
  double tolerance_;
  std::shared_ptr<const Tiles> sources_;
  std::shared_ptr<const Tiles> targets_;
  TileSums sums_;
  Indices left_out_;
  std::vector<Tile> tiles_;
  double nanoseconds_ = 0;
  // In the sources' tile order, and scaled to suit single precision.
  Vector sorted_weights_;
  Matrix sorted_values_;
  Matrix weighted_values_;
  std::vector<Lanes> coefficients_;
  Vector unit_leverages_;
  bool caches_dense_;
  Matrix cached_dense_;  // formed when the same weights are used again
};

}  // namespace modelrobust
