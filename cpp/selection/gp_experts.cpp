#include "selection/gp_experts.hpp"

#include <utility>

#include "selection/gp_search.hpp"
#include "smoothers/gp/options.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {
namespace {

// Errors that were large for the low-rank fit may be this stage's signal, so only gross ones are
// still down-weighted.
Sample compute_residuals(Sample sample, const Vector& site_values, const Task& task,
                         const OutlierRule& rule, double variance) {
  sample.subtract(site_values);
  if (task.is_robust)
    sample.limit_gross_errors(Vector::Zero(sample.size()), rule.limit, variance, false);
  return sample;
}

// The sites nearest to each of the first `count` sites, one block after another.
Indices find_neighbourhoods(const Task& task, const Matrix& points, Index count, Index size) {
  Indices sites;
  Vector distances = make_vector(points.rows());
  for (const Index anchor : task.get_first_sites(count)) {
    compute_squared_distances(points, anchor, distances);
    const double limit = select_order_statistic(distances, double(size - 1));
    const Index end = length(sites) + size;
    for (const bool takes_ties : {false, true}) {
      for (Index site = 0; site < distances.size() && length(sites) < end; ++site) {
        if (takes_ties ? distances[site] == limit : distances[site] < limit) sites.push_back(site);
      }
    }
  }
  return sites;
}

}  // namespace

bool select_local_hyperparameters(const Task& task, Solution& solution) {
  const auto& options = kLargeDataOptions;
  Process& process = solution.process;
  const Basis& basis = process.basis;
  const Layout layout = basis.get_layout();
  Vector null = process.hyperparameters;
  null[Layout::kJoint] = 0;
  null.tail(layout.size() - layout.curves()).setZero();
  const double variance = sum_noise(null);
  Vector start = null;
  start[Layout::kJoint] = 0.5 * variance;
  start.head(Layout::kJoint) *= 0.5;
  start.segment(Layout::kLengths, layout.dimension) *= options.local_length;

  Vector hyperparameters = start;
  for (const Index block_count : {options.first_block_count, options.block_count}) {
    const Indices sites =
        find_neighbourhoods(task, compute_site_points(process, hyperparameters, task.columns),
                            block_count, options.block_size);
    Indices block_ends;
    for (Index b = 1; b <= block_count; ++b) block_ends.push_back(b * options.block_size);
    Candidate independent{
        basis,
        compute_residuals(task.sample.select(sites), take(solution.site_values, sites), task,
                          solution.rule, variance),
        null, solution.rule};
    Candidate correlated = independent;
    correlated.hyperparameters = hyperparameters;
    Likelihood likelihood(basis, task.columns, independent.sample, block_ends, false);
    Prior prior = make_prior(basis, task.columns, independent.sample, 0);
    prior.fix(layout.terms(), layout.size());
    if (null[Layout::kSite] == 0) prior.fix(Layout::kSite, Layout::kJoint);
    refine_candidate(independent, likelihood, prior, task.is_robust, {3, 4});

    if (block_count == options.first_block_count) {
      // The joint term's length scales are long if it found nothing.
      SitePredictions left_out;
      try_shorter_lengths(correlated, likelihood, start, 3,
                          likelihood.evaluate(start, correlated.sample, left_out).value,
                          options.min_local_log_bayes_factor);
      hyperparameters = start = correlated.hyperparameters;
    }
    prior.set(Layout::kJoint, start[Layout::kJoint], kPriorOptions.joint_deviation, 1e-6 * variance,
              kPriorOptions.max_variance);
    Indices lengths;
    for (Index i = Layout::kLengths; i < layout.curves(); ++i) {
      prior.set(i, start[i], kPriorOptions.length_deviation, 1e-6, 1e3);
      lengths.push_back(i);
    }
    prior.add_group(lengths, kPriorOptions.term_group_deviation);
    refine_candidate(correlated, likelihood, prior, task.is_robust,
                     {2, kSearchOptions.brief_evaluations});
    if (!(independent.score - correlated.score > options.min_local_log_bayes_factor)) return false;
    hyperparameters = correlated.hyperparameters;
  }
  process.local_hyperparameters = hyperparameters;
  return true;
}

void fit_local_experts(Task& task, Solution& solution) {
  Process& process = solution.process;
  const Vector& hyperparameters = process.local_hyperparameters;
  const double noise = hyperparameters[Layout::kNoise],
               site_variance = hyperparameters[Layout::kSite];
  const MaternKernel kernel = make_kernel(process.basis.get_layout(), hyperparameters);
  const Matrix points = compute_site_points(process, hyperparameters, task.columns);
  const Index site_count = points.rows();
  const auto& options = kLargeDataOptions;
  // Fewer sites afford larger experts, which narrows the step from the exact process.
  const double growth = std::max(std::pow(options.growth_sites / double(site_count), 0.4), 1.0);
  process.experts =
      LocalExperts(points, task.get_first_sites(site_count), Index(growth * options.cell_size),
                   Index(growth * options.expert_size));
  auto& experts = process.experts.experts();
  Sample& residuals = task.sample = compute_residuals(std::move(task.sample), solution.site_values,
                                                      task, solution.rule, noise + site_variance);

  Vector& variances = process.local_site_variances;
  SitePredictions left_out{Vector::Zero(site_count),
                           Vector::Constant(site_count, kernel.variance())};
  for (const bool is_first_round : {true, false}) {
    const ProgressScope progress(0.5);
    const Vector earlier =
        std::exchange(variances, residuals.compute_variances(noise, site_variance));
    parallel_for(length(experts), 2e6 * double(experts.size()), [&](Index e) {
      LocalExperts::Expert& expert = experts[e];
      const Vector own_variances = take(variances, expert.sites);
      if (!is_first_round && own_variances == take(earlier, expert.sites)) return;
      const CholeskyFactor factor =
          factor_expert(kernel, take_rows(points, expert.sites), own_variances);
      expert.coefficients = factor.solve(take(residuals.means(), expert.sites));
      if (!is_first_round) return;
      // The cell's own sites come last, where the rows of L^-T are short.
      const Index first = length(expert.sites) - expert.own_count;
      const Vector precisions = factor.compute_inverse_transpose(first).compute_squared_row_norms();
      for (Index i = first; i < precisions.size(); ++i) {
        const Index site = expert.sites[i];
        left_out.means[site] = residuals.means()[site] - expert.coefficients[i] / precisions[i];
        left_out.variances[site] = std::max(1 / precisions[i] - variances[site], 1e-100);
      }
    });
    if (!is_first_round) break;
    const double local_edf =
        parallel_sum(left_out.variances.array() / (left_out.variances + variances).array());
    process.edf += local_edf * (1 - process.edf / double(site_count));
    if (!task.is_robust) break;
    task.sample.reweight(left_out, noise, site_variance, solution.rule);
  }
  solution.site_values = predict_sites(task, process);
}

}  // namespace modelrobust::gp
