#pragma once

#include <functional>

#include "fit/fitter.hpp"
#include "inference/hat_operator.hpp"
#include "support/lazy.hpp"

namespace modelrobust {

class EstimableSpace;
class SupportRegion;
using Flags = Eigen::Array<bool, Eigen::Dynamic, 1>;

// Throws std::invalid_argument unless the condition holds.
void require(bool condition, const char* message);

// The training data of a stored fit, and its vectors for the used rows.
struct FittedRows {
  const TrainingData& training;
  Vector response;
  Vector fitted;
  Vector model_weights;  // the rest are those of Fit
  Vector smooth_weights;
  Vector smooth_input;

  // sqrt(w) |response - fitted|
  Vector compute_residual_sizes() const;
};

// What was stored of one fit. The bandwidths are those of all smoothing variables, and infinite
// for the inactive ones.
struct FitRecord {
  const Spec& spec;
  ColumnScaling scaling;
  Estimates estimates;
  std::span<const double> smoother_state;
  // Takes time in proportion to the rows. Its first argument is the spec of the active variables.
  std::function<std::shared_ptr<const FittedRows>(const Spec&, const FitRecord&)> load_rows;
};

// A row for each target.
struct Prediction {
  // The columns of `variances`.
  enum Variance {
    kRelative,  // the sampling variance over the error variance
    kSampling,
    kTotal,             // with the expected squared biases from smoothing, mixing and extrapolation
    kDegreesOfFreedom,  // of kTotal; NaN stands for the fit's residual degrees of freedom
    kError,  // the error variance at weight 1; only predict_intervals sets this and the next
    kNoise,  // what a new observation of weight 1 adds to kTotal, at the confidence level
    kVarianceCount,
  };

  // Uninitialised, or else NaN and unsupported.
  Prediction(Index size, bool with_variances, bool missing);
  void set_rows(std::span<const Index> rows, const Prediction& part);

  Vector model_part;
  Vector smooth_part;
  Flags supported;   // within the smoother's range; predict_intervals adds find_supported
  Matrix variances;  // no columns unless requested
};

struct ErrorEstimates {
  double edf;              // tr H
  double scale;            // the error's standard deviation at weight 1
  double effective_scale;  // see estimate_effective_scale; `scale` under the squared loss
};

// One value for each used row.
struct Influence {
  Vector leverage;                    // H_ii
  Vector residual_variance_fraction;  // w_i sum_j (I - H)_ij^2 / w_j
};

// The evaluating half of a smoother: one successful fit, with its robust weights fixed. It loads
// the training rows only when a method needs them. Several threads may share it.
class StoredFit {
 public:
  // Throws std::invalid_argument if the record is not consistent.
  explicit StoredFit(FitRecord record);
  virtual ~StoredFit() = default;

  // Rows that are not finite give NaN.
  Prediction predict(const MatrixView& columns, bool with_variances = false) const;
  // With the support and all the variances, which follow the errors' spread in an automatic fit.
  // They are infinite where the prediction is not estimable.
  Prediction predict_intervals(const MatrixView& columns, double level) const;
  // Whether each row resembles the training rows and has an estimable prediction.
  Flags find_supported(const MatrixView& columns) const;
  // The error variance at each row over that of the error estimates; 1 if it is constant.
  Vector compute_variance_ratios(const MatrixView& columns) const;
  const ErrorEstimates& get_error_estimates() const;
  const FittedRows& get_rows() const;

  // The fit on the link scale, and d mean / d link at these means. See FamilyFit.
  virtual const StoredFit& get_working_fit() const { return *this; }
  virtual Vector compute_slopes(const Vector& means) const { return Vector::Ones(means.size()); }

  // The mean model alone, whatever the mixing: its values; its Jacobian in a basis that is
  // orthonormal under the model's weights; and its leverage for a row of mean weight.
  virtual Vector evaluate_model(const MatrixView& columns) const;
  virtual Matrix compute_model_basis(const MatrixView& columns) const;
  virtual Vector compute_model_leverage(const MatrixView& columns) const;

  virtual Influence compute_influence() const = 0;
  // R, with R R' the covariance of the parameters in the user's units; NaN rows where aliased.
  virtual Matrix compute_covariance_root() const = 0;
  // The degrees of freedom of each parameter's variance; empty for the residual ones.
  virtual Vector compute_params_df() const { return {}; }
  // Dense rows of H at finite `columns`, or at the used rows if that is null.
  virtual Matrix compute_hat_rows(const Matrix* columns) const = 0;
  // The criterion, with a row for each row of `bandwidths` (which has a column for each smoothing
  // variable, active or not) and a column for each mixing.
  virtual Matrix compute_profile(Criterion criterion, const MatrixView& bandwidths,
                                 const VectorView& mixings) const = 0;

 protected:
  // These two get at least one row, all finite. `out.supported` comes true. Then `prediction` comes
  // with the parts, and gets the variances up to kTotal.
  virtual void predict_parts(const MatrixView& columns, Prediction& out) const = 0;
  virtual void compute_variances(const MatrixView& columns, Prediction& prediction) const = 0;
  virtual ErrorEstimates estimate_errors() const = 0;
  // compute_influence, or a cheaper approximation, for the noise model.
  virtual Influence estimate_influence() const { return compute_influence(); }

  // The spec and the tuning of the active smoothing variables alone.
  const Spec& spec() const { return reduced_spec_ ? *reduced_spec_ : record_.spec; }
  const Tuning& tuning() const { return tuning_; }
  const Indices& active_variables() const { return active_variables_; }
  const FitRecord& record() const { return record_; }
  const Vector& coefficients() const { return record_.estimates.coefficients; }
  const MeanModel& mean_model() const { return *mean_model_; }
  // Whether the user left the smoother's settings to the automatic rule.
  bool is_automatic() const;
  // The two-stage H; its root() is that of the model fitted alone.
  const HatOperator& get_hat() const;

 private:
  struct Noise;

  Flags find_estimable(const MatrixView& columns) const;
  const SupportRegion& get_support_region() const;
  Noise estimate_noise() const;
  const Noise& get_noise() const;
  virtual void add_noise(const MatrixView& columns, double level, Prediction& out) const;

  FitRecord record_;
  Indices active_variables_;
  std::optional<Spec> reduced_spec_;
  Tuning tuning_;
  std::unique_ptr<const MeanModel> mean_model_;
  Lazy<FittedRows> rows_;
  Lazy<HatOperator> hat_;
  Lazy<ErrorEstimates> error_estimates_;
  Lazy<EstimableSpace> estimable_space_;
  Lazy<SupportRegion> support_region_;
  Lazy<Noise> noise_;
};

}  // namespace modelrobust
