#include "smoothers/local/expanded_smoother.hpp"

#include <cmath>
#include <numbers>

#include "smoothers/local/grid_plan.hpp"
#include "smoothers/local/local_solve.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr Index kTileSize = Lanes::SizeAtCompileTime;
constexpr struct ExpansionOptions {
  Index min_variables = 4;             // with fewer, a grid is faster
  double min_bandwidth = 0.04;         // keeps each axis below 256 functions
  double min_threshold = 1e-12;        // truncation threshold near the rounding error
  double min_nanoseconds = 5e6;        // below it, planning dominates
  double max_point_nanoseconds = 2e5;  // bounds the term count, and so the memory
  double norm_tolerance = 1e-2;        // relative error allowed in squared row norms
  double refinement = 10;              // divides the threshold at each refinement
} kExpansion;

std::optional<ExpansionPlan> try_plan(double threshold, const PointSet& sources,
                                      const PointSet& targets, const LocalSmootherOptions& options,
                                      double max_nanoseconds) {
  if (threshold < kExpansion.min_threshold) return {};
  const Geometry geometry(options.kernel, options.bandwidth, options.degree);
  const Index n = sources.size(), m = targets.size();
  const double limit = std::min(max_nanoseconds, kExpansion.max_point_nanoseconds * double(n + m));
  auto for_weights = Expansion::plan(geometry, 2 * options.degree, threshold, {n, m, limit});
  if (!for_weights) return {};
  const double solve_time = for_weights->nanoseconds(n, m);
  auto for_values =
      Expansion::plan(geometry, options.degree, threshold, {n, m, limit - solve_time});
  if (!for_values) return {};
  const double nanoseconds = solve_time + for_values->nanoseconds(n, m);
  return ExpansionPlan{threshold, *std::move(for_weights), *std::move(for_values), nanoseconds};
}

}  // namespace

std::optional<ExpansionPlan> plan_expansion(const PointSet& sources, const PointSet& targets,
                                            const LocalSmootherOptions& options,
                                            double max_nanoseconds) {
  if (!is_separable(options) || options.force_double) return {};
  if (sources.variable_count() < kExpansion.min_variables) return {};
  if (max_nanoseconds < kExpansion.min_nanoseconds) return {};
  if (options.bandwidth.minCoeff() < kExpansion.min_bandwidth) return {};
  // Sums grow with the rows, and the truncated terms about as their square root.
  const double fraction = 2e-4 * std::sqrt(std::min(double(sources.size()), 1e5));
  return try_plan(fraction * std::min(options.tolerance, 1e-2), sources, targets, options,
                  max_nanoseconds);
}

ExpandedSmoother::ExpandedSmoother(const PointSet& sources, const PointSet& targets,
                                   const LocalSmootherOptions& options, ExpansionPlan plan)
    : CheckedSmoother(sources, targets, options),
      plan_(std::move(plan)),
      coefficients_(ceil_div(targets.size(), kTileSize) * geometry().basis.terms),
      max_errors_(Vector::Constant(targets.size(), kInfinity)) {}

Expansion::Series ExpandedSmoother::project(const Expansion& expansion, const Vector& values) {
  Expansion::Series series = expansion.project(sources().points(), values);
  if (series.error > error_) error_ = (error_ > 0 ? 1.5 : 1) * series.error;
  return series;
}

template <class Visit>
void ExpandedSmoother::for_each_tile(const Expansion& expansion, const Expansion::Series& series,
                                     const Visit& visit) {
  const Index m = target_count();
  const Monomials& basis = geometry().basis;
  parallel_for(ceil_div(m, kTileSize), expansion.nanoseconds(0, m), [&](Index tile) {
    Lanes* sums = get_scratch<Lanes, ExpandedSmoother>(basis.moments());
    const Index first = tile * kTileSize, count = std::min(kTileSize, m - first);
    expansion.sum(series, targets().points().middleRows(first, count), sums);
    visit(first, count, coefficients_.data() + tile * basis.terms, sums);
  });
}

void ExpandedSmoother::solve(VectorRef unit_leverages) {
  const Monomials& basis = geometry().basis;
  std::vector<Lanes> at_origin(basis.terms, Lanes::Zero());
  at_origin[0].setOnes();
  const Vector scaled = evaluate_vector(weights() * (1 / max_weight()));
  const auto solve_tile = [&](Index first, Index count, Lanes* coefficients, const Lanes* moments) {
    LocalFits fits;
    fits.solve(basis, moments, at_origin.data(), nullptr, coefficients);
    unit_leverages.segment(first, count) = fits.unit_leverage.head(count) / max_weight();
    const Lanes limit = fits.mass * fits.get_allowed_error(options().tolerance);
    const Lanes allowed = (fits.is_unguarded() && limit > 0).select(limit, 0);
    for (Index i = 0; i < count; ++i)
      max_errors_[first + i] = std::min(max_errors_[first + i], allowed[i]);
  };
  for_each_tile(plan_.for_weights, project(plan_.for_weights, scaled), solve_tile);
}

void ExpandedSmoother::approximate(const VectorView& z, Scaling scaling, bool new_weights,
                                   VectorRef out, VectorRef unit_leverages) {
  if (disabled_) {
    out.setConstant(kNaN);
    return;
  }
  if (new_weights) solve(unit_leverages);
  const double unit = scaling.unit();
  const Vector scaled = evaluate_vector(weights().array() * (1 / max_weight()) *
                                        ((z.array() - scaling.mean) * (1 / unit)));
  const Index terms = geometry().basis.terms;
  const auto write = [&](Index first, Index count, const Lanes* coefficients, const Lanes* sums) {
    Lanes values = Lanes::Zero();
    for (Index t = 0; t < terms; ++t) values += coefficients[t] * sums[t];
    out.segment(first, count) = (max_errors_.segment(first, count).array() > error_)
                                    .select(values.head(count) * unit + scaling.mean, kNaN);
  };
  for_each_tile(plan_.for_values, project(plan_.for_values, scaled), write);
}

bool ExpandedSmoother::try_refine(const Indices& fallback_rows) {
  if (disabled_) return false;
  const auto estimate_direct = [&](Index count) {
    return count > 0 ? DirectSmoother::estimate_nanoseconds(sources(), count, options()) : 0;
  };
  std::optional<ExpansionPlan> best;
  double min_cost = estimate_direct(length(fallback_rows));
  for (double factor = kExpansion.refinement; plan_.nanoseconds < min_cost;
       factor *= kExpansion.refinement) {
    auto finer = try_plan(plan_.threshold / factor, sources(), targets(), options(), min_cost);
    if (!finer) break;
    // Finer expansions truncate more terms, so the error falls a little less than the threshold.
    const double error = error_ * std::pow(factor, -0.85);
    const double cost =
        finer->nanoseconds + estimate_direct((max_errors_(fallback_rows).array() <= error).count());
    if (cost >= min_cost) continue;
    min_cost = cost;
    best = std::move(finer);
    if (min_cost == best->nanoseconds) break;
  }
  if (!best) {
    disabled_ = plan_.nanoseconds > estimate_direct(target_count() - length(fallback_rows));
    return disabled_;
  }
  plan_ = *std::move(best);
  error_ = 0;
  max_errors_.setConstant(kInfinity);
  return true;
}

// The kernel's square is a narrower Gaussian.
void ExpandedSmoother::approximate_squared_norms(const VectorView& variances, VectorRef out) {
  if (disabled_) return;
  Geometry squared = geometry();
  squared.metric *= std::numbers::sqrt2;
  const Expansion expansion =
      *Expansion::plan(squared, 2 * options().degree, plan_.threshold, {0, 0, kInfinity});
  const Expansion::Series series = expansion.project(
      sources().points(),
      evaluate_vector((weights().array() / max_weight()).square() * variances.array()));
  const auto write = [&](Index first, Index count, const Lanes* coefficients, const Lanes* sums) {
    const Lanes norms = evaluate_quadratic(squared.basis, coefficients, sums);
    Lanes sizes = Lanes::Zero();
    for (Index t = 0; t < squared.basis.terms; ++t) sizes += coefficients[t].square();
    const auto is_accurate = series.error * sizes <= kExpansion.norm_tolerance * norms;
    out.segment(first, count) = Lanes(is_accurate.select(norms, kNaN)).head(count);
  };
  for_each_tile(expansion, series, write);
}

}  // namespace modelrobust
