#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "losses/family.hpp"
#include "smoothers/local/smoother.hpp"
#include "solvers/regression.hpp"

// Spec mirrors _specification/spec.py, and the statuses mirror _results/arrays.py.
namespace modelrobust {

struct NonlinearSpec;

enum class Criterion { kAuto, kPress, kPressStar, kPressStarStar, kGcv, kAicc };

// How the errors of different rows are related.
struct ErrorStructure {
  // Whether AR(1) errors are given, or fitted only if a test accepts them.
  enum class Autocorrelation { kNone, kRequired, kTested, kTestedIfEvenlySpaced };

  std::vector<Indices> random_effects;  // rows that agree in an entry's columns share an intercept
  Autocorrelation autocorrelation = Autocorrelation::kNone;
  Index time_column = 0;
  Indices factor_columns;  // of the model; their levels separate series with tied times
};

enum class SmootherKind : std::uint8_t { kLocal, kGaussianProcess, kAuto };

using NamedValues = std::map<std::string, std::vector<double>>;

// What the Gaussian process needs to know beyond the terms: see gp::Structure.
struct ProcessSpec {
  bool shrinks_terms = false;
  Indices level_counts;
  Indices factor_columns;
  Indices adjusted_terms;  // those that are not functions of the smoothing variables alone
  NamedValues parameters;  // empty: to be selected
};

// Of a fit to the working response of a family's IRLS, which is on the link scale.
struct WorkingSpec {
  Family family;
  double noise_variance = 0;    // at the mean weight; 0 if it is unknown
  Vector curve_coefficients{};  // a nonlinear model is fitted already
};

// What to fit. With the local smoother every estimator is one formula:
//   MRR, ORMRR        P beta + mixing S e, with e = y - P beta and S = I - (I - L)^passes
//   HATLINK           (1 - mixing) P beta + mixing S y
//   linear model      no smoothing variables
//   local regression  no terms, and mixing 1
struct Spec {
  Terms terms;  // a nonlinear model has an empty one for each coefficient
  std::shared_ptr<const NonlinearSpec> nonlinear;  // null for a linear model
  Indices smooth_columns;
  Indices screened_columns;
  Indices inactive_columns;  // smoothing variables that one fit leaves out; see drop_variables
  bool hatlink = false;
  RegressionOptions regression;
  int degree = 1;
  Kernel kernel = Kernel::kGaussian;
  std::optional<double> span;
  // Empty: to be selected.
  std::optional<Vector> bandwidth;
  std::optional<double> mixing;
  std::optional<int> passes;
  bool shared_bandwidth = false;
  Criterion criterion = Criterion::kAuto;
  double tolerance = 0;
  SmootherKind smoother = SmootherKind::kLocal;
  std::optional<Indices> log_columns = Indices{};  // absent: to be selected
  ProcessSpec process;
  ErrorStructure errors;
  std::optional<Family> family = Family::kGaussian;  // absent: binomial for a 0/1 response
  std::optional<double> dispersion;                  // absent: 1 unless the data show more
  std::optional<WorkingSpec> working;

  bool has_model() const { return !terms.empty(); }
  bool has_smooth() const { return !smooth_columns.empty(); }
  bool is_robust() const { return regression.loss.is_robust(); }
  // fit = get_model_fraction(mixing) P beta + mixing S (smooths_residuals() ? e : y)
  double get_model_fraction(double fit_mixing) const { return hatlink ? 1 - fit_mixing : 1; }
  bool smooths_residuals() const { return has_model() && !hatlink; }
  bool has_fixed_bandwidth() const { return bandwidth || span; }
  bool has_free_mixing() const { return has_model() && !mixing; }
  Index count_neighbours(Index rows) const {
    return span ? std::min(static_cast<Index>(*span * double(rows) + 1e-5), rows) : 0;
  }

  // The same without the smoothing variables at these ascending indices.
  Spec drop_variables(const Indices& indices) const {
    Spec rest = *this;
    for (const Index k : indices) rest.inactive_columns.push_back(smooth_columns[k]);
    const Indices kept = get_complement_indices(indices);
    rest.smooth_columns.clear();
    for (const Index k : kept) rest.smooth_columns.push_back(smooth_columns[k]);
    if (bandwidth) rest.bandwidth = Vector((*bandwidth)(kept));
    return rest;
  }
  Indices get_complement_indices(const Indices& indices) const {
    Indices others;
    for (Index k = 0; k < length(smooth_columns); ++k) {
      if (!std::ranges::binary_search(indices, k)) others.push_back(k);
    }
    return others;
  }

  // For one pass among `passes` over that many rows. With a span the bandwidths are ignored.
  LocalSmootherOptions make_smoother_options(const Vector& bandwidths, Index rows,
                                             int pass_count) const {
    return {.kernel = kernel,
            .degree = degree,
            .bandwidth = span ? Vector::Ones(length(smooth_columns)) : bandwidths,
            .neighbour_count = count_neighbours(rows),
            .tolerance = tolerance / pass_count,
            .is_reused = pass_count > 1 || is_robust()};
  }
};

// The settings that a fit used.
struct Tuning {
  Vector bandwidth;  // NaN with a span
  double mixing = 0;
  int passes = 1;
  bool at_bound = false;  // the bandwidth search ended at its lower bound
};

enum class RowStatus : std::uint8_t { kUsed, kMissing, kZeroWeight, kFarDropped, kFarKept };

inline bool is_used(RowStatus status) {
  return status == RowStatus::kUsed || status == RowStatus::kFarKept;
}

enum class FitStatus : std::uint8_t {
  kOk,
  kNoRows,
  kTooFewRows,
  kInfiniteColumn,
  kInfiniteResponse,
  kBadWeight,
  kExtremeResponse,
  kSpanTooSmall,
  kNotFinite,
  kTiedTimes,
  kUnidentifiedEffect,
  kNegativeDose,
  kUndefinedModel,
  kResponseOutOfRange,
  kCorrelatedFamily,
};

// Ends one fit; the others of its batch go on.
struct FitFailure : std::exception {
  explicit FitFailure(FitStatus status, Index detail = 0) : status(status), detail(detail) {}

  FitStatus status;
  Index detail;
};

}  // namespace modelrobust
