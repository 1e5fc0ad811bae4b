#include "fit/gp_fit.hpp"

#include <numeric>

#include "mean_models/cross_products.hpp"
#include "mean_models/least_squares.hpp"
#include "selection/criteria.hpp"
#include "smoothers/gp/options.hpp"
#include "smoothers/gp/sites.hpp"
#include "support/parallel.hpp"

namespace modelrobust {

using gp::Layout;

namespace {

// The curves are flat beyond a range, which the posterior does not doubt. So outside the box,
// the smooth's departure from its own quadratic continuation counts as a bias.
void add_extrapolation_bias(const StoredFit& fit, const ColumnScaling& scaling,
                            const Indices& variables, const MatrixView& columns,
                            Prediction& prediction) {
  constexpr double kWindow =
      0.1;  // of the range: for the differences, and the farthest continuation
  Eigen::ArrayXd distances = Eigen::ArrayXd::Zero(columns.rows());  // in windows
  for (const Index k : variables) {
    const double lower = scaling.lower[k], upper = scaling.upper[k];
    const auto values = columns.col(k).array();
    if (upper > lower)
      distances = distances.max((lower - values).max(values - upper) / (kWindow * (upper - lower)));
  }
  Indices rows;
  for (Index i = 0; i < columns.rows(); ++i) {
    if (distances[i] > 0) rows.push_back(i);
  }
  if (rows.empty()) return;
  const Eigen::ArrayXd outside = take(distances.matrix(), rows), reach = outside.min(1.0);
  const auto predict_smooth = [&](const Eigen::ArrayXd& offsets) -> Eigen::ArrayXd {
    Matrix points = take_rows(columns, rows);
    for (const Index k : variables) {
      auto values = points.col(k).array();
      const Eigen::ArrayXd edge = values.max(scaling.lower[k]).min(scaling.upper[k]);
      values = edge + (values - edge) / outside * offsets;
    }
    return fit.predict(points).smooth_part;
  };
  const Eigen::ArrayXd ones = Eigen::ArrayXd::Ones(reach.size()), edge = predict_smooth(0 * ones);
  const Eigen::ArrayXd inner = predict_smooth(-ones), slope = edge - inner;
  const Eigen::ArrayXd curvature = slope - inner + predict_smooth(-2 * ones);
  // Newton's backward differences.
  const Eigen::ArrayXd biases =
      edge + reach * (slope + 0.5 * (reach + 1) * curvature) - predict_smooth(reach);
  for (Index j = 0; j < length(rows); ++j)
    prediction.variances(rows[j], Prediction::kTotal) += square(biases[j]);
}

}  // namespace

GpFit::GpFit(FitRecord fit_record)
    : StoredFit(std::move(fit_record)), structure_(make_structure(spec())) {
  if (!spec().nonlinear) return;
  structure_.nonlinear_model = &mean_model();
  structure_.coefficients = coefficients();
}

const GpState& GpFit::get_state() const {
  return state_.get([&] {
    auto state = std::make_shared<GpState>(GpState{gp::Process(gp::Basis(structure_))});
    gp::Archive(record().smoother_state)(*state);
    const MatrixView columns = get_rows().training.columns();
    state->process.validate(columns.rows(), columns.cols());
    gp::require_valid_state(state->offset_coefficients.size() == coefficients().size());
    state->process.basis.set_far_slope(1 - record().estimates.tuning.mixing);
    return state;
  });
}

const gp::Posterior& GpFit::get_posterior() const {
  return posterior_.get([&] {
    return std::make_shared<gp::Posterior>(get_state().process, get_rows().training.columns());
  });
}

const Indices& GpFit::get_site_of_row() const {
  return site_of_row_.get([&] {
    gp::SiteGrouping sites(get_rows().training.columns());
    gp::require_valid_state(sites.size() == length(get_state().process.site_rows));
    return std::make_shared<Indices>(std::move(sites.site_of_row));
  });
}

void GpFit::predict_parts(const MatrixView& columns, Prediction& out) const {
  const GpState& state = get_state();
  const gp::MeanPredictor& predictor = predictor_.get([&] {
    return std::make_shared<gp::MeanPredictor>(state.process, get_rows().training.columns());
  });
  Vector& total = tuning().mixing > 0 ? out.smooth_part : out.model_part;
  mean_model().evaluate(columns, state.offset_coefficients, total);
  assign(total, total + state.scale * predictor.predict(columns));
  if (tuning().mixing > 0) {
    mean_model().evaluate(columns, coefficients(), out.model_part);
    assign(out.smooth_part, total - out.model_part);
  } else {
    out.smooth_part.setZero();
  }
}

double GpFit::get_noise_variance() const {
  const gp::Process& process = get_state().process;
  return gp::sum_noise(process.has_experts() ? process.local_hyperparameters
                                             : process.hyperparameters);
}

// Without a smooth the scale is the residuals', as in least squares.
ErrorEstimates GpFit::estimate_errors() const {
  const GpState& state = get_state();
  const FittedRows& rows = get_rows();
  const auto row_count = double(rows.training.size());
  // A row counts for as much as its robust weight, which keeps the scale consistent for normal
  // errors.
  const double kept_count =
      rows.smooth_weights.size() > 0 ? parallel_sum(rows.smooth_weights) : row_count;
  const double edf = state.process.edf, residual_dof = kept_count - edf;
  double scale =
      state.scale * std::sqrt(get_noise_variance() * row_count / std::max(kept_count, 1.0));
  if (tuning().mixing == 0 && residual_dof > 0.5) {
    const Vector weights = rows.training.combine_weights(rows.smooth_weights);
    const auto residuals = weights.array().sqrt() * (rows.response - rows.fitted).array();
    scale = std::sqrt(parallel_sum(residuals.square()) / residual_dof);
  }
  return {edf, scale, scale};
}

double GpFit::get_variance_factor() const {
  return square(get_error_estimates().scale) / get_noise_variance();
}

void GpFit::compute_variances(const MatrixView& columns, Prediction& prediction) const {
  const Vector variances = get_posterior().compute_variances(columns);
  prediction.variances.leftCols(Prediction::kTotal + 1) << variances / get_noise_variance(),
      get_variance_factor() * variances, get_variance_factor() * variances;
  // Weak evidence shrinks the smooth s to about λ s, which leaves a squared bias of λ (1 - λ) s².
  if (const double mixing = tuning().mixing; spec().has_free_mixing() && mixing > 0) {
    prediction.variances.col(Prediction::kTotal) +=
        (1 - mixing) / mixing * prediction.smooth_part.cwiseAbs2();
  }
  prediction.variances.col(Prediction::kTotal).array() +=
      square(get_state().scale) * get_state().omitted_variance;
  if (tuning().mixing > 0)
    add_extrapolation_bias(*this, record().scaling, spec().smooth_columns, columns, prediction);
}

// A site's rows share its leverage.
Influence GpFit::compute_influence() const {
  Vector leverage = take(get_posterior().compute_site_leverages(), get_site_of_row())
                        .cwiseProduct(get_rows().smooth_input);
  Vector fraction = 1 - leverage.array();
  return {std::move(leverage), std::move(fraction)};
}

Matrix GpFit::compute_hat_rows(const Matrix* columns) const {
  const FittedRows& rows = get_rows();
  const Matrix site_hat = get_posterior().compute_hat_rows(
      columns != nullptr ? MatrixView(*columns) : rows.training.columns());
  const Indices& site_of_row = get_site_of_row();
  Matrix hat = make_matrix(site_hat.rows(), length(site_of_row));
  for (Index j = 0; j < hat.cols(); ++j)
    hat.col(j) = rows.smooth_input[j] * site_hat.col(site_of_row[j]);
  return hat;
}

// Projected terms vary with the noise, and with the other terms, whose part of y they do not fit.
Matrix GpFit::compute_covariance_root() const {
  if (spec().nonlinear) {  // its coefficients are those of the model fitted alone
    const HatOperator& hat = get_hat();
    Matrix root = Matrix::Zero(coefficients().size(), coefficients().size());
    root.leftCols(hat.rank()) =
        get_error_estimates().scale *
        multiply_matrices(mean_model().compute_params_jacobian(coefficients()), hat.root());
    return root;
  }
  const GpState& state = get_state();
  const std::vector<bool>& aliased = record().estimates.aliased;
  const Index p = coefficients().size();
  Matrix root = std::sqrt(get_variance_factor()) *
                get_posterior().compute_trend_root(state.process.basis.term_loadings());
  const TrainingData& training = get_rows().training;
  const SmoothedTermFit smoothed(spec(), training, aliased);
  const Indices& terms = smoothed.term_indices();
  if (state.is_projected() && !terms.empty()) {
    const Vector weights = training.combine_weights(get_rows().smooth_weights);
    LeastSquares solver(smoothed.model());
    solver.solve(weights, weights);
    const Matrix smoothed_root = solver.compute_inverse_root();
    Matrix own_root = Matrix::Zero(p, smoothed_root.cols()), products;
    for (Index j = 0; j < length(terms); ++j) {
      own_root.row(terms[j]) = smoothed_root.row(j);
      root.row(terms[j]).setZero();
    }
    compute_cross_products(training.model(), weights, weights, products);
    const Matrix gram = products.topLeftCorner(p, p).selfadjointView<Eigen::Upper>();
    root -= multiply_matrices(
        own_root, multiply_matrices(multiply_matrices(own_root.transpose(), gram), root));
    root.conservativeResize(p, root.cols() + own_root.cols());
    root.rightCols(own_root.cols()) = get_error_estimates().scale * own_root;
  }
  root = multiply_matrices(mean_model().compute_params_jacobian(coefficients()), root);
  for (Index t = 0; t < p; ++t) {
    if (aliased[t]) root.row(t).setConstant(kNaN);
  }
  return root;
}

Matrix GpFit::compute_deviances(const MatrixView& bandwidths, const VectorView& mixings) const {
  const GpState& state = get_state();
  const gp::Process& process = state.process;
  const FittedRows& rows = get_rows();
  const MatrixView columns = rows.training.columns();
  Vector response = make_vector(columns.rows()), means = Vector::Zero(columns.rows());
  mean_model().evaluate(columns, state.offset_coefficients, response);
  response = (rows.response - response).cwiseProduct(rows.smooth_input) / state.scale;
  for (Index i = 0; i < response.size(); ++i)
    means[process.site_rows[get_site_of_row()[i]]] += response[i];
  Vector precisions = means;
  Indices offsets(process.site_rows.size() + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  for (Index s = 0; s < length(process.site_rows); ++s)
    precisions[process.site_rows[s]] = 1 / process.site_variances[s];
  const gp::Sample all(offsets, process.site_rows, means, precisions, 0);
  const Indices order = gp::order_sites(all.means(), [](Index) { return 0.0; });
  const gp::Sample sample =
      all.select(std::span(order).first(std::min(length(order), gp::kSearchOptions.first_size)));
  gp::Likelihood likelihood(process.basis, columns, sample, {sample.size()});

  const Layout layout = process.basis.get_layout();
  const auto dof = double(sample.size() - std::ranges::count(process.basis.variance_indices(),
                                                             gp::Basis::kUnpenalised));
  const auto compute_deviance = [&](const Vector& lengths, double mixing) {
    Vector values = process.hyperparameters;
    if (tuning().mixing == 0)
      values[Layout::kJoint] = gp::kPriorOptions.joint * get_noise_variance();
    const double factor = mixing / (tuning().mixing > 0 ? tuning().mixing : 1);
    values[Layout::kJoint] *= factor;
    values.segment(layout.curves(), layout.numeric_count) *= factor;
    values.segment(Layout::kLengths, layout.numeric_count) = lengths;
    values.head(Layout::kJoint) << 1, 0;
    gp::SitePredictions left_out;
    gp::LikelihoodValue value = likelihood.evaluate(values, sample, left_out);
    value.quadratics.segment(Layout::kLengths, layout.dimension).setZero();
    const double quadratic = sum_reproducibly(value.quadratics);
    return 2 * value.value - quadratic + dof * std::log(quadratic);
  };
  const double baseline = compute_deviance(tuning().bandwidth, 0);
  Matrix deviances(bandwidths.rows(), mixings.size());
  for (Index i = 0; i < bandwidths.rows(); ++i) {
    throw_if_cancelled();
    const Vector lengths = take(bandwidths.row(i).transpose(), active_variables());
    for (Index j = 0; j < mixings.size(); ++j)
      deviances(i, j) = compute_deviance(lengths, mixings[j]) - baseline;
  }
  return deviances;
}

Matrix GpFit::compute_profile(Criterion criterion, const MatrixView& bandwidths,
                              const VectorView& mixings) const {
  require(
      bandwidths.cols() == length(record().spec.smooth_columns) && (bandwidths.array() > 0).all(),
      "bandwidths must be positive, one for each smoothing variable");
  if (criterion == Criterion::kAuto) return compute_deviances(bandwidths, mixings);
  require(bandwidths.rows() == 1 && mixings.size() == 1 && mixings[0] == tuning().mixing,
          "a Gaussian process has named criteria at its own settings only");
  const FittedRows& rows = get_rows();
  const ErrorEstimates& errors = get_error_estimates();
  const Vector residuals = rows.response - rows.fitted;
  const Vector fractions = compute_influence().residual_variance_fraction;
  const Vector left_out = (fractions.array() > 1e-9).select(residuals.cwiseQuotient(fractions), 0);
  const CriterionCurve curve(criterion, rows.training, rows.smooth_weights, rows.response,
                             residuals, left_out, errors.edf,
                             spec().is_robust() ? errors.scale : kNaN);
  return Matrix::Constant(1, 1, curve(0));
}

}  // namespace modelrobust
