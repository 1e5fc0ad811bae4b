#include "smoothers/gp/process.hpp"

#include <algorithm>

#include "smoothers/gp/options.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {
namespace {

constexpr Index kTargetBlockRows = 240;

// body(first row, count) over blocks whose features stay in the cache.
template <class Body>
void for_each_target_block(Index row_count, double nanoseconds_per_row, const Body& body) {
  parallel_for(
      ceil_div(row_count, kTargetBlockRows), nanoseconds_per_row * double(row_count), [&](Index i) {
        body(i * kTargetBlockRows, std::min(kTargetBlockRows, row_count - i * kTargetBlockRows));
      });
}

}  // namespace

void Process::validate(Index row_count, Index column_count) const {
  const Layout layout = basis.get_layout();
  const auto is_row = [&](Index row) { return row >= 0 && row < row_count; };
  Index feature_count = length(basis.variance_indices());
  for (const Index count : cosine_counts) {
    require_valid_state(count >= 0 && count <= kBasisOptions.max_cosines);
    feature_count += count;
  }
  require_valid_state(
      basis.log_floors().size() == column_count && hyperparameters.size() == layout.size() &&
      length(cosine_counts) <= layout.numeric_count &&
      feature_coefficients.size() == feature_count && !site_rows.empty() &&
      std::ranges::all_of(site_rows, is_row) && std::ranges::all_of(centre_rows, is_row) &&
      site_variances.size() == length(site_rows) &&
      centre_coefficients.size() == length(centre_rows) &&
      (!has_experts() || (local_hyperparameters.size() == layout.size() &&
                          local_site_variances.size() == length(site_rows))));
  experts.validate(length(site_rows), layout.dimension);
}

Matrix compute_points(const Basis& basis, const Vector& hyperparameters,
                      const MatrixView& columns) {
  const MaternKernel kernel = make_kernel(basis.get_layout(), hyperparameters);
  Matrix points = make_matrix(columns.rows(), basis.get_layout().dimension);
  for_each_target_block(columns.rows(), 10 * double(points.cols()), [&](Index first, Index count) {
    points.middleRows(first, count) =
        kernel.scale_points(basis.compute_inputs(columns.middleRows(first, count)).coordinates);
  });
  return points;
}

Matrix compute_site_points(const Process& process, const Vector& hyperparameters,
                           const MatrixView& columns) {
  Matrix points = compute_points(process.basis, hyperparameters, columns);
  return length(process.site_rows) < columns.rows() ? take_rows(points, process.site_rows)
                                                    : std::move(points);
}

void compute_squared_distances(const Matrix& points, Index origin, VectorRef distances) {
  const auto compute_chunk = [&](Index begin, Index count) {
    auto part = distances.segment(begin, count).array();
    part = 0;
    for (Index k = 0; k < points.cols(); ++k) {
      part += (points.col(k).segment(begin, count).array() - points(origin, k)).square();
    }
  };
  for_each_chunk(points.rows(), compute_chunk, 0.3 * double(points.cols()));
}

CholeskyFactor factor_expert(const MaternKernel& kernel, const Matrix& points,
                             const Vector& variances) {
  PanelMatrix covariance = kernel.compute_covariance(points);
  covariance.add_to_diagonal(variances);
  return CholeskyFactor(std::move(covariance));
}

MeanPredictor::MeanPredictor(const Process& process, const MatrixView& columns)
    : process_(process),
      features_(process.basis, process.hyperparameters, process.cosine_counts, {}),
      centres_(compute_points(process.basis, process.hyperparameters,
                              take_rows(columns, process.centre_rows))) {
  if (process.has_experts())
    expert_points_ = compute_site_points(process, process.local_hyperparameters, columns);
}

Vector MeanPredictor::predict(const MatrixView& columns) const {
  const Basis& basis = process_.basis;
  const MaternKernel kernel = make_kernel(basis.get_layout(), process_.hyperparameters);
  Vector values = make_vector(columns.rows());
  for_each_target_block(columns.rows(), 2 * double(features_.size() + centres_.rows()),
                        [&](Index first, Index count) {
                          const auto block = columns.middleRows(first, count);
                          auto part = values.segment(first, count);
                          part.noalias() = features_.compute(block) * process_.feature_coefficients;
                          if (centres_.rows() == 0) return;
                          part += kernel.multiply(
                              compute_points(basis, process_.hyperparameters, block), centres_,
                              process_.centre_coefficients);
                        });
  if (!process_.has_experts()) return values;
  const MaternKernel local = make_kernel(basis.get_layout(), process_.local_hyperparameters);
  const Matrix points = compute_points(basis, process_.local_hyperparameters, columns);
  values +=
      process_.experts.blend(points, 1, 3000, [&](const auto& expert, const Indices& targets) {
        return local.multiply(take_rows(points, targets), take_rows(expert_points_, expert.sites),
                              expert.coefficients);
      });
  return values;
}

Posterior::Posterior(const Process& process, const MatrixView& columns)
    : process_(process),
      columns_(columns),
      kernel_(make_kernel(process.basis.get_layout(), process.hyperparameters)),
      centres_(compute_points(process.basis, process.hyperparameters,
                              take_rows(columns, process.centre_rows))),
      features_(process.basis, process.hyperparameters, process.cosine_counts,
                process.is_exact() ? Matrix() : centres_),
      feature_factor_(compute_gram()) {}

PanelMatrix Posterior::compute_gram() {
  PanelMatrix gram = PanelMatrix::make_lower(features_.size());
  if (process_.is_exact()) {
    site_factor_.emplace(factor_expert(kernel_, centres_, process_.site_variances));
    whitened_features_ =
        PanelMatrix::pack_transpose(features_.compute(take_rows(columns_, process_.site_rows)));
    site_factor_->whiten_rows(whitened_features_);
    add_product(whitened_features_, whitened_features_, gram);
  } else {
    NormalEquations equations(features_, columns_, process_.site_rows);
    equations.update(process_.site_variances.cwiseInverse(),
                     Vector::Zero(length(process_.site_rows)), 0);
    gram = equations.gram();
    const double explained = sum_reproducibly(gram.get_diagonal().tail(features_.inducing_count()));
    noise_fraction_ = 1 - explained / parallel_sum(equations.precisions());
  }
  gram.add_to_diagonal(features_.get_prior_precisions(process_.hyperparameters));
  return gram;
}

SitePredictions Posterior::solve_trend(const Vector& means, Process& process) const {
  const Vector& variances = process.site_variances;
  PanelMatrix features =
      PanelMatrix::pack(features_.compute(take_rows(columns_, process.site_rows)));
  process.feature_coefficients =
      feature_factor_.solve(features.multiply_transpose(means.cwiseQuotient(variances)));
  const Vector residuals = means - features.multiply(process.feature_coefficients);
  feature_factor_.whiten_rows(features);
  const Eigen::ArrayXd leverages = features.compute_squared_row_norms().cwiseQuotient(variances);
  const Eigen::ArrayXd complements = (1 - leverages).max(1e-10);
  return {means.array() - residuals.array() / complements,
          variances.array() * leverages / complements};
}

SitePredictions Posterior::solve(const Vector& means, Process& process) const {
  if (!process.is_exact()) return solve_trend(means, process);
  const Vector whitened = site_factor_->whiten(means);
  process.feature_coefficients = feature_factor_.solve(whitened_features_.multiply(whitened));
  process.centre_coefficients = site_factor_->solve_transpose(
      whitened - whitened_features_.multiply_transpose(process.feature_coefficients));
  const Vector& dual = process.centre_coefficients;
  // The diagonal of V^-1 - V^-1 F A^-1 F' V^-1.
  const PanelMatrix root = site_factor_->compute_inverse_transpose();
  PanelMatrix solved(root.rows(), features_.size());
  add_product(root, whitened_features_, solved, true);
  feature_factor_.whiten_rows(solved);
  const Vector diagonal = root.compute_squared_row_norms();
  const Vector precisions =
      (diagonal - solved.compute_squared_row_norms()).cwiseMax(1e-14 * diagonal);
  return {means - dual.cwiseQuotient(precisions),
          (precisions.cwiseInverse() - process.site_variances).cwiseMax(1e-100)};
}

Posterior::Projection Posterior::project(const MatrixView& columns) const {
  const Matrix features = features_.compute(columns);
  Projection projection{{}, PanelMatrix::pack(features), {}};
  Vector explained;
  if (process_.is_exact()) {
    projection.joint = kernel_.compute_covariance(
        compute_points(process_.basis, process_.hyperparameters, columns), centres_);
    site_factor_->whiten_rows(projection.joint);
    explained = projection.joint.compute_squared_row_norms();
    projection.features.values() *= -1;
    add_product(projection.joint, whitened_features_, projection.features);
    projection.features.values() *= -1;
  } else {
    explained = kernel_.variance() *
                (features.rightCols(features_.inducing_count()).rowwise().squaredNorm().array() +
                 noise_fraction_);
  }
  projection.joint_variances = (kernel_.variance() - explained.array()).max(0.0);
  feature_factor_.whiten_rows(projection.features);
  return projection;
}

Matrix Posterior::blend_experts(
    const MatrixView& columns, Index column_count,
    const std::function<Matrix(const LocalExperts::Expert&, const CholeskyFactor&, PanelMatrix&)>&
        compute) const {
  const Vector& hyperparameters = process_.local_hyperparameters;
  const MaternKernel kernel = make_kernel(process_.basis.get_layout(), hyperparameters);
  const Matrix targets = compute_points(process_.basis, hyperparameters, columns);
  return process_.experts.blend(
      targets, column_count, 1e5, [&](const auto& expert, const Indices& served) {
        Indices rows;
        for (const Index site : expert.sites) rows.push_back(process_.site_rows[site]);
        const Matrix points =
            compute_points(process_.basis, hyperparameters, take_rows(columns_, rows));
        const CholeskyFactor factor =
            factor_expert(kernel, points, take(process_.local_site_variances, expert.sites));
        PanelMatrix covariances = kernel.compute_covariance(take_rows(targets, served), points);
        factor.whiten_rows(covariances);
        return compute(expert, factor, covariances);
      });
}

std::pair<Vector, Vector> Posterior::split_variances(const MatrixView& columns) const {
  Vector feature_part = make_vector(columns.rows()), rest = make_vector(columns.rows());
  const double nanoseconds = 0.04 * square(double(features_.size() + centres_.rows() + 30));
  for_each_target_block(columns.rows(), nanoseconds, [&](Index first, Index count) {
    const Projection projection = project(columns.middleRows(first, count));
    feature_part.segment(first, count) = projection.features.compute_squared_row_norms();
    rest.segment(first, count) = projection.joint_variances;
  });
  if (process_.has_experts()) {
    const double prior = process_.local_hyperparameters[Layout::kJoint];
    rest =
        blend_experts(columns, 1, [&](const auto&, const auto&, PanelMatrix& whitened) -> Matrix {
          return (prior - whitened.compute_squared_row_norms().array()).max(0.0);
        });
  }
  return {std::move(feature_part), std::move(rest)};
}

// The experts correct the features' error as far as they explain their own prior variance.
Vector Posterior::compute_variances(const MatrixView& columns) const {
  const auto [feature_part, rest] = split_variances(columns);
  if (!process_.has_experts()) return feature_part + rest;
  return rest.array() * (1 + feature_part.array() / process_.local_hyperparameters[Layout::kJoint]);
}

// A site's posterior variance over its noise's; with experts, S_ii + (1 - S_ii) times the
// features'.
Vector Posterior::compute_site_leverages() const {
  const auto [feature_part, rest] = split_variances(take_rows(columns_, process_.site_rows));
  Vector leverages = (feature_part + double(process_.is_exact()) * rest)
                         .cwiseQuotient(process_.site_variances)
                         .cwiseMin(1.0);
  if (!process_.has_experts()) return leverages;
  return 1 - (1 - leverages.array()) *
                 (1 - rest.array() / process_.local_site_variances.array()).max(0.0);
}

// H = S + (f - S F) A^-1 F' V^-1, where S is the kriging of an exact process or of the experts.
Matrix Posterior::compute_hat_rows(const MatrixView& columns) const {
  const Index site_count = length(process_.site_rows);
  Projection projection = project(columns);
  if (process_.is_exact()) {
    PanelMatrix loadings = PanelMatrix::pack_transpose(whitened_features_.unpack());
    feature_factor_.whiten_rows(loadings);
    add_product(projection.features, loadings, projection.joint);
    return multiply_by_transpose(projection.joint, site_factor_->compute_inverse_transpose());
  }
  const Matrix loadings = project(take_rows(columns_, process_.site_rows)).features.unpack();
  Matrix hat = Matrix::Zero(columns.rows(), site_count);
  if (process_.has_experts()) {
    const Matrix local =
        blend_experts(columns, site_count,
                      [&](const auto& expert, const CholeskyFactor& factor, PanelMatrix& whitened) {
                        const Matrix weights =
                            multiply_by_transpose(whitened, factor.compute_inverse_transpose());
                        Matrix rows = Matrix::Zero(weights.rows(), site_count);
                        for (Index j = 0; j < weights.cols(); ++j)
                          rows.col(expert.sites[j]) = weights.col(j);
                        return rows;
                      });
    add_product(PanelMatrix::pack(-local), PanelMatrix::pack_transpose(loadings),
                projection.features);
    hat = local;
  }
  return hat + multiply_by_transpose(projection.features, PanelMatrix::pack(loadings)) *
                   process_.site_variances.cwiseInverse().asDiagonal();
}

Matrix Posterior::compute_trend_root(const Matrix& functionals) const {
  Matrix padded = Matrix::Zero(functionals.rows(), features_.size());
  padded.leftCols(functionals.cols()) = functionals;
  PanelMatrix root = PanelMatrix::pack(padded);
  feature_factor_.whiten_rows(root);
  return root.unpack();
}

}  // namespace modelrobust::gp
