#include "smoothers/gp/prior.hpp"

#include "smoothers/gp/options.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {

Prior::Prior(Index size)
    : centres_(Vector::Zero(size)), precisions_(centres_), lower_(centres_), upper_(centres_) {}

void Prior::set(Index index, double centre, double log_deviation, double lower, double upper) {
  centres_[index] = std::log(centre);
  precisions_[index] = 1 / square(log_deviation);
  lower_[index] = std::log(lower);
  upper_[index] = std::log(std::max(upper, lower));
}

void Prior::add_group(Indices members, double mean_log_deviation) {
  groups_.push_back({std::move(members), 1 / square(mean_log_deviation)});
}

double Prior::find_mode(const std::function<LikelihoodValue(const Vector&)>& evaluate,
                        LbfgsMinimizer& minimizer, Index max_evaluations, const Layout& layout,
                        Vector& hyperparameters,
                        const std::function<void()>& on_improvement) const {
  const auto is_free = precisions_.array() > 0;
  const auto expand = [&](const Vector& logs) -> Vector {
    return is_free.select(logs.array().exp(), hyperparameters);
  };
  double best_value = kInfinity, occam_penalty = 0;
  const auto objective = [&](const Vector& logs) {
    const LikelihoodValue likelihood = evaluate(expand(logs));
    Vector deviations = logs - centres_;
    double penalty = 0;
    for (const auto& [members, mean_precision] : groups_) {
      double weighted_sum = 0, precision = mean_precision;
      for (const Index i : members) {
        weighted_sum += precisions_[i] * deviations[i];
        precision += precisions_[i];
      }
      for (const Index i : members) deviations[i] -= weighted_sum / precision;
      penalty += mean_precision * square(weighted_sum / precision);
    }
    const Vector pull = precisions_.cwiseProduct(deviations);
    // Fisher's information is about proportional to the trace, as in the EM algorithm.
    Vector information = kSearchOptions.information_ratio *
                         (likelihood.traces.cwiseAbs() + likelihood.quadratics.cwiseAbs());
    information.segment(Layout::kLengths, layout.dimension) *=
        kSearchOptions.length_information_ratio / kSearchOptions.information_ratio;
    ObjectiveValue result{
        likelihood.value + 0.5 * (penalty + pull.dot(deviations)),
        is_free.select(0.5 * (likelihood.traces - likelihood.quadratics) + pull, 0),
        is_free.select(information + precisions_, 1)};
    if (result.value < best_value) {
      best_value = result.value;
      // Laplace's approximation, with a diagonal Hessian.
      occam_penalty =
          0.5 * sum_reproducibly(
                    is_free.select(result.curvature.cwiseQuotient(precisions_), 1).array().log());
      if (on_improvement) on_improvement();
    }
    return result;
  };
  Vector logs = is_free.select(hyperparameters.array().max(1e-300).log(), 0);
  minimizer.minimize(
      objective, lower_, upper_,
      {.max_evaluations = int(max_evaluations), .tolerance = kSearchOptions.tolerance}, logs);
  hyperparameters = expand(logs);
  return best_value + kSearchOptions.occam_fraction * occam_penalty;
}

Prior make_prior(const Basis& basis, const MatrixView& columns, const Sample& sample,
                 double reference_variance) {
  const auto& options = kPriorOptions;
  const Layout layout = basis.get_layout();
  Prior prior(layout.size());
  // Rounding is noise, even where the rounded values agree.
  const double min_noise = std::max(options.min_variance, square(0.1 * sample.resolution()));
  prior.set(Layout::kNoise, options.noise, options.noise_deviation, min_noise,
            options.max_variance);
  const auto set_variance = [&](Index index, double centre, double log_deviation) {
    prior.set(index, centre, log_deviation, 1e-3 * options.min_variance, options.max_variance);
  };
  if (const double known = basis.structure().known_noise; known > 0)
    prior.set(Layout::kNoise, known, options.noise_deviation, known, known);
  if (sample.has_replicates() && basis.structure().known_noise == 0) {
    const double within = std::max(sample.within_squares() / sample.within_dof(), min_noise);
    set_variance(Layout::kSite, options.site * within, options.site_deviation);
  }

  const Structure& structure = basis.structure();
  Indices linear, quadratic, curves;
  for (Index j = 0; j < layout.term_count; ++j) {
    if (j < layout.term_count - length(structure.level_counts)) {
      if (basis.term_loadings()(j + 1, j + 1) == 0) continue;
      (structure.terms[j + 1].size() > 1 ? quadratic : linear).push_back(layout.terms() + j);
    } else {
      set_variance(layout.terms() + j, options.factor, options.factor_deviation);
    }
  }
  const auto set_group = [&](const Indices& members, double total, double log_deviation,
                             double group_deviation) {
    for (const Index index : members)
      set_variance(index, total / double(members.size()), log_deviation);
    prior.add_group(members, group_deviation);
  };
  set_group(linear, options.linear_terms, options.linear_deviation, options.term_group_deviation);
  const double coverage =
      double(sample.size()) / (options.rows_per_term * double(linear.size() + quadratic.size()));
  set_group(quadratic, options.quadratic_terms * square(std::min(coverage, 1.0)),
            options.quadratic_deviation, options.term_group_deviation);
  if (reference_variance == 0) return prior;

  for (Index k = 0; k < layout.numeric_count; ++k) curves.push_back(layout.curves() + k);
  set_group(curves, options.curves * reference_variance, options.curve_deviation,
            options.curve_group_deviation);
  set_variance(Layout::kJoint, options.joint * reference_variance, options.joint_deviation);
  const Matrix coordinates =
      basis.compute_inputs(take_rows(columns, sample.get_first_rows())).coordinates;
  const auto count = double(coordinates.rows());
  for (Index k = 0; k < layout.dimension; ++k) {
    const auto values = coordinates.col(k).array();
    const double variance =
        sum_reproducibly((values - sum_reproducibly(values) / count).square()) / count;
    const double spread =
        k < layout.numeric_count ? std::max(std::sqrt(variance), 0.05) : options.factor_spread;
    prior.set(Layout::kLengths + k, options.length * std::sqrt(double(layout.dimension)) * spread,
              options.length_deviation, 1e-4, 1e3);
  }
  return prior;
}

}  // namespace modelrobust::gp
