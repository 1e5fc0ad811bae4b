#pragma once

#include "mixed/reml.hpp"

namespace modelrobust::mixed {

// Alternates REML with the rejection of outliers, and weighs the evidence for a smooth. Its
// response is the residuals of `start`, over response_unit(). It refers to the design.
class Estimation {
 public:
  // Throws FitFailure.
  Estimation(const Design& design, const Regression& start, const Loss& loss, bool is_correlated,
             bool requires_smooth);

  Likelihood& likelihood() { return *likelihood_; }  // of the response without its outliers
  double response_unit() const { return response_unit_; }
  const Vector& weights() const { return weights_; }  // empty under the squared loss
  bool has_converged() const { return has_converged_; }

  const Parameters& get_parameters() const { return get_optimum().parameters; }
  // Whether or not the smooth is added; without hyperparameters if there can be none.
  const Parameters& get_smooth_parameters() const { return smooth_.parameters; }
  double compute_smooth_probability() const;
  // Whether AR(1) errors fit clearly better than a smooth with independent errors, and fit well.
  bool confirms_autocorrelation();

 private:
  void estimate_parameters();
  const Optimum& get_optimum() const;

  const Design& design_;
  bool requires_smooth_;
  double response_unit_;
  std::optional<Likelihood> likelihood_;
  Optimum plain_, smooth_;
  Vector weights_;
  bool has_converged_ = true;
};

}  // namespace modelrobust::mixed
