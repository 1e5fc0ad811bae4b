#include "smoothers/local/grid_smoother.hpp"

#include <cmath>

#include "kernel_sums/packed_grid.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr double kLeverageTolerance = 0.05;  // relative, in a cell; on average it is far smaller

void flag_cells(CellFlags& flags, const Vector& excess) {
  for_each_chunk(excess.size(), [&](Index begin, Index count) {
    std::uint8_t* cells = flags.data();
    for (Index i = begin; i < begin + count; ++i)
      cells[i] |= static_cast<std::uint8_t>(excess[i] >= 1);
  });
}

}  // namespace

GridSmoother::Grid::Grid(const GridSmoother& owner, const GridPlan& plan)
    : density(plan.density),
      lattice(plan.axes),
      nodes(is_separable(owner.options())
                ? make_convolved_nodes(lattice, owner.sources(), owner.geometry())
                : make_summed_nodes(lattice, owner.sources(), owner.options())),
      to_targets(lattice, owner.targets().points()),
      inaccurate(lattice.size()),
      fitted(make_pairs(lattice.size())) {}

GridSmoother::GridSmoother(const PointSet& sources, const PointSet& targets,
                           const LocalSmootherOptions& options, const GridPlan& plan)
    : CheckedSmoother(sources, targets, options), grid_(std::make_unique<Grid>(*this, plan)) {}

void GridSmoother::fit_nodes(const VectorView& z, Scaling scaling, bool new_weights) {
  Grid& grid = *grid_;
  const NodeValues values = grid.nodes->compute_values(weights(), new_weights, z, scaling.mean);
  const NodeValues leverages = new_weights ? grid.nodes->get_unit_leverages() : NodeValues{};
  if (new_weights) grid.error_factors = grid.nodes->compute_error_factors(max_weight());
  const double inverse_scale =
      1 / std::max(scaling.deviation + 1e-11 * std::abs(scaling.mean), 1e-300);
  const double inverse_tolerance =
      1 / std::max(options().check_factor * options().tolerance, 1e-300);
  Vector excess = make_vector(grid.lattice.size());  // each node's error divided by its tolerance
  const auto check_nodes = [&](Index begin, Index count) {
    const auto part = [&](const Vector& all) { return all.segment(begin, count).array(); };
    auto out = excess.segment(begin, count).array();
    out = (part(values.fine) - part(values.coarse)).abs() * inverse_scale;
    grid.fitted.row(0).segment(begin, count) = part(values.fine);
    // A large difference means that neither lattice resolves the fit, and the fine one is no
    // better.
    out *= (5 * out.sqrt()).min(1.0).max(part(grid.error_factors)) * inverse_tolerance;
    if (new_weights) {
      grid.fitted.row(1).segment(begin, count) = part(leverages.fine);
      out = out.max((part(leverages.coarse) / part(leverages.fine) - 1).abs() *
                    part(grid.error_factors).min(0.25) / kLeverageTolerance);
    }
    out = (out + 0 * part(values.fine) < 1e100).select(out, 1e100);  // NaN too
  };
  for_each_chunk(excess.size(), check_nodes, 3);
  flag_cells(grid.inaccurate, grid.lattice.max_over_stencils(std::move(excess)));
  if (!new_weights) return;
  flag_cells(grid.inaccurate,
             grid.lattice.max_over_corners(grid.nodes->flag_unguarded(max_weight())));
}

void GridSmoother::approximate(const VectorView& z, Scaling scaling, bool new_weights,
                               VectorRef out, VectorRef unit_leverages) {
  fit_nodes(z, scaling, new_weights);
  grid_->to_targets.gather(grid_->fitted, grid_->inaccurate, out,
                           unit_leverages.head(new_weights ? out.size() : 0));
}

bool GridSmoother::try_refine(const Indices& fallback_rows) {
  if (grid_->lattice.even_axes() == 0) return false;
  const auto finer = plan_grid(sources(), targets(), options(), 1.6 * grid_->density);
  if (!finer || !is_direct_slower(finer->nanoseconds, fallback_rows)) return false;
  grid_.reset();
  grid_ = std::make_unique<Grid>(*this, *finer);
  return true;
}

void GridSmoother::approximate_squared_norms(const VectorView& variances, VectorRef out) {
  const NodePairs pairs =
      grid_->nodes->compute_squared_norms(weights(), variances).transpose().replicate(2, 1);
  grid_->to_targets.gather(pairs, grid_->inaccurate, out, out.head(0));
  assign(out, out.array().max(0.0));
}

Vector GridSmoother::pack_grid() const {
  const Lattice& lattice = grid_->lattice;
  // A point is within half a cell's diagonal of one of its corners.
  double diagonal2 = 0;
  for (Index k = 0; k < sources().variable_count(); ++k) {
    const Axis& axis = lattice.axes()[k];
    if (axis.is_even()) diagonal2 += square(geometry().metric[k] / double(axis.nodes - 1));
  }
  const double radius =
      std::max(std::sqrt(get_support_radius2(options())) - 0.6 * std::sqrt(diagonal2), 0.0);
  CellFlags unusable = grid_->inaccurate;
  if (std::isfinite(radius))
    flag_cells(unusable, lattice.max_over_corners(grid_->nodes->flag_unsupported(square(radius))));
  return PackedGrid::pack(lattice, grid_->fitted.row(0).transpose(), unusable);
}

}  // namespace modelrobust
