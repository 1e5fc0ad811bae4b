#include "selection/gp_low_rank.hpp"

#include <algorithm>

#include "smoothers/gp/options.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {
namespace {

constexpr Index kInducingCandidates = 4000;
constexpr double kCertainEdf = 40;  // a smooth that uses more degrees of freedom needs no test

// For each curve, the cosines that this many sites could tell from 0.
Indices count_cosines(const Process& process, Index site_count) {
  const auto& options = kLargeDataOptions;
  const Layout layout = process.basis.get_layout();
  const double information = double(site_count) / sum_noise(process.hyperparameters);
  Indices counts = process.basis.cosine_counts();
  for (double threshold = options.cosine_threshold;; threshold *= 2) {
    Index sum = 0;
    for (Index k = 0; k < layout.numeric_count; ++k) {
      const double ratio = information * process.hyperparameters[layout.curves() + k];
      while (counts[k] > options.min_cosines &&
             !(ratio * square(get_cosine_amplitude(counts[k])) > threshold))
        --counts[k];
      sum += counts[k];
    }
    if (sum <= std::max(options.max_total_cosines, 2 * options.min_cosines * layout.numeric_count))
      return counts;
  }
}

}  // namespace

LowRankSolver::LowRankSolver(Task& task, Solution& solution, Index max_inducing)
    : task_(task),
      solution_(solution),
      process_(solution.process),
      features_(choose_features(max_inducing)),
      initial_(process_.hyperparameters),
      equations_(features_, task.columns, task.site_rows) {}

FeatureMap LowRankSolver::choose_features(Index max_inducing) {
  Vector& hyperparameters = process_.hyperparameters;
  process_.centre_rows.clear();
  if (hyperparameters[Layout::kJoint] == 0) return {process_.basis, hyperparameters, {}, {}};
  process_.cosine_counts = count_cosines(process_, task_.sample.size());
  Indices rows;
  for (const Index site : task_.get_first_sites(kInducingCandidates))
    rows.push_back(task_.site_rows[site]);
  const Matrix points =
      compute_points(process_.basis, hyperparameters, take_rows(task_.columns, rows));
  const InducingSelection selection = select_inducing_points(
      make_kernel(process_.basis.get_layout(), hyperparameters), points, max_inducing,
      kLargeDataOptions.inducing_tolerance * sum_noise(hyperparameters));
  for (const Index i : selection.rows) process_.centre_rows.push_back(rows[i]);
  // What they leave acts as noise, which replicates share.
  hyperparameters[hyperparameters[Layout::kSite] > 0 ? Layout::kSite : Layout::kNoise] +=
      selection.unexplained_variance;
  return {process_.basis, hyperparameters, process_.cosine_counts,
          take_rows(points, selection.rows)};
}

Vector LowRankSolver::compute_precisions() const {
  return task_.sample.compute_variances(initial_[Layout::kNoise], initial_[Layout::kSite])
      .cwiseInverse();
}

double LowRankSolver::get_noise_factor(const Vector& hyperparameters) const {
  return hyperparameters[Layout::kNoise] / initial_[Layout::kNoise];
}

void LowRankSolver::include_sites(Index count) {
  included_count_ = std::min(count, task_.sample.size());
  Vector precisions = compute_precisions();
  for (const Index site : task_.get_first_sites(task_.sample.size()).subspan(included_count_))
    precisions[site] = 0;
  equations_.update(precisions, task_.sample.means(), kLargeDataOptions.precision_tolerance);
}

double LowRankSolver::find_mode(Prior prior, Vector& hyperparameters) {
  const Layout layout = process_.basis.get_layout();
  prior.fix(Layout::kSite, Layout::kJoint);
  prior.fix(Layout::kLengths, layout.curves());
  const auto max_evaluations =
      Index(kLargeDataOptions.search_budget / std::pow(double(features_.size()), 3));
  Vector latest_traces = traces_ = Vector::Zero(layout.size());
  const auto evaluate = [&](const Vector& trial) {
    LikelihoodValue likelihood = equations_.solve(trial, get_noise_factor(trial)).likelihood;
    latest_traces = likelihood.traces;
    return likelihood;
  };
  LbfgsMinimizer minimizer;
  const double score =
      prior.find_mode(evaluate, minimizer, std::clamp<Index>(max_evaluations, 4, 12), layout,
                      hyperparameters, [&] { traces_ = latest_traces; });
  hyperparameters[Layout::kSite] = initial_[Layout::kSite] * get_noise_factor(hyperparameters);
  return score;
}

void LowRankSolver::search(const Prior& prior) {
  score_ = find_mode(prior, process_.hyperparameters);
}

bool LowRankSolver::test_joint_term(Prior prior) {
  Vector additive = process_.hyperparameters;
  additive[Layout::kJoint] =
      std::min(additive[Layout::kJoint], sum_noise(additive) / double(included_count_));
  prior.fix(Layout::kJoint, Layout::kLengths);
  if (find_mode(prior, additive) - score_ > kLargeDataOptions.min_joint_log_bayes_factor)
    return true;
  process_.hyperparameters = additive;
  return false;
}

// The smooth's variances are fixed in both searches, and a penalty replaces their prior.
double LowRankSolver::test_smooth(Prior prior) {
  const Layout layout = process_.basis.get_layout();
  Vector smooth = process_.hyperparameters, trend = smooth;
  const double edf = traces_[Layout::kJoint] +
                     sum_reproducibly(traces_.segment(layout.curves(), layout.numeric_count));
  if (smooth[Layout::kJoint] == 0 || edf > kCertainEdf) return kInfinity;
  trend[Layout::kJoint] = 0;
  trend.segment(layout.curves(), layout.numeric_count).setZero();
  prior.fix(Layout::kJoint, layout.terms());
  return find_mode(prior, trend) - find_mode(prior, smooth) -
         kLargeDataOptions.min_local_log_bayes_factor;
}

void LowRankSolver::solve_coefficients() {
  const double noise_factor = get_noise_factor(process_.hyperparameters);
  const NormalEquations::Solution solved = equations_.solve(process_.hyperparameters, noise_factor);
  process_.edf = solved.edf;
  process_.site_variances = noise_factor * equations_.precisions().cwiseInverse();
  process_.feature_coefficients =
      solved.coefficients.head(features_.size() - features_.inducing_count());
  process_.centre_coefficients = features_.convert_inducing_coefficients(solved.coefficients) /
                                 process_.hyperparameters[Layout::kJoint];
}

void LowRankSolver::solve() {
  solve_coefficients();
  solution_.site_values = predict_sites(task_, process_);
}

// The mean leverage stands for each site's: on this many sites it hardly matters.
SitePredictions LowRankSolver::make_predictions(Vector site_values) const {
  Vector variances =
      Vector::Constant(site_values.size(), sum_noise(process_.hyperparameters) * process_.edf /
                                               double(included_count_));
  return {std::move(site_values), std::move(variances)};
}

void LowRankSolver::reweight_included_sites() {
  solve_coefficients();
  const auto sites = task_.get_first_sites(included_count_);
  Sample included = task_.sample.select(sites);
  const SitePredictions predictions =
      make_predictions(MeanPredictor(process_, task_.columns)
                           .predict(take_rows(task_.columns, included.get_first_rows())));
  Vector& hyperparameters = process_.hyperparameters;
  included.reweight(predictions, hyperparameters[Layout::kNoise], hyperparameters[Layout::kSite],
                    solution_.rule);
  hyperparameters.head(Layout::kJoint) *= solution_.rule.get_variance_factor();
  task_.sample.adopt_weights(included, sites);
}

bool LowRankSolver::reweight() {
  constexpr double kNegligibleFraction = 0.003;
  Vector& hyperparameters = process_.hyperparameters;
  const Index site_count = task_.sample.size();
  Sample earlier = task_.sample;
  task_.sample.reweight(make_predictions(solution_.site_values), hyperparameters[Layout::kNoise],
                        hyperparameters[Layout::kSite], solution_.rule);
  const double factor = solution_.rule.get_variance_factor();
  const Vector ratios = compute_precisions().cwiseQuotient(equations_.precisions());
  const auto changed_count = double((ratios.array() < 0.6 || ratios.array() > 1.6).count());
  if (changed_count < kNegligibleFraction * double(site_count) && std::abs(factor - 1) < 0.1) {
    task_.sample = std::move(earlier);
    return false;
  }
  hyperparameters.head(Layout::kJoint) *= factor;
  return true;
}

}  // namespace modelrobust::gp
