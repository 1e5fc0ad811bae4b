#include "smoothers/gp/sample.hpp"

#include <cmath>

#include "smoothers/gp/options.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {

Sample::Sample(Indices offsets, Indices rows, const VectorView& y, const VectorView& weights,
               double resolution)
    : offsets_(std::move(offsets)),
      rows_(std::move(rows)),
      resolution_(resolution),
      y_(take(y, rows_)),
      weights_(take(weights, rows_)),
      robust_weights_(Vector::Ones(y_.size())),
      is_suspect_(Vector::Zero(y_.size())),
      mean_weights_(size()),
      site_weights_(Vector::Ones(size())) {
  for (Index s = 0; s < size(); ++s) {
    const Index count = offsets_[s + 1] - offsets_[s];
    mean_weights_[s] = sum_reproducibly(weights_.segment(offsets_[s], count)) / double(count);
  }
  aggregate();
}

void Sample::aggregate() {
  means_.resize(size());
  precisions_.resize(size());
  within_squares_ = sum_chunks(size(), [&](Index begin, Index count) {
    double squares = 0;
    for (Index s = begin; s < begin + count; ++s) {
      double mean = 0, precision = 0;
      for (Index i = offsets_[s]; i < offsets_[s + 1]; ++i) {
        const double weight = std::max(weights_[i] * robust_weights_[i], kMinWeight);
        const double deviation = y_[i] - mean, earlier = precision;
        precision += weight;
        squares += weight * (earlier / precision) * square(deviation);
        mean = mean * (earlier / precision) + y_[i] * (weight / precision);
      }
      means_[s] = mean;
      precisions_[s] = precision;
      // A lone row's site effect cannot be told from its noise.
      if (offsets_[s + 1] - offsets_[s] == 1) site_weights_[s] = precision / weights_[offsets_[s]];
    }
    return squares;
  });
}

Sample Sample::select(std::span<const Index> sites) const {
  Sample selected;
  Indices positions;
  selected.offsets_ = {0};
  for (const Index s : sites) {
    for (Index i = offsets_[s]; i < offsets_[s + 1]; ++i) {
      positions.push_back(i);
      selected.rows_.push_back(rows_[i]);
    }
    selected.offsets_.push_back(length(positions));
  }
  selected.resolution_ = resolution_;
  selected.strictness_ = strictness_;
  for (const auto field :
       {&Sample::y_, &Sample::weights_, &Sample::robust_weights_, &Sample::is_suspect_}) {
    selected.*field = take(this->*field, positions);
  }
  selected.mean_weights_ = take(mean_weights_, sites);
  selected.site_weights_ = take(site_weights_, sites);
  selected.aggregate();
  return selected;
}

void Sample::adopt_weights(const Sample& selected, std::span<const Index> sites) {
  for (Index k = 0; k < length(sites); ++k) {
    const Index count = selected.offsets_[k + 1] - selected.offsets_[k];
    robust_weights_.segment(offsets_[sites[k]], count) =
        selected.robust_weights_.segment(selected.offsets_[k], count);
    site_weights_[sites[k]] = selected.site_weights_[k];
  }
  aggregate();
}

void Sample::adopt_suspect_weights(const Sample& other) {
  robust_weights_ = (is_suspect_.array() > 0).select(other.robust_weights_, robust_weights_);
  aggregate();
}

Indices Sample::get_first_rows() const {
  Indices first_rows(size());
  for (Index s = 0; s < size(); ++s) first_rows[s] = rows_[offsets_[s]];
  return first_rows;
}

Vector Sample::compute_variances(double noise, double site) const {
  return evaluate_vector(site / (mean_weights_.array() * site_weights_.array()) +
                         noise / precisions_.array());
}

void Sample::subtract(const Vector& site_values) {
  for (Index s = 0; s < size(); ++s) {
    y_.segment(offsets_[s], offsets_[s + 1] - offsets_[s]).array() -= site_values[s];
  }
  aggregate();
}

void Sample::start_reweighting(const VectorView& weights, const std::vector<bool>& is_suspect,
                               double strictness) {
  strictness_ = strictness;
  for (Index i = 0; i < length(rows_); ++i) {
    is_suspect_[i] = double(is_suspect[rows_[i]]);
    robust_weights_[i] = weights[rows_[i]] * (is_suspect[rows_[i]] ? 1e-12 : 1);
  }
  aggregate();
}

void Sample::write_robust_weights(VectorRef weights) const {
  for (Index i = 0; i < length(rows_); ++i) weights[rows_[i]] = robust_weights_[i];
}

// A row is predicted from the other sites and from the other rows of its own.
PredictionErrors Sample::compute_errors(const SitePredictions& predictions, double noise,
                                        double site) const {
  const Index count = length(rows_);
  PredictionErrors errors{Eigen::ArrayXd(count), Eigen::ArrayXd(count), noise / weights_.array()};
  for (Index s = 0; s < size(); ++s) {
    const Index begin = offsets_[s], end = offsets_[s + 1];
    for (Index i = begin; i < end; ++i) {
      double mean = predictions.means[s], variance = predictions.variances[s];
      if (end - begin == 1) {
        errors.noise_variances[i] += site / weights_[i];
      } else {
        const double own = weights_[i] * robust_weights_[i];
        const double others = std::max(precisions_[s] - own, 0.0);
        variance += site / (mean_weights_[s] * site_weights_[s]);
        variance = 1 / (1 / variance + others / noise);
        mean += variance / noise * (precisions_[s] * (means_[s] - mean) - own * (y_[i] - mean));
      }
      errors.squares[i] = square(y_[i] - mean);
      errors.model_variances[i] = variance;
    }
  }
  return errors;
}

double Sample::reweight(const SitePredictions& predictions, double noise, double site,
                        OutlierRule& rule) {
  if (!rule.mixture) {
    limit_gross_errors(predictions.means, rule.limit, noise + site, true);
    return 0;
  }
  NoiseMixture& mixture = *rule.mixture;
  const PredictionErrors errors = compute_errors(predictions, noise, site);
  mixture.fit(errors);
  const auto weigh_chunk = [&](Index begin, Index count) {
    return mixture.compute_weights({square(strictness_) * errors.squares.segment(begin, count),
                                    errors.model_variances.segment(begin, count),
                                    errors.noise_variances.segment(begin, count)},
                                   robust_weights_.segment(begin, count));
  };
  double gain = sum_chunks(length(rows_), weigh_chunk, 40);
  const auto weights = robust_weights_.array();
  robust_weights_ =
      (is_suspect_.array() > 0 && weights < 0.1).select(weights * (10 * weights).cube(), weights);
  // The next level of a rounded response is no outlier, however rare it is.
  robust_weights_ = (errors.squares < square(1.5 * resolution_)).select(1, robust_weights_);
  aggregate();
  // Replicates that agree with each other can still be wrong together.
  if (site > noise) {
    gain += mixture.compute_weights(
        {(means_ - predictions.means).array().square(),
         predictions.variances.array() + noise / precisions_.array(), site / mean_weights_.array()},
        site_weights_);
  } else {
    site_weights_.setOnes();
  }
  aggregate();
  return gain;
}

Vector Sample::compute_error_sizes(const Vector& site_values) const {
  Vector sizes(y_.size());
  for (Index s = 0; s < size(); ++s) {
    for (Index i = offsets_[s]; i < offsets_[s + 1]; ++i) {
      sizes[i] = std::sqrt(weights_[i]) * std::abs(y_[i] - site_values[s]);
    }
  }
  return sizes;
}

double Sample::find_gross_limit(const Vector& site_values, double ratio) const {
  return find_size_limit(compute_error_sizes(site_values), ratio);
}

double Sample::find_size_limit(const Vector& error_sizes, double ratio) const {
  const Vector sizes = (is_suspect_.array() > 0).select(0, error_sizes);
  const double quantile =
      select_order_statistic(sizes, kOutlierOptions.gross_quantile * double(sizes.size() - 1));
  return std::max({ratio * quantile / strictness_, 1.5 * resolution_, 1e-100});
}

void Sample::admit_responses(double limit, double variance) {
  const auto squares = weights_.array() * y_.array().square();
  const auto earlier = robust_weights_.array();
  const auto is_admitted = is_suspect_.array() == 0 && squares < square(limit);
  robust_weights_ = (is_admitted || earlier >= 1).select(1, earlier.min(variance / squares));
  aggregate();
}

Indices Sample::count_rejected_rows() const {
  Indices counts(size());
  for (Index s = 0; s < size(); ++s) {
    const Index first = offsets_[s], count = offsets_[s + 1] - first;
    const bool is_rejected =
        robust_weights_.segment(first, count).maxCoeff() < kOutlierOptions.rejected_weight;
    if (is_rejected && is_suspect_[first] == 0) counts[s] = count;
  }
  return counts;
}

void Sample::limit_gross_errors(const Vector& site_values, double limit, double variance,
                                bool includes_suspects) {
  const Vector sizes = compute_error_sizes(site_values);
  limit = std::max(limit, find_size_limit(sizes, kOutlierOptions.gross_ratio));
  const Eigen::ArrayXd excess = (sizes.array().square() - square(limit)).max(0.0);
  robust_weights_ = (is_suspect_.array() > double(includes_suspects))
                        .select(robust_weights_, variance / (variance + excess));
  site_weights_.setOnes();
  aggregate();
}

}  // namespace modelrobust::gp
