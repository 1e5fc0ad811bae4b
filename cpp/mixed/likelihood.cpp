#include "mixed/likelihood.hpp"

#include <cmath>

#include "support/parallel.hpp"

namespace modelrobust::mixed {
namespace {

constexpr double kMinVariance = 1e-30;   // stands for 0
constexpr double kPhiPriorPower = 1.25;  // of 1 - phi^2
constexpr Index kBlockSize = 240;        // rows or levels whose products are summed in the cache

}  // namespace

void CrossProducts::add(double factor, const CrossProducts& other) {
  dense += factor * other.dense;
  mixed += factor * other.mixed;
  levels += factor * other.levels;
  log_determinant += factor * other.log_determinant;
}

Likelihood::Likelihood(const Design& design, Vector y, const Vector& robust_weights)
    : design_(design),
      y_(std::move(y)),
      rejections_(1 - robust_weights.array()),
      residual_df_(
          std::max(double(design.size() - design.rank()) - sum_reproducibly(rejections_), 1.0)) {
  for (Index i = 0; i < design.size(); ++i) {
    (design.series.steps[i] == 1 ? regular_rows_ : irregular_rows_).push_back(i);
  }
}

CrossProducts Likelihood::sum_rows(const Indices& rows, double phi) const {
  const Index width = 1 + design_.features.cols();
  const Series& series = design_.series;
  const Vector& weights = design_.training.weights();
  CrossProducts sums{
      {}, Matrix::Zero(width, design_.pattern.size), Vector::Zero(design_.pattern.value_count())};
  PanelMatrix gram = PanelMatrix::make_lower(width);
  Vector own(kBlockSize), lagged(kBlockSize);
  Indices previous(kBlockSize);
  for (Index first = 0; first < length(rows); first += kBlockSize) {
    throw_if_cancelled();
    const Index count = std::min(kBlockSize, length(rows) - first);
    const Index* current = &rows[first];
    for (Index i = 0; i < count; ++i) {
      const double rho = series.compute_correlation(current[i], phi), variance = 1 - square(rho);
      previous[i] = rho == 0 ? current[i] : series.previous[current[i]];
      own[i] = std::sqrt(weights[current[i]] / variance);
      lagged[i] = rho * std::sqrt(weights[previous[i]] / variance);
      if (rho != 0) sums.log_determinant += std::log(variance);
    }
    Matrix block(count, width);
    for (Index j = 0; j < width; ++j) {
      const double* values = j == 0 ? y_.data() : design_.features.col(j - 1).data();
      for (Index i = 0; i < count; ++i) {
        block(i, j) = own[i] * values[current[i]] - lagged[i] * values[previous[i]];
      }
    }
    const PanelMatrix packed = PanelMatrix::pack_transpose(block);
    add_product(packed, packed, gram);
    // A series has one level of each effect, so whitening only scales a row of Z.
    for (Index i = 0; i < count; ++i) {
      const double indicator = own[i] - lagged[i];
      for (const Index column : design_.levels.col(current[i])) {
        sums.mixed.col(column) += indicator * block.row(i).transpose();
        for (const Index row : design_.levels.col(current[i])) {
          if (row >= column) sums.levels[design_.pattern.locate(row, column)] += square(indicator);
        }
      }
    }
  }
  sums.dense = gram.unpack();
  return sums;
}

// Deleting row i multiplies the determinant of V by entry (i, i) of its inverse.
double Likelihood::compute_rejected_log_precision(double phi) const {
  if (phi == 0 || rejections_.isZero(0)) return 0;
  const Vector precisions =
      Whitening(design_.series, Vector::Ones(y_.size()), phi).compute_precision_diagonal();
  double sum = 0;
  for (Index i = 0; i < rejections_.size(); ++i) {
    if (rejections_[i] > 0) sum += rejections_[i] * std::log(precisions[i]);
  }
  return sum;
}

const CrossProducts& Likelihood::get_cross_products(double phi) {
  if (phi == phi_) return products_;
  products_ = sum_rows(irregular_rows_, phi);
  products_.log_determinant += compute_rejected_log_precision(phi);
  phi_ = phi;
  if (regular_rows_.empty()) return products_;
  constexpr double kNodes[] = {0, 0.5, -0.5};
  const double lagrange[] = {1 - 4 * square(phi), phi * (2 * phi + 1), phi * (2 * phi - 1)};
  const double log_determinant =
      products_.log_determinant + double(regular_rows_.size()) * std::log1p(-square(phi));
  for (Index node = 0; node < 3; ++node) {
    if (node == length(regular_products_))
      regular_products_.push_back(sum_rows(regular_rows_, kNodes[node]));
    products_.add(lagrange[node] * (1 - square(kNodes[node])) / (1 - square(phi)),
                  regular_products_[node]);
  }
  products_.log_determinant = log_determinant;
  return products_;
}

LevelFactor Likelihood::factor_levels(const Vector& structure) {
  Vector values = get_cross_products(design_.get_phi(structure)).levels;
  const Vector variances = design_.get_variances(structure).cwiseMax(kMinVariance);
  for (Index effect = 0; effect < variances.size(); ++effect) {
    const Index first = design_.table.get_offset(effect);
    for (Index level = first; level < first + design_.table.count_levels(effect); ++level) {
      values[design_.pattern.locate(level, level)] += 1 / variances[effect];
    }
  }
  return {design_.pattern, std::move(values)};
}

void Likelihood::eliminate_levels(const Vector& structure, Index count) {
  if (reduced_.rows() == count && structure_.size() == structure.size() && structure_ == structure)
    return;
  structure_ = structure;
  const CrossProducts& products = get_cross_products(design_.get_phi(structure));
  reduced_ = products.dense.topLeftCorner(count, count);
  reduced_log_determinant_ = products.log_determinant;
  if (design_.effect_count() == 0) return;
  const LevelFactor factor = factor_levels(structure);
  whitened_ = products.mixed.topRows(count);
  factor.whiten(whitened_);
  PanelMatrix gram = PanelMatrix::make_lower(count);
  for (Index first = 0; first < whitened_.cols(); first += kBlockSize) {
    const PanelMatrix packed = PanelMatrix::pack(
        whitened_.middleCols(first, std::min(kBlockSize, whitened_.cols() - first)));
    add_product(packed, packed, gram);
  }
  reduced_ -= gram.unpack();
  reduced_log_determinant_ += factor.compute_log_determinant();
  const Vector variances = design_.get_variances(structure).cwiseMax(kMinVariance);
  for (Index effect = 0; effect < variances.size(); ++effect) {
    reduced_log_determinant_ +=
        double(design_.table.count_levels(effect)) * std::log(variances[effect]);
  }
}

double Likelihood::compute_phi_penalty(const Vector& structure) const {
  if (design_.basis.size() == 0) return 0;
  return -kPhiPriorPower * std::log1p(-square(design_.get_phi(structure)));
}

Likelihood::Solution Likelihood::solve(const Parameters& parameters) {
  const Index count = design_.count_features(parameters);
  eliminate_levels(parameters.structure, 1 + count);
  Matrix precision = reduced_.bottomRightCorner(count, count);
  double log_determinant = reduced_log_determinant_;
  if (count > design_.rank()) {
    const Vector logs = design_.basis.compute_log_variances(parameters.smooth);
    precision.diagonal().tail(logs.size()).array() += (-logs).array().exp();
    log_determinant += sum_reproducibly(logs);
  }
  CholeskyFactor factor = factor_symmetric(precision);
  Vector whitened = factor.whiten(reduced_.col(0).tail(count));
  const double squares =
      std::max(reduced_(0, 0) - whitened.squaredNorm(), 1e-14 * reduced_(0, 0) + 1e-300);
  log_determinant += factor.compute_log_determinant();
  return {std::move(factor), std::move(whitened), squares / residual_df_,
          0.5 * (log_determinant + residual_df_ * std::log(squares)) +
              compute_phi_penalty(parameters.structure)};
}

// In log v_j, the variance of coefficient c_j, the gradient is (edf_j - c_j^2 / (v_j sigma^2)) / 2.
ObjectiveValue Likelihood::evaluate(const Parameters& parameters) {
  const Solution solution = solve(parameters);
  if (parameters.smooth.size() == 0) return {solution.value, {}, {}};
  Matrix jacobian;
  const Eigen::ArrayXd precisions =
      (-design_.basis.compute_log_variances(parameters.smooth, &jacobian)).array().exp();
  const Index count = precisions.size();
  const Vector variances = solution.factor.compute_inverse_transpose().compute_squared_row_norms();
  const Vector coefficients = solution.factor.solve_transpose(solution.whitened_response);
  const Eigen::ArrayXd edf = 1 - precisions * variances.tail(count).array();
  const Eigen::ArrayXd squares =
      precisions * coefficients.tail(count).array().square() / solution.error_variance;
  ObjectiveValue result{solution.value, Vector::Zero(jacobian.rows()),
                        Vector::Zero(jacobian.rows())};
  for (Index j = 0; j < count; ++j) {
    result.gradient += 0.5 * (edf[j] - squares[j]) * jacobian.col(j);
    result.curvature += 0.5 * square(edf[j]) * jacobian.col(j).cwiseAbs2();
  }
  return result;
}

}  // namespace modelrobust::mixed
