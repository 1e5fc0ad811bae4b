#include "smoothers/gp/likelihood.hpp"

#include "smoothers/gp/options.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {
namespace {

constexpr Index kStripSize = 1024;  // entries that stay in the L1 cache across the curves

// visit(offset, count) over a matrix's entries.
template <class Visit>
void for_each_strip(Index size, const Visit& visit) {
  for (Index i = 0; i < size; i += kStripSize) visit(i, std::min(kStripSize, size - i));
}

}  // namespace

MaternKernel make_kernel(const Layout& layout, const Vector& hyperparameters) {
  return {hyperparameters[Layout::kJoint],
          hyperparameters.segment(Layout::kLengths, layout.dimension), layout.numeric_count};
}

BlockLikelihood::BlockLikelihood(const Basis& basis, const MatrixView& columns, bool has_features)
    : layout_(basis.get_layout()), inputs_(basis.compute_inputs(columns)) {
  if (has_features) {
    variance_indices_ = basis.variance_indices();
    cosine_counts_ = basis.cosine_counts();
  }
  const Matrix trend = has_features ? basis.compute_trend(columns) : Matrix(columns.rows(), 0);
  trend_ = PanelMatrix::pack(trend);
  trend_transpose_ = PanelMatrix::pack_transpose(trend);
}

void BlockLikelihood::prepare_smooth() {
  if (joint_.rows() > 0) return;
  joint_ = slopes_ = inverse_ = outer_ = PanelMatrix::make_lower(trend_.rows());
  for (Index k = 0; k < length(cosine_counts_); ++k) {
    Matrix cosines(trend_.rows(), cosine_counts_[k]);
    fill_cosines(inputs_.ranks.col(k), cosines);
    const PanelMatrix packed = PanelMatrix::pack(cosines);
    add_product(packed, packed,
                curve_covariances_.emplace_back(PanelMatrix::make_lower(packed.rows())));
  }
}

// By Woodbury's identity, since K is diagonal plus the trend's low rank.
BlockLikelihood::Solution BlockLikelihood::solve_trend(const Vector& term_variances,
                                                       const VectorView& means,
                                                       const Vector& variances,
                                                       LikelihoodValue& sum) const {
  const Vector roots = variances.cwiseInverse().cwiseSqrt();
  PanelMatrix weighted = trend_transpose_, gram = PanelMatrix::make_lower(trend_.cols());
  weighted.scale_columns(roots);
  add_product(weighted, weighted, gram);
  gram.add_to_diagonal(term_variances.cwiseInverse());
  const CholeskyFactor factor(std::move(gram));
  const Vector coefficients = factor.solve(weighted.multiply(roots.cwiseProduct(means)));
  const Vector residuals = means - trend_.multiply(coefficients);
  PanelMatrix whitened = trend_;
  factor.whiten_rows(whitened);
  const Vector leverages = whitened.compute_squared_row_norms().cwiseQuotient(variances);
  Solution solution{residuals.cwiseQuotient(variances),
                    (1 - leverages.array()).max(1e-14) / variances.array(),
                    {},
                    coefficients.cwiseAbs2().cwiseQuotient(term_variances)};
  solution.term_traces =
      1 - factor.compute_inverse_transpose().compute_squared_row_norms().array() /
              term_variances.array();
  sum.value +=
      0.5 *
      (factor.compute_log_determinant() + sum_reproducibly(term_variances.array().log()) +
       sum_reproducibly(variances.array().log()) + sum_reproducibly(solution.term_quadratics) +
       sum_reproducibly(solution.dual.cwiseProduct(residuals)));
  return solution;
}

BlockLikelihood::Solution BlockLikelihood::solve_smooth(const Vector& hyperparameters,
                                                        const Vector& term_variances,
                                                        const VectorView& means,
                                                        const Vector& variances,
                                                        LikelihoodValue& sum) {
  prepare_smooth();
  const MaternKernel kernel = make_kernel(layout_, hyperparameters);
  const auto curve_variances = hyperparameters.segment(layout_.curves(), length(cosine_counts_));
  const Matrix points = kernel.scale_points(inputs_.coordinates);
  const PanelMatrix packed_points = PanelMatrix::pack(points);
  kernel.fill(packed_points, points, joint_, &slopes_);
  PanelMatrix covariance = joint_;
  for_each_strip(joint_.values().size(), [&](Index first, Index count) {
    for (Index k = 0; k < curve_variances.size(); ++k) {
      covariance.values().segment(first, count) +=
          curve_variances[k] * curve_covariances_[k].values().segment(first, count);
    }
  });
  PanelMatrix scaled_trend = trend_;
  scaled_trend.scale_columns(term_variances);
  add_product(scaled_trend, trend_, covariance);
  covariance.add_to_diagonal(variances);

  const CholeskyFactor factor(std::move(covariance));
  const Vector whitened = factor.whiten(means);
  sum.value +=
      0.5 * (factor.compute_log_determinant() + sum_reproducibly(whitened.array().square()));
  const PanelMatrix root = factor.compute_inverse_transpose();
  inverse_.values().setZero();
  add_product(root, root, inverse_, true);
  Solution solution{factor.solve_transpose(whitened), inverse_.get_diagonal(), {}, {}};
  if (layout_.term_count > 0) {
    PanelMatrix whitened_trend = trend_transpose_;
    factor.whiten_rows(whitened_trend);
    solution.term_traces = term_variances.cwiseProduct(whitened_trend.compute_squared_row_norms());
    solution.term_quadratics =
        term_variances.cwiseProduct(trend_transpose_.multiply(solution.dual).cwiseAbs2());
  }

  // An entry below the diagonal blocks also stands for its mirror image.
  const PanelMatrix packed_dual = PanelMatrix::pack(solution.dual);
  for (Index i = 0; i < outer_.panel_count(); ++i) {
    const PanelMatrix::Column row = packed_dual.panel(i).col(0);
    auto outer = outer_.panel(i);
    for (Index j = 0; j < std::min(outer.cols(), means.size()); ++j) {
      outer.col(j) = row * (solution.dual[j] * (j < i * PanelMatrix::kHeight ? 2 : 1));
    }
    inverse_.panel(i).leftCols(i * PanelMatrix::kHeight) *= 2;
  }
  for_each_strip(joint_.values().size(), [&](Index first, Index count) {
    auto inverse = inverse_.values().segment(first, count),
         outer = outer_.values().segment(first, count);
    const auto add_component = [&](Index index, double variance, const PanelMatrix& component) {
      sum.traces[index] += variance * inverse.dot(component.values().segment(first, count));
      sum.quadratics[index] += variance * outer.dot(component.values().segment(first, count));
    };
    add_component(Layout::kJoint, 1, joint_);
    for (Index k = 0; k < curve_variances.size(); ++k) {
      add_component(layout_.curves() + k, curve_variances[k], curve_covariances_[k]);
    }
    inverse.array() *= slopes_.values().segment(first, count).array();
    outer.array() *= slopes_.values().segment(first, count).array();
  });
  const Eigen::Matrix2Xd sums =
      kernel.sum_squared_differences(packed_points, points, inverse_, outer_);
  sum.traces.segment(Layout::kLengths, layout_.dimension) += sums.row(0);
  sum.quadratics.segment(Layout::kLengths, layout_.dimension) += sums.row(1);
  return solution;
}

void BlockLikelihood::evaluate(const Vector& hyperparameters, const VectorView& means,
                               const VectorView& noise_parts, const VectorView& site_parts,
                               LikelihoodValue& sum, VectorRef left_out_means,
                               VectorRef left_out_variances) {
  Vector term_variances(trend_.cols());
  for (Index j = 0; j < trend_.cols(); ++j) {
    const Index index = variance_indices_[j];
    term_variances[j] = index < 0 ? kBasisOptions.flat_variance
                                  : std::max(hyperparameters[layout_.terms() + index], 1e-30);
  }
  const Vector variances = noise_parts + site_parts;
  const auto [dual, precisions, term_traces, term_quadratics] =
      hyperparameters[Layout::kJoint] > 0
          ? solve_smooth(hyperparameters, term_variances, means, variances, sum)
          : solve_trend(term_variances, means, variances, sum);
  left_out_means = means - dual.cwiseQuotient(precisions);
  left_out_variances = (precisions.cwiseInverse() - variances).cwiseMax(1e-100);
  for (const auto& [index, parts] :
       {std::pair(Layout::kNoise, &noise_parts), {Layout::kSite, &site_parts}}) {
    sum.traces[index] += sum_reproducibly(parts->cwiseProduct(precisions));
    sum.quadratics[index] += sum_reproducibly(parts->array() * dual.array().square());
  }
  for (Index j = 0; j < trend_.cols(); ++j) {
    if (variance_indices_[j] < 0) continue;
    sum.traces[layout_.terms() + variance_indices_[j]] += term_traces[j];
    sum.quadratics[layout_.terms() + variance_indices_[j]] += term_quadratics[j];
  }
}

Likelihood::Likelihood(const Basis& basis, const MatrixView& columns, const Sample& sample,
                       const Indices& block_ends, bool has_features)
    : block_ends_(block_ends) {
  const Matrix site_columns = take_rows(columns, sample.get_first_rows());
  Index begin = 0;
  for (const Index end : block_ends) {
    blocks_.emplace_back(basis, site_columns.middleRows(begin, end - begin), has_features);
    begin = end;
  }
}

LikelihoodValue Likelihood::evaluate(const Vector& hyperparameters, const Sample& sample,
                                     SitePredictions& left_out) {
  const double noise = hyperparameters[Layout::kNoise];
  const Vector noise_parts = sample.compute_variances(noise, 0);
  const Vector site_parts = sample.compute_variances(0, hyperparameters[Layout::kSite]);
  left_out = {Vector(sample.size()), Vector(sample.size())};
  std::vector parts(blocks_.size(), LikelihoodValue(hyperparameters.size()));
  const double nanoseconds = 0.05 * double(sample.size()) * square(double(block_ends_[0]));
  const auto evaluate_block = [&](Index b) {
    const Index begin = b > 0 ? block_ends_[b - 1] : 0, count = block_ends_[b] - begin;
    blocks_[b].evaluate(hyperparameters, sample.means().segment(begin, count),
                        noise_parts.segment(begin, count), site_parts.segment(begin, count),
                        parts[b], left_out.means.segment(begin, count),
                        left_out.variances.segment(begin, count));
  };
  parallel_for(length(blocks_), nanoseconds, evaluate_block);

  // The rows about their site's mean. The robust weights' own factor belongs to the likelihood too,
  // so that values under different weights compare.
  LikelihoodValue sum(hyperparameters.size());
  sum.traces[Layout::kNoise] = sample.within_dof();
  sum.quadratics[Layout::kNoise] = sample.within_squares() / noise;
  sum.value = 0.5 * (sample.within_dof() * std::log(noise) + sample.within_squares() / noise);
  if (sample.has_replicates()) {
    sum.value += 0.5 * (sum_reproducibly(sample.precisions().array().log()) -
                        sum_reproducibly(sample.robust_weights().array().max(kMinWeight).log()));
  }
  for (const LikelihoodValue& part : parts) {
    sum.value += part.value;
    sum.traces += part.traces;
    sum.quadratics += part.quadratics;
  }
  return sum;
}

}  // namespace modelrobust::gp
