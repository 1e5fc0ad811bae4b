#include "fit/mixed_fit.hpp"

#include <deque>

#include "mixed/reml.hpp"
#include "mixed/state.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

using mixed::Posterior;

// The fit's equations, rebuilt from its rows.
struct MixedEquations {
  MixedEquations(const Spec& spec, const mixed::State& state, const FittedRows& rows,
                 const Vector& coefficients)
      : design(rows.training, state.table, state.basis, build_series(spec, state, rows.training)),
        likelihood(design, restore_response(state, rows, coefficients), rows.model_weights),
        posterior(likelihood, state.parameters),
        variance_unit(square(state.response_unit) * double(design.size() - design.rank()) /
                      likelihood.residual_df()) {}

  static mixed::Series build_series(const Spec& spec, const mixed::State& state,
                                    const TrainingData& training) {
    if (state.parameters.structure.size() == state.table.effect_count())
      return mixed::Series(training.size());
    std::optional<mixed::Series> series = mixed::Series::build(spec.errors, training.columns());
    gp::require_valid_state(series.has_value());
    return std::move(*series);
  }

  static Vector restore_response(const mixed::State& state, const FittedRows& rows,
                                 const Vector& coefficients) {
    gp::require_valid_state((rows.model_weights.array() < 1).count() ==
                            state.replaced_values.size());
    Vector y = rows.response;
    for (Index i = 0, next = 0; i < rows.model_weights.size(); ++i) {
      if (rows.model_weights[i] < 1) y[i] = state.replaced_values[next++];
    }
    rows.training.model().subtract(y, coefficients, y);
    return y / state.response_unit;
  }

  mixed::Design design;
  mixed::Likelihood likelihood;
  Posterior posterior;
  // From a posterior's variances to those of estimates in y's unit. Rejected rows inform none.
  double variance_unit;
};

// The posteriors that intervals need besides the fit's own.
struct MixedUncertainty {
  static constexpr double kStep = 1e-5;

  MixedUncertainty(mixed::Likelihood likelihood, const mixed::State& state) {
    const Matrix root = mixed::compute_structure_root(likelihood, state.parameters);
    for (Index k = 0; k < root.cols(); ++k) {
      mixed::Parameters moved = state.parameters;
      steps.push_back(kStep / root.col(k).cwiseAbs().maxCoeff());
      moved.structure += steps.back() * root.col(k);
      perturbed.emplace_back(likelihood, moved);
    }
    if (state.omitted_smooth_probability == 0) return;
    omitted.emplace(likelihood, state.omitted_smooth);
    omitted_change = omitted->fit(likelihood.y());
    const mixed::Coefficients own = Posterior(likelihood, state.parameters).fit(likelihood.y());
    omitted_change.dense.head(own.dense.size()) -= own.dense;
    omitted_change.levels -= own.levels;
  }

  // At the structure moved along uncorrelated directions, by `steps` standard errors.
  std::deque<Posterior> perturbed;
  std::vector<double> steps;
  std::optional<Posterior> omitted;  // with the smooth that was not added
  mixed::Coefficients omitted_change;
};

class MixedFit : public StoredFit {
 public:
  explicit MixedFit(FitRecord fit_record)
      : StoredFit(std::move(fit_record)), state_(spec(), record().smoother_state) {}

  Vector evaluate_model(const MatrixView& columns) const override {
    return StoredFit::evaluate_model(columns) +
           mixed::sum_level_effects(state_.table.find_levels(columns), state_.level_effects);
  }

  // The residuals' covariance is V - D C^-1 D'.
  Influence compute_influence() const override {
    const Posterior::RowMoments& moments = get_row_moments();
    return {moments.leverages,
            (1 - moments.variances.array() * get_rows().training.weights().array()).max(0.0)};
  }

  Matrix compute_covariance_root() const override {
    const MixedEquations& equations = get_equations();
    const Matrix whitened = equations.posterior.whiten_functionals(compute_functionals());
    // With G = L L', the triangular root is G L^-T.
    const Matrix gram = multiply_by_transpose(whitened, whitened);
    const Matrix inverse_root = mixed::factor_symmetric(gram).compute_inverse_transpose().unpack();
    Matrix root = Matrix::Zero(coefficients().size(), coefficients().size());
    root.leftCols(gram.cols()) =
        std::sqrt(equations.variance_unit * equations.posterior.error_variance()) *
        multiply_matrices(compute_params_loadings(), multiply_matrices(gram, inverse_root));
    for (Index t = 0; t < root.rows(); ++t) {
      if (record().estimates.aliased[t]) root.row(t).setConstant(kNaN);
    }
    return root;
  }

  Vector compute_params_df() const override {
    const Matrix functionals = multiply_matrices(compute_params_loadings(), compute_functionals());
    const auto compute = [&](const Posterior& posterior) -> Vector {
      return posterior.error_variance() *
             posterior.whiten_functionals(functionals).rowwise().squaredNorm();
    };
    return compute_degrees_of_freedom(compute(get_equations().posterior), compute);
  }

  Matrix compute_hat_rows(const Matrix* columns) const override {
    const Posterior& posterior = get_equations().posterior;
    const mixed::Design& design = posterior.design();
    const MatrixView targets =
        columns != nullptr ? MatrixView(*columns) : design.training.columns();
    const Matrix features = design.compute_features(targets, posterior.feature_count());
    const mixed::LevelIndices levels = state_.table.find_levels(targets);
    Matrix rows = make_matrix(targets.rows(), design.size());
    parallel_for(targets.rows(), double(rows.size() * posterior.feature_count()), [&](Index i) {
      mixed::Coefficients target{features.row(i), Vector::Zero(design.pattern.size)};
      for (const Index level : levels.col(i)) {
        if (level != mixed::LevelTable::kUnseen) target.levels[level] = 1;
      }
      rows.row(i) = posterior.whitening().apply_precision(
          posterior.compute_fitted(posterior.solve(std::move(target))));
    });
    return rows;
  }

  Matrix compute_profile(Criterion /*criterion*/, const MatrixView& /*bandwidths*/,
                         const VectorView& /*mixings*/) const override {
    throw std::invalid_argument(
        "The criteria assume independent errors, and this fit has random effects or "
        "autocorrelation: refit it with random_effects=None and autocorrelation=None.");
  }

 protected:
  void predict_parts(const MatrixView& columns, Prediction& out) const override {
    for_each_block(columns.rows(), [&](Index first, Index count) {
      const MatrixView block = columns.middleRows(first, count);
      out.model_part.segment(first, count) = evaluate_model(block);
      auto smooth = out.smooth_part.segment(first, count);
      smooth.setZero();
      if (state_.smooth_coefficients.size() == 0) return;
      mean_model().evaluate(block, state_.smooth_projection, smooth);
      smooth = state_.basis.compute_features(block) * state_.smooth_coefficients - smooth;
    });
  }

  void compute_variances(const MatrixView& columns, Prediction& prediction) const override {
    const MixedEquations& equations = get_equations();
    const MixedUncertainty& uncertainty = get_uncertainty();
    for_each_block(columns.rows(), [&](Index first, Index count) {
      const MatrixView block = columns.middleRows(first, count);
      const Matrix features =
          equations.design.compute_features(block, equations.design.features.cols());
      const mixed::LevelIndices levels = state_.table.find_levels(block);
      // An unseen level adds the variance of its effect.
      const auto add_unseen = [&](const Posterior& posterior, Vector relative) -> Vector {
        for (Index effect = 0; effect < levels.rows(); ++effect) {
          for (Index i = 0; i < count; ++i) {
            if (levels(effect, i) == mixed::LevelTable::kUnseen)
              relative[i] += posterior.effect_variances()[effect];
          }
        }
        return posterior.error_variance() * relative;
      };
      const auto compute_total = [&](const Posterior& posterior) {
        return add_unseen(posterior, posterior.compute_variances(features, levels));
      };
      const Vector relative = equations.posterior.compute_variances(features, levels);
      Vector total = add_unseen(equations.posterior, relative);
      auto out = prediction.variances.middleRows(first, count);
      out.col(Prediction::kRelative) = relative;
      out.col(Prediction::kSampling) =
          equations.variance_unit * equations.posterior.error_variance() * relative;
      out.col(Prediction::kDegreesOfFreedom) = compute_degrees_of_freedom(total, compute_total);
      if (uncertainty.omitted) {
        const auto& [dense, effects] = uncertainty.omitted_change;
        const Vector bias = features * dense + mixed::sum_level_effects(levels, effects);
        total += state_.omitted_smooth_probability *
                 (compute_total(*uncertainty.omitted) + bias.cwiseAbs2() - total).cwiseMax(0.0);
      }
      out.col(Prediction::kTotal) = equations.variance_unit * total;
    });
  }

  ErrorEstimates estimate_errors() const override {
    const MixedEquations& equations = get_equations();
    const double variance = equations.posterior.error_variance();
    return {parallel_sum(get_row_moments().leverages), state_.response_unit * std::sqrt(variance),
            std::sqrt(equations.variance_unit * variance)};
  }

 private:
  void for_each_block(Index row_count, const std::function<void(Index, Index)>& visit) const {
    constexpr Index kRows = 1024;
    parallel_for(
        ceil_div(row_count, kRows), double(row_count * (20 + state_.basis.size())),
        [&](Index block) { visit(block * kRows, std::min(kRows, row_count - block * kRows)); });
  }

  // Satterthwaite's 2 / var(log v) by the delta method, where compute(posterior) gives v.
  Vector compute_degrees_of_freedom(const Vector& variances,
                                    const std::function<Vector(const Posterior&)>& compute) const {
    const MixedUncertainty& uncertainty = get_uncertainty();
    Eigen::ArrayXd log_variances =
        Eigen::ArrayXd::Constant(variances.size(), 2 / get_equations().likelihood.residual_df());
    for (Index k = 0; k < length(uncertainty.steps); ++k) {
      const Vector change = compute(uncertainty.perturbed[k]) - variances;
      log_variances +=
          (change.array() / variances.array().max(1e-300) / uncertainty.steps[k]).square();
    }
    return (2 / log_variances).max(1.0);
  }

  Matrix compute_functionals() const {
    const MixedEquations& equations = get_equations();
    return mixed::compute_reported_functionals(equations.design, spec(),
                                               equations.posterior.feature_count());
  }

  // From the coefficients of Q to the parameters in the user's units.
  Matrix compute_params_loadings() const {
    return multiply_matrices(mean_model().compute_params_jacobian(coefficients()),
                             get_equations().design.term_root);
  }

  const MixedEquations& get_equations() const {
    return equations_.get([&] {
      return std::make_shared<MixedEquations>(spec(), state_, get_rows(), coefficients());
    });
  }
  const MixedUncertainty& get_uncertainty() const {
    return uncertainty_.get(
        [&] { return std::make_shared<MixedUncertainty>(get_equations().likelihood, state_); });
  }
  const Posterior::RowMoments& get_row_moments() const {
    return row_moments_.get([&] {
      return std::make_shared<Posterior::RowMoments>(
          get_equations().posterior.compute_row_moments());
    });
  }

  mixed::State state_;
  Lazy<MixedEquations> equations_;
  Lazy<MixedUncertainty> uncertainty_;
  Lazy<Posterior::RowMoments> row_moments_;
};

}  // namespace

bool has_error_structure(const FitRecord& record) {
  const ErrorStructure& errors = record.spec.errors;
  return !errors.random_effects.empty() || record.estimates.autocorrelation != 0 ||
         errors.autocorrelation == ErrorStructure::Autocorrelation::kRequired;
}

std::unique_ptr<const StoredFit> make_mixed_fit(FitRecord record) {
  return std::make_unique<MixedFit>(std::move(record));
}

}  // namespace modelrobust
