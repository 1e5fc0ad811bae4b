#pragma once

#include <functional>
#include <optional>

#include "losses/family.hpp"

namespace modelrobust {

// The state of IRLS for a family: a linear predictor eta, and the working response z and weights W
// at it. A weighted least-squares fit of z, of any kind, gives the next eta. With r the Pearson
// residual and W0 Fisher's weight, a row's score W (z - eta) is
//   sqrt(dispersion W0) (psi(r) - E psi)
// up to a factor that does not depend on y. It refers to the response and the weights.
class FisherScoring {
 public:
  struct Options {
    Family family;
    double huber_constant = kInfinity;
    std::optional<double> dispersion;  // absent: estimated
    // Then it weighs each score by E psi r / Var psi, and each r^2 in the dispersion by its
    // precision.
    bool has_smooth = false;
  };
  // Under a robust loss the two differ in W alone, and have the same scores.
  enum class Form {
    kLongStep,  // a clipped row gets a small weight, so that a distant fit is reached quickly
    kUnbiased,  // Var z = dispersion / W, as selection and inference assume
  };
  struct Step {
    double rms;            // of the change in the Pearson residuals, or in log dispersion / 10
    double rms_predictor;  // of the change in eta, weighted by W
    bool moves_outwards;   // rows at an end of the range move far towards it, and no others do
    bool is_gain_small;    // in deviance
  };
  struct StoppingRule {
    double tolerance;  // of Step::rms
    int max_steps;
    bool stops_if_diverging = false;  // which is when rows move outwards for a small gain
    double noise_floor = 0;           // of an inexact solver: below it, no progress is convergence
  };
  // Fits z with the weights W, and writes the fitted values.
  using Solver = std::function<void(VectorRef)>;

  // `weights` are the trials or exposures, and positive. It starts from the data themselves.
  FisherScoring(const Options& options, const VectorView& y, const VectorView& weights);

  void set_predictor(Vector predictor);
  // Sets the dispersion, z and W at the current eta.
  void update(Form form);
  // One update, one fit, and a bounded move towards that fit.
  Step step(Form form, const Solver& solve);
  // Returns false if the steps run out. See also is_diverging().
  bool converge(Form form, const Solver& solve, const StoppingRule& rule);

  // Tests whether counts or proportions are overdispersed; if not, the dispersion is 1 until the
  // next test. Returns whether that decision changed.
  bool test_dispersion();
  // From now on, rows that are very improbable lose their weight. Returns the fraction that do.
  double reject_gross_errors();
  // Firth's pseudo-observations, which keep a separated fit finite: h / 2 events and, for a
  // proportion, h / 2 failures, where h is the row's leverage.
  void set_pseudo_counts(Vector leverages) { pseudo_counts_ = std::move(leverages); }
  void set_edf(double edf) { edf_ = edf; }

  const Options& options() const { return options_; }
  Family family() const { return options_.family; }
  bool is_robust() const { return options_.huber_constant < kInfinity; }
  bool is_diverging() const { return is_diverging_; }
  bool estimates_dispersion() const { return estimates_dispersion_; }
  double dispersion() const { return dispersion_; }
  const VectorView& response() const { return y_; }
  const VectorView& prior_weights() const { return weights_; }
  const Vector& predictor() const { return predictor_; }
  const Vector& fitted() const { return fitted_; }  // the last fit
  const Vector& working_response() const { return working_response_; }
  const Vector& working_weights() const { return working_weights_; }
  const Vector& robust_weights() const { return robust_weights_; }  // empty without a robust loss

 private:
  struct Block;
  struct Dispersion {
    double estimate;
    double statistic;  // chi-squared over its degrees of freedom, at a dispersion of 1
    double df;
  };

  Block compute_block(Index begin, Index count) const;
  double compute_taper(Index row, double mean, double residual) const;
  Dispersion measure_dispersion() const;
  double estimate_median_dispersion() const;
  double get_min_dispersion() const;

  Options options_;
  VectorView y_;
  VectorView weights_;
  bool is_binary_;  // each row is one trial, and its weight a frequency
  bool estimates_dispersion_;
  bool has_dispersion_ = false;  // an estimate, to judge gross errors by
  bool rejects_gross_errors_ = false;
  bool is_diverging_ = false;
  double dispersion_;
  double edf_ = 0;
  double step_length_ = 1;
  Vector pseudo_counts_;
  Vector predictor_, fitted_, working_response_, working_weights_, robust_weights_;
};

}  // namespace modelrobust
