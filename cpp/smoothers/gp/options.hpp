#pragma once

#include "support/types.hpp"

// The Gaussian process's tuning constants. Variances are in units of the standardised response's.
// docs/automatic.md says on which data they were chosen.
namespace modelrobust::gp {

inline constexpr struct BasisOptions {
  double rank_fraction = 0.3;    // of a joint coordinate; the rest is linear in the column
  double chance_distance = 1.5;  // Kolmogorov distance from uniform, times sqrt(n), that is noise
  double max_chance_distance = 0.15;
  double knots_per_root_row = 0.5;  // of a rank warp
  double max_knots = 24;
  Index max_cosines = 24;    // of a curve; saved fits depend on the next two
  double cosine_span = 0.6;  // of the first cosine's half period; below 1, a curve's ends may slope
  double corner_frequency = 3;  // of the Matern 5/2 spectrum
  double clamp_margin = 0.5;    // ranges beyond the data at which shrunk terms are clamped
  double flat_variance = 300;   // stands for an unpenalised coefficient during the search
} kBasisOptions;

// A log-normal prior for each hyperparameter: its median, and the deviation of its logarithm.
inline constexpr struct PriorOptions {
  double noise = 0.3;
  double noise_deviation = 5;
  double site = 0.02;  // times the variance within sites
  double site_deviation = 3;
  double linear_terms = 0.3;  // shared between them, as are the next two
  double linear_deviation = 0.8;
  double quadratic_terms = 0.05;
  double quadratic_deviation = 1.3;
  double rows_per_term = 4;         // with fewer, the quadratic terms' median falls as their square
  double term_group_deviation = 3;  // of the common factor of either group
  double factor = 0.3;
  double factor_deviation = 3;
  double curves = 2;  // times the variance that the trend leaves, as is the next
  double curve_deviation = 2;
  double curve_group_deviation = 1;
  double joint = 0.5;
  double joint_deviation = 2.5;
  double length = 1.5;  // times sqrt(dimension) standard deviations of the coordinate
  double length_deviation = 1.5;
  double factor_spread = 0.5;  // stands for a factor's standard deviation
  double min_variance = 1e-10;
  double max_variance = 1e4;
} kPriorOptions;

inline constexpr struct OutlierOptions {
  double gross_quantile = 0.85;   // of the errors' sizes
  double gross_ratio = 4;         // an error beyond this many such quantiles is gross
  double smooth_gross_ratio = 7;  // the same among the smooth's errors, without a mixture
  double clean_count = 10;        // the mixture's Dirichlet prior, in rows
  double tail_count = 0.5;        // for its second component; later ones have less
  double variance_ratio = 9;      // between its successive components
  double max_clustering = 2.5;    // in standard errors; errors that cluster more get no mixture
  double clustering_ratio = 3;    // errors beyond this many of those quantiles do not count in it
  double rejected_weight = 0.2;
  double peak_error_ratio = 0.2;  // see finds_peak
  double unweighted_limit = 1e3;  // of the start that trusts every response
  Index min_clustering_sites = 60;
  Index clustering_neighbours = 8;
  Index convergence_rounds = 8;    // of reweighting, before clustered errors are tested again
  double remote_gap = 2;           // a gap of this ratio in robust distance separates remote rows
  double weight_tolerance = 0.05;  // a smaller change in every weight ends the reweighting
} kOutlierOptions;

inline constexpr struct SearchOptions {
  Index first_size = 300;  // sites in the successive samples
  Index second_size = 600;
  Index last_size = 1200;
  Index last_size_if_large = 1000;
  Index first_evaluations = 8;  // of the likelihood, in each round
  Index first_rounds = 4;
  Index brief_evaluations = 7;    // on a sample that is not the last
  double last_budget = 8e9;       // evaluations times the cubed size
  double tolerance = 0.05;        // in log likelihood
  double length_ratio = 0.25;     // between the length scales that are tried as starts
  Index max_short_dimension = 6;  // with more variables only the longest is
  double round_tolerance = 0.3;
  double information_ratio = 0.2;         // of Fisher's information to a variance's traces
  double length_information_ratio = 0.5;  // the same for a length scale
  double occam_fraction = 0.35;  // of Laplace's correction: the diagonal overstates the information
  double log_bonus = 1;          // prior log odds for the logarithm of a candidate column
  double few_rows_penalty = 12;  // times max(variables / 2, 1) / rows, added to the next
  double min_log_bayes_factor = 0.4;  // for any smooth; the mixing then rises linearly to 1
  double mixing_width = 2;
  double min_site_ratio = 0.25;  // a site variance below this fraction of the noise is dropped
} kSearchOptions;

inline constexpr struct LargeDataOptions {
  Index max_exact_sites = 2000;
  Index pilot_sites = 6000;  // or a sixteenth of all
  Index pilot_inducing = 64;
  Index sites_per_variable = 100;         // that set the length scales well enough for the pilot
  double min_joint_log_bayes_factor = 6;  // in the pilot fit; below it, few inducing points
  Index min_inducing = 16;
  double inducing_budget = 3e7;  // inducing points times sites, within the next two limits
  Index max_inducing = 640;
  Index max_inducing_if_huge = 256;
  double inducing_tolerance = 0.003;  // unexplained joint variance over the noise
  double cosine_threshold = 10;       // a cosine's prior variance over its sampling variance
  Index min_cosines = 4;
  Index max_total_cosines = 400;
  double search_budget = 3e9;         // evaluations times the cubed feature count
  double precision_tolerance = 0.15;  // a site whose weight moves by less is not summed again
  Index block_size = 192;             // neighbouring sites in the experts' search
  Index first_block_count = 4;
  Index block_count = 16;
  double local_length = 0.3;  // prior median of the experts' length scales over the joint term's
  double min_local_log_bayes_factor = 3;
  double cell_size = 224;  // at most
  double expert_size = 500;
  double growth_sites = 2e4;   // below this many sites, those two grow
  double centre_weight = 0.2;  // of the squared distance to a cell's centre, in choosing its sites
  double blend_radius = 0.5;   // squared, over the mean squared distance of an expert's sites
} kLargeDataOptions;

}  // namespace modelrobust::gp
