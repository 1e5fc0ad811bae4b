#pragma once

#include "smoothers/gp/basis.hpp"
#include "smoothers/gp/matern.hpp"
#include "smoothers/gp/sample.hpp"

namespace modelrobust::gp {

// Minus the log marginal likelihood. With K the covariance, a = K^-1 y and K' its derivative in the
// logarithm of a hyperparameter, the gradient is (tr K^-1 K' - a'K'a) / 2.
struct LikelihoodValue {
  explicit LikelihoodValue(Index size) : traces(Vector::Zero(size)), quadratics(traces) {}

  double value = 0;
  Vector traces;
  Vector quadratics;
};

MaternKernel make_kernel(const Layout& layout, const Vector& hyperparameters);

// The exact likelihood of one block of sites.
class BlockLikelihood {
 public:
  // Without `has_features` the covariance is the joint term and the noise alone.
  BlockLikelihood(const Basis& basis, const MatrixView& columns, bool has_features);

  // Adds the block's part to `sum`. `noise_parts` and `site_parts` add up to each mean's variance.
  // A joint variance of 0 leaves out the curves too.
  void evaluate(const Vector& hyperparameters, const VectorView& means,
                const VectorView& noise_parts, const VectorView& site_parts, LikelihoodValue& sum,
                VectorRef left_out_means, VectorRef left_out_variances);

 private:
  struct Solution {
    Vector dual;        // K^-1 y
    Vector precisions;  // the diagonal of K^-1
    Vector term_traces, term_quadratics;
  };
  Solution solve_trend(const Vector& term_variances, const VectorView& means,
                       const Vector& variances, LikelihoodValue& sum) const;
  Solution solve_smooth(const Vector& hyperparameters, const Vector& term_variances,
                        const VectorView& means, const Vector& variances, LikelihoodValue& sum);
  void prepare_smooth();

  Layout layout_;
  Indices variance_indices_;
  Indices cosine_counts_;
  Basis::Inputs inputs_;
  PanelMatrix trend_, trend_transpose_;
  std::vector<PanelMatrix> curve_covariances_;    // at variance 1
  PanelMatrix joint_, slopes_, inverse_, outer_;  // workspace
};

// The sum of the likelihoods of consecutive blocks of a sample.
class Likelihood {
 public:
  // `columns` has a row for each row of the whole data.
  Likelihood(const Basis& basis, const MatrixView& columns, const Sample& sample,
             const Indices& block_ends, bool has_features = true);

  LikelihoodValue evaluate(const Vector& hyperparameters, const Sample& sample,
                           SitePredictions& left_out);

 private:
  Indices block_ends_;
  std::vector<BlockLikelihood> blocks_;
};

}  // namespace modelrobust::gp
