#pragma once

#include <functional>
#include <span>

#include "smoothers/gp/noise_mixture.hpp"

namespace modelrobust::gp {

// Each site's latent value as predicted from the other sites.
struct SitePredictions {
  Vector means;
  Vector variances;
};

// A standardised response, grouped into sites: sets of rows with identical columns. A site's mean
// has the variance site / mean of its rows' weights + noise / their sum, before robust weights.
class Sample {
 public:
  Sample() = default;
  // Site s has the rows rows[offsets[s]], ..., rows[offsets[s + 1] - 1]. The vectors have a value
  // for each row. `resolution` is the step to which y is rounded, or 0.
  Sample(Indices offsets, Indices rows, const VectorView& y, const VectorView& weights,
         double resolution);

  Sample select(std::span<const Index> sites) const;
  // The inverse of `select`, for the robust weights.
  void adopt_weights(const Sample& selected, std::span<const Index> sites);
  // From a sample of the same rows, for the suspect rows alone.
  void adopt_suspect_weights(const Sample& other);

  Index size() const { return length(offsets_) - 1; }
  bool has_replicates() const { return length(rows_) > size(); }
  Indices get_first_rows() const;
  const Vector& means() const { return means_; }
  const Vector& precisions() const { return precisions_; }  // sums of the rows' weights
  double within_squares() const { return within_squares_; }
  double within_dof() const { return double(length(rows_) - size()); }
  double resolution() const { return resolution_; }
  Vector compute_variances(double noise, double site) const;

  void subtract(const Vector& site_values);

  // Sets the robust weights. Suspect rows start without influence, and get none back while they
  // are outliers. Errors are judged at `strictness` times their size. The vectors have a value for
  // each row of the whole data, as has the result of the next method.
  void start_reweighting(const VectorView& weights, const std::vector<bool>& is_suspect,
                         double strictness);
  void write_robust_weights(VectorRef weights) const;
  const Vector& robust_weights() const { return robust_weights_; }

  // Fits the rule's mixture and sets the robust weights. Returns what the mixture adds to the log
  // likelihood.
  double reweight(const SitePredictions& predictions, double noise, double site, OutlierRule& rule);
  // `ratio` times a high quantile of the sizes of the errors about these values.
  double find_gross_limit(const Vector& site_values, double ratio) const;
  // Gives full weight to the rows, other than suspect ones, whose response is within the limit. The
  // others are gross errors, if they had lost weight.
  void admit_responses(double limit, double variance);
  // For each site whose rows are all rejected, their number; for the others 0.
  Indices count_rejected_rows() const;
  // Down-weights only the errors beyond the limit, which suits a model that may be wrong. Such an
  // error gets the variance `variance` + error^2 - limit^2, so it says little of the noise. The
  // limit is raised if many errors exceed it.
  void limit_gross_errors(const Vector& site_values, double limit, double variance,
                          bool includes_suspects);

 private:
  void aggregate();
  PredictionErrors compute_errors(const SitePredictions& predictions, double noise,
                                  double site) const;
  Vector compute_error_sizes(const Vector& site_values) const;
  double find_size_limit(const Vector& error_sizes, double ratio) const;

  Indices offsets_;
  Indices rows_;
  double resolution_ = 0;
  double strictness_ = 1;
  // In the order of `rows_`.
  Vector y_, weights_, robust_weights_, is_suspect_;
  // By site. The site weights are the robust weights of the site effects.
  Vector means_, precisions_, mean_weights_, site_weights_;
  double within_squares_ = 0;
};

}  // namespace modelrobust::gp
