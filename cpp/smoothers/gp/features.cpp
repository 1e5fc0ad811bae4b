#include "smoothers/gp/features.hpp"

#include "smoothers/gp/options.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {
namespace {

constexpr Index kBlockRows = 240;
constexpr Index kMaxParts = 8;            // partial sums; fixed, so that threads change no result
constexpr double kFlatPrecision = 1e-12;  // of an unpenalised coefficient
constexpr double kMaxPrecision = 1e30;    // stands for a variance of 0

MaternKernel make_correlation(const Basis& basis, Vector hyperparameters) {
  hyperparameters[Layout::kJoint] = 1;
  return make_kernel(basis.get_layout(), hyperparameters);
}

}  // namespace

FeatureMap::FeatureMap(const Basis& basis, const Vector& hyperparameters, Indices cosine_counts,
                       Matrix inducing_points)
    : basis_(basis),
      cosine_counts_(std::move(cosine_counts)),
      correlation_(make_correlation(basis, hyperparameters)),
      inducing_points_(std::move(inducing_points)),
      inducing_factor_(correlation_.compute_covariance(inducing_points_)) {
  const Layout layout = basis.get_layout();
  for (const Index index : basis.variance_indices()) {
    variance_indices_.push_back(index < 0 ? index : layout.terms() + index);
  }
  for (Index k = 0; k < length(cosine_counts_); ++k) {
    variance_indices_.insert(variance_indices_.end(), cosine_counts_[k], layout.curves() + k);
  }
  variance_indices_.insert(variance_indices_.end(), inducing_count(), Layout::kJoint);
}

Vector FeatureMap::get_prior_precisions(const Vector& hyperparameters) const {
  Vector precisions(size());
  for (Index j = 0; j < size(); ++j) {
    const Index index = variance_indices_[j];
    precisions[j] =
        index < 0 ? kFlatPrecision : std::min(1 / hyperparameters[index], kMaxPrecision);
  }
  return precisions;
}

Matrix FeatureMap::compute(const MatrixView& columns) const {
  Index next = length(basis_.variance_indices());
  if (next == size()) return basis_.compute_trend(columns);
  Matrix features(columns.rows(), size());
  features.leftCols(next) = basis_.compute_trend(columns);
  const Basis::Inputs inputs = basis_.compute_inputs(columns);
  for (Index k = 0; k < length(cosine_counts_); next += cosine_counts_[k++]) {
    fill_cosines(inputs.ranks.col(k), features.middleCols(next, cosine_counts_[k]));
  }
  if (inducing_count() > 0) {
    PanelMatrix correlations = correlation_.compute_covariance(
        correlation_.scale_points(inputs.coordinates), inducing_points_);
    inducing_factor_.whiten_rows(correlations);
    features.rightCols(inducing_count()) = correlations.unpack();
  }
  return features;
}

Vector FeatureMap::convert_inducing_coefficients(const Vector& coefficients) const {
  return inducing_factor_.solve_transpose(coefficients.tail(inducing_count()));
}

NormalEquations::NormalEquations(const FeatureMap& features, const MatrixView& columns,
                                 const Indices& site_rows)
    : features_(features),
      columns_(columns),
      site_rows_(site_rows),
      precisions_(Vector::Zero(length(site_rows))),
      means_(precisions_),
      gram_(PanelMatrix::make_lower(features.size())),
      right_side_(Vector::Zero(features.size())) {}

void NormalEquations::update(const Vector& precisions, const Vector& means, double tolerance) {
  Indices rows;
  std::vector<double> precision_changes, target_changes;
  for (Index s = 0; s < precisions.size(); ++s) {
    if (std::abs(precisions[s] - precisions_[s]) <= tolerance * precisions[s]) continue;
    rows.push_back(site_rows_[s]);
    precision_changes.push_back(precisions[s] - precisions_[s]);
    target_changes.push_back(precisions[s] * means[s] - precisions_[s] * means_[s]);
    precisions_[s] = precisions[s];
    means_[s] = means[s];
  }
  const Index block_count = ceil_div(length(rows), kBlockRows);
  const Index part_count = std::min(kMaxParts, ceil_div(block_count, 4));
  std::vector<PanelMatrix> grams(part_count);
  Matrix right_sides = Matrix::Zero(features_.size(), part_count);
  const double nanoseconds = 0.04 * double(length(rows)) * square(double(features_.size() + 30));
  parallel_for(part_count, nanoseconds, [&](Index part) {
    grams[part] = PanelMatrix::make_lower(features_.size());
    for (Index block = part; block < block_count; block += part_count) {
      throw_if_cancelled();
      const Index first = block * kBlockRows, count = std::min(kBlockRows, length(rows) - first);
      const PanelMatrix features = PanelMatrix::pack_transpose(
          features_.compute(take_rows(columns_, std::span(rows).subspan(first, count))));
      PanelMatrix weighted = features;
      weighted.scale_columns(Eigen::Map<Vector>(&precision_changes[first], count));
      add_product(weighted, features, grams[part]);
      right_sides.col(part) += features.multiply(Eigen::Map<Vector>(&target_changes[first], count));
    }
  });
  for (Index part = 0; part < part_count; ++part) {
    gram_.values() += grams[part].values();
    right_side_ += right_sides.col(part);
  }
}

NormalEquations::Solution NormalEquations::solve(const Vector& hyperparameters,
                                                 double noise_factor) const {
  const Vector prior = features_.get_prior_precisions(hyperparameters);
  PanelMatrix matrix = gram_;
  matrix.values() /= noise_factor;
  matrix.add_to_diagonal(prior);
  const CholeskyFactor factor(std::move(matrix));
  const Vector whitened = factor.whiten(right_side_ / noise_factor);
  Solution solution{factor.solve_transpose(whitened), LikelihoodValue(hyperparameters.size()), 0};
  const Vector traces =
      1 - factor.compute_inverse_transpose().compute_squared_row_norms().array() * prior.array();
  const Vector quadratics = solution.coefficients.cwiseAbs2().cwiseProduct(prior);
  const auto count = double((precisions_.array() > 0).count());
  const double misfit =
      std::max(0.0, parallel_sum(precisions_.array() * means_.array().square()) / noise_factor -
                        sum_reproducibly(whitened.array().square()));
  LikelihoodValue& likelihood = solution.likelihood;
  likelihood.value = 0.5 * (misfit + factor.compute_log_determinant() -
                            sum_reproducibly(prior.array().log()) + count * std::log(noise_factor));
  for (Index j = 0; j < features_.size(); ++j) {
    const Index index = features_.variance_indices()[j];
    if (index < 0) continue;
    likelihood.traces[index] += traces[j];
    likelihood.quadratics[index] += quadratics[j];
  }
  solution.edf = sum_reproducibly(traces);
  likelihood.traces[Layout::kNoise] = count - solution.edf;
  likelihood.quadratics[Layout::kNoise] = std::max(misfit - sum_reproducibly(quadratics), 0.0);
  return solution;
}

InducingSelection select_inducing_points(const MaternKernel& kernel, const Matrix& points,
                                         Index max_count, double tolerance) {
  // Rows are taken in order, a batch at a time, unless those before have mostly explained them.
  // That follows the density of the data, where a greedy choice would go to its outskirts.
  constexpr Index kBatchSize = 96;
  InducingSelection selection{{}, kernel.variance()};
  for (Index first = 0; first < points.rows();) {
    const Index count =
        std::min(std::max(kBatchSize, length(selection.rows) / 2), points.rows() - first);
    const Matrix batch = points.middleRows(first, count),
                 chosen = take_rows(points, selection.rows);
    PanelMatrix explained = kernel.compute_covariance(batch, chosen);
    CholeskyFactor(kernel.compute_covariance(chosen)).whiten_rows(explained);
    PanelMatrix negated = explained, packed = kernel.compute_covariance(batch);
    negated.values() *= -1;
    add_product(negated, explained, packed);
    Matrix rest = packed.unpack();
    selection.unexplained_variance =
        std::max(sum_reproducibly(rest.diagonal()) / double(count), 0.0);
    if (length(selection.rows) >= max_count ||
        (first > 0 && selection.unexplained_variance < tolerance))
      break;
    const double threshold = std::max(first > 0 ? 0.5 * selection.unexplained_variance : tolerance,
                                      1e-9 * kernel.variance());
    const Index earlier_count = length(selection.rows);
    for (Index i = 0; i < count && length(selection.rows) < max_count; ++i) {
      if (!(rest(i, i) > threshold) && !selection.rows.empty()) continue;
      selection.rows.push_back(first + i);
      for (Index j = i + 1; j < count; ++j) {
        rest.col(j).tail(count - j) -= rest.col(i).tail(count - j) * (rest(j, i) / rest(i, i));
      }
    }
    if (length(selection.rows) == earlier_count) break;
    first += count;
  }
  return selection;
}

}  // namespace modelrobust::gp
