#include "fit/family_fit.hpp"

#include "fit/factory.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

Index read_row_count(std::span<const double> state) {
  require(!state.empty() && state[0] >= 1 && 2 * state[0] < double(state.size()),
          "the fit's working response is not valid");
  return Index(state[0]);
}

}  // namespace

WorkingState::WorkingState(std::span<const double> state)
    : weights(state.subspan(!state.empty()).data(), read_row_count(state)),
      response(weights.data() + weights.size(), weights.size()),
      smoother_state(state.subspan(1 + 2 * weights.size())) {}

Vector WorkingState::pack(const Vector& weights, const Vector& response,
                          const Vector& smoother_state) {
  const Index n = weights.size();
  Vector state = make_vector(1 + 2 * n + smoother_state.size());
  state[0] = double(n);
  assign(state.segment(1, n), weights);
  assign(state.segment(1 + n, n), response);
  state.tail(smoother_state.size()) = smoother_state;
  return state;
}

Spec make_working_spec(const Spec& spec, Family family) {
  Spec working = spec;
  working.family = Family::kGaussian;
  working.working = {family};
  working.regression = {};
  working.errors = {};
  return working;
}

std::shared_ptr<const FittedRows> load_working_rows(const Spec& spec, const FitRecord& record,
                                                    const MatrixView& columns,
                                                    const VectorView& weights,
                                                    const VectorView& response, Vector fitted,
                                                    Vector smooth_input) {
  require(weights.size() == columns.rows(), "the fit's working response is not valid");
  const auto training =
      std::make_shared<TrainingData>(spec, columns, weights, std::span<const RowStatus>(),
                                     record.scaling, record.estimates.coefficients);
  const auto owner = std::make_shared<std::pair<std::shared_ptr<TrainingData>, FittedRows>>(
      training,
      FittedRows{*training, response, std::move(fitted), {}, {}, std::move(smooth_input)});
  return {owner, &owner->second};
}

FamilyFit::FamilyFit(FitRecord fit_record)
    : StoredFit(std::move(fit_record)), working_spec_(make_working_spec(record().spec, family())) {
  require(record().estimates.dispersion > 0, "the fit's dispersion is not valid");
  const WorkingState state(record().smoother_state);
  Estimates estimates = record().estimates;
  estimates.family = Family::kGaussian;
  const auto load_rows = [this, state](const Spec& active, const FitRecord& working) {
    const FittedRows& rows = get_rows();
    Vector fitted = rows.fitted;
    apply_link(family(), fitted);
    return load_working_rows(active, working, rows.training.columns(), state.weights,
                             state.response, std::move(fitted), rows.smooth_input);
  };
  working_ = make_stored_fit(
      {working_spec_, record().scaling, std::move(estimates), state.smoother_state, load_rows});
}

void FamilyFit::predict_parts(const MatrixView& columns, Prediction& out) const {
  Prediction linked = working_->predict(columns);
  assign(out.smooth_part, linked.model_part + linked.smooth_part);
  apply_inverse_link(family(), out.smooth_part);
  out.model_part = std::move(linked.model_part);
  apply_inverse_link(family(), out.model_part);
  // Beyond this ratio the parts' sum would lose the prediction's digits.
  constexpr double kMaxRatio = 1e6;
  assign(out.model_part, out.model_part.cwiseMin(kMaxRatio * out.smooth_part));
  assign(out.smooth_part, out.smooth_part - out.model_part);
  out.supported = std::move(linked.supported);
}

Vector FamilyFit::evaluate_model(const MatrixView& columns) const {
  Vector values = working_->evaluate_model(columns);
  apply_inverse_link(family(), values);
  return values;
}

void FamilyFit::compute_variances(const MatrixView& columns, Prediction& prediction) const {
  Matrix& variances = prediction.variances = working_->predict(columns, true).variances;
  variances.leftCols(Prediction::kTotal + 1).array().colwise() *=
      compute_slopes(prediction.model_part + prediction.smooth_part).array().square();
  variances.col(Prediction::kRelative) =
      variances.col(Prediction::kSampling) / square(get_error_estimates().scale);
}

ErrorEstimates FamilyFit::estimate_errors() const {
  return {working_->get_error_estimates().edf, kNaN, kNaN};  // the dispersion gives the scales
}

void FamilyFit::add_noise(const MatrixView&, double, Prediction& out) const {
  out.variances.col(Prediction::kNoise) = out.variances.col(Prediction::kError) =
      square(get_error_estimates().scale) *
      compute_unit_variances(family(), out.model_part + out.smooth_part);
}

}  // namespace modelrobust
