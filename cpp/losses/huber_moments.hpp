#pragma once

#include "losses/family.hpp"

namespace modelrobust {

// Expectations of Huber's psi(r), where r is a Pearson residual.
struct HuberMoments {
  double mean;      // E psi: subtracting it keeps the estimate consistent (Cantoni and Ronchetti)
  double slope;     // E psi r
  double variance;  // Var psi
};

// Overdispersed counts are taken as negative binomial, and proportions as beta-binomial.
class HuberExpectation {
 public:
  // `row_count` calls will follow; many of them pay for a table.
  HuberExpectation(Family family, double constant, double dispersion, Index row_count);

  // For the Poisson and Gamma families, given the mean over the standard deviation.
  HuberMoments evaluate(double signal_to_noise) const;
  HuberMoments evaluate_binomial(double trials, double probability) const;

 private:
  HuberMoments compute_exactly(double signal_to_noise) const;
  HuberMoments compute_gamma(double shape) const;
  HuberMoments expand_about_normal(double skewness) const;

  Family family_;
  double constant_;
  double dispersion_;  // of the distribution that is summed
  double count_unit_;  // counts in this unit have that dispersion
  double normal_density_;
  double normal_slope_;
  std::vector<HuberMoments> table_;
};

}  // namespace modelrobust
