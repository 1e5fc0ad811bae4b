#include "selection/gp_search.hpp"

#include <numeric>
#include <utility>

#include "smoothers/gp/options.hpp"
#include "smoothers/gp/process.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {
namespace {

// The trend alone has few hyperparameters, and an evaluation costs little.
constexpr Schedule kTrendSchedule{4, 4};

void start_at_centres(const Prior& prior, Index begin, Index end, Vector& hyperparameters) {
  for (Index i = begin; i < end; ++i) {
    if (prior.is_free(i)) hyperparameters[i] = prior.get_centre(i);
  }
}

// Moran's I of the sizes' cubed ranks among nearest neighbours, in standard errors. Sizes beyond
// the limit are neutral: bad readings may lie together too.
double measure_clustering(const Matrix& points, const Vector& sizes, double limit) {
  const Index n = sizes.size(), count = kOutlierOptions.clustering_neighbours;
  const auto is_counted = sizes.array() <= limit;
  Vector scores(n), distances(n);
  for (Index i = 0; i < n; ++i) scores[i] = std::pow(double((sizes.array() < sizes[i]).count()), 3);
  const double mean = sum_reproducibly(is_counted.select(scores, 0)) / double(is_counted.count());
  scores = is_counted.select(scores.array() - mean, 0);
  double sum = 0, radius = kNaN;
  for (Index i = 0; i < n; ++i) {
    compute_squared_distances(points, i, distances);
    distances[i] = kInfinity;
    radius = select_order_statistic(distances, double(count - 1), radius);
    const auto is_near = distances.array() <= (1 + 1e-9) * radius;
    sum += scores[i] * sum_reproducibly(is_near.select(scores, 0)) / double(is_near.count());
  }
  return sum / sum_reproducibly(scores.cwiseAbs2()) * std::sqrt(0.5 * double(n * count));
}

Matrix compute_sample_points(const Candidate& candidate, const MatrixView& columns) {
  return compute_points(candidate.basis, candidate.hyperparameters,
                        take_rows(columns, candidate.sample.get_first_rows()));
}

bool has_clustered_errors(const Candidate& candidate, const MatrixView& columns) {
  const Sample& sample = candidate.sample;
  if (sample.size() < kOutlierOptions.min_clustering_sites ||
      sample.robust_weights().minCoeff() > 0.8)
    return false;
  const Vector sizes = (sample.means() - candidate.left_out_means).cwiseAbs();
  const double limit =
      sample.find_gross_limit(candidate.left_out_means, kOutlierOptions.clustering_ratio);
  return measure_clustering(compute_sample_points(candidate, columns), sizes, limit) >
         kOutlierOptions.max_clustering;
}

Index count_rejected(const Candidate& candidate) {
  const Indices counts = candidate.sample.count_rejected_rows();
  return std::accumulate(counts.begin(), counts.end(), Index{0});
}

// Whether a third of the rejected rows, and at least three, have a rejected row as their nearest.
bool rejects_neighbours(const Candidate& candidate, const MatrixView& columns) {
  const Indices counts = candidate.sample.count_rejected_rows();
  const Index rejected_count = count_rejected(candidate);
  if (rejected_count < 3) return false;
  const Matrix points = compute_sample_points(candidate, columns);
  Vector distances(points.rows());
  Index paired_count = 0;
  for (Index site = 0; site < length(counts); ++site) {
    if (counts[site] == 0) continue;
    compute_squared_distances(points, site, distances);
    distances[site] = kInfinity;
    Index nearest = 0;
    distances.minCoeff(&nearest);
    if (counts[site] > 1 || counts[nearest] > 0) paired_count += counts[site];
  }
  return paired_count >= 3 && 3 * paired_count >= rejected_count;
}

// The candidate's largest leave-one-out error at the sites that `reference` rejects.
double compute_max_error(const Candidate& candidate, const Candidate& reference) {
  const Indices counts = reference.sample.count_rejected_rows();
  double maximum = 0;
  for (Index site = 0; site < length(counts); ++site) {
    if (counts[site] > 0)
      maximum = std::max(maximum,
                         std::abs(candidate.sample.means()[site] - candidate.left_out_means[site]));
  }
  return maximum;
}

// One length scale serves a lone peak badly, so the evidence undervalues it. A peak's rows predict
// each other, where a run of bad readings has a step at each end.
bool finds_peak(const Candidate& candidate, const Candidate& reference) {
  return compute_max_error(candidate, reference) <
         kOutlierOptions.peak_error_ratio * compute_max_error(reference, reference);
}

// From long length scales short waves look like noise, and the gradient is flat. So shorter ones
// are tried, for as long as each coordinate can hold several sites per length.
void choose_start(Candidate& candidate, Likelihood& likelihood, const Prior& prior) {
  const Layout layout = candidate.basis.get_layout();
  if (layout.numeric_count > kSearchOptions.max_short_dimension) return;
  SitePredictions left_out;
  double best = likelihood.evaluate(candidate.hyperparameters, candidate.sample, left_out).value;
  Vector trial = candidate.hyperparameters;
  // Very short length scales are noise again, so they must beat the trend alone too.
  trial[Layout::kNoise] += std::min(std::exchange(trial[Layout::kJoint], 0), trial[Layout::kNoise]);
  best = std::min(best, likelihood.evaluate(trial, candidate.sample, left_out).value - 1);
  trial[Layout::kJoint] = 0.7 * sum_noise(trial);
  trial.head(Layout::kJoint) *= 0.25;
  if (const double known = candidate.basis.structure().known_noise; known > 0) {
    trial[Layout::kNoise] = known;
    trial[Layout::kJoint] =
        std::max(trial[Layout::kJoint], candidate.hyperparameters[Layout::kJoint]);
  }
  start_at_centres(prior, Layout::kLengths, layout.curves(), trial);
  const double spacing =
      std::pow(double(candidate.sample.size()), -1 / double(std::min<Index>(layout.dimension, 3)));
  int step_count = 0;
  while (std::pow(kSearchOptions.length_ratio, step_count + 1) > spacing) ++step_count;
  try_shorter_lengths(candidate, likelihood, trial, step_count, best, 0);
}

}  // namespace

void try_shorter_lengths(Candidate& candidate, Likelihood& likelihood, Vector trial, int step_count,
                         double best_value, double margin) {
  const Index numeric_count = candidate.basis.get_layout().numeric_count;
  for (int step = 0; step < step_count; ++step) {
    trial.segment(Layout::kLengths, numeric_count) *= kSearchOptions.length_ratio;
    SitePredictions left_out;
    const double value = likelihood.evaluate(trial, candidate.sample, left_out).value;
    if (!(value < best_value - margin)) continue;
    best_value = value;
    candidate.hyperparameters = trial;
  }
}

void refine_candidate(Candidate& candidate, Likelihood& likelihood, const Prior& prior,
                      bool is_robust, Schedule schedule) {
  if (!is_robust) schedule = {1, schedule.round_count * schedule.evaluation_count};
  Vector& hyperparameters = candidate.hyperparameters;
  Sample& sample = candidate.sample;
  for (Index round = 0; round < schedule.round_count; ++round) {
    SitePredictions latest, left_out{sample.means(), Vector::Ones(sample.size())};
    const double earlier_score = candidate.score;
    candidate.score = prior.find_mode(
        [&](const Vector& trial) { return likelihood.evaluate(trial, sample, latest); },
        candidate.minimizer, schedule.evaluation_count, candidate.basis.get_layout(),
        hyperparameters, [&] { left_out = latest; });
    candidate.left_out_means = left_out.means;
    if (!is_robust) return;
    const double noise = hyperparameters[Layout::kNoise], site = hyperparameters[Layout::kSite];
    candidate.score -= sample.reweight(left_out, noise, site, candidate.rule);
    if (round > 0 && std::abs(earlier_score - candidate.score) < kSearchOptions.round_tolerance)
      return;
  }
}

double compute_log_odds(double log_bayes_factor, Index row_count, const Basis& basis) {
  // Each variable's curve is one more chance to fit the noise of few rows.
  const double multiplicity = std::max(0.5 * double(basis.get_layout().numeric_count), 1.0);
  return log_bayes_factor - kSearchOptions.min_log_bayes_factor -
         kSearchOptions.few_rows_penalty * multiplicity / double(row_count);
}

double compute_mixing(double log_odds) {
  return log_odds > 0 ? std::min(log_odds / kSearchOptions.mixing_width, 1.0) : 0;
}

Search::Search(const Task& task) : task_(task), state_(fit_first_sample(task.required_floors)) {
  const Index candidate_count =
      (task.candidate_floors.array() != task.required_floors.array()).count();
  if (candidate_count > 0)
    adopt_if_better(fit_first_sample(task.candidate_floors), kSearchOptions.log_bonus);
  if (candidate_count > 1) {
    const Vector floors = flip_transforms();
    if (floors != task.candidate_floors && floors != task.required_floors)
      adopt_if_better(fit_first_sample(floors), 0);
  }
  // Rejected rows that agree may be a narrow peak, which only a start that trusts them can find.
  if (task.is_robust && rejects_neighbours(state_.smooth, task.columns)) {
    State unweighted = fit_first_sample(state_.smooth.basis.log_floors(), Start::kWithAll);
    has_peak_ = finds_peak(unweighted.smooth, state_.smooth);
    if (has_peak_ || 2 * count_rejected(unweighted.smooth) < count_rejected(state_.smooth))
      adopt_if_better(std::move(unweighted), has_peak_ ? kInfinity : 0);
  }
  // From a lenient start, a rough smooth can absorb outliers that share a region with good rows.
  if (task.is_robust && !has_peak_ &&
      count_rejected(state_.trend) > count_rejected(state_.smooth) + 2) {
    State strict = fit_first_sample(state_.smooth.basis.log_floors(), Start::kWithoutRejected);
    has_peak_ =
        rejects_neighbours(strict.smooth, task.columns) && finds_peak(state_.smooth, strict.smooth);
    if (!has_peak_) adopt_if_better(std::move(strict), 0);
  }
  if (!validate_mixture()) refine_both({2, kSearchOptions.first_evaluations});
}

Search::State Search::fit_first_sample(const Vector& log_floors, Start start_kind) const {
  const Basis basis = task_.make_basis(log_floors, kBasisOptions.rank_fraction);
  const Layout layout = basis.get_layout();
  Candidate trend{basis, task_.sample.select(task_.get_first_sites(kSearchOptions.first_size)),
                  Vector::Zero(layout.size())};
  Sample& sample = trend.sample;
  Likelihood likelihood(basis, task_.columns, sample, {sample.size()});
  const Prior trend_prior = make_prior(basis, task_.columns, sample, 0);
  trend.hyperparameters.segment(Layout::kLengths, layout.dimension).setOnes();
  start_at_centres(trend_prior, 0, layout.size(), trend.hyperparameters);
  if (sample.has_replicates()) {
    trend.hyperparameters[Layout::kNoise] = sample.within_squares() / sample.within_dof();
  }
  // The smooth starts from weights that reject only what is gross: the rest may be its signal.
  if (start_kind == Start::kWithAll) {
    trend.rule = {kOutlierOptions.unweighted_limit, NoiseMixture()};
    sample.admit_responses(trend.rule.limit, sum_noise(trend.hyperparameters));
  } else if (task_.is_robust) {
    refine_candidate(trend, likelihood, trend_prior, false, {1, kTrendSchedule.evaluation_count});
    trend.rule = {sample.find_gross_limit(trend.left_out_means, kOutlierOptions.gross_ratio),
                  NoiseMixture()};
    sample.limit_gross_errors(trend.left_out_means, trend.rule.limit,
                              sum_noise(trend.hyperparameters), false);
  }
  refine_candidate(trend, likelihood, trend_prior, false, kTrendSchedule);
  Candidate smooth = trend;
  if (task_.is_robust) {
    refine_candidate(trend, likelihood, trend_prior, true, kTrendSchedule);
    smooth.sample.adopt_suspect_weights(trend.sample);  // a smooth could explain any remote rows
    if (start_kind == Start::kWithoutRejected) smooth = trend;
  }

  Vector& start = smooth.hyperparameters;
  double reference_variance = sum_noise(start);
  if (basis.structure().known_noise > 0) {  // which cannot have absorbed the trend's misfit
    const auto errors = (sample.means() - trend.left_out_means).array();
    reference_variance = std::max(reference_variance,
                                  sum_reproducibly(sample.precisions().array() * errors.square()) /
                                      sum_reproducibly(sample.precisions()));
  }
  const Prior prior = make_prior(basis, task_.columns, smooth.sample, reference_variance);
  start_at_centres(prior, Layout::kJoint, layout.terms(), start);
  start[Layout::kNoise] = std::min(start[Layout::kNoise], 0.5 * reference_variance);
  start[Layout::kSite] *= 0.1;
  smooth.minimizer = {};
  choose_start(smooth, likelihood, prior);
  refine_candidate(smooth, likelihood, prior, task_.is_robust,
                   {kSearchOptions.first_rounds, kSearchOptions.first_evaluations});
  return {std::move(trend), std::move(smooth), reference_variance};
}

// The trend alone stays in the user's variables.
void Search::adopt_if_better(State other, double bonus) {
  if (!(other.smooth.score < state_.smooth.score + bonus)) return;
  state_.smooth = std::move(other.smooth);
  state_.reference_variance = other.reference_variance;
}

// Each candidate column changes its scale if that alone raises the likelihood.
Vector Search::flip_transforms() const {
  const Candidate& best = state_.smooth;
  Vector floors = best.basis.log_floors();
  const auto evaluate = [&] {
    SitePredictions left_out;
    return Likelihood(task_.make_basis(floors, best.basis.rank_fraction()), task_.columns,
                      best.sample, {best.sample.size()})
        .evaluate(best.hyperparameters, best.sample, left_out)
        .value;
  };
  double value = evaluate();
  for (Index k = 0; k < floors.size(); ++k) {
    if (task_.candidate_floors[k] == task_.required_floors[k]) continue;
    const double earlier = std::exchange(floors[k], task_.candidate_floors[k] - floors[k]);
    const double flipped = evaluate();
    if (flipped < value - 1) {
      value = flipped;
    } else {
      floors[k] = earlier;
    }
  }
  return floors;
}

double Search::get_log_bayes_factor() const {
  return has_peak_ ? kInfinity : state_.trend.score - state_.smooth.score;
}

Prior Search::make_candidate_prior(const Candidate& candidate) const {
  const bool has_smooth = candidate.hyperparameters[Layout::kJoint] > 0;
  return make_prior(candidate.basis, task_.columns, candidate.sample,
                    has_smooth ? state_.reference_variance : 0);
}

void Search::refine(Candidate& candidate, Schedule schedule, bool has_new_sites) {
  if (&candidate == &state_.trend) schedule = kTrendSchedule;
  candidate.minimizer = {};
  Likelihood likelihood(candidate.basis, task_.columns, candidate.sample,
                        {candidate.sample.size()});
  const Prior prior = make_candidate_prior(candidate);
  if (has_new_sites && &candidate == &state_.smooth &&
      task_.sample.size() <= kLargeDataOptions.max_exact_sites &&
      candidate.hyperparameters[Layout::kNoise] > 0.3 * state_.reference_variance) {
    choose_start(candidate, likelihood, prior);
  }
  if (has_new_sites && (candidate.rule.mixture ||
                        (task_.is_robust && candidate.sample.robust_weights().minCoeff() < 1)))
    refine_candidate(candidate, likelihood, prior, true, {1, 1});
  refine_candidate(candidate, likelihood, prior, task_.is_robust, schedule);
}

void Search::refine_both(Schedule schedule) {
  for (Candidate* candidate : {&state_.trend, &state_.smooth}) refine(*candidate, schedule, false);
}

// Large errors that lie together are signal, or a noisier region, and not outliers.
bool Search::validate_mixture() {
  Candidate& smooth = state_.smooth;
  const auto is_clustered = [&](const Candidate& candidate) {
    return has_clustered_errors(candidate, task_.columns) ||
           (has_peak_ && rejects_neighbours(candidate, task_.columns));
  };
  if (!smooth.rule.mixture || !is_clustered(smooth)) return true;
  // Outliers that lie together pull the fit from their neighbours until the weights have converged.
  // A later sample starts from the first one's weights.
  if (smooth.sample.size() <= kSearchOptions.first_size) {
    Candidate converged = smooth;
    refine(converged, {kOutlierOptions.convergence_rounds, kSearchOptions.brief_evaluations},
           false);
    if (!is_clustered(converged)) {
      smooth = std::move(converged);
      return true;
    }
  }
  if (smooth.rule.limit < kOutlierOptions.unweighted_limit) {
    smooth.rule.limit = std::min(
        smooth.rule.limit,
        smooth.sample.find_gross_limit(smooth.left_out_means, kOutlierOptions.smooth_gross_ratio));
  }
  for (Candidate* candidate : {&state_.trend, &smooth}) {
    candidate->rule.mixture.reset();
    candidate->hyperparameters.head(Layout::kJoint) *= 2;
    candidate->sample.limit_gross_errors(candidate->left_out_means, candidate->rule.limit,
                                         sum_noise(candidate->hyperparameters), true);
  }
  return false;
}

void Search::grow(Index size, bool is_brief) {
  size = std::min(size, task_.sample.size());
  if (size <= state_.smooth.sample.size()) return;
  const Index second_size = kSearchOptions.second_size;
  const bool is_second = 5 * size <= 6 * second_size;
  if (!is_second) grow(second_size, true);
  const auto max_evaluations = Index(kSearchOptions.last_budget / std::pow(double(size), 3));
  Schedule schedule{1, kSearchOptions.brief_evaluations};
  if (!is_second) schedule.evaluation_count = std::clamp<Index>(max_evaluations, 3, 16);
  Indices positions(state_.smooth.sample.size());
  std::iota(positions.begin(), positions.end(), 0);
  for (Candidate* candidate : {&state_.trend, &state_.smooth}) {
    const ProgressScope progress(candidate == &state_.trend ? 0.02 : 0.4);
    Sample sample = task_.sample.select(task_.get_first_sites(size));
    if (task_.is_robust)
      sample.admit_responses(candidate->rule.limit, sum_noise(candidate->hyperparameters));
    sample.adopt_weights(candidate->sample, positions);
    candidate->sample = std::move(sample);
    refine(*candidate, schedule, true);
  }
  if (is_second && (!validate_mixture() || !is_brief))
    refine_both({2, kSearchOptions.first_evaluations});
}

}  // namespace modelrobust::gp
