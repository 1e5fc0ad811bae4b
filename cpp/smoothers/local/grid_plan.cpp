#include "smoothers/local/grid_plan.hpp"

#include <cmath>

#include "kernel_sums/convolution.hpp"
#include "kernel_sums/spreading.hpp"
#include "smoothers/local/direct_smoother.hpp"

namespace modelrobust {
namespace {

constexpr struct GridOptions {
  double max_doubles = 5e7;      // allocated at once: 400 MB
  double min_tolerance = 1e-11;  // below it, every axis must consist of levels
  double max_levels = 1024;      // per axis, since their filters are dense
  double min_pairs = 2e5;        // fewer source-target pairs are summed directly
} kGrid;

std::optional<GridPlan> plan_at_density(const PointSet& sources, const PointSet& targets,
                                        const LocalSmootherOptions& options, double density) {
  const Index d = sources.variable_count();
  const Monomials& basis = Monomials::get(d, std::max(options.degree, 1));
  const auto fields = double(basis.moments() + basis.terms);
  const bool exact = options.tolerance < kGrid.min_tolerance;
  const double span = double(options.neighbour_count) / double(sources.size());
  // With a span, the typical bandwidth for uniform rows.
  const double span_radius = span > 0 ? 0.6 * std::pow(span, 1 / double(d)) : 1;
  GridPlan plan{std::vector<Axis>(d), density, 0};
  double nodes = 1;
  double tap_count = 0;
  Index even_axes = 0;
  for (Index k = 0; k < d; ++k) {
    // The count is odd, and leaves a whole stencil on the coarser lattice that checks this one.
    const double half = 0.5 * density / std::min(options.bandwidth[k], span_radius);
    const double even_nodes = 2 * std::max(std::ceil(half - 1e-6), kStencil - 1.0) + 1;
    const auto max_levels = Index(std::min(exact ? kInfinity : even_nodes, kGrid.max_levels));
    Axis& axis = plan.axes[k];
    axis.levels = sources.find_levels(k, max_levels);
    if (&targets != &sources && !axis.levels.empty()) {
      const std::vector<double> requested = targets.find_levels(k, max_levels);
      if (requested.empty() || !std::ranges::includes(axis.levels, requested)) axis.levels.clear();
    }
    if (axis.is_even() && (exact || ++even_axes > Lattice::kMaxEvenAxes)) return std::nullopt;
    const double count = axis.is_even() ? even_nodes : double(axis.levels.size());
    nodes *= count;
    if (nodes * (1.6 * fields + 14) > kGrid.max_doubles) return std::nullopt;
    axis.nodes = static_cast<Index>(count);
    tap_count += double(Convolution::count_taps(axis, 1 / options.bandwidth[k])) / double(d);
  }
  // Measured on AMD Zen 5. A field takes about 1 + d / 3 filters, of 0.3 ns a packet.
  const double filtering = (1 + double(d) / 3) * (0.3 * tap_count / simd::kLanes<double> + 0.7);
  const double per_point = Spreader::estimate_point_time(even_axes);
  plan.nanoseconds = 3e4 + 20 * nodes + double(targets.size()) * per_point;
  if (is_separable(options)) {
    plan.nanoseconds += nodes * (1 + std::exp2(-double(d))) * fields * (filtering + 1) +
                        double(sources.size()) * per_point;
  } else {
    // Twice: this lattice often needs refinement, and a tile of nodes is wider than one of rows.
    plan.nanoseconds += 2 * DirectSmoother::estimate_nanoseconds(sources, Index(nodes), options);
  }
  if (even_axes >= 4) plan.nanoseconds *= 3;  // its stencils exceed the cache
  return plan;
}

}  // namespace

std::optional<GridPlan> plan_grid(const PointSet& sources, const PointSet& targets,
                                  const LocalSmootherOptions& options, double min_density) {
  if (double(sources.size()) * double(targets.size()) < kGrid.min_pairs) return std::nullopt;
  // A Gaussian's error of interpolation falls with the sixth power of the density.
  const double ratio = 1e-4 / std::clamp(options.tolerance, kGrid.min_tolerance, 1e-2);
  const double required = is_separable(options)
                              ? (6 + double(options.degree) / 2) * std::pow(ratio, 1.0 / 6)
                              : 24 * std::cbrt(ratio);
  auto plan = plan_at_density(sources, targets, options, std::max(required, min_density));
  if (!plan) return plan;
  // If nodes are cheap relative to rows, a denser lattice avoids direct sums in sparse regions.
  const auto try_denser = [&](double factor, double max_cost) {
    auto finer = plan_at_density(sources, targets, options, factor * plan->density);
    if (finer && finer->nanoseconds > max_cost * plan->nanoseconds) finer.reset();
    return finer;
  };
  // With one variable, nodes are always cheap.
  if (auto finer = try_denser(2, sources.variable_count() == 1 ? 2 : 1.15)) return finer;
  // From three variables on, boundary cells often fail the check, and replanning is expensive.
  if (sources.variable_count() < 3 || min_density > 0) return plan;
  return try_denser(1.15, 1.6).value_or(*plan);
}

}  // namespace modelrobust
